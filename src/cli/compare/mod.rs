//! `compare`: whether head is slower than base.

pub(super) mod report;
pub(super) mod saved;

use std::{ffi::OsString, path::Path};

use clap::Args;

use super::{
    CHECK_FAILED, Result, Status, html,
    live::RoundArguments,
    output::{OutputArguments, Style},
    say, table,
};
use crate::analysis::{
    compare::{self, Comparison, Gate, Verdict},
    summary::Statistic,
};

#[derive(Args)]
pub(super) struct Compare {
    /// A trace, or a folder with one trace for each run. With --run, a shell command
    base: OsString,
    /// The same, with the change
    head: OsString,
    /// Fail only if this figure is slower. STATISTIC is count, total, self, p50, p95, p99 or max, or
    /// with samples cpu or waiting. NAME may then be a function's [default: every span's p50]
    #[arg(long = "gate", value_name = "NAME[:STATISTIC]", value_parser = parse_gate)]
    gates: Vec<Gate>,
    /// A change of less than this is no change
    #[arg(long, value_name = "PERCENT", default_value = "3", value_parser = parse_percent)]
    margin: f64,
    #[command(flatten)]
    output: OutputArguments,
    /// The same as --summary json
    #[arg(long, conflicts_with = "summary")]
    json: bool,
    #[command(flatten, next_help_heading = "Running the commands")]
    rounds: RoundArguments,
}

/// A name may have colons of its own, so only a statistic's name is taken off its end.
fn parse_gate(text: &str) -> std::result::Result<Gate, String> {
    let split = text.rsplit_once(':').filter(|(span, _)| !span.ends_with(':'));
    let with_statistic = split.and_then(|(span, statistic)| Some((span, statistic.parse().ok()?)));
    match with_statistic.unwrap_or((text, Statistic::P50)) {
        ("", _) => Err("the span's name is missing".into()),
        (span, statistic) => Ok(Gate { span: span.into(), statistic }),
    }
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
    pub fn run(mut self) -> Result<Status> {
        let style = self.output.style_or_default(self.json);
        if !self.rounds.run {
            self.output.check_apart_from(Path::new(&self.base))?;
            self.output.check_apart_from(Path::new(&self.head))?;
        }
        self.output.check(true)?;
        let runs = if self.rounds.run {
            self.rounds.record([&self.base, &self.head], &self.gates)?
        } else {
            saved::read(Path::new(&self.base), Path::new(&self.head))?
        };
        let comparison = compare::compare(&runs, &self.gates, self.margin)?;
        let text = match style {
            Style::Table => report::text(&comparison),
            Style::Json => table::json(&comparison),
            Style::Markdown => report::markdown(&comparison),
            Style::Html => html::comparison_page(&comparison, [&self.base, &self.head]),
        };
        self.output.write(&text, true)?;
        for line in &report::caveats(&comparison) {
            say(line);
        }
        say(report::conclusion(&comparison));
        if comparison.failures().next().is_some() {
            return Ok(CHECK_FAILED);
        }
        self.check_gates_are_in_head(&comparison).map(|()| 0)
    }

    /// Renaming a span must not switch its gate off. Two single traces fail nothing.
    fn check_gates_are_in_head(&self, comparison: &Comparison) -> Result {
        if self.gates.is_empty() || comparison.runs <= 1 {
            return Ok(());
        }
        match comparison.rows.iter().find(|row| row.gated && row.verdict == Verdict::Gone) {
            Some(row) => Err(format!("the gated span {:?} is not in head", row.name).into()),
            None => Ok(()),
        }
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
            ("GET /users/:id", "GET /users/:id", Statistic::P50),
        ] {
            assert_eq!(parse_gate(text), Ok(Gate { span: span.into(), statistic }));
        }
        assert!(parse_gate(":p95").is_err());
    }
}
