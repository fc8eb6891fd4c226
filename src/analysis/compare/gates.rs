//! Which figures are compared, and which of them can fail the job.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{
    interval,
    runs::{MIN_STEADY_RUNS, Runs},
    series::{ComparedSeries, ComparedSubject},
};
use crate::{
    analysis::{
        select::{By, Selection, Selector},
        summary::{NoFigure, Question, Statistic},
    },
    model::{memory, suite},
    table::Role,
};

/// How often any of the gated rows' intervals may miss.
const ERROR_RATE: f64 = 0.05;
static NO_SPLIT: By = By::new();
/// Runs that were recorded with `--memory` are compared by these too.
const DEFAULT_MEASURES: [&str; 3] = [memory::PEAK, memory::LIVE, memory::ALLOCATED];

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
    /// The comparison is for an HTML report, which has a flame graph.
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
    pub(super) fn error_rate(&self, interval_count: usize) -> f64 {
        ERROR_RATE / interval_count.max(1) as f64 / self.looks.max(1) as f64
    }

    /// The fewest runs of each side that can decide gates which need so many intervals.
    pub(super) fn runs_needed(&self, is_paired: bool, interval_count: usize) -> usize {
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

/// A figure that must not get slower.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gate {
    pub span: Selector,
    pub statistic: Statistic,
}

impl fmt::Display for Gate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.span, self.statistic)
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum GateError {
    #[error(
        "the gated span {:?} is in no run. A gate is a name, or NAME:STATISTIC with one of {}",
        .0.span.text,
        Statistic::NAMES
    )]
    InNoRun(Box<Gate>),
    #[error("cannot gate {0}: {1}")]
    NoFigure(Box<Gate>, NoFigure),
    #[error("cannot gate {0}: it has been below zero, so its change has no ratio")]
    Negative(Box<Gate>),
}

impl Gate {
    /// It fails if no run has the figure, or if any run was recorded so that it could not have it.
    fn subjects<'a>(&'a self, runs: &'a Runs) -> Result<Vec<ComparedSubject<'a>>, GateError> {
        let mut subjects = Vec::new();
        let mut absence = GateError::InNoRun(self.clone().into());
        for run in runs.all() {
            match run.figures(&self.span.text, self.statistic) {
                Ok(figures) if figures.iter().any(|(_, figure)| figure.seen < 0.0) => {
                    return Err(GateError::Negative(self.clone().into()));
                }
                Ok(figures) => {
                    subjects.extend(figures.iter().map(|(row, _)| (&*self.span.text, &row.by)))
                }
                Err(NoFigure::UnknownName | NoFigure::UnknownNameAmongSamples) => {}
                Err(reason) if reason.is_absence() => {
                    absence = GateError::NoFigure(self.clone().into(), reason)
                }
                Err(reason) => return Err(GateError::NoFigure(self.clone().into(), reason)),
            }
        }
        if subjects.is_empty() { Err(absence) } else { Ok(subjects) }
    }
}

/// The rows of a comparison, before they are judged.
pub(super) struct ComparisonPlan<'a> {
    pub series: BTreeMap<ComparedSubject<'a>, ComparedSeries<'a>>,
    /// The value says whether the row is gated.
    pub rows: BTreeMap<(ComparedSubject<'a>, Statistic), bool>,
    /// It has rows for single tests, beside those for the whole suite.
    pub is_by_test: bool,
}

impl<'a> ComparisonPlan<'a> {
    /// Each of the program's own spans has three rows, which are gated unless `gates` names others.
    /// A browser's own work, and a span that one side lacks, have only a median. With `--memory` there
    /// are rows for that too.
    pub fn new(
        runs: &'a Runs,
        criteria: &'a Criteria,
        may_be_by_test: bool,
    ) -> Result<Self, GateError> {
        let gates = &criteria.gates;
        let is_of_test = |&(_, by): &ComparedSubject| criteria.by.is_empty() && !by.is_empty();
        let mut series = ComparedSeries::of_all_spans(runs);
        series.retain(|subject, series| match series.role() {
            // Polls are no spans of the user's, and their number depends on the scheduler.
            Role::Poll | Role::TestRequest => false,
            _ if is_of_test(subject) => may_be_by_test,
            _ => true,
        });
        let is_by_test = series.keys().any(is_of_test);
        // A new test adds to every count and sum of the whole suite, and slows nothing.
        let have_tests_changed = series.iter().any(|(subject, series)| {
            is_of_test(subject) && series.role() == Role::Test && !series.is_on_both_sides()
        });
        let is_on_both_sides =
            |subject: ComparedSubject| ComparedSeries::of(runs, subject).is_on_both_sides();
        let mut rows = BTreeMap::new();
        for (&subject @ (name, by), series) in &series {
            // An old test has begun to run an old span.
            if is_of_test(&subject)
                && !series.is_on_both_sides()
                && is_on_both_sides((suite::TEST, by))
                && is_on_both_sides((name, &NO_SPLIT))
            {
                rows.insert((subject, Statistic::Count), gates.is_empty());
                continue;
            }
            let is_all_tests = is_by_test && series.role() == Role::Test && !is_of_test(&subject);
            if series.role() == Role::BrowserWork || !series.is_on_both_sides() || is_all_tests {
                rows.insert((subject, Statistic::P50), false);
                continue;
            }
            let is_gated = gates.is_empty() && (is_of_test(&subject) || !have_tests_changed);
            if series.role() == Role::Test {
                rows.insert((subject, Statistic::P50), is_gated);
                continue;
            }
            // The median of a span that few runs have would rest on too few of them.
            let is_telling = series.is_in_most_runs() || series.is_always_far_slower();
            rows.insert((subject, Statistic::P50), is_gated && is_telling);
            // A page's self time is only what the browser's own work leaves over.
            let sum =
                if series.role().is_of_page() { Statistic::Total } else { Statistic::SelfTime };
            rows.insert((subject, sum), is_gated);
            rows.insert((subject, Statistic::Count), is_gated);
            for statistic in Statistic::OF_HEAP.into_iter().filter(|&it| series.has_heap_figure(it))
            {
                rows.insert((subject, statistic), is_gated);
            }
        }
        if runs.all().all(|run| run.has_heaps) {
            for subject in DEFAULT_MEASURES.map(|name| (name, &NO_SPLIT)) {
                let own = ComparedSeries::of(runs, subject);
                if own.is_on_both_sides() {
                    series.insert(subject, own);
                    rows.insert((subject, Statistic::MAX), gates.is_empty() && !have_tests_changed);
                }
            }
        }
        for gate in gates {
            for subject in gate.subjects(runs)? {
                let own = ComparedSeries::of(runs, subject);
                let is_new_count = gate.statistic == Statistic::Count
                    && is_on_both_sides((suite::TEST, subject.1));
                if !is_of_test(&subject) || is_by_test && (own.is_on_both_sides() || is_new_count) {
                    series.entry(subject).or_insert(own);
                    rows.insert((subject, gate.statistic), true);
                }
            }
        }
        Ok(Self { series, rows, is_by_test })
    }

    /// How many of the rows need an interval, and so can be wrong by chance.
    pub fn interval_count(&self, is_counted: impl Fn(bool) -> bool) -> usize {
        let needs_interval = |subject, statistic| {
            let series: &ComparedSeries = &self.series[&subject];
            match statistic {
                Statistic::Count => series.steady_counts().is_none(),
                _ => series.is_on_both_sides(),
            }
        };
        let rows = self.rows.iter().filter(|&(_, &is_gated)| is_counted(is_gated));
        rows.filter(|&(&(subject, statistic), _)| needs_interval(subject, statistic)).count()
    }
}
