//! Recovers what it can from the files of the first release, which have no marks.

use crate::{
    bounded::Recent,
    model::{self, SERVER_NAME, SpanBody, SpanId, StoredEvent, Track},
    schema::{json::COUNTER_LABEL_PREFIX, marks::ThreadRole},
};

/// Its made-up threads are known by their numbers and their names together.
pub(super) fn role_of(tid: u32, name: &str) -> Option<ThreadRole> {
    let is_bars = || name == "memory" || name.starts_with(COUNTER_LABEL_PREFIX);
    match tid {
        5_000_000 if name == SERVER_NAME => Some(ThreadRole::Server),
        5_000_001..10_000_000 if is_bars() => Some(ThreadRole::Bars),
        10_000_000..20_000_000 if name == format!("async {}", tid - 10_000_000) => {
            Some(ThreadRole::Lane)
        }
        20_000_000..30_000_000 if name.ends_with(": stacks") => {
            Some(ThreadRole::Stacks(tid - 20_000_000))
        }
        30_000_000..40_000_000 if name.ends_with(": state") => {
            Some(ThreadRole::States(tid - 30_000_000))
        }
        _ => None,
    }
}

/// A poll was written as a plain span, with the name and the arguments of its future.
#[derive(Default)]
pub(super) struct Polls {
    /// The future that ends last, by its process and site, both with its arguments and without.
    futures: Recent<(SpanId, u64)>,
}

impl Polls {
    /// Spans must come in order of their start.
    pub fn recognise(&mut self, event: &StoredEvent, fields: &[u8], span: &mut SpanBody) {
        let site = (event.thread.process.as_ref().map(|process| process.pid), event.site);
        // Arguments that were recorded late are missing from the earlier polls.
        let keys = [model::hash((site, fields)), model::hash(site)];
        let end_ns = event.start_ns + span.duration_ns;
        if event.track == Track::Thread {
            let mut futures = keys.iter().filter_map(|&key| self.futures.get(key));
            if let Some(&(future, _)) = futures.find(|&&(_, future_end_ns)| future_end_ns >= end_ns)
            {
                span.is_poll = true;
                span.parent = Some(future);
            }
        } else if let Track::Async(work) = event.track {
            let id = *span.id.insert(SpanId::from_bits(model::hash((site, work, event.start_ns))));
            for key in keys {
                if self.futures.get(key).is_none_or(|&(_, other_end_ns)| other_end_ns < end_ns) {
                    self.futures.insert(key, (id, end_ns));
                }
            }
        }
    }
}
