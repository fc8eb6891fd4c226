//! `--summary` and `--budget`: the figures for each span name, and the verdicts on them.

use std::{fs, iter::once, path::PathBuf};

use clap::{Args, ValueEnum};
use serde_json::json;

use super::{
    Result, Status,
    budget::{self, Budget, STATISTICS, Verdict},
    say, table,
};
use crate::analysis::summary::{FunctionRow, Row, Tables};

const OVER_BUDGET: Status = 3;

#[derive(Args, Default)]
pub(super) struct SummaryArguments {
    /// Print each span's count, total, self time, percentiles and maximum
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "table")]
    summary: Option<Style>,
    /// Write the summary here, not to stdout
    #[arg(long, value_name = "FILE", requires = "summary")]
    summary_file: Option<PathBuf>,
    /// Fail unless a span keeps to a limit, such as 'checkout:p95<20ms'. NAME may be CATEGORY::NAME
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

    pub fn judge(&self, tables: &Tables, is_complete: bool) -> Vec<Verdict> {
        self.budgets.iter().map(|budget| budget.judge(tables, is_complete)).collect()
    }

    /// `stdout_is_free` is false where something else is being printed there.
    pub fn print(
        &self,
        tables: &Tables,
        is_complete: bool,
        verdicts: &[Verdict],
        stdout_is_free: bool,
    ) -> Result<Status> {
        if let Some(error) = &tables.error {
            return Err(format!("cannot summarise the trace: {error}").into());
        }
        let caveats = caveats(tables, is_complete);
        let text = self.summary.map(|style| match style {
            Style::Table => Vec::from_iter(cells(tables).map(table::render_fitted)).join("\n"),
            Style::Json => table::json(&json!({
                "spans": Vec::from_iter(tables.spans.iter().map(without_category)),
                "functions": tables.functions,
                "complete": is_complete,
                "budgets": verdicts,
            })),
            Style::Markdown => markdown(tables, &caveats, verdicts),
        });
        match (text, &self.summary_file) {
            (Some(text), Some(path)) => fs::write(path, text)
                .map_err(|error| format!("cannot write {}: {error}", path.display()))?,
            (Some(text), None) if stdout_is_free => super::print(&text)?,
            _ => {}
        }
        caveats.iter().filter(|_| self.summary.is_some()).for_each(say);
        verdicts.iter().for_each(|verdict| say(sentence(verdict)));
        Ok(if verdicts.iter().all(|verdict| verdict.passed) { 0 } else { OVER_BUDGET })
    }
}

/// Only the rows in `byCategory` say which category they are.
fn without_category(row: &Row) -> Row {
    Row { category: None, ..row.clone() }
}

/// What a reader must know in order not to be misled by the figures.
fn caveats(tables: &Tables, is_complete: bool) -> Vec<String> {
    const LISTED_NAMES: usize = 5;
    let mut caveats = Vec::new();
    if !is_complete {
        caveats.push("The trace is incomplete, so these figures leave out what it lacks".into());
    }
    let unfinished = Vec::from_iter(tables.spans.iter().filter(|row| row.unfinished > 0));
    if !unfinished.is_empty() {
        let listed = unfinished
            .iter()
            .take(LISTED_NAMES)
            .map(|row| format!("{:.60} ({})", row.name, row.unfinished));
        let more = (unfinished.len() > LISTED_NAMES).then(|| "and others".into());
        let list = Vec::from_iter(listed.chain(more)).join(", ");
        caveats.push(format!("Some spans had not ended, so their times are lower bounds: {list}"));
    }
    caveats
}

fn sentence(Verdict { budget, passed, reason }: &Verdict) -> String {
    format!("Budget {budget} {}: {reason}", if *passed { "passed" } else { "FAILED" })
}

/// The tables that are worth showing, each with its heading first.
fn cells(Tables { spans, functions, .. }: &Tables) -> impl Iterator<Item = Vec<Vec<String>>> {
    let heading = |names: &[&str]| Vec::from_iter(names.iter().map(|name| name.to_uppercase()));
    let figures = |label: String, row: &Row| {
        once(label).chain(STATISTICS.map(|statistic| budget::show(statistic, row))).collect()
    };
    let span = |row: &Row| {
        let categories = row
            .by_category
            .iter()
            .map(|part| figures(format!("  {}", part.qualified_name()), part));
        Vec::from_iter(once(figures(row.name.clone(), row)).chain(categories))
    };
    let function = |row: &FunctionRow| {
        let [own, total] =
            [row.self_percent, row.total_percent].map(|percent| format!("{percent:.1}%"));
        let location = row.location.rsplit('/').next().unwrap_or_default();
        vec![row.name.clone(), own, total, row.self_samples.to_string(), location.into()]
    };
    let span_heading = heading(&[&["span"][..], &STATISTICS.map(|(name, _)| name)].concat());
    let function_heading = heading(&["function", "self", "total", "samples", "where"]);
    let tables = [
        (functions.is_empty() || !spans.is_empty())
            .then(|| once(span_heading).chain(spans.iter().flat_map(span)).collect()),
        (!functions.is_empty())
            .then(|| once(function_heading).chain(functions.iter().map(function)).collect()),
    ];
    tables.into_iter().flatten()
}

fn markdown(tables: &Tables, caveats: &[String], verdicts: &[Verdict]) -> String {
    let line = |cells: &Vec<String>| {
        format!("| {} |\n", Vec::from_iter(cells.iter().map(|cell| literal(cell))).join(" | "))
    };
    let table = |rows: Vec<Vec<String>>| {
        let mut lines: Vec<_> = rows.iter().map(line).collect();
        lines.insert(1, format!("|---|{}\n", "---:|".repeat(rows[0].len() - 1)));
        lines.concat()
    };
    let sentences = caveats.iter().cloned().chain(verdicts.iter().map(sentence));
    let paragraphs = sentences.map(|text| format!("{}\n", literal(&text)));
    Vec::from_iter(cells(tables).map(table).chain(paragraphs)).join("\n")
}

/// Text that Markdown shows as it is.
fn literal(text: &str) -> String {
    let escape = |character: char| {
        r"\`*_[]<>|~&!$@".contains(character).then_some('\\').into_iter().chain([character])
    };
    table::escape(text).chars().flat_map(escape).collect()
}
