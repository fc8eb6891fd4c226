//! Producers that send Trace Event JSON while they run.

use std::io::Read;

use serde::Serialize;
use tokio::sync::watch;

use super::{
    input,
    pairs::Pairs,
    reader::{Origin, Reader},
    tally::Tally,
};
use crate::{
    collector::{Collector, Exceeded, Sink, Stop},
    event::{
        category_filter::{CategoryFilter, Lists},
        clock,
        demand::Demand,
    },
    sources::feed::{Clocks, Feed, Items, Kind, Peer, Pids},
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
    count: u64,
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
            count: 0,
        })
    }

    pub fn is_worn_out(&self) -> bool {
        self.feed.is_worn_out()
    }

    /// The error says what the input looks like.
    pub fn read(&mut self, input: impl Read) -> Result<Receipt, String> {
        let (mut halves, mut items) = (Items::default(), Items::default());
        let (names, origin) = (&mut self.feed.names, Origin::Live(Clocks::now()));
        let mut reader = Reader { names, origin, scope: 0, count: &mut self.count };
        let outcome = reader.read(input::open(input)?, &mut |item, args| {
            let is_half = matches!(item.kind, Kind::Begin | Kind::End);
            if is_half { &mut halves } else { &mut items }.push(item, args);
            Ok(())
        });
        let mut tally = outcome.map_err(|error| error.to_string())??;
        let halves = halves.sorted();
        let strays = self.feed.with_peer(|Script { pairs, .. }| {
            halves.for_each(|(item, args)| {
                pairs.add(item, args, |item, args| items.push(&item, args))
            });
            std::mem::take(&mut pairs.strays)
        });
        (tally.accepted, tally.rejected) = (tally.accepted - strays, tally.rejected + strays);
        tally
            .warnings
            .extend((strays > 0).then(|| format!("left out ends with no begin: {strays}")));
        let now_ns = clock::monotonic_ns() as i64;
        let mut ends = items
            .iter()
            .filter(|(item, _)| item.kind != Kind::Opaque)
            .map(|(item, _)| item.end_ns());
        if let Some(seconds) = ends
            .find(|ns| ns.abs_diff(now_ns) > MAX_SKEW_NS)
            .map(|ns| (ns - now_ns) / 1_000_000_000)
        {
            tally.warnings.push(format!("an event is {seconds:+} s from now; \"ts\" must be microseconds, monotonic or since 1970"));
        }
        self.feed.reject(tally.rejected);
        self.feed.deliver(&items);
        Ok(Receipt { tally, recording: self.feed.is_recording() })
    }

    pub fn alert(&mut self, name: &str) -> bool {
        let (mut items, mut args, names) = (Items::default(), Vec::new(), &mut self.feed.names);
        let thread = names.thread("", "");
        items.push(&names.alert(name, thread, &mut args), &args);
        self.feed.deliver(&items);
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
            let (name, timeout) = (sink.producer_name(), stop.timeout);
            sink.notice(&format!(
                "{name:?} did not flush within {timeout:?}, so its last events may be missing"
            ));
        }
        is_done
    }

    fn held(&self) -> Items {
        self.pairs.unfinished(clock::monotonic_ns() as i64)
    }
}
