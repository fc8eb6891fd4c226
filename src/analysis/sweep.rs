//! Finds each span's parent, and from that its self time and what it adds to a total.
//!
//! Spans come in order of their start. Each is looked at once, and is kept only while it runs.
//!
//! - **Self time** is a span's duration less the union of its children's times, clipped to it.
//!   Children come in order too, so the union needs only the time up to which it is counted.
//! - **A total** counts time once where the spans of a row nest in one another. Such spans share
//!   one [`Counted`], which a span finds in its parent's [`Lineage`], however deep it is.

use std::{
    cell::{Cell, OnceCell},
    cmp::Reverse,
    collections::BinaryHeap,
    rc::Rc,
};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::model::SpanId;

/// The most spans that may be running at one moment. Each takes about 200 bytes.
pub(super) const MAX_RUNNING_SPANS: usize = 1 << 19;
/// How many spans that begin together are searched for one another's parents.
const MAX_TIED_SPANS: usize = 1 << 16;

/// The rows that a span counts in: that of its name, and that of its category and name.
pub(super) type RowIndexes = [u32; 2];

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct SweptSpan {
    pub start_ns: u64,
    pub end_ns: u64,
    pub rows: RowIndexes,
    /// Spans with one key nest by their times. A span without one has only a named parent.
    pub track_key: Option<u64>,
    pub id: Option<SpanId>,
    pub parent: Option<SpanId>,
    pub is_poll: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct RowTimes {
    pub total_ns: u128,
    pub self_ns: u128,
}

/// The time up to which something has been counted.
#[derive(Default)]
struct Counted(Cell<u64>);

impl Counted {
    /// Counts a stretch that begins no earlier than those before it. Returns how much was new.
    fn add(&self, start_ns: u64, end_ns: u64) -> u64 {
        let until_ns = self.0.get();
        self.0.set(until_ns.max(end_ns));
        end_ns.saturating_sub(start_ns.max(until_ns))
    }
}

/// For each row that a span or its ancestors are in, how far their total is counted. A child's map
/// shares its memory with its parent's.
type Lineage = rpds::RedBlackTreeMap<u32, Rc<Counted>>;

struct RunningSpan {
    end_ns: u64,
    rows: RowIndexes,
    children: Counted,
    /// Set for a poll, whose children are also its future's.
    future: Option<Rc<RunningSpan>>,
    inherited: Lineage,
    /// Most spans have no children, and never need it.
    lineage: OnceCell<Lineage>,
}

impl RunningSpan {
    fn lineage(&self) -> &Lineage {
        self.lineage.get_or_init(|| {
            let mut lineage = self.inherited.clone();
            for row in self.rows {
                if !lineage.contains_key(&row) {
                    lineage.insert_mut(row, Rc::new(Counted(self.end_ns.into())));
                }
            }
            lineage
        })
    }
}

#[derive(Default)]
struct TrackState {
    /// The spans that may yet be a parent. Each began after, and ends before, the one under it.
    stack: Vec<Rc<RunningSpan>>,
    /// By row. Polls of one name that are on one thread at once are nested.
    polls: HashMap<u32, Counted>,
}

/// Something to forget once its time has passed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Expiring {
    Track(u64),
    Id(u64),
}

#[derive(Default)]
pub(super) struct Sweep {
    times: Vec<RowTimes>,
    /// The spans that begin at the latest time.
    tied: Vec<SweptSpan>,
    tracks: HashMap<u64, TrackState>,
    by_id: HashMap<u64, Rc<RunningSpan>>,
    /// By the id of a parent that has not begun, the latest end among its children.
    early_children: HashMap<u64, u64>,
    expiries: BinaryHeap<Reverse<(u64, Expiring)>>,
    stacked_count: usize,
    has_too_many_running: bool,
}

impl Sweep {
    /// Spans must come by their start, and the longer first among those that start together.
    pub fn add(&mut self, span: SweptSpan) {
        let running_count = self.stacked_count.max(self.by_id.len() + self.early_children.len());
        self.has_too_many_running |= running_count > MAX_RUNNING_SPANS;
        if self.has_too_many_running {
            return;
        }
        let row_count = span.rows.into_iter().max().map_or(0, |row| row as usize + 1);
        if self.times.len() < row_count {
            self.times.resize(row_count, RowTimes::default());
        }
        let is_later = self.tied.first().is_some_and(|first| first.start_ns < span.start_ns);
        if is_later || self.tied.len() == MAX_TIED_SPANS {
            self.visit_tied();
        }
        self.tied.push(span);
    }

    /// Gives the times of each row, unless too many spans ran at once.
    pub fn finish(mut self) -> Option<Vec<RowTimes>> {
        self.visit_tied();
        (!self.has_too_many_running).then_some(self.times)
    }

    /// On a coarse clock a child may begin with its parent and sort before it, so a named parent
    /// is moved ahead of its child.
    fn visit_tied(&mut self) {
        let mut tied = std::mem::take(&mut self.tied);
        if let [only] = tied[..] {
            self.visit(&only);
        } else {
            let with_ids = tied.iter().enumerate().filter_map(|(at, span)| Some((span.id?, at)));
            let index_by_id: HashMap<SpanId, usize> = with_ids.collect();
            let mut is_taken = vec![false; tied.len()];
            let mut ancestry = Vec::new();
            for first in 0..tied.len() {
                let mut next = Some(first);
                while let Some(at) = next.filter(|&at| !is_taken[at]) {
                    is_taken[at] = true;
                    ancestry.push(at);
                    next = tied[at].parent.and_then(|parent| index_by_id.get(&parent).copied());
                }
                ancestry.drain(..).rev().for_each(|at| self.visit(&tied[at]));
            }
        }
        tied.clear();
        self.tied = tied;
    }

    fn visit(&mut self, span: &SweptSpan) {
        self.forget_ended(span.start_ns);
        let enclosing = self.enclosing(span);
        let named = span.parent.and_then(|parent| self.by_id.get(&parent.get()).cloned());
        let (parent, future) = match span.parent {
            _ if span.is_poll => (enclosing, named.filter(|future| future.future.is_none())),
            Some(_) => (named, None),
            None => (enclosing, None),
        };
        if let (Some(id), None, false) = (span.parent, &parent, span.is_poll) {
            self.note_early_child(id, span.end_ns);
        }

        let polled_future = parent.as_ref().and_then(|parent| parent.future.as_ref());
        for elder in parent.iter().chain(polled_future) {
            self.subtract_child(elder, span.start_ns, span.end_ns);
        }
        let inherited = polled_future.or(parent.as_ref()).map(|elder| elder.lineage());
        let running = Rc::new(RunningSpan {
            end_ns: span.end_ns,
            rows: span.rows,
            children: Counted::default(),
            future,
            inherited: inherited.cloned().unwrap_or_default(),
            lineage: OnceCell::new(),
        });
        self.count(span, &running.inherited);
        self.remember(span, running);
    }

    /// The span that began last among those that hold this one's start and nine tenths of its time.
    fn enclosing(&self, span: &SweptSpan) -> Option<Rc<RunningSpan>> {
        let stack = &self.tracks.get(&span.track_key?)?.stack;
        let duration_ns = span.end_ns - span.start_ns;
        let least_end_ns = (span.end_ns - duration_ns / 10).max(span.start_ns.saturating_add(1));
        stack[..stack.partition_point(|outer| outer.end_ns >= least_end_ns)].last().cloned()
    }

    fn subtract_child(&mut self, parent: &RunningSpan, start_ns: u64, end_ns: u64) {
        let new_ns = parent.children.add(start_ns, end_ns.min(parent.end_ns));
        for row in parent.rows {
            self.times[row as usize].self_ns -= u128::from(new_ns);
        }
    }

    fn count(&mut self, span: &SweptSpan, inherited: &Lineage) {
        let duration_ns = span.end_ns - span.start_ns;
        for row in span.rows {
            let counted = match span.track_key {
                Some(key) if span.is_poll => {
                    Some(&*self.track(key, span).polls.entry(row).or_default())
                }
                _ => inherited.get(&row).map(Rc::as_ref),
            };
            let new_ns =
                counted.map_or(duration_ns, |counted| counted.add(span.start_ns, span.end_ns));
            let times = &mut self.times[row as usize];
            times.total_ns += u128::from(new_ns);
            times.self_ns += u128::from(duration_ns);
        }
    }

    fn track(&mut self, key: u64, first: &SweptSpan) -> &mut TrackState {
        self.tracks.entry(key).or_insert_with(|| {
            self.expiries.push(Reverse((first.end_ns, Expiring::Track(key))));
            TrackState::default()
        })
    }

    fn remember(&mut self, span: &SweptSpan, running: Rc<RunningSpan>) {
        if let Some(id) = span.id.map(SpanId::get) {
            if let Some(end_ns) = self.early_children.remove(&id) {
                self.subtract_child(&running, span.start_ns, end_ns);
            }
            self.by_id.insert(id, running.clone());
            self.expiries.push(Reverse((span.end_ns, Expiring::Id(id))));
        }
        if let Some(key) = span.track_key {
            // A span that ends no later than this one can be no later span's parent.
            let stack = &mut self.track(key, span).stack;
            let kept_count = stack.partition_point(|outer| outer.end_ns > span.end_ns);
            let dropped_count = stack.len() - kept_count;
            stack.truncate(kept_count);
            stack.push(running);
            self.stacked_count = self.stacked_count + 1 - dropped_count;
        }
    }

    /// Clocks of two processes may differ, so a child may seem to begin before its parent.
    fn note_early_child(&mut self, parent: SpanId, end_ns: u64) {
        let latest_end_ns = self.early_children.entry(parent.get()).or_insert_with(|| {
            self.expiries.push(Reverse((end_ns, Expiring::Id(parent.get()))));
            end_ns
        });
        *latest_end_ns = end_ns.max(*latest_end_ns);
    }

    fn forget_ended(&mut self, now_ns: u64) {
        while let Some(Reverse((_, expiring))) = self.pop_due(now_ns) {
            let end_ns = match expiring {
                Expiring::Track(key) => {
                    self.tracks.get(&key).and_then(|track| Some(track.stack.first()?.end_ns))
                }
                Expiring::Id(id) => {
                    let running_end_ns = self.by_id.get(&id).map(|span| span.end_ns);
                    running_end_ns.or(self.early_children.get(&id).copied())
                }
            };
            match (end_ns, expiring) {
                (Some(end_ns), expiring) if end_ns > now_ns => {
                    self.expiries.push(Reverse((end_ns, expiring)))
                }
                (_, Expiring::Track(key)) => {
                    self.stacked_count -=
                        self.tracks.remove(&key).map_or(0, |track| track.stack.len());
                }
                (_, Expiring::Id(id)) => {
                    self.by_id.remove(&id);
                    self.early_children.remove(&id);
                }
            }
        }
    }

    fn pop_due(&mut self, now_ns: u64) -> Option<Reverse<(u64, Expiring)>> {
        let Reverse((due_ns, _)) = self.expiries.peek()?;
        if *due_ns <= now_ns { self.expiries.pop() } else { None }
    }
}
