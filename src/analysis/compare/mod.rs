//! Whether a change made any span slower.
//!
//! The unit is the run. The spans of one run share whatever disturbed it, so taking each of them
//! as a measurement would find a difference between almost any two runs.

mod functions;
mod gates;
mod interval;
#[cfg(feature = "cli")]
pub(crate) mod schedule;
mod series;

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize, Serializer};

pub(crate) use self::{
    functions::{AllocatorChange, FunctionChange},
    gates::{Gate, GateError},
};
use self::{gates::ComparisonPlan, series::ComparedSeries};
use super::{
    flame_graph::{FlameFrame, FlameGraph},
    select::{self, By, Selection},
    summary::{Question, Statistic, Summary, Unit, Unseen, json_number},
};
use crate::table::{Role, crashes::Crash};

/// How often any of the gated rows' intervals may miss.
const ERROR_RATE: f64 = 0.05;
/// A count that varies by chance is steady on each side, and higher in head, less than once in 50
/// comparisons of this many runs.
const MIN_STEADY_RUNS: usize = 3;
/// An undecided gate fails the job if it seems slower by this many margins.
const DOUBTFUL_MARGINS: f64 = 3.0;

/// Each side has at least one run, and every run is complete.
#[derive(Default)]
pub(crate) struct Runs {
    pub base: Vec<Summary>,
    pub head: Vec<Summary>,
    /// The runs with the same index were made one straight after the other.
    pub is_paired: bool,
}

impl Runs {
    fn sides(&self) -> [&[Summary]; 2] {
        [&self.base, &self.head]
    }

    pub fn all(&self) -> impl Iterator<Item = &Summary> {
        self.base.iter().chain(&self.head)
    }
}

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

/// What runs are judged by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Criteria {
    /// With none, the program's own spans are gated.
    pub gates: Vec<Gate>,
    /// A change within this fraction is too small to matter.
    pub margin: f64,
    /// How often the runs could be judged while they were being made.
    pub looks: usize,
    /// Each combination of these keys' values is judged by itself.
    #[serde(default)]
    pub by: Vec<String>,
    #[serde(default)]
    pub selection: Selection,
    /// The comparison is for a page, which has a flame graph.
    #[serde(skip)]
    pub wants_charts: bool,
}

impl Criteria {
    /// What to ask of each run.
    pub fn question(&self) -> Question {
        Question {
            selection: self.selection.clone(),
            by: self.by.clone(),
            figures: self.gates.iter().map(|gate| (gate.span.clone(), gate.statistic)).collect(),
            wants_charts: self.wants_charts,
            wants_rows_by_test: true,
        }
    }

    /// Bonferroni's correction. Unlike Holm's it also gives intervals, which agree with the verdicts.
    fn error_rate(&self, interval_count: usize) -> f64 {
        ERROR_RATE / interval_count.max(1) as f64 / self.looks.max(1) as f64
    }

    /// The fewest runs of each side that can decide gates which need so many intervals.
    fn runs_needed(&self, is_paired: bool, interval_count: usize) -> usize {
        match interval_count {
            0 => MIN_STEADY_RUNS,
            _ => interval::runs_needed(is_paired, self.error_rate(interval_count)),
        }
    }

    /// The fewest rounds that can decide the gates, whatever the program is.
    pub fn least_rounds_needed(&self) -> usize {
        /// The median and the self time of one span.
        const LEAST_DEFAULT_INTERVALS: usize = 2;
        let timed = self.gates.iter().filter(|gate| gate.statistic != Statistic::Count);
        let count = if self.gates.is_empty() { LEAST_DEFAULT_INTERVALS } else { timed.count() };
        self.runs_needed(true, count)
    }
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

/// Why a gate that is not `slower` cannot pass either.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Doubt {
    /// It seems much slower, but its interval is too wide to be sure.
    SeemsSlower,
    /// It has no greatest value.
    Unseen,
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

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ComparedRow {
    pub name: String,
    #[serde(skip_serializing_if = "By::is_empty")]
    pub by: By,
    pub statistic: Statistic,
    #[serde(skip)]
    pub unit: Unit,
    /// The medians of the runs.
    #[serde(serialize_with = "serialise_number")]
    pub base: Option<f64>,
    #[serde(serialize_with = "serialise_number")]
    pub head: Option<f64>,
    /// These three are infinite, which JSON has as null, if a count rose from zero.
    pub ratio: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    pub verdict: Verdict,
    pub gated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
    /// How much more self time the span has in a run of head.
    pub self_change_ns: i64,
    /// Some of its spans had not ended.
    pub unfinished: bool,
    /// Why the figure is not exact in some run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unseen: Option<Unseen>,
    /// The figure has a greatest value in every run.
    #[serde(skip)]
    pub has_greatest: bool,
    #[serde(skip)]
    pub role: Role,
    /// It is of one test, although the user asked for no split.
    #[serde(skip)]
    pub is_of_test: bool,
}

fn serialise_number<S: Serializer>(value: &Option<f64>, out: S) -> Result<S::Ok, S::Error> {
    value.map(json_number).serialize(out)
}

impl ComparedRow {
    pub fn label(&self) -> String {
        match self.is_of_test.then(|| self.by.get(select::TEST)).flatten() {
            Some(Some(title)) if self.role == Role::Test => title.clone(),
            Some(Some(title)) => format!("{title}: {}", self.name),
            _ => select::label(&self.name, &self.by),
        }
    }

    /// Whether the two are figures of the same spans.
    pub fn shares_subject_with(&self, other: &Self) -> bool {
        (&self.name, &self.by) == (&other.name, &other.by)
    }

    pub fn stands_out(&self) -> bool {
        self.verdict.is_change() || self.doubt.is_some()
    }

    /// Whether its interval leaves open if it is slower by more than the margin.
    fn is_undecided(&self, margin: f64) -> bool {
        // Among thousands of rows of single tests, some always vary too much to rule the margin out.
        let is_suspect = !self.is_of_test || self.low.is_some_and(|low| low > 1.0);
        is_suspect
            && self.verdict == Verdict::Unsure
            && self.high.is_none_or(|high| high > 1.0 + margin)
    }

    /// `is_named` says that the user chose this gate. Among the default gates, a span that is
    /// unfinished on both sides alike, such as a server's main loop, must not fail every job.
    fn find_doubt(&self, series: &ComparedSeries, is_named: bool, margin: f64) -> Option<Doubt> {
        if !self.gated || !self.is_undecided(margin) {
            None
        } else if !self.has_greatest && (is_named || series.is_more_unfinished_in_head()) {
            Some(Doubt::Unseen)
        } else {
            let is_far_off =
                self.ratio.is_some_and(|ratio| ratio > 1.0 + DOUBTFUL_MARGINS * margin);
            is_far_off.then_some(Doubt::SeemsSlower)
        }
    }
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
        } else if series::is_more_in_head(killed_counts) {
            Outcome::Killed
        } else if self.rows.iter().any(is_judged) {
            Outcome::Passed
        } else {
            Outcome::NothingToJudge
        }
    }
}

/// The groups in which rows are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// It says where to look, so it comes before the same span's row for the whole suite.
    SuspectInTest,
    Suspect,
    /// A page or a suite is slowed by whatever it waits for.
    Symptom,
    Bystander,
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
        row.doubt = row.find_doubt(series, has_named_gates, margin);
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

/// Puts the likeliest culprit first. The rows come in the plan's order, and a span's stay together.
fn rank(mut rows: Vec<ComparedRow>, can_judge_all: bool) -> Vec<ComparedRow> {
    let mut ranks = HashMap::default();
    for of_span in rows.chunk_by(ComparedRow::shares_subject_with) {
        // On a busy machine the self time of any span may differ by chance, so ranking by that
        // alone would put innocent spans first.
        let is_suspect = of_span.iter().any(ComparedRow::stands_out);
        let rank = match (of_span[0].role, is_suspect) {
            (Role::PageMilestone | Role::PageInteraction | Role::PageRequest, true) => {
                Rank::Symptom
            }
            (_, true) if of_span[0].is_of_test => Rank::SuspectInTest,
            (Role::Test, true) => Rank::Symptom,
            (_, true) => Rank::Suspect,
            (role, false) if of_span[0].is_of_test || role == Role::Test => Rank::Bystander,
            // With few runs the self time is all that there is to go by. A browser's is too noisy.
            (role, false) if can_judge_all || role.is_of_page() || role == Role::BrowserWork => {
                Rank::Bystander
            }
            (_, false) => Rank::Suspect,
        };
        ranks.insert(of_span[0].label(), rank);
    }
    rows.sort_by_cached_key(|row| {
        let change_ns = row.self_change_ns.unsigned_abs();
        let order_in_span = (!row.stands_out(), row.statistic != Statistic::P50);
        (ranks[&row.label()], Reverse(change_ns), row.name.clone(), row.by.clone(), order_in_span)
    });
    rows
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}
