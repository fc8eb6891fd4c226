//! `--summary` and `--budget`: the figures for each name, and the verdicts on them.

use std::iter::once;

use clap::Args;
use serde_json::{Value as Json, json};

use super::{
    CHECK_FAILED, Result, Status,
    baseline::{BaselineArguments, BaselineVerdict},
    budget::{Budget, BudgetFile, Verdict},
    crashes, escape,
    functions::FunctionTables,
    html, markdown,
    masking::Maskable,
    output::{OutputArguments, Style},
    say,
    selection::{self, SelectionArguments, SplitArgument},
    table, units,
};
use crate::{
    analysis::{
        select::{self, NO_VALUE},
        summary::{PageRow, Question, Statistic, Summary, SummaryRow, Unit, json_number},
    },
    secrets::Mask,
    table::{Role, Table},
};

const MAX_VALUE_WIDTH_IN_A_TERMINAL: usize = 60;

#[derive(Args, Default)]
pub(super) struct SummaryArguments {
    #[command(flatten)]
    pub output: OutputArguments,
    /// Fail unless a span, a counter or a sampled function keeps to a limit, such as 'checkout:p95<20ms'
    /// or 'request{route=/cart}:max<1s'
    #[arg(long = "budget", value_name = "SELECTOR:STATISTIC<LIMIT")]
    budgets: Vec<Budget>,
    /// A file with one budget on each line
    #[arg(long = "budgets", value_name = "FILE")]
    budget_files: Vec<BudgetFile>,
    #[command(flatten)]
    baseline: BaselineArguments,
    #[command(flatten)]
    split: SplitArgument,
    #[command(flatten)]
    selection: SelectionArguments,
    /// Show so many rows of each table, with libraries' functions and a browser's own work. Budgets are
    /// judged on all of them
    #[arg(long, value_name = "N")]
    top: Option<usize>,
}

/// A trace's figures, and the budgets' verdicts on them. Both are masked.
pub(super) struct JudgedSummary {
    pub question: Question,
    pub summary: Summary,
    pub verdicts: Vec<Verdict>,
    pub baseline: Option<BaselineVerdict>,
    /// What a reader must know in order not to be misled by the figures.
    pub caveats: Vec<String>,
    /// For what else is shown of the trace.
    pub mask: Mask,
    pub top: Option<usize>,
    max_value_width: usize,
}

impl SummaryArguments {
    /// Finds mistakes before the run. Flags that only shape a summary ask for one.
    pub fn check(&mut self, stdout_is_free: bool) -> Result {
        let is_shaped = !self.split.by.is_empty() || self.selection.has_any();
        if self.top.is_some() || is_shaped && self.budgets().next().is_none() {
            self.output.style_or_default(false);
        }
        self.baseline.check()?;
        if let Some(baseline) = &self.baseline.path {
            self.output.check_apart_from(baseline)?;
        }
        self.output.check(stdout_is_free)
    }

    pub fn is_wanted(&self) -> bool {
        self.output.style.is_some()
            || self.budgets().next().is_some()
            || self.baseline.path.is_some()
    }

    fn budgets(&self) -> impl Iterator<Item = &Budget> {
        self.budgets.iter().chain(self.budget_files.iter().flat_map(|file| &file.0))
    }

    pub fn judge(&self, table: &Table, mask: Mask) -> Result<JudgedSummary> {
        let question = Question {
            selection: self.selection.selection(),
            by: self.split.by.clone(),
            figures: self
                .budgets()
                .map(|budget| (budget.selector.clone(), budget.statistic))
                .collect(),
            wants_charts: self.output.style == Some(Style::Html),
            wants_rows_by_test: false,
        };
        let mut summary = Summary::of(table, &question)?;
        let verdicts = self.budgets().map(|budget| budget.judge(&summary, &mask)).collect();
        summary.mask(&mask);
        let mut caveats = caveats(&summary);
        caveats.extend(selection::describe(&question.selection, &mask));
        if self.selection.has_any()
            && summary.spans.is_empty()
            && summary.measures.is_empty()
            && summary.functions.is_empty()
        {
            let length = units::time(table.trace.ended_ns.saturating_sub(table.trace.started_ns));
            caveats.push(format!("Nothing is left after --where, --from and --to. The trace lasts {length}, and --by KEY lists a key's values"));
        }
        if let Some(count) = self.top {
            summary.keep_top(count);
        }
        let max_value_width = match self.output.style {
            Some(Style::Table) => MAX_VALUE_WIDTH_IN_A_TERMINAL,
            _ => usize::MAX,
        };
        Ok(JudgedSummary {
            question,
            summary,
            verdicts,
            baseline: self.baseline.judge(table, &mask)?,
            caveats,
            mask,
            top: self.top,
            max_value_width,
        })
    }

    pub fn print(
        &self,
        judged: &JudgedSummary,
        table: &Table,
        stdout_is_free: bool,
    ) -> Result<Status> {
        let JudgedSummary { summary, verdicts, caveats, .. } = judged;
        if let Some(style) = self.output.style {
            let text = match style {
                Style::Table => {
                    judged.cells().map(table::render_fitted).collect::<Vec<_>>().join("\n")
                }
                Style::Json => judged.json(),
                Style::Markdown => judged.markdown(),
                Style::Html => html::summary_page(judged, table)?,
            };
            self.output.write(&text, stdout_is_free)?;
            let folded = if style == Style::Table { judged.folded_note() } else { None };
            for line in crashes::mention(&summary.crashes).iter().chain(caveats).chain(&folded) {
                say(line);
            }
        }
        for line in verdicts {
            say(line);
        }
        for line in judged.baseline_lines() {
            say(line);
        }
        let has_passed = verdicts.iter().all(|it| it.passed)
            && judged.baseline.as_ref().is_none_or(|it| it.passed);
        Ok(if has_passed { 0 } else { CHECK_FAILED })
    }
}

fn caveats(summary: &Summary) -> Vec<String> {
    let mut caveats = Vec::new();
    if !summary.is_complete {
        caveats.push("The trace is incomplete, so these figures leave out what it lacks".into());
    }
    let unfinished = summary.spans.iter().filter(|row| row.unfinished > 0);
    let list = table::short_list(
        unfinished
            .map(|row| format!("{:.60} ({})", select::label(&row.name, &row.by), row.unfinished)),
    );
    if !list.is_empty() {
        caveats.push(format!("Some spans had not ended, so their times are lower bounds: {list}"));
    }
    caveats
}

impl JudgedSummary {
    fn json(&self) -> String {
        // Only the rows in `byCategory` say which category they are.
        let without_category = |row: &SummaryRow| SummaryRow { category: None, ..row.clone() };
        let mut all = json!({
            "spans": self.summary.spans.iter().map(without_category).collect::<Vec<_>>(),
            "measures": self.measures_json(),
            "functions": self.summary.functions.iter().take(self.top.unwrap_or(usize::MAX)).collect::<Vec<_>>(),
            "crashes": self.summary.crashes.listed,
            "complete": self.summary.is_complete,
            "budgets": self.verdicts,
        });
        if let Some(baseline) = &self.baseline {
            all["baseline"] = json!(baseline);
        }
        escape::json(&all)
    }

    fn baseline_lines(&self) -> impl Iterator<Item = &String> {
        self.baseline.iter().flat_map(|verdict| &verdict.lines)
    }

    pub fn measures_json(&self) -> Vec<Json> {
        let describe = |row: &SummaryRow| {
            let mut measure = json!({ "name": row.name, "unit": row.unit(Statistic::MAX) });
            for statistic in Statistic::MEASURED {
                measure[statistic.to_string()] = json_number(row.figure(statistic).seen);
            }
            if !row.by.is_empty() {
                measure["by"] = json!(row.by);
            }
            measure
        };
        self.summary.measures.iter().map(describe).collect()
    }

    fn markdown(&self) -> String {
        let verdicts = self.verdicts.iter().map(Verdict::to_string);
        let sentences = crashes::mention(&self.summary.crashes)
            .into_iter()
            .chain(self.caveats.clone())
            .chain(self.folded_note())
            .chain(verdicts)
            .chain(self.baseline_lines().map(|line| line.trim_start().into()));
        let tables = self.cells().map(|rows| markdown::table(&rows));
        tables
            .chain(sentences.map(|text| markdown::paragraph(&text)))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The tables that are worth showing.
    fn cells(&self) -> impl Iterator<Item = Vec<Vec<String>>> {
        let Summary { spans, measures, functions, .. } = &self.summary;
        let shows_spans = !spans.is_empty() || functions.is_empty() && measures.is_empty();
        let span_table = shows_spans.then(|| self.span_cells(&self.spans_and_folded().0));
        let measure_table = (!measures.is_empty()).then(|| self.measure_cells());
        let first = [self.page_cells(), span_table].into_iter().flatten();
        first.chain(self.function_tables().all()).chain(measure_table)
    }

    /// The heading comes first.
    pub fn page_cells(&self) -> Option<Vec<Vec<String>>> {
        let line = |page: &PageRow| {
            let units = [Unit::Time, Unit::Time, Unit::Number, Unit::Bytes];
            let figures = page.figures.iter().zip(units).map(|(figure, unit)| match figure {
                Some(it) if unit == Unit::Number => format!("{:.3}", it.value),
                Some(it) => format!(
                    "{}{}",
                    if it.is_lower_bound { "≥" } else { "" },
                    units::amount(unit, it.value)
                ),
                None => "-".into(),
            });
            let [route, moved] = [&page.route, &page.moved]
                .map(|text| table::shortened(&self.mask.text(text), self.max_value_width));
            [route, page.loads.to_string()].into_iter().chain(figures).chain([moved]).collect()
        };
        let heading =
            table::heading(&["page, at p75", "loads", "LCP", "INP", "CLS", "bytes", "what moved"]);
        let pages = &self.summary.pages;
        (!pages.is_empty()).then(|| {
            once(heading)
                .chain(pages.iter().take(self.top.unwrap_or(usize::MAX)).map(line))
                .collect()
        })
    }

    pub fn function_tables(&self) -> FunctionTables<'_> {
        FunctionTables::new(&self.summary.functions, &self.question.by, self.top)
    }

    /// A browser's own tasks outnumber a page's spans, and take longer. They are folded away unless they were
    /// asked for, or are all that there is.
    pub fn spans_and_folded(&self) -> (Vec<&SummaryRow>, Vec<&SummaryRow>) {
        let spans = &self.summary.spans;
        let is_own = |row: &SummaryRow| row.role != Role::BrowserWork;
        let shows_all = self.top.is_some() || !spans.iter().any(is_own);
        spans.iter().partition(|row| shows_all || is_own(row))
    }

    fn folded_note(&self) -> Option<String> {
        let count = self.spans_and_folded().1.len();
        (count > 0).then(|| format!("Rows of the browser's own work that are left out: {count}. --top N and --json have them"))
    }

    pub fn span_cells(&self, rows: &[&SummaryRow]) -> Vec<Vec<String>> {
        let is_any_sampled = self.summary.spans.iter().any(|row| row.cpu_ns.is_some());
        let sampled = if is_any_sampled { &Statistic::SAMPLED[..] } else { &[] };
        let is_any =
            |statistic: &Statistic| self.summary.spans.iter().any(|row| row.heap.has(*statistic));
        let of_heap: Vec<_> = Statistic::OF_HEAP.into_iter().filter(is_any).collect();
        self.row_cells("span", rows, &[&Statistic::TIMED, sampled, &of_heap].concat())
    }

    pub fn measure_cells(&self) -> Vec<Vec<String>> {
        self.row_cells(
            "counter",
            &self.summary.measures.iter().collect::<Vec<_>>(),
            &Statistic::MEASURED,
        )
    }

    /// The heading comes first, and each row is followed by those of its categories.
    fn row_cells(
        &self,
        kind: &str,
        rows: &[&SummaryRow],
        statistics: &[Statistic],
    ) -> Vec<Vec<String>> {
        let keys = &self.question.by;
        let line = |label: String, row: &SummaryRow| {
            let figure = |&statistic: &Statistic| match row.cpu_ns {
                None if Statistic::SAMPLED.contains(&statistic) => String::new(),
                _ if Statistic::OF_HEAP.contains(&statistic) && !row.heap.has(statistic) => {
                    String::new()
                }
                _ => units::figure(row, statistic),
            };
            let value = |key| {
                table::shortened(row.by[key].as_deref().unwrap_or(NO_VALUE), self.max_value_width)
            };
            once(label).chain(keys.iter().map(value)).chain(statistics.iter().map(figure)).collect()
        };
        let heading = once(kind.into())
            .chain(keys.clone())
            .chain(statistics.iter().map(Statistic::to_string));
        let mut lines = vec![heading.map(|title: String| title.to_uppercase()).collect()];
        for row in rows {
            lines.push(line(row.name.clone(), row));
            for part in &row.by_category {
                lines.push(line(format!("  {}", part.qualified_name()), part));
            }
        }
        lines
    }
}
