//! Whether a change made any span slower.
//!
//! The unit is the run. The spans of one run share whatever disturbed it, so taking each of them
//! as a measurement would find a difference between almost any two runs.

mod functions;
mod interval;
mod series;

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

pub(crate) use self::functions::FunctionChange;
use self::series::Series;
use super::{
    crashes::Crash,
    summary::{NoFigure, POLLS_SUFFIX, Statistic, Tables},
};
use crate::model::page;

/// How often any of the gated rows' intervals may miss.
const ERROR_RATE: f64 = 0.05;

/// Each side has at least one run.
#[derive(Default)]
pub(crate) struct Runs {
    pub base: Vec<Tables>,
    pub head: Vec<Tables>,
    /// The runs with the same index were made one straight after the other.
    pub is_paired: bool,
}

/// A figure that must not get slower.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gate {
    /// A span's name, or `CATEGORY::NAME`, or a function's name.
    pub span: String,
    pub statistic: Statistic,
}

impl Gate {
    /// It fails unless one of the runs has the figure.
    pub fn check<'a>(&self, runs: impl IntoIterator<Item = &'a Tables>) -> Result<(), String> {
        let Self { span, statistic } = self;
        let statistics = Statistic::all_names();
        let mut error = format!(
            "the gated span {span:?} is in no run. A gate is a name, or NAME:STATISTIC with one of {statistics}"
        );
        for run in runs {
            match run.find(span, *statistic) {
                Ok(_) => return Ok(()),
                Err(NoFigure::UnknownName | NoFigure::UnknownNameAmongSamples) => {}
                Err(reason) => error = format!("cannot gate {span}:{statistic}: {reason}"),
            }
        }
        Err(error)
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Comparison {
    /// The lesser of the next two.
    pub runs: usize,
    pub base_runs: usize,
    pub head_runs: usize,
    /// The fewest runs that can give a gated row an interval.
    pub runs_needed: usize,
    pub paired: bool,
    /// A change within this fraction is too small to matter.
    pub margin: f64,
    /// The likeliest culprit comes first.
    pub rows: Vec<ComparedRow>,
    pub functions: Vec<FunctionChange>,
    pub base_crashes: Option<CrashedRuns>,
    pub head_crashes: Option<CrashedRuns>,
}

/// The runs that succeeded although they had a crash, such as a panic that was caught.
#[derive(Debug, Serialize)]
pub(crate) struct CrashedRuns {
    pub runs: usize,
    pub first: Crash,
}

impl CrashedRuns {
    fn among(runs: &[Tables]) -> Option<Self> {
        let mut crashes = runs.iter().filter_map(|run| run.crashes.listed.first());
        let first = crashes.next()?.clone();
        Some(Self { runs: 1 + crashes.count(), first })
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ComparedRow {
    pub name: String,
    pub statistic: Statistic,
    /// The medians of the runs that have the span.
    pub base: Option<u64>,
    pub head: Option<u64>,
    pub ratio: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub verdict: Verdict,
    pub gated: bool,
    /// How much more self time the span has in a run of head.
    pub self_change_ns: i64,
    /// Some of its spans had not ended, so its figures are lower bounds.
    pub unfinished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "&str")]
pub(crate) enum Verdict {
    Slower,
    Faster,
    Same,
    Unsure,
    New,
    Gone,
}

impl From<Verdict> for &str {
    fn from(verdict: Verdict) -> Self {
        verdict.name()
    }
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Same => "same",
            Self::Unsure => "unsure",
            Self::New => "new",
            Self::Gone => "gone",
        }
    }

    pub fn is_change(self) -> bool {
        !matches!(self, Self::Same | Self::Unsure)
    }
}

impl Comparison {
    pub fn failures(&self) -> impl Iterator<Item = &ComparedRow> {
        self.rows.iter().filter(|row| row.gated && row.verdict == Verdict::Slower)
    }
}

/// The groups in which rows are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Suspect,
    /// A page is slowed by whatever it waits for.
    Symptom,
    Bystander,
}

/// With no gates, every span's median is gated. It fails if a gate's span is in no run.
pub(crate) fn compare(runs: &Runs, gates: &[Gate], margin: f64) -> Result<Comparison, String> {
    let mut all_series = Series::by_name(runs);
    // Polls are no spans of the user's, and their number depends on the scheduler.
    all_series.retain(|name, _| !name.ends_with(POLLS_SUFFIX));
    let mut plan = usual_rows(&all_series, gates.is_empty());
    for gate in gates {
        gate.check(runs.base.iter().chain(&runs.head))?;
        // Otherwise a side that was not sampled would make the span seem new or gone, and pass.
        let is_unsampled =
            |run: &Tables| run.find(&gate.span, gate.statistic) == Err(NoFigure::NotSampled);
        if let Some(run) = runs.base.iter().chain(&runs.head).find(|run| is_unsampled(run)) {
            gate.check([run])?;
        }
        all_series.insert(&gate.span, Series::of_gate(runs, gate));
        plan.insert((&gate.span, gate.statistic), true);
    }

    // Bonferroni's correction. Unlike Holm's it also gives intervals, which agree with the verdicts.
    let tested = || plan.iter().filter(|((name, _), _)| all_series[name].is_on_both_sides());
    let gated_error_rate =
        ERROR_RATE / tested().filter(|&(_, &is_gated)| is_gated).count().max(1) as f64;
    let other_error_rate = ERROR_RATE / tested().count().max(1) as f64;
    let run_count = runs.base.len().min(runs.head.len());
    let runs_needed = interval::runs_needed(runs.is_paired, gated_error_rate);
    let can_judge_all = run_count >= interval::runs_needed(runs.is_paired, other_error_rate);

    let mut ranked = Vec::new();
    for (&(name, statistic), &is_gated) in &plan {
        let series = &all_series[name];
        let error_rate = if is_gated { gated_error_rate } else { other_error_rate };
        let row =
            ComparedRow { gated: is_gated, ..series.judge(name, statistic, error_rate, margin) };
        let self_row = series.judge(name, Statistic::SelfTime, other_error_rate, margin);
        // On a busy machine the self time of any span may differ by chance, so ranking by that
        // alone would put innocent spans first.
        let is_suspect = row.verdict.is_change() || self_row.verdict.is_change();

        // A few slow calls leave the median as it was, so they get a row of self time, unless
        // another row shows them already.
        let is_unchanged_median = statistic == Statistic::P50 && !row.verdict.is_change();
        let has_row = |other| plan.contains_key(&(name, other));
        let is_shown_elsewhere = has_row(Statistic::Count) || has_row(Statistic::SelfTime);
        let needs_self_row =
            is_unchanged_median && self_row.verdict == Verdict::Slower && !is_shown_elsewhere;

        let rank = match (series.is_of_browser(), is_suspect) {
            (true, true) if page::is_waiting(name) => Rank::Symptom,
            (_, true) => Rank::Suspect,
            // With few runs the self time is all that there is to go by. A browser's is too noisy.
            (false, false) if !can_judge_all => Rank::Suspect,
            (_, false) => Rank::Bystander,
        };
        ranked.push((rank, row));
        if needs_self_row {
            ranked.push((rank, self_row));
        }
    }
    ranked.sort_by_key(|(rank, row)| {
        (*rank, Reverse((row.self_change_ns.unsigned_abs(), row.verdict.is_change())))
    });
    Ok(Comparison {
        runs: run_count,
        base_runs: runs.base.len(),
        head_runs: runs.head.len(),
        runs_needed,
        paired: runs.is_paired,
        margin,
        rows: ranked.into_iter().map(|(_, row)| row).collect(),
        functions: functions::most_changed(runs),
        base_crashes: CrashedRuns::among(&runs.base),
        head_crashes: CrashedRuns::among(&runs.head),
    })
}

/// Each span's median, and its count if that has plainly changed. The value is whether it is gated.
fn usual_rows<'a>(
    all_series: &BTreeMap<&'a str, Series>,
    gates_medians: bool,
) -> BTreeMap<(&'a str, Statistic), bool> {
    let mut rows = BTreeMap::new();
    for (&name, series) in all_series {
        rows.insert((name, Statistic::P50), gates_medians);
        if series.steady_counts().is_some_and(|[base, head]| base != head) {
            rows.insert((name, Statistic::Count), false);
        }
    }
    rows
}

fn median(mut values: Vec<u64>) -> Option<u64> {
    values.sort_unstable();
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}
