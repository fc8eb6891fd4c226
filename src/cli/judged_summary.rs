//! A summary that is ready to be shown, as JSON, as Markdown or as the cells of tables.

use std::iter::once;

use serde_json::{Value as Json, json};

use super::{
    baseline::BaselineVerdict, budget::BudgetVerdict, crashes, escape, functions::FunctionTables,
    markdown, shortening, table, units,
};
use crate::{
    analysis::{
        select::NO_VALUE,
        summary::{PageRow, Question, Statistic, Summary, SummaryRow, Unit, json_number},
    },
    secrets::Mask,
    table::Role,
};

/// A trace's figures, and the budgets' verdicts on them. Both are masked.
pub(super) struct JudgedSummary {
    pub question: Question,
    pub summary: Summary,
    pub verdicts: Vec<BudgetVerdict>,
    pub baseline: Option<BaselineVerdict>,
    /// What a reader must know in order not to be misled by the figures.
    pub caveats: Vec<String>,
    /// For what else is shown of the trace.
    pub mask: Mask,
    pub top: Option<usize>,
    pub max_value_width: usize,
}

impl JudgedSummary {
    pub fn json(&self) -> String {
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

    pub fn baseline_lines(&self) -> impl Iterator<Item = &String> {
        self.baseline.iter().flat_map(|verdict| &verdict.lines)
    }

    pub fn measures_json(&self) -> Vec<Json> {
        self.summary.measures.iter().map(measure_json).collect()
    }

    pub fn markdown(&self) -> String {
        let verdicts = self.verdicts.iter().map(BudgetVerdict::to_string);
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
    pub fn cells(&self) -> impl Iterator<Item = Vec<Vec<String>>> {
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
                .map(|text| shortening::shortened(&self.mask.text(text), self.max_value_width));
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

    pub fn folded_note(&self) -> Option<String> {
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
            &Statistic::OF_MEASURES,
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
                shortening::shortened(
                    row.by[key].as_deref().unwrap_or(NO_VALUE),
                    self.max_value_width,
                )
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

fn measure_json(row: &SummaryRow) -> Json {
    let mut measure = json!({ "name": row.name, "unit": row.unit(Statistic::MAX) });
    for statistic in Statistic::OF_MEASURES {
        measure[statistic.to_string()] = json_number(row.figure(statistic).seen);
    }
    if !row.by.is_empty() {
        measure["by"] = json!(row.by);
    }
    let of_category = |part: &SummaryRow| {
        let mut measure = measure_json(part);
        measure["category"] = json!(part.category);
        measure
    };
    if !row.by_category.is_empty() {
        measure["byCategory"] = row.by_category.iter().map(of_category).collect();
    }
    measure
}
