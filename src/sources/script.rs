//! Producers that send Trace Event JSON while they run.

use serde::Serialize;
use tokio::sync::watch;

use super::feed::{Feed, Peer};
use crate::{
    bounded::Exceeded,
    collector::{Collector, Sink, Stop},
    event::{
        category_filter::{CategoryFilter, Lists},
        clock,
        demand::Demand,
    },
    import::{Item, Items, LiveClock, Pairs, Pids, Tally, trace_event::Reader},
};

/// An event further than this from now most likely has the wrong unit or clock.
const MAX_SKEW_NS: u64 = 600_000_000_000;

/// What a producer that listens should be doing.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Orders {
    /// What to record, if anything.
    pub categories: Option<Lists>,
    /// It goes up whenever the producer is to send what it has, and say so.
    pub flush: u64,
}

#[derive(Serialize)]
pub(crate) struct Receipt {
    #[serde(flatten)]
    pub tally: Tally,
    pub recording: bool,
}

pub(crate) struct JsonFeed {
    feed: Feed<Script>,
    reader: Reader,
}

#[derive(Default)]
struct Script {
    pairs: Pairs,
    orders: Option<watch::Sender<Orders>>,
    flushed: u64,
    /// The last flush that followed a start.
    start_flush: u64,
    /// When the last flush for a stop was asked for, and its number.
    stop_flush: (u64, u64),
}

impl JsonFeed {
    /// Without `orders` it is not told when to record, and no stop waits for it.
    pub fn join(
        collector: &Collector,
        pids: &Pids,
        name: &str,
        orders: Option<watch::Sender<Orders>>,
    ) -> Result<Self, Exceeded> {
        Ok(Self {
            feed: Feed::join(collector, pids, name, Script { orders, ..Script::default() })?,
            reader: Reader::default(),
        })
    }

    pub fn has_too_many_names(&self) -> bool {
        self.feed.has_too_many_names()
    }

    /// The error says what the text looks like.
    pub fn read(&mut self, text: &[u8]) -> Result<Receipt, String> {
        let intake = &mut self.feed.intake;
        intake.live_clock = Some(LiveClock::now());
        let outcome =
            self.reader.read(Box::new(text), intake).and_then(|()| self.reader.flush(intake));
        let mut tally = std::mem::take(&mut intake.tally);
        let halves = intake.take_halves();
        let mut items = intake.take_wholes();
        outcome?;

        let strays = self.feed.with_peer(|Script { pairs, .. }| {
            pairs.add_batch(&halves, &mut items);
            std::mem::take(&mut pairs.strays)
        });
        if strays > 0 {
            tally.accepted -= strays;
            tally.rejected += strays;
            tally.warnings.push(format!("left out ends with no begin: {strays}"));
        }
        tally.warnings.extend(clock_warning(&items));
        self.feed.reject(tally.rejected);
        self.feed.deliver(items);
        Ok(Receipt { tally, recording: self.feed.is_recording() })
    }

    /// Returns whether anything is recording.
    pub fn alert(&mut self, name: &str) -> bool {
        if self.feed.intake.add_alert(name, "", "").is_err() {
            self.reject();
        }
        let items = self.feed.intake.take_wholes();
        self.feed.deliver(items);
        self.feed.is_recording()
    }

    /// Counts a message that could not be read at all.
    pub fn reject(&self) {
        self.feed.reject(1);
    }

    pub fn note_flushed(&mut self, flush: u64) {
        self.feed.with_peer(|script| script.flushed = flush);
    }
}

fn clock_warning(items: &Items) -> Option<String> {
    let now_ns = clock::monotonic_ns() as i64;
    let mut ends_ns = items.values().filter_map(|item: Item| item.end_ns());
    let seconds = (ends_ns.find(|ns| ns.abs_diff(now_ns) > MAX_SKEW_NS)? - now_ns) / 1_000_000_000;
    Some(format!(
        "an event is {seconds:+} s from now; \"ts\" must be microseconds, monotonic or since 1970"
    ))
}

impl Peer for Script {
    fn configure(&mut self, demand: &Demand) {
        let categories =
            demand.is_recording().then(|| CategoryFilter::union(demand.filters.clone()).to_lists());
        let Some(sender) = &self.orders else { return };
        if categories.is_none() {
            // Their ends will not be sent.
            self.pairs = Pairs::default();
        }
        sender.send_modify(|orders| {
            if categories.is_some() && categories != orders.categories {
                orders.flush += 1;
                self.start_flush = orders.flush;
            }
            orders.categories = categories;
        });
    }

    fn is_configured(&self) -> bool {
        self.flushed >= self.start_flush
    }

    fn flush(&mut self, stop: &Stop, sink: &mut Sink) -> bool {
        let Some(sender) = &self.orders else { return true };
        if self.stop_flush.0 < stop.asked_ns {
            sender.send_modify(|orders| orders.flush += 1);
            self.stop_flush = (clock::monotonic_ns(), sender.borrow().flush);
        }
        let is_done = self.flushed >= self.stop_flush.1;
        if stop.is_overdue && !is_done {
            let name = sink.producer_name();
            let timeout = stop.timeout;
            sink.notice(&format!(
                "{name:?} did not flush within {timeout:?}, so its last events may be missing"
            ));
        }
        is_done
    }

    fn held(&self) -> Items {
        let mut held = Items::default();
        self.pairs.for_each_open(clock::monotonic_ns() as i64, |item| item.add_to(&mut held));
        held
    }
}
