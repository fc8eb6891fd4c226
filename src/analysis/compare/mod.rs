//! Whether a change made any span slower.
//!
//! The unit is the run. The spans of one run share whatever disturbed it, so taking each of them
//! as a measurement would find a difference between almost any two runs.

mod functions;
mod gates;
mod interval;
mod ranking;
mod row;
mod runs;
#[cfg(feature = "cli")]
pub(crate) mod schedule;
mod series;

use serde::Serialize;

pub(crate) use self::{
    functions::{AllocatorChange, FunctionChange},
    gates::{Criteria, Gate, GateError},
    row::{ComparedRow, Doubt, Verdict},
    runs::Runs,
};
use self::{gates::ComparisonPlan, ranking::rank};
use super::{
    flame_graph::{FlameFrame, FlameGraph},
    summary::{Statistic, Summary},
};
use crate::table::crashes::Crash;

/// Gives nothing unless the graphs of all the runs are of samples, or all of spans.
fn mean_flame_graphs(runs: &Runs) -> Option<[FlameGraph; 2]> {
    let subject = runs.all().next()?.flame_graph.as_ref()?.subject;
    let [base, head] = runs.sides().map(|side| {
        let graphs =
            side.iter().map(|run| run.flame_graph.as_ref().filter(|it| it.subject == subject));
        let roots = graphs.map(|graph| Some(&graph?.root)).collect::<Option<Vec<_>>>()?;
        Some(FlameGraph { subject, root: FlameFrame::mean(&roots, side.len()) })
    });
    Some([base?, head?])
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Comparison {
    pub outcome: Outcome,
    /// The lesser of the next two.
    pub runs: usize,
    pub base_runs: usize,
    pub head_runs: usize,
    /// The fewest runs that can decide the gates.
    pub runs_needed: usize,
    pub paired: bool,
    pub margin: f64,
    /// The runs have tests, but it takes this many to judge each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs_needed_by_test: Option<usize>,
    /// The user chose the gates.
    #[serde(skip)]
    pub has_named_gates: bool,
    /// What the runs were narrowed to, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selection: Option<String>,
    /// The likeliest culprit comes first.
    pub rows: Vec<ComparedRow>,
    pub functions: Vec<FunctionChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allocators: Vec<AllocatorChange>,
    /// The mean run of base, and that of head.
    #[serde(skip)]
    pub flame_graphs: Option<[FlameGraph; 2]>,
    pub base_crashes: Option<CrashedRuns>,
    pub head_crashes: Option<CrashedRuns>,
}

/// All but the first two say why nothing could be decided.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Outcome {
    Passed,
    Slower,
    TooFewRuns,
    /// Some spans had no room for a row, so they were not compared.
    TooManyNames,
    /// More of head's processes were killed than of base's, so head may have hung.
    Killed,
    /// Some rows have a [`Doubt`].
    Doubtful,
    NothingToJudge,
}

/// The runs that succeeded although they had a crash, such as a panic that was caught.
#[derive(Debug, Serialize)]
pub(crate) struct CrashedRuns {
    pub runs: usize,
    pub first: Crash,
}

impl CrashedRuns {
    fn among(runs: &[Summary]) -> Option<Self> {
        let mut crashes = runs.iter().filter_map(|run| run.crashes.listed.first());
        let first = crashes.next()?.clone();
        Some(Self { runs: 1 + crashes.count(), first })
    }
}

impl Comparison {
    pub fn failures(&self) -> impl Iterator<Item = &ComparedRow> {
        self.rows.iter().filter(|row| row.gated && row.verdict == Verdict::Slower)
    }

    pub fn undecided_gates(&self) -> impl Iterator<Item = &ComparedRow> {
        self.rows.iter().filter(|row| row.gated && row.is_undecided(self.margin))
    }

    fn find_outcome(&self, runs: &Runs) -> Outcome {
        let killed_counts =
            runs.sides().map(|side| side.iter().map(|run| run.crashes.killed_count).collect());
        // Among the default gates, an equal count says nothing of the times beside it.
        let is_judged = |row: &ComparedRow| {
            let is_enough = self.has_named_gates || row.statistic != Statistic::Count;
            row.gated && row.high.is_some() && is_enough
        };
        if self.failures().next().is_some() {
            Outcome::Slower
        } else if self.runs < self.runs_needed {
            Outcome::TooFewRuns
        } else if !self.has_named_gates && runs.all().any(Summary::has_other_names) {
            Outcome::TooManyNames
        } else if self.rows.iter().any(|row| row.doubt.is_some()) {
            Outcome::Doubtful
        } else if series::is_more_in_head(killed_counts, runs.is_paired) {
            Outcome::Killed
        } else if self.rows.iter().any(is_judged) {
            Outcome::Passed
        } else {
            Outcome::NothingToJudge
        }
    }
}

pub(crate) fn compare(runs: &Runs, criteria: &Criteria) -> Result<Comparison, GateError> {
    let margin = criteria.margin;
    let has_named_gates = !criteria.gates.is_empty();
    let run_count = runs.base.len().min(runs.head.len());
    let runs_needed_by = |plan: &ComparisonPlan| {
        criteria.runs_needed(runs.is_paired, plan.interval_count(|is_gated| is_gated))
    };
    let mut plan = ComparisonPlan::new(runs, criteria, true)?;
    let runs_needed_by_test =
        Some(runs_needed_by(&plan)).filter(|&needed| plan.is_by_test && needed > run_count);
    if runs_needed_by_test.is_some() {
        plan = ComparisonPlan::new(runs, criteria, false)?;
    }
    let gated_count = plan.interval_count(|is_gated| is_gated);
    let all_count = plan.interval_count(|_| true);
    let can_judge_all = run_count >= criteria.runs_needed(runs.is_paired, all_count);

    let mut rows = Vec::new();
    for ((subject, statistic), &is_gated) in &plan.rows {
        let series = &plan.series[subject];
        let error_rate = criteria.error_rate(if is_gated { gated_count } else { all_count });
        let mut row = series.judge(*statistic, error_rate, margin);
        row.gated = is_gated;
        row.is_of_test = plan.is_by_test && !row.by.is_empty();
        // Among the default gates, a span that is unfinished on both sides alike, such as a server's
        // main loop, must not fail every job.
        row.doubt = row.find_doubt(has_named_gates || series.is_more_unfinished_in_head(), margin);
        rows.push(row);
    }

    let mut comparison = Comparison {
        outcome: Outcome::Passed,
        runs: run_count,
        base_runs: runs.base.len(),
        head_runs: runs.head.len(),
        runs_needed: runs_needed_by(&plan),
        runs_needed_by_test,
        paired: runs.is_paired,
        margin,
        has_named_gates,
        selection: None,
        rows: rank(rows, can_judge_all),
        functions: functions::most_changed(runs),
        allocators: functions::most_changed_allocators(runs),
        flame_graphs: mean_flame_graphs(runs),
        base_crashes: CrashedRuns::among(&runs.base),
        head_crashes: CrashedRuns::among(&runs.head),
    };
    comparison.outcome = comparison.find_outcome(runs);
    Ok(comparison)
}
