//! What the live sources of other tools' events share. Those come finished, late and in any order.
//!
//! A message is parsed outside the collector's lock, and only its items are handed over inside it.

use std::{
    io, mem,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::{
    bounded::{Exceeded, Quota},
    collector::{Arrival, Collector, Membership, Sink, Source, SourceInfo, Stop, Target},
    event::demand::Demand,
    import::{Definitions, Intake, Items, LiveClock, Pairs, Pids, Resolver},
    model::{EventOrder, LossCause, ProducerKind},
};

/// How long one message waits, in all, for a stream to catch up.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(5);

/// What is particular to one kind of feed. As in a [`Source`], no call may block.
pub(crate) trait FeedPeer: Send + 'static {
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

struct FeedState<P> {
    peer: P,
    resolver: Resolver,
    definitions: Vec<Definitions>,
    items: Items,
    rejected: u64,
    /// How much the sender has said that it left out, and why.
    dropped: Option<(u64, &'static str)>,
    has_cut_spans_short: bool,
    is_recording: bool,
}

/// A producer whose events are read from the network. Dropping it ends the producer.
///
/// The intake belongs to whoever reads the messages, and `shared` is the collector's source. Only
/// finished items and their definitions pass from one to the other, so no parser ever runs under the
/// collector's lock.
pub(crate) struct Feed<P> {
    pub intake: Intake,
    shared: Arc<Mutex<FeedState<P>>>,
    membership: Membership,
    /// What is left of the current message's time.
    time_to_wait: Duration,
}

impl<P: FeedPeer> Feed<P> {
    /// `new_peer` is given the memory for whatever the peer holds back.
    pub fn join(
        collector: &Collector,
        pids: &Pids,
        name: &str,
        new_peer: impl FnOnce(&Quota) -> P,
    ) -> Result<Self, Exceeded> {
        let admission = collector.admit()?;
        let target = Target::program(name);
        let intake = Intake::live(pids.clone(), target.name(), &admission.table_bytes);
        let shared = Arc::new(Mutex::new(FeedState {
            peer: new_peer(&admission.table_bytes),
            resolver: Resolver::default(),
            definitions: Vec::new(),
            items: Items::default(),
            rejected: 0,
            dropped: None,
            has_cut_spans_short: false,
            is_recording: false,
        }));
        let membership = collector.join_target(admission, 0, &target, Box::new(shared.clone()));
        Ok(Self { intake, shared, membership, time_to_wait: DELIVERY_TIMEOUT })
    }

    pub fn is_recording(&self) -> bool {
        self.shared.lock().is_recording
    }

    /// Whether it has had to reject events for lack of room, so that a new feed should take over.
    pub fn is_full(&self) -> bool {
        self.intake.is_full()
    }

    /// Call it before reading each message.
    pub fn begin_message(&mut self) {
        self.intake.live_clock = Some(LiveClock::now());
        self.time_to_wait = DELIVERY_TIMEOUT;
    }

    /// What the intake has, for a source that has no begins or ends.
    pub fn take_whole_items(&mut self) -> io::Result<Items> {
        let mut batches = self.intake.take_items()?.into_batches()?;
        let mut items = batches.next()?.unwrap_or_default();
        while let Some(batch) = batches.next()? {
            items.append(&batch);
        }
        Ok(items)
    }

    /// Marks the running traces as incomplete, although no event is missing.
    pub fn note_spans_cut_short(&self) {
        self.shared.lock().has_cut_spans_short = true;
    }

    /// Counts events that could not be read.
    pub fn reject(&self, count: u64) {
        self.shared.lock().rejected += count;
    }

    /// Counts what the sender says that it has left out. The next delivery reports it.
    pub fn note_dropped(&self, count: u64, notice: &'static str) {
        if count > 0 {
            self.shared.lock().dropped.get_or_insert((0, notice)).0 += count;
        }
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

    /// Returns once the sessions have them. The collector is locked meanwhile, so they should be few.
    pub fn deliver(&mut self, items: &Items) {
        self.intake.note_traits();
        self.with_peer(|_| ());
        self.shared.lock().items.append(items);
        while self.membership.drain() && !self.time_to_wait.is_zero() {
            let started = Instant::now();
            thread::sleep(Duration::from_millis(1));
            self.time_to_wait = self.time_to_wait.saturating_sub(started.elapsed());
        }
    }
}

impl<P> FeedState<P> {
    fn define(&mut self, sink: &mut Sink) {
        for definitions in self.definitions.drain(..) {
            for site in self.resolver.define(definitions) {
                sink.add_site(site);
            }
        }
    }

    fn push(&mut self, mut items: Items, sink: &mut Sink) {
        items.sort();
        for item in items.values() {
            self.resolver.resolve(&item, |event| _ = sink.push(event, sink.epoch()));
        }
    }
}

impl<P: FeedPeer> Source for Arc<Mutex<FeedState<P>>> {
    fn info(&self) -> SourceInfo {
        SourceInfo::new(Arrival::Late, ProducerKind::Imported(EventOrder::Any))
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
        if let Some((count, notice)) = shared.dropped.take() {
            sink.lose(None, LossCause::Upstream, count);
            sink.notice(notice);
        }
        if mem::take(&mut shared.has_cut_spans_short) {
            sink.lose(None, LossCause::TooManyOpenSpans, 0);
            sink.notice(Pairs::GIVEN_UP_NOTICE);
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
