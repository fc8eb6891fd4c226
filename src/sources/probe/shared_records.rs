//! Records whose meaning depends on other threads' records. They wait for the end of a drain,
//! and are then applied in the order of their stamps.

use std::{ops::Range, sync::Arc};

use super::{
    keyed_spans::{KeyedSpans, NO_PARENT},
    slice::Slice,
};
use crate::{
    collector::{Epoch, Sink},
    event::site::SiteId,
    model::{Body, SpanBody, StoredEvent, Thread},
};

/// Fewer records than this would not fill a chunk worth sharing.
const BULK_RECORDS: usize = 512;
/// If other threads wrote more than this during a [`SingleEntry`], spelling it out is cheaper than
/// searching their records for its key.
const MAX_SEARCHED_RECORDS: usize = 32;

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
    /// The [`SingleEntry`] with this index.
    SingleEntry(usize),
}

impl Action {
    /// Its place among the records with the same stamp. On a coarse clock two threads' records can
    /// tie, and a span still opens before it closes.
    #[inline(always)]
    fn rank(&self) -> u64 {
        match self {
            Self::Open { .. } | Self::SingleEntry(_) => 0,
            Self::Close { .. } => Turn::LAST_RANK,
            _ => 1,
        }
    }

    fn refers_to(&self, wanted: u64) -> bool {
        matches!(
            *self,
            Self::Enter { key, .. } | Self::Amend(key) | Self::Open { parent: key, .. } if key == wanted
        )
    }
}

/// A `tracing` span that one thread created, entered, left and closed with nothing in between, as
/// most are. It is a plain slice, unless another thread had to do with it meanwhile.
#[derive(Clone, Copy)]
pub(super) struct SingleEntry {
    pub key: u64,
    pub parent: u64,
    pub within: Option<u64>,
    pub site: SiteId,
    pub ticks: [u64; 4],
    pub ns: [u64; 4],
}

impl SingleEntry {
    fn has_implied_parent(&self) -> bool {
        self.parent == NO_PARENT || self.within == Some(self.parent)
    }

    fn slice(&self) -> Slice {
        let [_, start_ns, end_ns, _] = self.ns;
        Slice { start_ns, end_ns, is_unfinished: false }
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

/// One drain's records, in the order in which they were read. They stay where they are, and only
/// their turns are sorted, which are a fifth of the size.
#[derive(Default)]
pub(super) struct SharedRecords {
    records: Vec<SharedRecord>,
    turns: Vec<Turn>,
    args: Vec<u64>,
    single_entries: Vec<SingleEntry>,
    /// Records name theirs by index, which spares each of them two atomic operations.
    threads: Vec<Arc<Thread>>,
}

struct SharedRecord {
    ns: u64,
    thread: usize,
    action: Action,
    args: Range<usize>,
}

#[derive(Clone, Copy)]
struct Turn {
    /// The record's stamp, and then its rank.
    order: u64,
    record: usize,
}

impl Turn {
    const LAST_RANK: u64 = 2;

    /// A stamp has only 60 bits.
    #[inline(always)]
    fn order(ticks: u64, rank: u64) -> u64 {
        ticks << 2 | rank
    }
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
        if !args.is_empty() {
            self.args.extend_from_slice(args);
        }
        if !self.threads.last().is_some_and(|last| Arc::ptr_eq(last, thread)) {
            self.threads.push(thread.clone());
        }
        let (thread, args) = (self.threads.len() - 1, start..self.args.len());
        self.push_record(ticks, SharedRecord { ns, thread, action, args });
    }

    #[inline(always)]
    fn push_record(&mut self, ticks: u64, record: SharedRecord) {
        let order = Turn::order(ticks, record.action.rank());
        self.turns.push(Turn { order, record: self.records.len() });
        // With room for certain, it is written in place and not copied from the stack.
        self.records.extend([record]);
    }

    #[inline]
    pub fn push_single_entry(&mut self, single: SingleEntry, thread: &Arc<Thread>, args: &[u64]) {
        self.push(
            single.ticks[0],
            single.ns[0],
            thread,
            Action::SingleEntry(self.single_entries.len()),
            args,
        );
        self.single_entries.push(single);
        if !single.has_implied_parent() {
            self.spell_out(self.records.len() - 1, single);
        }
    }

    /// Replaces a single entry's record with the four that it stood for.
    fn spell_out(&mut self, record: usize, single: SingleEntry) {
        let (actions, thread) = (single.actions(), self.records[record].thread);
        self.records[record].action = actions[0];
        for (step, action) in actions.into_iter().enumerate().skip(1) {
            let record = SharedRecord { ns: single.ns[step], thread, action, args: 0..0 };
            self.push_record(single.ticks[step], record);
        }
    }

    /// Spells out the single entries that other records refer to. Such records were written between creation
    /// and close, so once the turns are sorted they come straight after the single entry's own.
    fn spell_out_shared_lives(&mut self) {
        let sorted = self.turns.len();
        for at in 0..sorted {
            let record = self.turns[at].record;
            let Action::SingleEntry(index) = self.records[record].action else { continue };
            let single = &self.single_entries[index];
            let closed = Turn::order(single.ticks[3], Turn::LAST_RANK);
            let meanwhile = self.turns[at + 1..sorted].iter().take_while(|it| it.order <= closed);
            let may_be_shared = meanwhile.enumerate().any(|(searched, turn)| {
                searched == MAX_SEARCHED_RECORDS
                    || self.records[turn.record].action.refers_to(single.key)
            });
            if may_be_shared {
                self.spell_out(record, *single);
            }
        }
        if self.turns.len() > sorted {
            self.sort();
        }
    }

    /// Each ring's turns are in order already, so this only merges them.
    fn sort(&mut self) {
        self.turns.sort_by_key(|turn| turn.order);
    }

    pub fn apply(&mut self, keyed: &mut KeyedSpans, sink: &mut Sink) {
        self.sort();
        if !self.single_entries.is_empty() {
            self.spell_out_shared_lives();
        }
        if self.records.len() < BULK_RECORDS {
            self.apply_in_order(keyed, sink);
        } else {
            sink.in_bulk(|sink| self.apply_in_order(keyed, sink));
        }
        self.records.clear();
        self.turns.clear();
        self.args.clear();
        self.single_entries.clear();
        self.threads.clear();
    }

    fn apply_in_order(&self, keyed: &mut KeyedSpans, sink: &mut Sink) {
        for turn in &self.turns {
            let SharedRecord { ns, thread, ref action, ref args } = self.records[turn.record];
            let (thread, args) = (&self.threads[thread], &self.args[args.clone()]);
            match *action {
                Action::Counter(site) => {
                    let event = StoredEvent::recorded(site, thread, ns, Body::Counter, args);
                    sink.push(&event, sink.epoch());
                }
                Action::CrossingSpan { site, slice, epoch } => {
                    let span = SpanBody { lane: Some(keyed.lane_for(slice)), ..slice.span() };
                    sink.push(&slice.event(span, site, thread, args), epoch);
                }
                Action::SpanInEntry { parent, site, slice, epoch } => {
                    let span = SpanBody { parent: keyed.name(parent), ..slice.span() };
                    sink.push(&slice.event(span, site, thread, args), epoch);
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
                    let lane = crosses.then(|| keyed.lane_for(slice));
                    keyed.exit(key, slice, lane, thread, sink);
                }
                Action::Amend(key) => keyed.amend(key, args, sink),
                Action::Close { key, is_unfinished } => keyed.close(key, ns, is_unfinished, sink),
                Action::SingleEntry(index) => {
                    let (site, slice) =
                        (self.single_entries[index].site, self.single_entries[index].slice());
                    sink.push(&slice.event(slice.span(), site, thread, args), sink.epoch());
                }
            }
        }
    }
}
