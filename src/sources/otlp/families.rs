//! Holds spans back until their parents come. SDKs export a span when it ends, so children come
//! first, and only a whole family can be given a lane that is free for all of it.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};

use crate::{
    bounded::{Permit, Quota},
    collector::{Sink, Stop},
    event::demand::Demand,
    import::Items,
    model::SpanId,
    sources::feed::FeedPeer,
};

const MAX_WAIT: Duration = Duration::from_secs(10);
const MAX_HELD_BYTES: usize = 16 << 20;
/// About what a family takes, beside its items.
const FAMILY_BYTES: usize = 256;
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// A stop does not wait for a service that has been silent for this long.
const SILENCE: Duration = Duration::from_secs(60);

/// Some of one trace's spans in one service.
#[derive(Default)]
pub(super) struct SpanFamily {
    pub items: Items,
    pub members: Vec<SpanId>,
    /// The parents that have not been seen.
    pub missing: HashSet<SpanId>,
    /// What it has been charged while it is held.
    charged_bytes: usize,
}

pub(super) struct Families {
    /// By trace.
    held: HashMap<u64, (Instant, SpanFamily)>,
    held_bytes: usize,
    memory: Permit,
    checked: Instant,
    pub heard: Instant,
    /// How long after its end the oldest span of the last export arrived.
    pub delay: Duration,
    /// It changes whenever the service begins or ceases to be recorded. A span that comes again
    /// under another number is no repeat, since the traces that are running do not have it.
    pub period: u64,
    /// All its exports came from a command's own processes, of which `descendants` knows when they have no more.
    pub is_of_command: bool,
    /// It is unknown until the collector first says so.
    is_recorded: Option<bool>,
}

/// No two services, and no two periods of one service, have the same number.
fn next_period() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Families {
    pub fn new(table_bytes: &Quota) -> Self {
        let held = HashMap::default();
        let now = Instant::now();
        let memory = table_bytes.empty_permit();
        Self {
            held,
            held_bytes: 0,
            memory,
            checked: now,
            heard: now,
            delay: Duration::ZERO,
            period: next_period(),
            is_of_command: true,
            is_recorded: None,
        }
    }

    /// Adds to `ready` what need wait no longer.
    pub fn add(&mut self, trace: u64, new: SpanFamily, ready: &mut Items) {
        let (_, family) = self.held.entry(trace).or_insert((Instant::now(), SpanFamily::default()));
        family.items.append(&new.items);
        family.missing.extend(new.missing);
        for member in &new.members {
            _ = family.missing.remove(member);
        }
        let bytes = FAMILY_BYTES + new.items.bytes();
        let has_room =
            || self.held_bytes + bytes <= MAX_HELD_BYTES && self.memory.grow(bytes).is_ok();
        if !family.missing.is_empty() && has_room() {
            family.charged_bytes += bytes;
            self.held_bytes += bytes;
        } else if let Some((_, family)) = self.held.remove(&trace) {
            self.release(&family, ready);
        }
    }

    fn release(&mut self, family: &SpanFamily, ready: &mut Items) {
        self.held_bytes -= family.charged_bytes;
        self.memory.shrink(family.charged_bytes);
        ready.append(&family.items);
    }
}

impl FeedPeer for Families {
    fn configure(&mut self, demand: &Demand) {
        let is_recorded = demand.is_recording();
        if self.is_recorded.replace(is_recorded) == Some(!is_recorded) {
            self.period = next_period();
        }
    }

    /// Nothing tells us that any other SDK has no more, so a stop waits for as long as it may.
    fn flush(&mut self, stop: &Stop, sink: &mut Sink) -> bool {
        let is_silent = self.heard.elapsed() > SILENCE;
        if stop.is_overdue && !is_silent && (stop.timeout..SILENCE).contains(&self.delay) {
            let name = sink.producer_name();
            let delay = self.delay;
            let timeout = stop.timeout;
            sink.notice(&format!(
                "{name:?} exports spans up to {delay:.1?} late, and the stop waited {timeout:?}, so \
                 its last may be missing. Raise --flush-timeout, or lower OTEL_BSP_SCHEDULE_DELAY"
            ));
        }
        is_silent || self.is_of_command
    }

    fn take_overdue(&mut self) -> Items {
        let mut overdue = Items::default();
        if !self.held.is_empty() && self.checked.elapsed() >= CHECK_INTERVAL {
            self.checked = Instant::now();
            let old = self.held.extract_if(|_, (since, _)| self.checked - *since >= MAX_WAIT);
            for (_, (_, family)) in old.collect::<Vec<_>>() {
                self.release(&family, &mut overdue);
            }
        }
        overdue
    }

    fn is_waiting(&self) -> bool {
        !self.held.is_empty()
    }

    fn held(&self) -> Items {
        let mut held = Items::default();
        for (_, family) in self.held.values() {
            held.append(&family.items);
        }
        held
    }
}
