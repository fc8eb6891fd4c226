//! What the sources of other tools' events share. Those come finished, late and in any order.
//!
//! ```text
//! reader ── Names ──► Items ── sorted ──► Feed ── Assembler ──► collector
//! ```
//!
//! Reading is done outside the collector's lock, and only laying out inside it.

mod assembler;
mod clocks;
mod flows;
mod item;
mod names;
mod recent;
mod rows;
mod sorter;

use std::{
    hash::{BuildHasher, Hash},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

pub(crate) use self::{
    assembler::Assembler,
    clocks::Clocks,
    flows::new_arrow,
    item::{Item, Items, Kind},
    names::{Definitions, Names, Pids},
    recent::Recent,
    sorter::Sorter,
};
use crate::{
    collector::{
        Arrival, Collector, Exceeded, Limit, LossCause, Membership, Permit, Sink, Source, Stop,
        Target,
    },
    event::demand::Demand,
};

/// How much is laid out under one hold of the collector's lock.
pub(crate) const BATCH_BYTES: usize = 512 << 10;
const MAX_THREADS: usize = 1 << 16;
/// How long one delivery waits, in all, for a stream to catch up.
const PATIENCE: Duration = Duration::from_secs(5);

/// Never zero.
pub(crate) fn hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value).max(1)
}

/// What is particular to one kind of feed. As in a [`Source`], no call may block.
pub(crate) trait Peer: Send + 'static {
    fn configure(&mut self, _: &Demand) {}

    fn is_configured(&self) -> bool {
        true
    }

    /// Whether a session that is stopping need wait no longer.
    fn flush(&mut self, _: &Stop, _: &mut Sink) -> bool;

    /// Gives up what it has held back for too long.
    fn take_overdue(&mut self) -> Items {
        Items::default()
    }

    /// What it is holding back.
    fn held(&self) -> Items;
}

struct Shared<P> {
    peer: P,
    assembler: Assembler,
    definitions: Vec<Definitions>,
    items: Items,
    rejected: u64,
    is_recording: bool,
}

/// A producer whose events are read from the network. Dropping it ends the producer.
pub(crate) struct Feed<P> {
    pub names: Names,
    shared: Arc<Mutex<Shared<P>>>,
    membership: Membership,
    _permit: Permit,
}

impl<P: Peer> Feed<P> {
    pub fn join(collector: &Collector, pids: &Pids, name: &str, peer: P) -> Result<Self, Exceeded> {
        let _permit = collector.limits().take(Limit::Producers, 1)?;
        let (assembler, definitions, items, rejected) = Default::default();
        let shared = Shared { peer, assembler, definitions, items, rejected, is_recording: false };
        let (shared, target) = (Arc::new(Mutex::new(shared)), Target::program(name));
        let membership = collector.join(0, target.name(), Some(target.clone()), shared.clone());
        Ok(Self { names: Names::new(pids.clone(), target.name()), shared, membership, _permit })
    }

    pub fn is_recording(&self) -> bool {
        self.shared.lock().is_recording
    }

    /// Whether it has seen so many threads that a new feed should take over.
    pub fn is_worn_out(&self) -> bool {
        self.names.thread_count() > MAX_THREADS
    }

    /// Counts events that could not be read.
    pub fn reject(&self, count: u64) {
        self.shared.lock().rejected += count;
    }

    /// The peer may hold items back, so all that they refer to is defined first.
    pub fn with_peer<R>(&mut self, action: impl FnOnce(&mut P) -> R) -> R {
        let mut shared = self.shared.lock();
        let new = self.names.take_new();
        shared
            .definitions
            .extend((!new.sites.is_empty() || !new.threads.is_empty()).then_some(new));
        action(&mut shared.peer)
    }

    /// Returns once the sessions have them.
    pub fn deliver(&mut self, items: &Items) {
        self.with_peer(|_| ());
        let (deadline, mut batch) = (Instant::now() + PATIENCE, Items::default());
        let send = |batch: &mut Items| {
            self.shared.lock().items.append(batch);
            batch.clear();
            while self.membership.drain() && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(1));
            }
        };
        for (item, args) in items.sorted() {
            batch.push(&item, args);
            if batch.bytes() >= BATCH_BYTES {
                send(&mut batch);
            }
        }
        send(&mut batch);
    }
}

impl<P: Peer> Source for Arc<Mutex<Shared<P>>> {
    fn arrival(&self) -> Arrival {
        Arrival::Late
    }

    fn configure(&mut self, demand: &Demand) {
        let mut shared = self.lock();
        if shared.is_recording != demand.is_recording() {
            shared.assembler.forget_spans();
        }
        shared.is_recording = demand.is_recording();
        shared.peer.configure(demand);
    }

    fn is_configured(&self) -> bool {
        self.lock().peer.is_configured()
    }

    fn drain(&mut self, sink: &mut Sink) -> bool {
        let Shared { peer, assembler, definitions, items, rejected, is_recording } =
            &mut *self.lock();
        definitions.drain(..).for_each(|new| assembler.define(new, sink));
        if *rejected > 0 {
            sink.lose(None, LossCause::Unreadable, std::mem::take(rejected));
        }
        let (items, overdue) = (std::mem::take(items), peer.take_overdue());
        if *is_recording {
            let all = items.iter().chain(overdue.sorted());
            all.for_each(|(item, args)| assembler.add(&item, args, sink));
        }
        false
    }

    fn report_open_spans(&mut self, sink: &mut Sink) {
        let Shared { peer, assembler, definitions, .. } = &mut *self.lock();
        definitions.drain(..).for_each(|new| assembler.define(new, sink));
        assembler.preview(&peer.held(), sink);
    }

    fn flush(&mut self, stop: &Stop, sink: &mut Sink) -> bool {
        self.lock().peer.flush(stop, sink)
    }
}
