//! `compare`: whether head is slower than base.

mod judge;
mod kept;
mod refusal;
pub(super) mod report;
mod rounds;
mod saved;

use std::{ffi::OsString, path::Path};

use clap::Args;

use self::{judge::judge, refusal::CompareRefusal, rounds::RoundArguments};
use super::{
    CHECK_FAILED, Result, Status, UNDECIDED, escape, html,
    masking::{Maskable, SecretsFlag},
    output::{OutputArguments, ReportStyle},
    say,
    selection::{self, SelectionArguments, SplitArgument},
    spelling,
};
use crate::analysis::{
    compare::{Criteria, Gate, Outcome, Verdict},
    select::SelectorError,
    summary::Statistic,
};

const DEFAULT_MARGIN: f64 = 0.03;

#[derive(Args)]
pub(super) struct Compare {
    /// A trace, or a folder with one trace for each run. With --run, a shell command
    base: OsString,
    /// The same, with the change
    head: OsString,
    /// Fail only if this figure of a span, a counter or a sampled function is slower, as in
    /// 'request{route=/cart}:p95' [default: the p50, self and count of each of the program's spans]
    #[arg(long = "gate", value_name = "SELECTOR[:STATISTIC]", value_parser = parse_gate)]
    gates: Vec<Gate>,
    /// A change of less than this is no change [default: 3]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    margin: Option<f64>,
    #[command(flatten)]
    split: SplitArgument,
    #[command(flatten)]
    selection: SelectionArguments,
    #[command(flatten)]
    output: OutputArguments,
    /// The same as --summary json
    #[arg(long, conflicts_with = "summary")]
    json: bool,
    #[command(flatten)]
    secrets: SecretsFlag,
    #[command(flatten, next_help_heading = "Running the commands")]
    rounds: RoundArguments,
}

/// A name may have colons of its own, so only a statistic's name is taken off its end.
pub(super) fn parse_gate(text: &str) -> std::result::Result<Gate, SelectorError> {
    let split = text.rsplit_once(':').filter(|(span, _)| !span.ends_with(':'));
    let with_statistic = split.and_then(|(span, statistic)| Some((span, statistic.parse().ok()?)));
    let (selector, statistic) = with_statistic.unwrap_or((text, Statistic::P50));
    Ok(Gate { span: selector.parse()?, statistic })
}

/// Returns a fraction.
fn parse_percent(text: &str) -> std::result::Result<f64, String> {
    let percent = text.trim_end_matches('%').trim().parse::<f64>().ok();
    let fraction = percent
        .filter(|percent| (0.0..f64::INFINITY).contains(percent))
        .map(|percent| percent / 100.0);
    fraction.ok_or_else(|| format!("{text:?} is not a percentage such as 3 or 2.5"))
}

impl Compare {
    pub fn run(self) -> Result<Status> {
        self.compare().or_else(|error| {
            let refusal = error.downcast::<CompareRefusal>()?;
            say(format_args!("cdp-trace: {refusal}"));
            Ok(refusal.status())
        })
    }

    fn compare(mut self) -> Result<Status> {
        let style = self.output.style_or_default(self.json);
        if !self.rounds.run {
            self.output.check_apart_from_traces(Path::new(&self.base))?;
            self.output.check_apart_from_traces(Path::new(&self.head))?;
        }
        self.output.check(true)?;
        let criteria = Criteria { wants_charts: style == ReportStyle::Html, ..self.criteria()? };
        let runs = if self.rounds.run {
            self.rounds.record([&self.base, &self.head], &criteria, self.secrets)?
        } else {
            saved::read(Path::new(&self.base), Path::new(&self.head), &criteria.question())?
        };
        let mut comparison = judge(&runs, &criteria)?;
        let mask = self.secrets.mask();
        comparison.mask(&mask);
        comparison.selection = selection::describe(&criteria.selection, &mask);
        let sides =
            [&self.base, &self.head].map(|side| mask.text(&side.to_string_lossy()).into_owned());
        let text = match style {
            ReportStyle::Table => report::text(&comparison),
            ReportStyle::Json => escape::json(&comparison),
            ReportStyle::Markdown => report::markdown(&comparison),
            ReportStyle::Html => html::comparison_page(&comparison, &sides),
        };
        self.output.write(&text, true)?;
        for gate in &criteria.gates {
            if let Some(name) = spelling::near_name(&gate.span, runs.all()) {
                say(format_args!(
                    "No run has {:?}. Did you mean {:?}?",
                    mask.text(&gate.span.name),
                    mask.text(&name)
                ));
            } else if !gate.span.conditions.is_empty()
                && runs.all().all(|run| run.find(&gate.span.text, gate.statistic).is_err())
            {
                say(format_args!(
                    "No run has {:?}. --by KEY lists the values of a key",
                    mask.text(&gate.span.text)
                ));
            }
        }
        for caveat in report::caveats(&comparison) {
            say(caveat);
        }
        say(report::conclusion(&comparison));
        // Renaming a span must not switch its gate off.
        let lost_gate =
            comparison.rows.iter().find(|row| row.gated && row.verdict == Verdict::Gone);
        match (comparison.outcome, lost_gate) {
            (Outcome::Slower, _) => Ok(CHECK_FAILED),
            (_, Some(row)) => {
                Err(format!("the gated span {:?} is not in head", row.label()).into())
            }
            (Outcome::Passed, None) => Ok(0),
            (_, None) => Ok(UNDECIDED),
        }
    }

    /// The flags take precedence over what kept runs remember.
    fn criteria(&self) -> Result<Criteria> {
        let usual = |looks| Criteria { margin: DEFAULT_MARGIN, looks, ..Criteria::default() };
        let mut criteria = if self.rounds.run {
            usual(self.rounds.looks())
        } else {
            kept::recall_criteria(Path::new(&self.base), Path::new(&self.head))?.unwrap_or(usual(1))
        };
        if !self.gates.is_empty() {
            criteria.gates.clone_from(&self.gates);
        }
        if !self.split.by.is_empty() {
            criteria.by.clone_from(&self.split.by);
        }
        if self.selection.has_any() {
            criteria.selection = self.selection.selection();
        }
        criteria.margin = self.margin.unwrap_or(criteria.margin);
        Ok(criteria)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_keeps_the_colons_of_its_name() {
        for (text, span, statistic) in [
            ("checkout", "checkout", Statistic::P50),
            ("checkout:median", "checkout", Statistic::P50),
            ("db::get:p95", "db::get", Statistic::P95),
            ("db::count", "db::count", Statistic::P50),
            ("a{b=c:d}:p99.9", "a{b=c:d}", "p99.9".parse().unwrap()),
            ("GET /users/:id", "GET /users/:id", Statistic::P50),
        ] {
            assert_eq!(parse_gate(text), Ok(Gate { span: span.parse().unwrap(), statistic }));
        }
        assert!(parse_gate(":p95").is_err());
    }
}
