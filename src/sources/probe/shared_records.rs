//! Records whose meaning depends on other threads' records. They wait for the end of a drain,
//! and are then applied in the order of their stamps.

use std::{ops::Range, sync::Arc};

use foldhash::HashSet;

use super::keyed_spans::{KeyedSpans, NO_PARENT, Slice};
use crate::{
    collector::{Epoch, Sink},
    event::site::SiteId,
    model::{Body, Span, StoredEvent, Thread},
};

/// Fewer records than this would not fill a chunk worth sharing.
const BULK_RECORDS: usize = 512;

#[derive(Clone, Copy)]
pub(super) enum Action {
    Counter(SiteId),
    /// A plain span that needs a lane.
    CrossingSpan {
        site: SiteId,
        slice: Slice,
        epoch: Epoch,
    },
    /// A plain span that must name its parent, the keyed span whose entry it lies in.
    SpanInEntry {
        parent: u64,
        site: SiteId,
        slice: Slice,
        epoch: Epoch,
    },
    InstantInEntry {
        parent: u64,
        site: SiteId,
    },
    Open {
        key: u64,
        parent: u64,
        site: SiteId,
        is_async: bool,
    },
    Enter {
        key: u64,
        /// The innermost keyed span that the thread was in already.
        within: Option<u64>,
    },
    Exit {
        key: u64,
        slice: Slice,
        crosses: bool,
    },
    Amend(u64),
    Close {
        key: u64,
        is_unfinished: bool,
    },
    /// The [`Life`] with this index.
    Life(usize),
}

/// A `tracing` span that one thread created, entered, left and closed with nothing in between, as
/// most are. It is a plain slice, unless another thread had to do with it meanwhile.
pub(super) struct Life {
    pub key: u64,
    pub parent: u64,
    pub within: Option<u64>,
    pub site: SiteId,
    pub ticks: [u64; 4],
    pub ns: [u64; 4],
}

impl Life {
    fn has_implied_parent(&self) -> bool {
        self.parent == NO_PARENT || self.within == Some(self.parent)
    }

    fn slice(&self) -> Slice {
        let [_, start_ns, end_ns, _] = self.ns;
        Slice { start_ns, span: Span::lasting(end_ns - start_ns) }
    }

    fn actions(&self) -> [Action; 4] {
        let Self { key, parent, within, site, .. } = *self;
        [
            Action::Open { key, parent, site, is_async: false },
            Action::Enter { key, within },
            Action::Exit { key, slice: self.slice(), crosses: false },
            Action::Close { key, is_unfinished: false },
        ]
    }
}

#[derive(Default)]
pub(super) struct SharedRecords {
    records: Vec<Record>,
    args: Vec<u64>,
    lives: Vec<Life>,
    /// Records name theirs by index, which spares each of them two atomic operations.
    threads: Vec<Arc<Thread>>,
}

struct Record {
    ticks: u64,
    ns: u64,
    thread: usize,
    action: Action,
    args: Range<usize>,
}

impl SharedRecords {
    #[inline(always)]
    pub fn push(
        &mut self,
        ticks: u64,
        ns: u64,
        thread: &Arc<Thread>,
        action: Action,
        args: &[u64],
    ) {
        let start = self.args.len();
        self.args.extend_from_slice(args);
        let args = start..self.args.len();
        if !self.threads.last().is_some_and(|last| Arc::ptr_eq(last, thread)) {
            self.threads.push(thread.clone());
        }
        self.records.push(Record { ticks, ns, thread: self.threads.len() - 1, action, args });
    }

    #[inline]
    pub fn push_life(&mut self, life: Life, thread: &Arc<Thread>, args: &[u64]) {
        self.push(life.ticks[0], life.ns[0], thread, Action::Life(self.lives.len()), args);
        self.lives.push(life);
    }

    /// Spells out the lives that have a parent elsewhere, and those that other records refer to.
    /// Such records are all in this drain, since they were written between creation and close.
    fn expand_shared_lives(&mut self) {
        let mention = |record: &Record| match record.action {
            Action::Enter { key, .. } | Action::Amend(key) | Action::Open { parent: key, .. } => {
                Some(key)
            }
            Action::Life(index) => Some(self.lives[index].parent),
            _ => None,
        };
        let mentioned: HashSet<u64> = self.records.iter().filter_map(mention).collect();
        for at in 0..self.records.len() {
            if let Action::Life(index) = self.records[at].action
                && let life = &self.lives[index]
                && (mentioned.contains(&life.key) || !life.has_implied_parent())
            {
                let (actions, thread) = (life.actions(), self.records[at].thread);
                self.records[at].action = actions[0];
                self.records.extend((1..actions.len()).map(|step| {
                    let (ticks, ns, action) = (life.ticks[step], life.ns[step], actions[step]);
                    Record { ticks, ns, thread, action, args: 0..0 }
                }));
            }
        }
    }

    pub fn apply(&mut self, keyed: &mut KeyedSpans, sink: &mut Sink) {
        if !self.lives.is_empty() {
            self.expand_shared_lives();
        }
        // On a coarse clock two threads' records can tie, and a span still opens before it closes.
        self.records.sort_by_key(|record| match record.action {
            Action::Open { .. } => (record.ticks, 0),
            Action::Close { .. } => (record.ticks, 2),
            _ => (record.ticks, 1),
        });
        if self.records.len() < BULK_RECORDS {
            self.apply_in_order(keyed, sink);
        } else {
            sink.in_bulk(|sink| self.apply_in_order(keyed, sink));
        }
        self.args.clear();
        self.lives.clear();
        self.threads.clear();
    }

    fn apply_in_order(&mut self, keyed: &mut KeyedSpans, sink: &mut Sink) {
        for Record { ns, thread, action, args, .. } in self.records.drain(..) {
            let (thread, args) = (&self.threads[thread], &self.args[args]);
            match action {
                Action::Counter(site) => {
                    let event = StoredEvent::recorded(site, thread, ns, Body::Counter, args);
                    sink.push(&event, sink.epoch());
                }
                Action::CrossingSpan { site, slice, epoch } => {
                    sink.push(&keyed.move_to_lane(slice).event(site, thread, args), epoch);
                }
                Action::SpanInEntry { parent, site, mut slice, epoch } => {
                    slice.span.parent = keyed.name(parent);
                    sink.push(&slice.event(site, thread, args), epoch);
                }
                Action::InstantInEntry { parent, site } => {
                    let body = Body::Instant { parent: keyed.name(parent) };
                    sink.push(&StoredEvent::recorded(site, thread, ns, body, args), sink.epoch());
                }
                Action::Open { key, parent, site, is_async } => {
                    keyed.open(key, parent, site, (thread.clone(), ns), args, sink);
                    if is_async {
                        keyed.place(key);
                    }
                }
                Action::Enter { key, within } => keyed.enter(key, within, sink),
                Action::Exit { key, slice, crosses } => {
                    let slice = if crosses { keyed.move_to_lane(slice) } else { slice };
                    keyed.exit(key, slice, thread.clone(), sink);
                }
                Action::Amend(key) => keyed.amend(key, args, sink),
                Action::Close { key, is_unfinished } => keyed.close(key, ns, is_unfinished, sink),
                Action::Life(index) => {
                    let life = &self.lives[index];
                    sink.push(&life.slice().event(life.site, thread, args), sink.epoch());
                }
            }
        }
    }
}
