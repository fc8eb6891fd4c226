//! Percentiles in bounded memory: exact at first, then rounded up by 0.1% at most.

use foldhash::HashMap;

const MAX_EXACT_VALUES: usize = 1 << 14;
const ROUNDED_BITS: u32 = 11;

#[derive(Default)]
pub(super) struct Durations {
    counts: HashMap<u64, u64>,
    is_rounded: bool,
    max: u64,
}

impl Durations {
    pub fn add(&mut self, ns: u64) {
        self.max = self.max.max(ns);
        *self.counts.entry(if self.is_rounded { round_up(ns) } else { ns }).or_default() += 1;
        if !self.is_rounded && self.counts.len() > MAX_EXACT_VALUES {
            self.is_rounded = true;
            for (ns, count) in std::mem::take(&mut self.counts) {
                *self.counts.entry(round_up(ns)).or_default() += count;
            }
        }
    }

    pub fn count(&self) -> u64 {
        self.counts.values().sum()
    }

    /// For each, the least duration that so many percent do not exceed.
    pub fn percentiles<const N: usize>(&self, percents: [u64; N]) -> [u64; N] {
        let mut counts = Vec::from_iter(&self.counts);
        counts.sort_unstable();
        percents.map(|percent| {
            let (rank, mut seen) = ((self.count() * percent).div_ceil(100), 0);
            let reached = counts.iter().find(|(_, count)| {
                seen += **count;
                seen >= rank
            });
            reached.map_or(0, |(ns, _)| self.max.min(**ns))
        })
    }
}

/// Upwards, so that rounding never lets a budget pass.
fn round_up(ns: u64) -> u64 {
    ns | u64::MAX.unbounded_shr(ns.leading_zeros() + ROUNDED_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(values: impl Iterator<Item = u64>) -> Durations {
        let mut durations = Durations::default();
        values.for_each(|ns| durations.add(ns));
        durations
    }

    #[test]
    fn few_values_are_exact() {
        assert_eq!(
            of((1..=200).map(|n| n * 1_000_001)).percentiles([50, 99, 100]),
            [100, 198, 200].map(|n| n * 1_000_001)
        );
        assert_eq!(of([0, 7].into_iter()).percentiles([50, 95]), [0, 7]);
    }

    #[test]
    fn many_values_are_close_and_never_low() {
        let durations = of((1..=1_000_000).map(|n| n * 1000));
        let [p95, max] = durations.percentiles([95, 100]);
        assert!((950_000_000..950_950_000).contains(&p95));
        assert_eq!((max, durations.count()), (1_000_000_000, 1_000_000));
        assert!(durations.counts.len() < 2 * MAX_EXACT_VALUES);
    }
}
