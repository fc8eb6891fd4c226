//! How some durations are spread, on a logarithmic scale.

/// No bin is narrower than about 1%.
const STEPS_FOR_EACH_DOUBLING: f64 = 64.0;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Bin {
    pub min_ns: u64,
    pub max_ns: u64,
    pub count: u64,
}

/// Equal steps on a logarithmic axis. An empty bin is `None`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Histogram {
    pub from_ns: u64,
    pub to_ns: u64,
    pub bins: Vec<Option<Bin>>,
}

impl Histogram {
    pub const BIN_COUNT: u32 = 30;

    /// The axis runs from the shortest to the longest, and is widened if those are very close.
    pub(super) fn of(durations: &[u64]) -> Self {
        let step_of = |ns: u64| ((ns as f64).log2() * STEPS_FOR_EACH_DOUBLING) as u32;
        let min_ns = durations.iter().copied().min().unwrap_or(0);
        let max_ns = durations.iter().copied().max().unwrap_or(0);
        let used_steps = step_of(max_ns) - step_of(min_ns) + 1;
        let padding = Self::BIN_COUNT.saturating_sub(used_steps);
        let first = step_of(min_ns).saturating_sub(padding / 2);
        let step_count = used_steps + padding;

        let mut bins = vec![None; Self::BIN_COUNT as usize];
        for &ns in durations {
            let index = (step_of(ns) - first) * (Self::BIN_COUNT - 1) / (step_count - 1);
            let bin = bins[index as usize].get_or_insert(Bin { min_ns: ns, max_ns: ns, count: 0 });
            *bin = Bin {
                min_ns: bin.min_ns.min(ns),
                max_ns: bin.max_ns.max(ns),
                count: bin.count + 1,
            };
        }
        let start_ns = |step| (f64::from(step) / STEPS_FOR_EACH_DOUBLING).exp2() as u64;
        let (from_ns, to_ns) = match padding {
            0 => (min_ns, max_ns),
            _ => (start_ns(first).min(min_ns), start_ns(first + step_count)),
        };
        Self { from_ns, to_ns, bins }
    }
}
