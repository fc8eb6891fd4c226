//! `--summary` and `--budget`: the figures for each span name, and the verdicts on them.

use std::iter::once;

use clap::Args;
use serde_json::json;

use super::{
    CHECK_FAILED, Result, Status,
    budget::{Budget, Verdict},
    crashes, html, markdown,
    masking::Maskable,
    output::{OutputArguments, Style},
    reading::SortedTrace,
    say, table, units,
};
use crate::{
    analysis::summary::{FunctionRow, Row, Statistic, Tables},
    secrets::Mask,
};

#[derive(Args, Default)]
pub(super) struct SummaryArguments {
    #[command(flatten)]
    pub output: OutputArguments,
    /// Fail unless a span keeps to a limit, such as 'checkout:p95<20ms'. NAME may be CATEGORY::NAME,
    /// or a sampled function, as in 'parse:cpu<1s'
    #[arg(long = "budget", value_name = "NAME:STATISTIC<LIMIT")]
    budgets: Vec<Budget>,
}

/// A trace's figures, and the budgets' verdicts on them. Both are masked.
pub(super) struct Findings {
    pub tables: Tables,
    pub verdicts: Vec<Verdict>,
    /// The names that the rows of spans had before they were masked.
    pub true_names: Vec<String>,
    /// For what else is shown of the trace.
    pub mask: Mask,
}

impl SummaryArguments {
    #[cfg(daemon)]
    pub fn is_wanted(&self) -> bool {
        self.output.style.is_some() || !self.budgets.is_empty()
    }

    pub fn judge(&self, mut tables: Tables, mask: Mask) -> Findings {
        let verdicts = self.budgets.iter().map(|budget| budget.judge(&tables, &mask)).collect();
        let true_names = tables.spans.iter().map(|row| row.name.clone()).collect();
        tables.mask(&mask);
        Findings { tables, verdicts, true_names, mask }
    }

    /// `read_trace` is called only for a page, which shows more than the tables hold.
    pub fn print(
        &self,
        findings: &Findings,
        read_trace: impl FnOnce() -> Result<SortedTrace>,
        stdout_is_free: bool,
    ) -> Result<Status> {
        let Findings { tables, verdicts, .. } = findings;
        if let Some(error) = &tables.error {
            return Err(format!("cannot summarise the trace: {error}").into());
        }
        if let Some(style) = self.output.style {
            let text = match style {
                Style::Table => {
                    cells(tables).map(table::render_fitted).collect::<Vec<_>>().join("\n")
                }
                Style::Json => findings.json(),
                Style::Markdown => findings.markdown(),
                Style::Html => html::summary_page(findings, read_trace()?)?,
            };
            self.output.write(&text, stdout_is_free)?;
            for line in crashes::mention(&tables.crashes).iter().chain(&findings.caveats()) {
                say(line);
            }
        }
        for line in verdicts {
            say(line);
        }
        Ok(if verdicts.iter().all(|verdict| verdict.passed) { 0 } else { CHECK_FAILED })
    }
}

impl Findings {
    /// What a reader must know in order not to be misled by the figures.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if !self.tables.is_complete {
            caveats
                .push("The trace is incomplete, so these figures leave out what it lacks".into());
        }
        let unfinished = self.tables.spans.iter().filter(|row| row.unfinished > 0);
        let list = table::short_list(
            unfinished.map(|row| format!("{:.60} ({})", row.name, row.unfinished)),
        );
        if !list.is_empty() {
            caveats
                .push(format!("Some spans had not ended, so their times are lower bounds: {list}"));
        }
        caveats
    }

    fn json(&self) -> String {
        // Only the rows in `byCategory` say which category they are.
        let without_category = |row: &Row| Row { category: None, ..row.clone() };
        table::json(&json!({
            "spans": self.tables.spans.iter().map(without_category).collect::<Vec<_>>(),
            "functions": self.tables.functions,
            "crashes": self.tables.crashes.listed,
            "complete": self.tables.is_complete,
            "budgets": self.verdicts,
        }))
    }

    fn markdown(&self) -> String {
        let verdicts = self.verdicts.iter().map(Verdict::to_string);
        let sentences = crashes::mention(&self.tables.crashes)
            .into_iter()
            .chain(self.caveats())
            .chain(verdicts);
        let tables = cells(&self.tables).map(|rows| markdown::table(&rows));
        tables
            .chain(sentences.map(|text| markdown::paragraph(&text)))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

/// The tables that are worth showing.
fn cells(Tables { spans, functions, .. }: &Tables) -> impl Iterator<Item = Vec<Vec<String>>> {
    let span_table = (functions.is_empty() || !spans.is_empty()).then(|| span_cells(spans));
    let function_table = (!functions.is_empty()).then(|| function_cells(functions));
    span_table.into_iter().chain(function_table)
}

/// The heading comes first.
fn span_cells(rows: &[Row]) -> Vec<Vec<String>> {
    let is_any_sampled = rows.iter().any(|row| row.cpu_ns.is_some());
    let sampled = if is_any_sampled { &Statistic::SAMPLED[..] } else { &[] };
    let line = |label: String, row: &Row| {
        let sampled_figure = |&statistic: &Statistic| match row.cpu_ns {
            Some(_) => units::figure(statistic, row.figure(statistic)),
            None => String::new(),
        };
        once(label).chain(figures(row)).chain(sampled.iter().map(sampled_figure)).collect()
    };
    let statistics = Statistic::TIMED.iter().chain(sampled);
    let heading = once("span").chain(statistics.map(|statistic| statistic.name()));
    let mut lines = vec![heading.map(str::to_uppercase).collect()];
    for row in rows {
        lines.push(line(row.name.clone(), row));
        for part in &row.by_category {
            lines.push(line(format!("  {}", part.qualified_name()), part));
        }
    }
    lines
}

pub(super) fn figures(row: &Row) -> [String; 7] {
    Statistic::TIMED.map(|statistic| units::figure(statistic, row.figure(statistic)))
}

/// The heading comes first.
pub(super) fn function_cells(rows: &[FunctionRow]) -> Vec<Vec<String>> {
    let line = |row: &FunctionRow| {
        let [own, total] =
            [row.self_percent, row.total_percent].map(|percent| format!("{percent:.1}%"));
        let location = row.location.rsplit('/').next().unwrap_or_default();
        let [cpu, waiting] = [row.total_ns, row.waiting_ns].map(units::time);
        let samples = row.self_samples.to_string();
        vec![row.name.clone(), own, total, samples, cpu, waiting, location.into()]
    };
    let heading =
        table::heading(&["function", "self", "total", "samples", "cpu", "waiting", "where"]);
    once(heading).chain(rows.iter().map(line)).collect()
}
