//! The runs that are compared.

use crate::analysis::summary::Summary;

/// A count that varies by chance is steady on each side, and higher in head, less than once in 50
/// comparisons of this many runs.
pub(super) const MIN_STEADY_RUNS: usize = 3;

/// Each side has at least one run, and every run is complete.
#[derive(Default)]
pub(crate) struct Runs {
    pub base: Vec<Summary>,
    pub head: Vec<Summary>,
    /// The runs with the same index were made one straight after the other.
    pub is_paired: bool,
}

impl Runs {
    pub(super) fn sides(&self) -> [&[Summary]; 2] {
        [&self.base, &self.head]
    }

    pub fn all(&self) -> impl Iterator<Item = &Summary> {
        self.base.iter().chain(&self.head)
    }
}

pub(super) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}
