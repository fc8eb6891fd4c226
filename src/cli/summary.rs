//! `--summary` and `--budget`: the figures for each span name, and the verdicts on them.

use std::{fs, iter::once, path::PathBuf};

use clap::{Args, ValueEnum};
use serde_json::json;

use super::{
    Result, Status,
    budget::{self, Budget, STATISTICS, Verdict},
    say, table,
};
use crate::formats::summary::{FunctionRow, Row, Tables};

const OVER_BUDGET: Status = 3;

#[derive(Args, Default)]
pub(super) struct SummaryArguments {
    /// Print each span's count, total, self time, percentiles and maximum
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "table")]
    summary: Option<Style>,
    /// Write the summary here, not to stdout
    #[arg(long, value_name = "FILE", requires = "summary")]
    summary_file: Option<PathBuf>,
    /// Fail unless a span keeps to a limit, such as 'checkout:p95<20ms'
    #[arg(long = "budget", value_name = "NAME:STATISTIC<LIMIT")]
    budgets: Vec<Budget>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Style {
    Table,
    Json,
    Markdown,
}

impl SummaryArguments {
    /// For a command that always prints one.
    pub fn printed(self, as_json: bool) -> Self {
        Self {
            summary: self.summary.or(Some(if as_json { Style::Json } else { Style::Table })),
            ..self
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.summary.is_some() || !self.budgets.is_empty()
    }

    /// So that a bad path is found before the run, not after it.
    pub fn check_file(&self) -> Result {
        for path in self.summary_file.iter() {
            let file = fs::File::options().append(true).create(true).open(path);
            file.map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        }
        Ok(())
    }

    pub fn judge(&self, rows: &[Row], is_whole: bool) -> Vec<Verdict> {
        self.budgets.iter().map(|budget| budget.judge(rows, is_whole)).collect()
    }

    /// `stdout_is_free` is false where something else is being printed there.
    pub fn print(
        &self,
        tables: &Tables,
        verdicts: &[Verdict],
        stdout_is_free: bool,
    ) -> Result<Status> {
        let text = self.summary.map(|style| match style {
            Style::Table => Vec::from_iter(cells(tables).map(table::render_fitted)).join("\n"),
            Style::Json => table::json(&json!({ "spans": tables.spans, "functions": tables.functions, "budgets": verdicts })),
            Style::Markdown => markdown(tables, verdicts),
        });
        match (text, &self.summary_file) {
            (Some(text), Some(path)) => fs::write(path, text)
                .map_err(|it| format!("cannot write {}: {it}", path.display()))?,
            (Some(text), None) if stdout_is_free => super::print(&text)?,
            _ => {}
        }
        verdicts.iter().for_each(|verdict| say(sentence(verdict)));
        Ok(if verdicts.iter().all(|verdict| verdict.passed) { 0 } else { OVER_BUDGET })
    }
}

fn sentence(Verdict { budget, passed, reason }: &Verdict) -> String {
    format!("Budget {budget} {}: {reason}", if *passed { "passed" } else { "FAILED" })
}

/// The tables that are worth showing, each with its heading first.
fn cells(Tables { spans, functions }: &Tables) -> impl Iterator<Item = Vec<Vec<String>>> {
    let heading = |names: &[&str]| Vec::from_iter(names.iter().map(|name| name.to_uppercase()));
    let span = |row: &Row| {
        [row.name.clone()].into_iter().chain(STATISTICS.map(|it| budget::show(it, row))).collect()
    };
    let function = |row: &FunctionRow| {
        let [own, total] = [row.self_percent, row.total_percent].map(|it| format!("{it:.1}%"));
        let location = row.location.rsplit('/').next().unwrap_or_default();
        vec![row.name.clone(), own, total, row.self_samples.to_string(), location.into()]
    };
    let span_heading = heading(&[&["span"][..], &STATISTICS.map(|it| it.0)].concat());
    let function_heading = heading(&["function", "self", "total", "samples", "where"]);
    let tables = [
        (functions.is_empty() || !spans.is_empty())
            .then(|| once(span_heading).chain(spans.iter().map(span)).collect()),
        (!functions.is_empty())
            .then(|| once(function_heading).chain(functions.iter().map(function)).collect()),
    ];
    tables.into_iter().flatten()
}

fn markdown(tables: &Tables, verdicts: &[Verdict]) -> String {
    let line = |cells: &Vec<String>| {
        format!("| {} |\n", Vec::from_iter(cells.iter().map(|it| literal(it))).join(" | "))
    };
    let table = |rows: Vec<Vec<String>>| {
        let mut lines: Vec<_> = rows.iter().map(line).collect();
        lines.insert(1, format!("|---|{}\n", "---:|".repeat(rows[0].len() - 1)));
        lines.concat()
    };
    let verdicts = verdicts.iter().map(|verdict| format!("{}\n", literal(&sentence(verdict))));
    Vec::from_iter(cells(tables).map(table).chain(verdicts)).join("\n")
}

/// Text that Markdown shows as it is.
fn literal(text: &str) -> String {
    let escape = |it: char| r"\`*_[]<>|~&!$@".contains(it).then_some('\\').into_iter().chain([it]);
    table::escape(text).chars().flat_map(escape).collect()
}
