//! Which figures are compared, and which of them can fail the job.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{Runs, series::Series};
use crate::analysis::summary::{NoFigure, POLLS_SUFFIX, Statistic};

/// A figure that must not get slower.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gate {
    /// A span's name, or `CATEGORY::NAME`, or a function's name.
    pub span: String,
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
        .0.span,
        Statistic::all_names()
    )]
    InNoRun(Gate),
    #[error("cannot gate {0}: {1}")]
    NoFigure(Gate, NoFigure),
}

impl Gate {
    /// It fails if no run has the figure, or if any run was recorded so that it could not have it.
    fn check(&self, runs: &Runs) -> Result<(), GateError> {
        let mut is_found = false;
        for run in runs.all() {
            match run.figure(&self.span, self.statistic) {
                Ok(_) => is_found = true,
                Err(NoFigure::UnknownName | NoFigure::UnknownNameAmongSamples) => {}
                Err(reason) => return Err(GateError::NoFigure(self.clone(), reason)),
            }
        }
        if is_found { Ok(()) } else { Err(GateError::InNoRun(self.clone())) }
    }
}

/// The rows of a comparison, before they are judged.
pub(super) struct Plan<'a> {
    pub series: BTreeMap<&'a str, Series<'a>>,
    /// The value says whether the row is gated.
    pub rows: BTreeMap<(&'a str, Statistic), bool>,
}

impl<'a> Plan<'a> {
    /// Each of the program's own spans has three rows, which are gated unless `gates` names others.
    /// A browser's own work, and a span that one side lacks, have only a median.
    pub fn new(runs: &'a Runs, gates: &'a [Gate]) -> Result<Self, GateError> {
        let mut series = Series::by_name(runs);
        // Polls are no spans of the user's, and their number depends on the scheduler.
        series.retain(|name, _| !name.ends_with(POLLS_SUFFIX));
        let mut rows = BTreeMap::new();
        for (&name, series) in &series {
            if series.is_browser_work() || !series.is_on_both_sides() {
                rows.insert((name, Statistic::P50), false);
                continue;
            }
            let is_gated = gates.is_empty();
            // The median of a span that few runs have would rest on too few of them.
            rows.insert((name, Statistic::P50), is_gated && series.is_in_most_runs());
            // A page's self time is only what the browser's own work leaves over.
            let sum = if series.is_of_page() { Statistic::Total } else { Statistic::SelfTime };
            rows.insert((name, sum), is_gated);
            rows.insert((name, Statistic::Count), is_gated);
        }
        for gate in gates {
            gate.check(runs)?;
            series.entry(&gate.span).or_insert_with(|| Series::of_gate(runs, gate));
            rows.insert((&gate.span, gate.statistic), true);
        }
        Ok(Self { series, rows })
    }

    /// How many of the rows need an interval, and so can be wrong by chance.
    pub fn interval_count(&self, is_counted: impl Fn(bool) -> bool) -> usize {
        let needs_interval = |name, statistic| {
            let series: &Series = &self.series[name];
            match statistic {
                Statistic::Count => series.steady_counts().is_none(),
                _ => series.is_on_both_sides(),
            }
        };
        let rows = self.rows.iter().filter(|&(_, &is_gated)| is_counted(is_gated));
        rows.filter(|&(&(name, statistic), _)| needs_interval(name, statistic)).count()
    }
}
