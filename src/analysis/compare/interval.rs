//! The ratio of head to base, with a confidence interval.
//!
//! Both intervals are made of order statistics. So they are exact for any distribution of the runs,
//! and a few runs that something else disturbed cannot move them far.

use statrs::distribution::{Binomial, DiscreteCDF, Hypergeometric};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Estimate {
    pub ratio: f64,
    /// It is `None` if there are too few runs for any interval to be that sure.
    pub interval: Option<(f64, f64)>,
}

/// For runs that were made in rounds: the median of the rounds' ratios, with the sign test's
/// interval. `error_rate` is how often the interval may miss.
pub(super) fn of_pairs(ratios: &[f64], error_rate: f64) -> Estimate {
    let ratios = sorted(ratios);
    let count = ratios.len();
    // The true median is below the ratio of this rank if fewer ratios than that lie below it.
    let miss_rate = |rank: usize| {
        Binomial::new(0.5, count as u64).map_or(1.0, |below| 2.0 * below.cdf(rank as u64 - 1))
    };
    let rank = (1..=count / 2).take_while(|&rank| miss_rate(rank) <= error_rate).last();
    let interval = rank.map(|rank| (ratios[rank - 1], ratios[count - rank]));
    Estimate { ratio: geometric_median(&ratios), interval }
}

/// For runs that were made apart: the ratio of the medians, with the interval of Mood's test. It
/// runs from a fast head over a slow base to a slow head over a fast base.
pub(super) fn of_groups(base: &[f64], head: &[f64], error_rate: f64) -> Estimate {
    let base = sorted(base);
    let head = sorted(head);
    let larger_count = base.len().max(head.len());
    // How far in from each end of both groups, in proportion to their sizes.
    let ranks_at =
        |step: usize| [&base, &head].map(|runs| (step * runs.len()).div_ceil(larger_count));
    // If nothing has changed, the runs are in random order. The fast head is then above the slow
    // base only if there are too few heads among the fastest runs of all.
    let miss_rate = |[base_rank, head_rank]: [usize; 2]| {
        let fastest_count = base.len() - base_rank + head_rank;
        let all_count = base.len() + head.len();
        Hypergeometric::new(all_count as u64, head.len() as u64, fastest_count as u64)
            .map_or(1.0, |heads| 2.0 * heads.cdf(head_rank as u64 - 1))
    };
    let ranks =
        (1..=larger_count / 2).map(ranks_at).take_while(|&ranks| miss_rate(ranks) <= error_rate);
    let interval = ranks.last().map(|[base_rank, head_rank]| {
        let low = head[head_rank - 1] / base[base.len() - base_rank];
        let high = head[head.len() - head_rank] / base[base_rank - 1];
        (low, high)
    });
    Estimate { ratio: geometric_median(&head) / geometric_median(&base), interval }
}

/// The fewest runs of each side that give an interval.
pub(super) fn runs_needed(is_paired: bool, error_rate: f64) -> usize {
    let has_interval = |count: usize| {
        let runs = vec![1.0; count];
        let estimate = if is_paired {
            of_pairs(&runs, error_rate)
        } else {
            of_groups(&runs, &runs, error_rate)
        };
        estimate.interval.is_some()
    };
    let mut count = 1;
    while !has_interval(count) {
        count += 1;
    }
    count
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values
}

/// With the geometric mean of the middle two, swapping the sides gives just the inverse ratio.
/// There must be at least one value.
fn geometric_median(sorted: &[f64]) -> f64 {
    (sorted[(sorted.len() - 1) / 2] * sorted[sorted.len() / 2]).sqrt()
}
