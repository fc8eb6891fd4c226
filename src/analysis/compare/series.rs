//! One span's figures through all the runs, and the verdict on them.

use std::{cmp::Ordering, collections::BTreeMap};

use super::{
    interval::{self, RatioEstimate},
    row::{ComparedRow, Verdict},
    runs::{MIN_STEADY_RUNS, Runs, median},
};
use crate::{
    analysis::{
        select::By,
        summary::{Figure, Statistic, Summary, SummaryRow, Unit, Unseen},
    },
    model::memory,
    table::Role,
};

/// A name or the text of a selector, and a part of the split.
pub(super) type ComparedSubject<'a> = (&'a str, &'a By);

/// Base and then head. Each has an entry for each run, which is `None` if the run lacks the span.
pub(super) struct ComparedSeries<'a> {
    subject: ComparedSubject<'a>,
    sides: [Vec<Option<&'a SummaryRow>>; 2],
    runs: &'a Runs,
}

/// A figure in each run of base, and in each run of head.
type RunFigures = [Vec<Option<Figure>>; 2];

impl<'a> ComparedSeries<'a> {
    pub fn of_all_spans(runs: &'a Runs) -> BTreeMap<ComparedSubject<'a>, Self> {
        let mut by_subject = BTreeMap::new();
        for (side, side_runs) in runs.sides().into_iter().enumerate() {
            for (index, run) in side_runs.iter().enumerate() {
                for row in &run.spans {
                    let subject = (row.name.as_str(), &row.by);
                    let series = by_subject.entry(subject).or_insert_with(|| match row.role {
                        // Pages that had no long task have a result too.
                        Role::PageLongTask => Self::of(runs, subject),
                        _ => Self {
                            subject,
                            sides: runs.sides().map(|side| vec![None; side.len()]),
                            runs,
                        },
                    });
                    series.sides[side][index] = Some(row);
                }
            }
        }
        by_subject
    }

    pub fn of(runs: &'a Runs, subject @ (name, by): ComparedSubject<'a>) -> Self {
        let sides = runs.sides().map(|side| side.iter().map(|run| run.row(name, by)).collect());
        Self { subject, sides, runs }
    }

    fn rows(&self) -> impl Iterator<Item = &'a SummaryRow> + use<'a, '_> {
        self.sides.iter().flatten().flatten().copied()
    }

    pub fn role(&self) -> Role {
        self.rows().map(|row| row.role).max().unwrap_or(Role::Program)
    }

    fn unit(&self, statistic: Statistic) -> Unit {
        self.rows().next().map_or(Unit::Number, |row| row.unit(statistic))
    }

    pub fn is_on_both_sides(&self) -> bool {
        self.sides.iter().all(|side| side.iter().any(Option::is_some))
    }

    pub fn is_in_most_runs(&self) -> bool {
        let has_run = |row: &&Option<&SummaryRow>| row.is_some_and(|row| row.count > 0);
        self.sides.iter().all(|side| 2 * side.iter().filter(has_run).count() > side.len())
    }

    /// Whether the span's median in every run of head is over twice that in any run of base. A span that
    /// few runs have gets no interval, and only so wide a gap is beyond chance.
    pub fn is_always_far_slower(&self) -> bool {
        let [base, head] = self
            .sides
            .each_ref()
            .map(|side| side.iter().flatten().map(|row| row.p50_ns).collect::<Vec<_>>());
        let slowest_base_ns = base.iter().copied().max().unwrap_or(0).max(1);
        base.len().min(head.len()) >= MIN_STEADY_RUNS
            && head.iter().all(|&ns| ns > slowest_base_ns.saturating_mul(2))
    }

    /// The counts of base and head, if neither differs from run to run.
    pub fn steady_counts(&self) -> Option<[u64; 2]> {
        let steady = |side: &[Option<&SummaryRow>]| {
            let mut counts = side.iter().map(|row| row.map_or(0, |row| row.count));
            let first = counts.next()?;
            counts.all(|count| count == first).then_some(first)
        };
        Some([steady(&self.sides[0])?, steady(&self.sides[1])?])
    }

    /// Whether head leaves more of these spans unfinished than base does, as it would if it hung.
    pub fn is_more_unfinished_in_head(&self) -> bool {
        is_more_in_head(
            self.sides
                .each_ref()
                .map(|side| side.iter().map(|row| row.map_or(0, |row| row.unfinished)).collect()),
            self.runs.is_paired,
        )
    }

    pub fn judge(&self, statistic: Statistic, error_rate: f64, margin: f64) -> ComparedRow {
        let figures = self.figures(statistic);
        let [base, head] = figures.each_ref().map(|side| {
            let value = median(side.iter().flatten().map(|figure| figure.seen).collect())?;
            Some(if self.role() == Role::Counter { value } else { value.floor() })
        });
        let all_figures = || figures.iter().flatten().flatten();
        let has_greatest = all_figures().all(|figure| figure.greatest().is_some());
        let unseen = all_figures().find_map(|figure| figure.unseen());

        // Each end of the interval takes the figures at their least favourable to it.
        let estimate =
            |of_base, of_head| self.estimate(&figures, statistic, [of_base, of_head], error_rate);
        let seen = estimate(RangeValue::Seen, RangeValue::Seen);
        let (lowest, highest) = match unseen {
            Some(_) => (
                estimate(RangeValue::Greatest, RangeValue::Least),
                estimate(RangeValue::Least, RangeValue::Greatest),
            ),
            None => (seen, seen),
        };
        let low = lowest.and_then(|estimate| estimate.interval).map(|(low, _)| low);
        let high = highest.and_then(|estimate| estimate.interval).map(|(_, high)| high);
        let high = if has_greatest { high } else { None };

        // A count that is the same in nearly every run has no noise for a margin to allow for.
        let is_count = statistic.is_count();
        let margin = if is_count && low == high { 0.0 } else { margin };
        ComparedRow {
            name: self.subject.0.into(),
            by: self.subject.1.clone(),
            unit: self.unit(statistic),
            statistic,
            base,
            head,
            ratio: seen.map(|estimate| estimate.ratio),
            low,
            high,
            verdict: match (base, head, low, high) {
                (None, ..) => Verdict::New,
                (_, None, ..) => Verdict::Gone,
                (.., Some(low), _) if low > 1.0 + margin => Verdict::Slower,
                (.., Some(high)) if high < 1.0 - margin => Verdict::Faster,
                (.., Some(low), Some(high)) if 1.0 - margin <= low && high <= 1.0 + margin => {
                    Verdict::Same
                }
                _ => Verdict::Unsure,
            },
            gated: false,
            doubt: None,
            self_change_ns: self.self_change_ns(),
            unfinished: self.rows().any(|row| row.unfinished > 0),
            unseen,
            has_greatest,
            role: self.role(),
            is_of_test: false,
        }
    }

    /// A run without the span counts as zero in a sum, and is left out of any other figure.
    fn figures(&self, statistic: Statistic) -> RunFigures {
        let counts_as_zero = match statistic {
            Statistic::Count => true,
            // A span that a whole side lacks is new or gone.
            Statistic::Total | Statistic::SelfTime => self.is_on_both_sides(),
            _ => false,
        };
        [0, 1].map(|side| {
            let figure = |(&row, run): (&Option<&SummaryRow>, &Summary)| {
                (row.is_some() || counts_as_zero)
                    .then(|| run.figure_of(self.subject.0, row, statistic).as_one_of_many())
            };
            self.sides[side].iter().zip(self.runs.sides()[side]).map(figure).collect()
        })
    }

    fn estimate(
        &self,
        figures: &RunFigures,
        statistic: Statistic,
        ends: [RangeValue; 2],
        error_rate: f64,
    ) -> Option<RatioEstimate> {
        // A coarse clock gives times of zero, which have no ratio.
        let floor =
            if self.unit(statistic) == Unit::Time { 1.0 } else { self.noise_bytes(statistic) };
        let [base, head] = [0, 1].map(|side| {
            let value = |figure: &Option<Figure>| Some(ends[side].of((*figure)?).max(floor));
            figures[side].iter().map(value).collect::<Vec<_>>()
        });
        let pairs = base.iter().zip(&head).filter_map(|(&base, &head)| base.zip(head));
        let (paired_base, paired_head): (Vec<_>, Vec<_>) = pairs.unzip();
        let [base, head] = [base, head].map(|side| side.into_iter().flatten().collect::<Vec<_>>());
        let is_steady =
            |side: &[f64]| side.len() >= MIN_STEADY_RUNS && side.iter().all(|&run| run == side[0]);

        if statistic.is_count() && is_steady(&base) && is_steady(&head) {
            let ratio = interval::ratio(head[0], base[0]);
            Some(RatioEstimate { ratio, interval: Some((ratio, ratio)) })
        } else if self.runs.is_paired && !paired_base.is_empty() {
            Some(interval::of_pairs(&paired_base, &paired_head, error_rate))
        } else if !base.is_empty() && !head.is_empty() {
            Some(interval::of_groups(&base, &head, error_rate))
        } else {
            None
        }
    }

    /// Less than this may be a stray sample, or a few pages.
    fn noise_bytes(&self, statistic: Statistic) -> f64 {
        let is_sampled =
            |row: &SummaryRow| row.figure(statistic).unseen() == Some(Unseen::Sampling);
        if self.rows().any(|row| row.name == memory::GROWTH) {
            1e6
        } else if self.rows().any(is_sampled) {
            1e5
        } else {
            0.0
        }
    }

    /// Whether every run that has the span could see this much of its heap.
    pub fn has_heap_figure(&self, statistic: Statistic) -> bool {
        self.rows().all(|row| row.heap.has(statistic))
    }

    fn self_change_ns(&self) -> i64 {
        let [base_ns, head_ns] = self.sides.each_ref().map(|side| {
            let self_times = side.iter().map(|row| row.map_or(0.0, |row| row.self_ns as f64));
            median(self_times.collect()).unwrap_or(0.0) as i64
        });
        head_ns - base_ns
    }
}

/// A value within a figure's range.
#[derive(Clone, Copy)]
enum RangeValue {
    Least,
    Seen,
    Greatest,
}

impl RangeValue {
    fn of(self, figure: Figure) -> f64 {
        match self {
            Self::Least => figure.least(),
            Self::Seen => figure.seen,
            Self::Greatest => figure.greatest().unwrap_or(f64::INFINITY),
        }
    }
}

/// Whether head's runs have more of something than base's do, too often for that to be chance.
pub(super) fn is_more_in_head([mut base, head]: [Vec<u64>; 2], is_paired: bool) -> bool {
    const MAX_CHANCE: f64 = 0.05;
    let chance = if is_paired {
        let count =
            |order| head.iter().zip(&base).filter(|(head, base)| head.cmp(base) == order).count();
        let (more, fewer) = (count(Ordering::Greater), count(Ordering::Less));
        interval::chance_of_at_most(fewer, more + fewer)
    } else {
        base.sort_unstable();
        let usual = base.get(base.len() / 2).copied().unwrap_or(0);
        let [in_base, in_head] =
            [&base, &head].map(|side| side.iter().filter(|&&count| count > usual).count());
        interval::chance_of_drawing_at_most(
            in_base,
            base.len(),
            in_base + in_head,
            base.len() + head.len(),
        )
    };
    chance <= MAX_CHANCE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_that_were_made_apart_count_whatever_their_order_and_number() {
        let mut head = [vec![0; 12], vec![1; 24]].concat();
        assert!(is_more_in_head([vec![0; 12], head.clone()], false));
        head.reverse();
        assert!(is_more_in_head([vec![0; 12], head], false));
        assert!(is_more_in_head([vec![1; 7], vec![2; 30]], false));
        assert!(!is_more_in_head([vec![1; 7], vec![1; 30]], false));
        assert!(!is_more_in_head([vec![0; 12], [vec![0; 24], vec![1]].concat()], false));
    }
}
