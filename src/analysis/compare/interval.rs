//! The ratio of head to base, with a confidence interval.
//!
//! Both intervals are made of order statistics. So they hold for any distribution of the runs, and
//! a few runs that something else disturbed cannot move them far.

use statrs::distribution::{Binomial, DiscreteCDF, Hypergeometric};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct RatioEstimate {
    pub ratio: f64,
    /// It is `None` if there are too few runs for any interval to be that sure.
    pub interval: Option<(f64, f64)>,
}

/// For runs that were made in rounds: the median of the rounds' ratios, with the sign test's
/// interval. `error_rate` is how often the interval may miss.
pub(super) fn of_pairs(base: &[f64], head: &[f64], error_rate: f64) -> RatioEstimate {
    let ratios: Vec<_> = head.iter().zip(base).map(|(&head, &base)| ratio(head, base)).collect();
    let (ratio, interval) = median(ratios, error_rate);
    RatioEstimate { ratio, interval }
}

/// For runs that were made apart: the ratio of the medians. Each median has the sign test's
/// interval, with half of the error rate, and the ratio's runs from a fast head over a slow base to
/// a slow head over a fast base. The narrower intervals of rank tests hold only if both sides are
/// equally noisy.
pub(super) fn of_groups(base: &[f64], head: &[f64], error_rate: f64) -> RatioEstimate {
    let (base, base_interval) = median(base.to_vec(), error_rate / 2.0);
    let (head, head_interval) = median(head.to_vec(), error_rate / 2.0);
    let interval =
        base_interval.zip(head_interval).map(|((base_low, base_high), (head_low, head_high))| {
            (ratio(head_low, base_high), ratio(head_high, base_low))
        });
    RatioEstimate { ratio: ratio(head, base), interval }
}

/// The fewest runs of each side that give an interval.
pub(super) fn runs_needed(is_paired: bool, error_rate: f64) -> usize {
    let error_rate = if is_paired { error_rate } else { error_rate / 2.0 };
    let mut count = 1;
    while rank(count, error_rate).is_none() {
        count += 1;
    }
    count
}

/// How often so few heads, or fewer, come up in this many tosses of a fair coin.
pub(super) fn chance_of_at_most(heads: usize, tosses: usize) -> f64 {
    Binomial::new(0.5, tosses as u64).map_or(1.0, |binomial| binomial.cdf(heads as u64))
}

/// How often so few marked items, or fewer, are among those drawn. It is Fisher's exact test.
pub(super) fn chance_of_drawing_at_most(
    found: usize,
    drawn: usize,
    marked: usize,
    all: usize,
) -> f64 {
    Hypergeometric::new(all as u64, marked as u64, drawn as u64)
        .map_or(1.0, |draws| draws.cdf(found as u64))
}

/// A count may be zero on both sides, which is no change.
pub(super) fn ratio(head: f64, base: f64) -> f64 {
    if head == base { 1.0 } else { head / base }
}

/// How far in from each end of the sorted values their median's interval ends, counting from 1.
fn rank(count: usize, error_rate: f64) -> Option<usize> {
    // The true median is below the value of a rank if fewer values than that lie below it.
    let holds = |&rank: &usize| 2.0 * chance_of_at_most(rank - 1, count) <= error_rate;
    (1..=count / 2).take_while(holds).last()
}

/// The median, and its interval. There must be at least one value.
fn median(mut values: Vec<f64>, error_rate: f64) -> (f64, Option<(f64, f64)>) {
    values.sort_by(f64::total_cmp);
    let count = values.len();
    let interval = rank(count, error_rate).map(|rank| (values[rank - 1], values[count - rank]));
    // With the geometric mean of the middle two, swapping the sides gives just the inverse ratio.
    let median = (values[(count - 1) / 2] * values[count / 2]).sqrt();
    // Zero and infinity have no such mean, and cancel out.
    (if median.is_nan() { 1.0 } else { median }, interval)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One side is steady, and the other has the same median and much noise.
    #[test]
    fn the_interval_of_groups_holds_when_their_noise_differs() {
        const TRIALS: usize = 4000;
        let mut random = fastrand::Rng::with_seed(1);
        for (quiet_count, noisy_count) in [(7, 7), (10, 10), (30, 30), (40, 9), (9, 40)] {
            let mut runs = |count, spread: f64| -> Vec<f64> {
                (0..count).map(|_| 100.0 * (spread * (random.f64() - 0.5)).exp()).collect()
            };
            let mut miss_count = 0;
            for _ in 0..TRIALS {
                let estimate = of_groups(&runs(quiet_count, 0.001), &runs(noisy_count, 1.0), 0.05);
                let (low, high) = estimate.interval.unwrap();
                miss_count += usize::from(!(low..=high).contains(&1.0));
            }
            assert!(miss_count <= TRIALS / 20, "{miss_count} with {quiet_count}, {noisy_count}");
        }
    }
}
