//! One span's figures through all the runs, and the verdict on them.

use std::{cmp::Ordering, collections::BTreeMap};

use super::{
    ComparedRow, Gate, MIN_STEADY_RUNS, Runs, Verdict,
    interval::{self, Estimate},
    median,
};
use crate::{
    analysis::summary::{Figure, Row, Statistic, Tables},
    model::page,
};

/// Base and then head. Each has an entry for each run, which is `None` if the run lacks the span.
pub(super) struct Series<'a> {
    sides: [Vec<Option<&'a Row>>; 2],
    runs: &'a Runs,
}

/// A figure in each run of base, and in each run of head.
type Figures = [Vec<Option<Figure>>; 2];

impl<'a> Series<'a> {
    pub fn by_name(runs: &'a Runs) -> BTreeMap<&'a str, Self> {
        let empty = || Self::from_fn(runs, |_| None);
        let mut by_name = BTreeMap::new();
        for (side, side_runs) in runs.sides().into_iter().enumerate() {
            for (index, run) in side_runs.iter().enumerate() {
                for row in &run.spans {
                    by_name.entry(row.name.as_str()).or_insert_with(empty).sides[side][index] =
                        Some(row);
                }
            }
        }
        // Pages that had no long task have a result too.
        if let Some(long_tasks) = by_name.get_mut(page::LONG_TASK) {
            *long_tasks = Self::from_fn(runs, |run| run.find(page::LONG_TASK, Statistic::Max).ok());
        }
        by_name
    }

    pub fn of_gate(runs: &'a Runs, gate: &Gate) -> Self {
        Self::from_fn(runs, |run| run.find(&gate.span, gate.statistic).ok())
    }

    fn from_fn(runs: &'a Runs, row_in: impl Fn(&'a Tables) -> Option<&'a Row>) -> Self {
        Self { sides: runs.sides().map(|side| side.iter().map(&row_in).collect()), runs }
    }

    fn rows(&self) -> impl Iterator<Item = &'a Row> + use<'a, '_> {
        self.sides.iter().flatten().flatten().copied()
    }

    /// Its rows of one category each.
    fn parts(&self) -> impl Iterator<Item = (&'a str, &'a Row)> + use<'a, '_> {
        self.rows()
            .flat_map(Row::categories)
            .filter_map(|row| Some((row.category.as_deref()?, row)))
    }

    pub fn is_of_page(&self) -> bool {
        self.parts().any(|(category, row)| page::is_page_span(category, &row.name))
    }

    /// A name that the program uses too is not only the browser's.
    pub fn is_browser_work(&self) -> bool {
        let is_browsers = |(category, row): (&str, &Row)| {
            page::is_browser_work(category) || row.is_in_browser && !page::is_pages_own(category)
        };
        self.parts().next().is_some() && self.parts().all(is_browsers)
    }

    pub fn is_on_both_sides(&self) -> bool {
        self.sides.iter().all(|side| side.iter().any(Option::is_some))
    }

    pub fn is_in_most_runs(&self) -> bool {
        let has_run = |row: &&Option<&Row>| row.is_some_and(|row| row.count > 0);
        self.sides.iter().all(|side| 2 * side.iter().filter(has_run).count() > side.len())
    }

    /// The counts of base and head, if neither differs from run to run.
    pub fn steady_counts(&self) -> Option<[u64; 2]> {
        let steady = |side: &[Option<&Row>]| {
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
        )
    }

    pub fn judge(
        &self,
        name: &str,
        statistic: Statistic,
        error_rate: f64,
        margin: f64,
    ) -> ComparedRow {
        let figures = self.figures(statistic);
        let [base, head] = figures
            .each_ref()
            .map(|side| median(side.iter().flatten().map(|figure| figure.seen).collect()));
        let all_figures = || figures.iter().flatten().flatten();
        let has_greatest = all_figures().all(|figure| figure.greatest().is_some());
        let unseen = all_figures().find_map(|figure| figure.unseen());

        // Each end of the interval takes the figures at their least favourable to it.
        let estimate =
            |of_base, of_head| self.estimate(&figures, statistic, [of_base, of_head], error_rate);
        let seen = estimate(End::Seen, End::Seen);
        let (lowest, highest) = match unseen {
            Some(_) => (estimate(End::Greatest, End::Least), estimate(End::Least, End::Greatest)),
            None => (seen, seen),
        };
        let low = lowest.and_then(|estimate| estimate.interval).map(|(low, _)| low);
        let high = highest.and_then(|estimate| estimate.interval).map(|(_, high)| high);
        let high = if has_greatest { high } else { None };

        // A count that is the same in nearly every run has no noise for a margin to allow for.
        let margin = if statistic == Statistic::Count && low == high { 0.0 } else { margin };
        ComparedRow {
            name: name.into(),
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
            is_browser_work: self.is_browser_work(),
        }
    }

    /// A run without the span counts as zero in a sum, and is left out of any other figure.
    fn figures(&self, statistic: Statistic) -> Figures {
        let counts_as_zero = match statistic {
            Statistic::Count => true,
            // A span that a whole side lacks is new or gone.
            Statistic::Total | Statistic::SelfTime => self.is_on_both_sides(),
            _ => false,
        };
        [0, 1].map(|side| {
            let figure = |(row, run): (&Option<&Row>, &Tables)| match row {
                Some(row) => Some(row.figure(statistic)),
                None => counts_as_zero.then(|| run.figure_of_absent_span()),
            };
            self.sides[side].iter().zip(self.runs.sides()[side]).map(figure).collect()
        })
    }

    fn estimate(
        &self,
        figures: &Figures,
        statistic: Statistic,
        ends: [End; 2],
        error_rate: f64,
    ) -> Option<Estimate> {
        // A coarse clock gives times of zero, which have no ratio.
        let floor = if statistic == Statistic::Count { 0.0 } else { 1.0 };
        let [base, head] = [0, 1].map(|side| {
            let value = |figure: &Option<Figure>| Some(ends[side].of((*figure)?).max(floor));
            figures[side].iter().map(value).collect::<Vec<_>>()
        });
        let pairs = base.iter().zip(&head).filter_map(|(&base, &head)| base.zip(head));
        let (paired_base, paired_head): (Vec<_>, Vec<_>) = pairs.unzip();
        let [base, head] = [base, head].map(|side| side.into_iter().flatten().collect::<Vec<_>>());
        let is_steady =
            |side: &[f64]| side.len() >= MIN_STEADY_RUNS && side.iter().all(|&run| run == side[0]);

        if statistic == Statistic::Count && is_steady(&base) && is_steady(&head) {
            let ratio = interval::ratio(head[0], base[0]);
            Some(Estimate { ratio, interval: Some((ratio, ratio)) })
        } else if self.runs.is_paired && !paired_base.is_empty() {
            Some(interval::of_pairs(&paired_base, &paired_head, error_rate))
        } else if !base.is_empty() && !head.is_empty() {
            Some(interval::of_groups(&base, &head, error_rate))
        } else {
            None
        }
    }

    fn self_change_ns(&self) -> i64 {
        let [base_ns, head_ns] = self.sides.each_ref().map(|side| {
            let self_times = side.iter().map(|row| row.map_or(0, |row| row.self_ns));
            i64::try_from(median(self_times.collect()).unwrap_or(0)).unwrap_or(i64::MAX)
        });
        head_ns - base_ns
    }
}

/// A value within a figure's range.
#[derive(Clone, Copy)]
enum End {
    Least,
    Seen,
    Greatest,
}

impl End {
    fn of(self, figure: Figure) -> f64 {
        match self {
            Self::Least => figure.least() as f64,
            Self::Seen => figure.seen as f64,
            Self::Greatest => figure.greatest().map_or(f64::INFINITY, |greatest| greatest as f64),
        }
    }
}

/// Whether head's runs have more of something than base's do, too often for that to be chance.
pub(super) fn is_more_in_head([base, head]: [Vec<u64>; 2]) -> bool {
    const MAX_CHANCE: f64 = 0.05;
    let count =
        |order| head.iter().zip(&base).filter(|(head, base)| head.cmp(base) == order).count();
    let (more, fewer) = (count(Ordering::Greater), count(Ordering::Less));
    interval::chance_of_at_most(fewer, more + fewer) <= MAX_CHANCE
}
