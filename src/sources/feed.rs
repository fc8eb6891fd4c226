//! What the live sources of other tools' events share. Those come finished, late and in any order.
//!
//! A message is parsed outside the collector's lock, and only its items are handed over inside it.

use std::{
    mem,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    bounded::Exceeded,
    collector::{Arrival, Collector, Membership, Sink, Source, Stop, Target},
    event::demand::Demand,
    import::{Definitions, Intake, Item, Items, Pids, Resolver},
    model::{EventOrder, LossCause, ProducerKind},
};

/// How much is handed over under one hold of the collector's lock.
const BATCH_BYTES: usize = 512 << 10;
const MAX_THREADS: usize = 1 << 16;
const MAX_STACKS: usize = 1 << 18;
/// How long one delivery waits, in all, for a stream to catch up.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(5);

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

    /// Whether it holds anything that will become overdue.
    fn is_waiting(&self) -> bool {
        false
    }

    /// What it is holding back.
    fn held(&self) -> Items;
}

struct Shared<P> {
    peer: P,
    resolver: Resolver,
    definitions: Vec<Definitions>,
    items: Items,
    rejected: u64,
    is_recording: bool,
}

/// A producer whose events are read from the network. Dropping it ends the producer.
pub(crate) struct Feed<P> {
    pub intake: Intake,
    shared: Arc<Mutex<Shared<P>>>,
    membership: Membership,
}

impl<P: Peer> Feed<P> {
    pub fn join(collector: &Collector, pids: &Pids, name: &str, peer: P) -> Result<Self, Exceeded> {
        let admission = collector.admit()?;
        let shared = Arc::new(Mutex::new(Shared {
            peer,
            resolver: Resolver::default(),
            definitions: Vec::new(),
            items: Items::default(),
            rejected: 0,
            is_recording: false,
        }));
        let target = Target::program(name);
        let membership =
            collector.join(admission, 0, target.name(), Some(target.clone()), shared.clone());
        Ok(Self { intake: Intake::live(pids.clone(), target.name()), shared, membership })
    }

    pub fn is_recording(&self) -> bool {
        self.shared.lock().is_recording
    }

    /// Whether it has seen so many threads or stacks that a new feed should take over.
    pub fn has_too_many_names(&self) -> bool {
        self.intake.thread_count() > MAX_THREADS || self.intake.stack_count() > MAX_STACKS
    }

    /// Counts events that could not be read.
    pub fn reject(&self, count: u64) {
        self.shared.lock().rejected += count;
    }

    /// The peer may hold items back, so all that they refer to is defined first.
    pub fn with_peer<R>(&mut self, action: impl FnOnce(&mut P) -> R) -> R {
        let definitions = self.intake.take_definitions();
        let mut shared = self.shared.lock();
        if !definitions.is_empty() {
            shared.definitions.push(definitions);
        }
        action(&mut shared.peer)
    }

    /// Returns once the sessions have them.
    pub fn deliver(&mut self, mut items: Items) {
        self.intake.note_traits();
        self.with_peer(|_| ());
        let deadline = Instant::now() + DELIVERY_TIMEOUT;
        let send = |batch: Items| {
            self.shared.lock().items.append(&batch);
            while self.membership.drain() && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(1));
            }
        };
        items.sort();
        let mut batch = Items::default();
        for item in items.values::<Item>() {
            item.add_to(&mut batch);
            if batch.bytes() >= BATCH_BYTES {
                send(mem::take(&mut batch));
            }
        }
        send(batch);
    }
}

impl<P> Shared<P> {
    fn define(&mut self, sink: &mut Sink) {
        for definitions in self.definitions.drain(..) {
            self.resolver.define(definitions).into_iter().for_each(|site| sink.add_site(site));
        }
    }

    fn push(&mut self, mut items: Items, sink: &mut Sink) {
        items.sort();
        for item in items.values() {
            self.resolver.resolve(&item, |event| _ = sink.push(event, sink.epoch()));
        }
    }
}

impl<P: Peer> Source for Arc<Mutex<Shared<P>>> {
    fn arrival(&self) -> Arrival {
        Arrival::Late
    }

    fn kind(&self) -> ProducerKind {
        ProducerKind::Imported(EventOrder::Any)
    }

    fn configure(&mut self, demand: &Demand) {
        let mut shared = self.lock();
        shared.is_recording = demand.is_recording();
        shared.peer.configure(demand);
    }

    fn is_configured(&self) -> bool {
        self.lock().peer.is_configured()
    }

    fn has_news(&self) -> bool {
        let shared = self.lock();
        shared.rejected > 0 || !shared.definitions.is_empty() || shared.peer.is_waiting()
    }

    fn drain(&mut self, sink: &mut Sink) -> bool {
        let shared = &mut *self.lock();
        shared.define(sink);
        if shared.rejected > 0 {
            sink.lose(None, LossCause::Unreadable, mem::take(&mut shared.rejected));
        }
        let items = mem::take(&mut shared.items);
        let overdue = shared.peer.take_overdue();
        if shared.is_recording {
            shared.push(items, sink);
            shared.push(overdue, sink);
        }
        false
    }

    fn report_open_spans(&mut self, sink: &mut Sink) {
        let shared = &mut *self.lock();
        shared.define(sink);
        shared.push(shared.peer.held(), sink);
    }

    fn flush(&mut self, stop: &Stop, sink: &mut Sink) -> bool {
        self.lock().peer.flush(stop, sink)
    }
}
