//! How the durations of each row's spans are spread, on a logarithmic scale.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::summary::POLLS_SUFFIX;
use crate::model::{Trace, Track};

/// Durations are first counted in buckets of about 1%, since their range is not known beforehand.
const BUCKETS_FOR_EACH_DOUBLING: f64 = 64.0;

pub(crate) struct Bin {
    pub min_ns: u64,
    pub max_ns: u64,
    pub count: u64,
}

/// Equal steps on a logarithmic axis. An empty bin is `None`.
pub(crate) struct Histogram {
    pub from_ns: u64,
    pub to_ns: u64,
    pub bins: Vec<Option<Bin>>,
}

pub(crate) struct Histograms {
    /// By the row's name, and then by bucket.
    by_row: HashMap<String, BTreeMap<u32, Bin>>,
}

impl Histograms {
    /// Spans that are in none of these rows are left out.
    pub fn of_rows(names: &[String]) -> Self {
        Self { by_row: names.iter().map(|name| (name.clone(), BTreeMap::new())).collect() }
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

    /// The axis runs from the row's fastest span to its slowest. It is widened if that would leave
    /// some bins without a bucket of their own.
    pub fn of_row(&self, name: &str, bin_count: u32) -> Option<Histogram> {
        let buckets = self.by_row.get(name)?;
        let (&fastest, &Bin { min_ns, .. }) = buckets.first_key_value()?;
        let (&slowest, &Bin { max_ns, .. }) = buckets.last_key_value()?;
        let padding = bin_count.saturating_sub(slowest - fastest + 1);
        let first = fastest.saturating_sub(padding / 2);
        let bucket_count = slowest - fastest + 1 + padding;

        let mut bins: Vec<_> = (0..bin_count).map(|_| None::<Bin>).collect();
        for (bucket, counted) in buckets {
            let index = (bucket - first) * (bin_count - 1) / (bucket_count - 1);
            bins[index as usize].get_or_insert(Bin { count: 0, ..*counted }).absorb(counted);
        }
        let start_ns = |bucket| (f64::from(bucket) / BUCKETS_FOR_EACH_DOUBLING).exp2() as u64;
        let (from_ns, to_ns) = match padding {
            0 => (min_ns, max_ns),
            _ => (start_ns(first).min(min_ns), start_ns(first + bucket_count)),
        };
        Some(Histogram { from_ns, to_ns, bins })
    }
}

impl Bin {
    fn absorb(&mut self, other: &Self) {
        self.min_ns = self.min_ns.min(other.min_ns);
        self.max_ns = self.max_ns.max(other.max_ns);
        self.count += other.count;
    }
}
