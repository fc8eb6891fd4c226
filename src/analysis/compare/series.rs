//! One span's figures through all the runs, and the verdict on them.

use std::collections::BTreeMap;

use super::{
    ComparedRow, Gate, Runs, Verdict,
    interval::{self, Estimate},
    median,
};
use crate::{
    analysis::summary::{Row, Statistic, Tables},
    model::page,
};

/// Base and then head. Each has an entry for each run, which is `None` if the run lacks the span.
pub(super) struct Series<'a> {
    sides: [Vec<Option<&'a Row>>; 2],
    is_paired: bool,
}

impl<'a> Series<'a> {
    pub fn by_name(runs: &'a Runs) -> BTreeMap<&'a str, Self> {
        let empty = || Self::from_fn(runs, |_| None);
        let mut by_name = BTreeMap::new();
        for (side, side_runs) in [&runs.base, &runs.head].into_iter().enumerate() {
            for (index, run) in side_runs.iter().enumerate() {
                for row in &run.spans {
                    by_name.entry(row.name.as_str()).or_insert_with(empty).sides[side][index] =
                        Some(row);
                }
            }
        }
        by_name
    }

    /// The runs that lack the gate's figure have no entry.
    pub fn of_gate(runs: &'a Runs, gate: &Gate) -> Self {
        Self::from_fn(runs, |run| run.find(&gate.span, gate.statistic).ok())
    }

    fn from_fn(runs: &'a Runs, row_in: impl Fn(&'a Tables) -> Option<&'a Row>) -> Self {
        let sides = [&runs.base, &runs.head].map(|side| side.iter().map(&row_in).collect());
        Self { sides, is_paired: runs.is_paired }
    }

    fn rows(&self) -> impl Iterator<Item = &'a Row> + use<'a, '_> {
        self.sides.iter().flatten().flatten().copied()
    }

    pub fn is_of_browser(&self) -> bool {
        let mut categories =
            self.rows().flat_map(Row::categories).filter_map(|row| row.category.as_deref());
        categories.any(|category| category == page::CATEGORY || page::is_browser_work(category))
    }

    pub fn is_on_both_sides(&self) -> bool {
        self.sides.iter().all(|side| side.iter().any(Option::is_some))
    }

    /// The counts of base and head, if neither differs from run to run.
    pub fn steady_counts(&self) -> Option<[u64; 2]> {
        let steady = |side: &[Option<&Row>]| {
            let count = side[0]?.count;
            side.iter().all(|row| row.is_some_and(|row| row.count == count)).then_some(count)
        };
        Some([steady(&self.sides[0])?, steady(&self.sides[1])?])
    }

    pub fn judge(
        &self,
        name: &str,
        statistic: Statistic,
        error_rate: f64,
        margin: f64,
    ) -> ComparedRow {
        let [base, head] = self
            .sides
            .each_ref()
            .map(|side| median(side.iter().flatten().map(|row| statistic.of(row)).collect()));
        let mut estimate = self.estimate(statistic, error_rate);
        let mut margin = margin;
        let is_repeated = self.sides.iter().all(|side| side.len() > 1);
        if let Some([base, head]) =
            self.steady_counts().filter(|_| statistic == Statistic::Count && is_repeated)
        {
            let ratio = head as f64 / base as f64;
            estimate = Some(Estimate { ratio, interval: Some((ratio, ratio)) });
            margin = 0.0;
        }
        let interval = estimate.and_then(|estimate| estimate.interval);
        ComparedRow {
            name: name.into(),
            statistic,
            base,
            head,
            ratio: estimate.map(|estimate| estimate.ratio),
            low: interval.map(|(low, _)| low),
            high: interval.map(|(_, high)| high),
            verdict: match (base, head, interval) {
                (None, ..) => Verdict::New,
                (_, None, _) => Verdict::Gone,
                (.., Some((low, _))) if low > 1.0 + margin => Verdict::Slower,
                (.., Some((_, high))) if high < 1.0 - margin => Verdict::Faster,
                (.., Some((low, high))) if 1.0 - margin <= low && high <= 1.0 + margin => {
                    Verdict::Same
                }
                _ => Verdict::Unsure,
            },
            gated: false,
            self_change_ns: self.self_change_ns(),
            unfinished: self.rows().any(|row| row.unfinished > 0),
        }
    }

    /// Runs that lack the span are left out.
    fn estimate(&self, statistic: Statistic, error_rate: f64) -> Option<Estimate> {
        // A coarse clock gives times of zero, which have no ratio.
        let figure = |row: &Row| statistic.of(row).max(1) as f64;
        let [base, head] = &self.sides;
        let ratios =
            base.iter().zip(head).filter_map(|(&base, &head)| Some(figure(head?) / figure(base?)));
        let ratios: Vec<_> = ratios.collect();
        if self.is_paired && !ratios.is_empty() {
            return Some(interval::of_pairs(&ratios, error_rate));
        }
        let [base, head] =
            [base, head].map(|side| side.iter().flatten().copied().map(figure).collect::<Vec<_>>());
        self.is_on_both_sides().then(|| interval::of_groups(&base, &head, error_rate))
    }

    fn self_change_ns(&self) -> i64 {
        let [base_ns, head_ns] = self.sides.each_ref().map(|side| {
            let self_times = side.iter().map(|row| row.map_or(0, |row| row.self_ns));
            i64::try_from(median(self_times.collect()).unwrap_or(0)).unwrap_or(i64::MAX)
        });
        head_ns - base_ns
    }
}
