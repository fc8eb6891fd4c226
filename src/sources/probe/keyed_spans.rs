//! The open spans that any thread may add to or close: async spans and `tracing` spans.
//!
//! Each entry of a span is a slice on its thread. A span that is entered exactly once is no more
//! than that; any other also shows its whole life in a lane. The latest slice is held back until
//! the next entry or the close, so that fields and flows recorded after it still reach it.
//!
//! Records for an unknown key are ignored: that span was counted as lost, or began too early.

use std::sync::Arc;

use foldhash::HashMap;

use super::late_args;
use crate::{
    collector::{Epoch, Event, Lane, Lanes, LossCause, Shape, Sink, Thread},
    event::{
        args::{Arg, Args},
        site::SiteId,
    },
};

/// When and where a span is shown.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub start_ns: u64,
    pub end_ns: u64,
    pub children_ns: u64,
    pub lane: Option<Lane>,
    pub is_poll: bool,
    pub unfinished: bool,
}

impl Slice {
    #[inline(always)]
    pub fn event<'a>(self, site: SiteId, thread: &'a Arc<Thread>, args: &'a [u64]) -> Event<'a> {
        let Self { start_ns, end_ns, children_ns, lane, is_poll, unfinished } = self;
        let shape =
            Shape::Span { duration_ns: end_ns - start_ns, children_ns, lane, is_poll, unfinished };
        Event { site, thread, start_ns, shape, args }
    }
}

#[derive(Default)]
pub(super) struct KeyedSpans {
    spans: HashMap<u64, KeyedSpan>,
    lanes: Lanes,
}

struct KeyedSpan {
    site: SiteId,
    parent: u64,
    thread: Arc<Thread>,
    start_ns: u64,
    epoch: Epoch,
    fields: Vec<u64>,
    /// Those that no slice has taken yet.
    flows: Vec<u64>,
    entries: u64,
    /// How long it has had a child that shows its life, and until when that is counted.
    children_ns: u64,
    children_until_ns: u64,
    entry_epoch: Epoch,
    held: Option<(Slice, Arc<Thread>)>,
}

impl KeyedSpan {
    fn push(&self, slice: Slice, thread: &Arc<Thread>, epoch: Epoch, sink: &mut Sink) {
        if self.flows.is_empty() {
            sink.push(&slice.event(self.site, thread, &self.fields), epoch);
        } else {
            let args = [&self.fields[..], &self.flows].concat();
            sink.push(&slice.event(self.site, thread, &args), epoch);
        }
    }

    fn push_entry(&self, slice: Slice, thread: &Arc<Thread>, sink: &mut Sink) {
        self.push(Slice { is_poll: self.shows_life(), ..slice }, thread, self.entry_epoch, sink);
    }

    fn release_held(&mut self, sink: &mut Sink) {
        if let Some((slice, thread)) = self.held.take() {
            self.push_entry(slice, &thread, sink);
            sink.let_go(std::mem::take(&mut self.flows).len());
        }
    }

    fn shows_life(&self) -> bool {
        self.entries != 1
    }

    fn life(&self, (lane, end_ns): (Lane, u64), unfinished: bool) -> Slice {
        Slice {
            start_ns: self.start_ns,
            end_ns,
            children_ns: self.children_ns,
            lane: Some(lane),
            is_poll: false,
            unfinished,
        }
    }
}

impl KeyedSpans {
    pub fn open(
        &mut self,
        key: u64,
        parent: u64,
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
        let span = KeyedSpan {
            site,
            parent,
            thread,
            start_ns,
            epoch,
            fields: sink.hold(site, args).into(),
            flows: Vec::new(),
            entries: 0,
            children_ns: 0,
            children_until_ns: start_ns,
            entry_epoch: epoch,
            held: None,
        };
        self.spans.insert(key, span);
    }

    /// Gives a span its lane. Its ancestors get theirs first, in case they come to need them.
    pub fn place(&mut self, mut key: u64) {
        let mut unplaced = Vec::new();
        // The bound stops at a cycle of parents, which only a corrupt ring could hold.
        while unplaced.len() < self.spans.len()
            && !self.lanes.contains(key)
            && let Some(span) = self.spans.get(&key)
        {
            unplaced.push((key, span));
            key = span.parent;
        }
        for (key, span) in unplaced.into_iter().rev() {
            if !self.lanes.contains(key) {
                self.lanes.open(key, span.parent, span.start_ns);
            }
        }
    }

    /// Forgets every span, and returns how many words they held.
    pub fn clear(&mut self) -> usize {
        std::mem::take(self).spans.values().map(|span| span.fields.len() + span.flows.len()).sum()
    }

    pub fn move_to_lane(&mut self, slice: Slice) -> Slice {
        Slice { lane: Some(self.lanes.place(slice.start_ns, slice.end_ns)), ..slice }
    }

    pub fn enter(&mut self, key: u64, sink: &mut Sink) {
        let Some(span) = self.spans.get_mut(&key) else { return };
        span.entries += 1;
        span.release_held(sink);
        span.entry_epoch = sink.epoch();
        if span.entries == 2 {
            self.place(key);
        }
    }

    pub fn exit(&mut self, key: u64, slice: Slice, thread: Arc<Thread>, sink: &mut Sink) {
        if let Some(span) = self.spans.get_mut(&key) {
            span.release_held(sink);
            span.held = Some((slice, thread));
        }
    }

    pub fn amend(&mut self, key: u64, args: &[u64], sink: &mut Sink) {
        if let Some(span) = self.spans.get_mut(&key) {
            let is_flow = matches!(Args(args).next(), Some(Arg::Flow(_)));
            let list = if is_flow { &mut span.flows } else { &mut span.fields };
            late_args::merge(list, args, span.site, sink);
        }
    }

    pub fn close(&mut self, key: u64, end_ns: u64, unfinished: bool, sink: &mut Sink) {
        if self.spans.get(&key).is_some_and(KeyedSpan::shows_life) {
            self.place(key);
        }
        let Some(mut span) = self.spans.remove(&key) else { return };
        span.release_held(sink);
        sink.let_go(span.fields.len() + span.flows.len());
        if let Some(place) = self.lanes.close(key, end_ns).filter(|_| span.shows_life()) {
            span.push(span.life(place, unfinished), &span.thread, span.epoch, sink);
            if let Some(parent) = self.spans.get_mut(&span.parent) {
                // Children that run side by side count once.
                parent.children_ns +=
                    end_ns.saturating_sub(span.start_ns.max(parent.children_until_ns));
                parent.children_until_ns = parent.children_until_ns.max(end_ns);
            }
        }
    }

    pub fn report_open_entry(&self, key: u64, slice: Slice, thread: &Arc<Thread>, sink: &mut Sink) {
        if let Some(span) = self.spans.get(&key) {
            span.push_entry(slice, thread, sink);
        }
    }

    pub fn report_open(&mut self, now_ns: u64, sink: &mut Sink) {
        let mut keys: Vec<_> = self.spans.iter().map(|(&key, span)| (span.start_ns, key)).collect();
        keys.sort_unstable();
        for &(_, key) in &keys {
            if self.spans[&key].shows_life() {
                self.place(key);
            }
        }
        for (_, key) in keys {
            let span = &self.spans[&key];
            if let Some((slice, thread)) = &span.held {
                span.push_entry(*slice, thread, sink);
            }
            if let Some(place) = self.lanes.peek(key, now_ns).filter(|_| span.shows_life()) {
                let life = span.life(place, true);
                if span.entries == 0 {
                    span.push(life, &span.thread, span.epoch, sink);
                } else {
                    // Its flows went with its slice.
                    sink.push(&life.event(span.site, &span.thread, &span.fields), span.epoch);
                }
            }
        }
    }
}
