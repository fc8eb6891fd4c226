//! How the durations of each row's spans are spread, on a logarithmic scale.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::summary::{POLLS_SUFFIX, Row};
use crate::model::{Trace, Track};

/// Durations are first counted in buckets of about 1%, since their range is not known beforehand.
const BUCKETS_FOR_EACH_DOUBLING: f64 = 64.0;

pub(crate) struct Bin {
    pub min_ns: u64,
    pub max_ns: u64,
    pub count: u64,
}

pub(crate) struct Histograms {
    /// By the row's name, and then by bucket.
    by_row: HashMap<String, BTreeMap<u32, Bin>>,
}

impl Histograms {
    /// Spans that are in none of these rows are left out.
    pub fn of_rows(rows: &[Row]) -> Self {
        Self { by_row: rows.iter().map(|row| (row.name.clone(), BTreeMap::new())).collect() }
    }

    pub fn add(&mut self, part: &Trace) {
        for event in part.events().filter(|event| event.track != Track::ThreadState) {
            let Some(span) = event.span() else { continue };
            let buckets = if span.is_poll {
                self.by_row.get_mut(&[event.name, POLLS_SUFFIX].concat())
            } else {
                self.by_row.get_mut(event.name)
            };
            let Some(buckets) = buckets else { continue };
            let ns = span.duration_ns;
            let bucket = ((ns as f64).log2() * BUCKETS_FOR_EACH_DOUBLING) as u32;
            let one = Bin { min_ns: ns, max_ns: ns, count: 1 };
            buckets.entry(bucket).and_modify(|bin| bin.absorb(&one)).or_insert(one);
        }
    }

    /// Divides the range from the row's fastest span to its slowest. An empty bin is `None`.
    pub fn bins(&self, row: &Row, bin_count: u32) -> Vec<Option<Bin>> {
        let mut bins = Vec::from_iter((0..bin_count).map(|_| None::<Bin>));
        let Some(buckets) = self.by_row.get(&row.name) else { return bins };
        let first = buckets.keys().next().copied().unwrap_or(0);
        let last = buckets.keys().next_back().copied().unwrap_or(0);
        for (bucket, counted) in buckets {
            let index = (bucket - first) * (bin_count - 1) / (last - first).max(1);
            bins[index as usize].get_or_insert(Bin { count: 0, ..*counted }).absorb(counted);
        }
        bins
    }
}

impl Bin {
    fn absorb(&mut self, other: &Self) {
        self.min_ns = self.min_ns.min(other.min_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.count += other.count;
    }
}
