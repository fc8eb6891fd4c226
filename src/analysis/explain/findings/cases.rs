//! Adds up the cases of a problem, and weighs them against thresholds.

use crate::table::Row;

/// A problem that cost less than this in the whole trace may be chance, or too few samples.
pub(super) const MIN_COST_NS: u64 = 50_000_000;

/// How often a problem occurred, and its worst case.
#[derive(Clone, Copy, Default)]
pub(super) struct Cases {
    pub count: u64,
    pub ns: u64,
    pub worst_ns: u64,
    pub worst_row: usize,
    /// One of them had not ended, so the times are lower bounds.
    pub has_unfinished: bool,
}

impl Cases {
    pub fn add(&mut self, row: usize, ns: u64) {
        self.merge(Self { count: 1, ns, worst_ns: ns, worst_row: row, has_unfinished: false });
    }

    /// For a case that lasts until this span ends.
    pub fn add_span(&mut self, index: usize, row: &Row, ns: u64) {
        self.add(index, ns);
        self.has_unfinished |= row.is_unfinished();
    }

    pub fn merge(&mut self, other: Self) {
        if self.count == 0 || other.worst_ns > self.worst_ns {
            (self.worst_ns, self.worst_row) = (other.worst_ns, other.worst_row);
        }
        self.count += other.count;
        self.has_unfinished |= other.has_unfinished;
        self.ns = self.ns.saturating_add(other.ns);
    }

    pub fn mean_ns(&self) -> u64 {
        self.ns / self.count.max(1)
    }
}

/// Whether `part` is at least so many hundredths of `whole`.
pub(super) fn is_at_least(percent: u64, part: u64, whole: u64) -> bool {
    u128::from(part) * 100 >= u128::from(whole) * u128::from(percent)
}

pub(super) fn median(mut values: Vec<u64>) -> Option<u64> {
    values.sort_unstable();
    values.get(values.len().checked_sub(1)? / 2).copied()
}
