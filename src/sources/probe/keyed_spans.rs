//! The open spans that any thread may add to or close: async spans and `tracing` spans.
//!
//! Each entry of a span is a slice on its thread. A span that is entered exactly once is no more
//! than that; any other also shows its whole life in a lane. The latest slice is held back until
//! the next entry or the close, so that fields and flows recorded after it still reach it.
//!
//! A span that shows its life names its parent. So does a slice, unless it lies inside an entry of
//! that parent, where nesting says the same and takes no room.
//!
//! `tracing` closes a span only when all its children have closed. A future that has finished, and
//! that a task of its own has kept open since, is therefore ended at its last poll.
//!
//! Records for an unknown key are ignored: that span was counted as lost, or began too early.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{late_args, slice::Slice};
use crate::{
    collector::{Epoch, Sink},
    event::{
        args::{Arg, Args},
        site::SiteId,
    },
    model::{Annotations, Lane, Lanes, LossCause, SpanBody, SpanId, StoredEvent, Thread, Track},
};

/// The key that a probe gives as the parent of a span that has none.
pub(super) const NO_PARENT: u64 = 0;

/// A parent that only its child kept open closes straight after it. This allows for preemption.
const MAX_RELEASE_DELAY_NS: u64 = 10_000_000;

#[derive(Default)]
pub(super) struct KeyedSpans {
    spans: HashMap<u64, Box<OpenKeyedSpan>>,
    lanes: Lanes,
}

struct OpenKeyedSpan {
    site: SiteId,
    id: SpanId,
    /// Whether a child refers to it by its id.
    is_named_by_child: bool,
    parent_key: u64,
    /// It is set if the parent was open when this span began.
    parent: Option<SpanId>,
    /// Whether its latest entry was inside one of its parent's.
    is_inside_parent: bool,
    thread: Arc<Thread>,
    start_ns: u64,
    epoch: Epoch,
    fields: Vec<u64>,
    /// Those that no slice has taken yet.
    flows: Vec<u64>,
    entries: u64,
    entry_epoch: Epoch,
    held: Option<SpanEntry>,
    /// The thread that the held entry ran on.
    entry_thread: Arc<Thread>,
    /// The end of the entry before the held one.
    earlier_exit_ns: u64,
    /// The latest that any of its closed descendants ran.
    children_ran_ns: u64,
    last_child_closed_ns: u64,
}

#[derive(Clone, Copy)]
struct SpanEntry {
    slice: Slice,
    /// It has one if it cannot nest on its thread.
    lane: Option<Lane>,
}

impl OpenKeyedSpan {
    fn last_exit_ns(&self) -> Option<u64> {
        self.held.map(|entry| entry.slice.end_ns)
    }

    /// The latest that it or its descendants ran. A future's last entry may be only its drop, which
    /// is also what happens to the children of a future that is cancelled.
    fn last_ran_ns(&self) -> u64 {
        let own_ns = if self.shows_life() { None } else { self.last_exit_ns() };
        own_ns.unwrap_or(self.earlier_exit_ns).max(self.children_ran_ns)
    }

    /// The end of its last poll, if it has been open since only for the sake of a child. It would
    /// have been polled again after a child that it awaited.
    fn outlived_at_ns(&self, closed_ns: u64) -> Option<u64> {
        let is_released_by_child =
            closed_ns.saturating_sub(self.last_child_closed_ns) <= MAX_RELEASE_DELAY_NS;
        self.last_exit_ns()
            .filter(|&exit_ns| is_released_by_child && self.children_ran_ns > exit_ns)
    }

    fn push_with_flows(&self, event: StoredEvent, epoch: Epoch, sink: &mut Sink) {
        if self.flows.is_empty() {
            sink.push(&event, epoch);
        } else {
            let args = [&self.fields[..], &self.flows].concat();
            sink.push(&StoredEvent { annotations: Annotations::Recorded(&args), ..event }, epoch);
        }
    }

    fn push_entry(&self, entry: SpanEntry, is_poll: bool, thread: &Arc<Thread>, sink: &mut Sink) {
        let mut span = SpanBody { lane: entry.lane, is_poll, ..entry.slice.span() };
        if is_poll {
            span.parent = Some(self.id);
        } else {
            span.id = self.is_named_by_child.then_some(self.id);
            span.parent = if self.is_inside_parent { None } else { self.parent };
        }
        let event = entry.slice.event(span, self.site, thread, &self.fields);
        self.push_with_flows(event, self.entry_epoch, sink);
    }

    #[inline(always)]
    fn release_held(&mut self, sink: &mut Sink) {
        let Some(entry) = self.held.take() else { return };
        self.earlier_exit_ns = entry.slice.end_ns;
        self.push_entry(entry, self.shows_life(), &self.entry_thread, sink);
        sink.let_go(std::mem::take(&mut self.flows).len());
    }

    fn shows_life(&self) -> bool {
        self.entries != 1
    }

    fn life(&self, (lane, end_ns): (Lane, u64), is_unfinished: bool) -> StoredEvent<'_> {
        let slice = Slice { start_ns: self.start_ns, end_ns, is_unfinished };
        let span =
            SpanBody { id: Some(self.id), parent: self.parent, lane: Some(lane), ..slice.span() };
        let event = slice.event(span, self.site, &self.thread, &self.fields);
        StoredEvent { track: Track::Async(None), ..event }
    }
}

impl KeyedSpans {
    pub fn open(
        &mut self,
        key: u64,
        parent_key: u64,
        site: SiteId,
        (thread, start_ns): (Arc<Thread>, u64),
        args: &[u64],
        sink: &mut Sink,
    ) {
        if self.spans.contains_key(&key) {
            // The key is in use again, so the close of its last holder was dropped.
            self.close(key, start_ns, true, sink);
        }
        if self.spans.len() >= sink.max_open_spans() {
            return sink.lose(Some(site), LossCause::TooManyOpenSpans, 1);
        }
        let epoch = sink.epoch();
        let span = OpenKeyedSpan {
            site,
            id: SpanId::next(),
            is_named_by_child: false,
            parent_key,
            parent: self.spans.get(&parent_key).map(|parent| parent.id),
            is_inside_parent: false,
            entry_thread: thread.clone(),
            thread,
            start_ns,
            epoch,
            fields: sink.hold(site, args).into(),
            flows: Vec::new(),
            entries: 0,
            entry_epoch: epoch,
            held: None,
            earlier_exit_ns: 0,
            children_ran_ns: 0,
            last_child_closed_ns: 0,
        };
        self.spans.insert(key, Box::new(span));
    }

    /// Gives a span its lane. Its ancestors get theirs first, in case they come to need them.
    pub fn place(&mut self, mut key: u64) {
        self.name_parent_of(key);
        let mut unplaced = Vec::new();
        // The bound stops at a cycle of parents, which only a corrupt ring could hold.
        while unplaced.len() < self.spans.len()
            && !self.lanes.contains(key)
            && let Some(span) = self.spans.get(&key)
        {
            unplaced.push(key);
            key = span.parent_key;
        }
        for key in unplaced.into_iter().rev() {
            if !self.lanes.contains(key) {
                let span = &self.spans[&key];
                self.lanes.open(key, span.parent_key, span.start_ns);
            }
        }
    }

    fn name_parent_of(&mut self, key: u64) {
        let parent_key = self.spans.get(&key).map_or(NO_PARENT, |span| span.parent_key);
        self.name(parent_key);
    }

    /// Gives the id by which a child can refer to an open span.
    pub fn name(&mut self, key: u64) -> Option<SpanId> {
        let span = self.spans.get_mut(&key)?;
        span.is_named_by_child = true;
        Some(span.id)
    }

    /// Forgets every span, and returns how many words they held.
    pub fn clear(&mut self) -> usize {
        std::mem::take(self).spans.values().map(|span| span.fields.len() + span.flows.len()).sum()
    }

    pub fn lane_for(&mut self, slice: Slice) -> Lane {
        self.lanes.place(slice.start_ns, slice.end_ns)
    }

    #[inline(always)]
    pub fn enter(&mut self, key: u64, within: Option<u64>, sink: &mut Sink) {
        let Some(span) = self.spans.get_mut(&key) else { return };
        span.entries += 1;
        span.release_held(sink);
        span.entry_epoch = sink.epoch();
        span.is_inside_parent = within == Some(span.parent_key);
        if span.entries == 2 {
            self.place(key);
        } else if span.entries == 1 && !span.is_inside_parent {
            self.name_parent_of(key);
        }
    }

    #[inline(always)]
    pub fn exit(
        &mut self,
        key: u64,
        slice: Slice,
        lane: Option<Lane>,
        thread: &Arc<Thread>,
        sink: &mut Sink,
    ) {
        let Some(span) = self.spans.get_mut(&key) else { return };
        span.release_held(sink);
        span.held = Some(SpanEntry { slice, lane });
        if !Arc::ptr_eq(&span.entry_thread, thread) {
            span.entry_thread = thread.clone();
        }
    }

    pub fn amend(&mut self, key: u64, args: &[u64], sink: &mut Sink) {
        if let Some(span) = self.spans.get_mut(&key) {
            let is_flow = matches!(Args(args).next(), Some(Arg::Flow(_)));
            let list = if is_flow { &mut span.flows } else { &mut span.fields };
            late_args::merge(list, args, span.site, sink);
        }
    }

    pub fn close(&mut self, key: u64, end_ns: u64, is_unfinished: bool, sink: &mut Sink) {
        // A span that was entered twice got its lane then, and one that was entered once needs none.
        if self.spans.get(&key).is_some_and(|span| span.entries == 0) {
            self.place(key);
        }
        let Some(mut span) = self.spans.remove(&key) else { return };
        if let Some(parent) = self.spans.get_mut(&span.parent_key) {
            parent.children_ran_ns = parent.children_ran_ns.max(span.last_ran_ns());
            parent.last_child_closed_ns = end_ns;
        }
        let outlived_at_ns = span.outlived_at_ns(end_ns).filter(|&ns| ns > span.start_ns);
        span.release_held(sink);
        sink.let_go(span.fields.len() + span.flows.len());
        if let Some(place) = self.lanes.close(key, end_ns)
            && span.shows_life()
        {
            // This span now ends before its child does, so it moves to a lane of its own.
            let move_away = |end_ns| (self.lanes.place(span.start_ns, end_ns), end_ns);
            let place = outlived_at_ns.map_or(place, move_away);
            span.push_with_flows(span.life(place, is_unfinished), span.epoch, sink);
        }
    }

    pub fn report_open_entry(&self, key: u64, slice: Slice, thread: &Arc<Thread>, sink: &mut Sink) {
        if let Some(span) = self.spans.get(&key) {
            span.push_entry(SpanEntry { slice, lane: None }, span.shows_life(), thread, sink);
        }
    }

    /// A span that was left after its one entry and is still open is a future at its first wait,
    /// unless an open child is all that keeps it so. Nothing tells which, so that one is reported
    /// as its slice, marked unfinished.
    pub fn report_open(&mut self, now_ns: u64, sink: &mut Sink) {
        let parent_keys: HashSet<u64> = self.spans.values().map(|span| span.parent_key).collect();
        let is_waiting = |key, span: &OpenKeyedSpan| {
            let was_left = span.held.is_some_and(|entry| !entry.slice.is_unfinished);
            was_left && !parent_keys.contains(&key)
        };
        let mut keys: Vec<_> = self
            .spans
            .iter()
            .map(|(&key, span)| (span.start_ns, key, span.shows_life() || is_waiting(key, span)))
            .collect();
        keys.sort_unstable();
        for &(_, key, shows_life) in &keys {
            if shows_life {
                self.place(key);
            }
        }
        for (_, key, shows_life) in keys {
            let span = &self.spans[&key];
            if let Some(mut entry) = span.held {
                entry.slice.is_unfinished |= !shows_life;
                span.push_entry(entry, shows_life, &span.entry_thread, sink);
            }
            if let Some(place) = self.lanes.peek(key, now_ns)
                && shows_life
            {
                let life = span.life(place, true);
                if span.entries == 0 {
                    span.push_with_flows(life, span.epoch, sink);
                } else {
                    // Its flows went with its slice.
                    sink.push(&life, span.epoch);
                }
            }
        }
    }
}
