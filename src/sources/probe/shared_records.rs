//! Records whose meaning depends on other threads' records. They wait for the end of a drain,
//! and are then applied in the order of their stamps.

use std::{ops::Range, sync::Arc};

use super::keyed_spans::{KeyedSpans, Slice};
use crate::{
    collector::{Epoch, Event, Shape, Sink, Thread},
    event::site::SiteId,
};

#[derive(Clone, Copy)]
pub(super) enum Action {
    Counter(SiteId),
    /// A plain span that needs a lane.
    CrossingSpan {
        site: SiteId,
        slice: Slice,
        epoch: Epoch,
    },
    Open {
        key: u64,
        parent: u64,
        site: SiteId,
        is_async: bool,
    },
    Enter(u64),
    Exit {
        key: u64,
        slice: Slice,
        crosses: bool,
    },
    Amend(u64),
    Close {
        key: u64,
        unfinished: bool,
    },
}

#[derive(Default)]
pub(super) struct SharedRecords {
    records: Vec<Record>,
    args: Vec<u64>,
}

struct Record {
    ticks: u64,
    ns: u64,
    thread: Arc<Thread>,
    action: Action,
    args: Range<usize>,
}

impl SharedRecords {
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
        self.records.push(Record { ticks, ns, thread: thread.clone(), action, args });
    }

    pub fn apply(&mut self, keyed: &mut KeyedSpans, sink: &mut Sink) {
        // On a coarse clock two threads' records can tie, and a span still opens before it closes.
        self.records.sort_by_key(|record| match record.action {
            Action::Open { .. } => (record.ticks, 0),
            Action::Close { .. } => (record.ticks, 2),
            _ => (record.ticks, 1),
        });
        for Record { ns, thread, action, args, .. } in self.records.drain(..) {
            let args = &self.args[args];
            match action {
                Action::Counter(site) => {
                    let shape = Shape::Counter;
                    let event = Event { site, thread: &thread, start_ns: ns, shape, args };
                    sink.push(&event, sink.epoch());
                }
                Action::CrossingSpan { site, slice, epoch } => {
                    sink.push(&keyed.move_to_lane(slice).event(site, &thread, args), epoch);
                }
                Action::Open { key, parent, site, is_async } => {
                    keyed.open(key, parent, site, (thread, ns), args, sink);
                    if is_async {
                        keyed.place(key);
                    }
                }
                Action::Enter(key) => keyed.enter(key, sink),
                Action::Exit { key, slice, crosses } => {
                    let slice = if crosses { keyed.move_to_lane(slice) } else { slice };
                    keyed.exit(key, slice, thread, sink);
                }
                Action::Amend(key) => keyed.amend(key, args, sink),
                Action::Close { key, unfinished } => keyed.close(key, ns, unfinished, sink),
            }
        }
        self.args.clear();
    }
}
