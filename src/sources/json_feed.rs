//! Producers that send Trace Event JSON while they run.

use std::{io, mem};

use serde::Serialize;
use tokio::sync::watch;

use super::feed::{Feed, FeedPeer};
use crate::{
    bounded::{Exceeded, Quota},
    collector::{Collector, Sink, Stop},
    event::{
        category_filter::{CategoryFilter, Lists},
        clock,
        demand::Demand,
    },
    import::{
        Batches, Bytes, Item, Items, Pairs, Pids, ReadError, Tally, UnpairedItems,
        trace_event::TraceEventReader,
    },
};

/// An event further than this from now most likely has the wrong unit or clock.
const MAX_SKEW_NS: u64 = 600_000_000_000;

/// What a producer that listens should be doing.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct JsonOrders {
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
    feed: Feed<JsonPeer>,
    reader: TraceEventReader,
}

struct JsonPeer {
    pairs: Pairs,
    orders: Option<watch::Sender<JsonOrders>>,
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
        orders: Option<watch::Sender<JsonOrders>>,
    ) -> Result<Self, Exceeded> {
        let new_peer = |table_bytes: &Quota| JsonPeer {
            pairs: Pairs::new(collector.quotas().open_spans, table_bytes),
            orders,
            flushed: 0,
            start_flush: 0,
            stop_flush: (0, 0),
        };
        Ok(Self {
            feed: Feed::join(collector, pids, name, new_peer)?,
            reader: TraceEventReader::default(),
        })
    }

    pub fn is_full(&self) -> bool {
        self.feed.is_full()
    }

    /// The error says what the text looks like, or why it could not be sorted.
    pub fn read(&mut self, text: Bytes) -> Result<Receipt, ReadError> {
        self.feed.begin_message();
        let intake = &mut self.feed.intake;
        let outcome = self.reader.read(text, intake).and_then(|()| self.reader.flush(intake));
        let mut tally = mem::take(&mut intake.tally);
        let items = intake.take_items();
        outcome?;
        let batches = self.pair(items?, &mut tally)?;
        self.deliver(batches, &mut tally)?;
        Ok(Receipt { tally, recording: self.feed.is_recording() })
    }

    fn pair(&mut self, mut items: UnpairedItems, tally: &mut Tally) -> io::Result<Batches> {
        while self.feed.with_peer(|script| items.pair_some(&mut script.pairs))? {}
        let (strays, given_up) = self.feed.with_peer(|JsonPeer { pairs, .. }| {
            (mem::take(&mut pairs.strays), mem::take(&mut pairs.given_up))
        });
        if strays > 0 {
            tally.accepted -= strays;
            tally.rejected += strays;
            tally.warnings.push(format!("left out ends with no begin: {strays}"));
        }
        if given_up > 0 {
            tally.warnings.push(format!("{}: {given_up}", Pairs::GIVEN_UP_NOTICE));
            self.feed.note_spans_cut_short();
        }
        items.into_batches()
    }

    fn deliver(&mut self, mut batches: Batches, tally: &mut Tally) -> io::Result<()> {
        self.feed.reject(tally.rejected);
        // Even a message without items may bring names and losses.
        let mut batch = Some(batches.next()?.unwrap_or_default());
        let mut warning = None;
        while let Some(items) = batch {
            warning = warning.or_else(|| clock_warning(&items));
            self.feed.deliver(&items);
            batch = batches.next()?;
        }
        tally.warnings.extend(warning);
        Ok(())
    }

    /// Returns whether anything is recording.
    pub fn alert(&mut self, name: &str) -> bool {
        let added = self.feed.intake.add_alert(name, "", "");
        match (added, self.feed.take_whole_items()) {
            (Ok(()), Ok(items)) => self.feed.deliver(&items),
            _ => self.reject(),
        }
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

impl FeedPeer for JsonPeer {
    fn configure(&mut self, demand: &Demand) {
        let categories =
            demand.is_recording().then(|| CategoryFilter::union(demand.filters.clone()).to_lists());
        let Some(sender) = &self.orders else { return };
        if categories.is_none() {
            // Their ends will not be sent.
            self.pairs.clear();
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
