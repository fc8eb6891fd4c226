//! The page for one trace.

use std::{
    iter::{once, repeat_n},
    time::{Duration, UNIX_EPOCH},
};

use maud::{Markup, html};

use super::{MAX_ROWS, flame_graph, histogram, left_out_rows, page, plain_table, waterfall};
use crate::{
    analysis::{
        explain::{Explanation, Query},
        flame_graph::FlameGraph,
        summary::{Statistic, SummaryRow},
    },
    cli::{
        Result,
        explain::{self, DEFAULT_TOP},
        masking::Maskable,
        reading,
        summary::{self, Findings},
        units,
    },
    model::Trace,
    table::Table,
};

pub(in crate::cli) fn summary_page(findings: &Findings, table: &Table) -> Result<String> {
    let Findings { summary, question, mask, .. } = findings;
    let rows = &summary.spans[..summary.spans.len().min(MAX_ROWS)];
    let query =
        Query { selector: None, selection: question.selection.clone(), top: DEFAULT_TOP.into() };
    let mut explanation = Explanation::of(table, &query)?;
    explanation.mask(mask);
    let mut trace = table.trace.clone();
    trace.mask(mask);
    let mut flame_graph = FlameGraph::of(table, &question.selection.apply(table)?);
    if !flame_graph.is_of_samples {
        flame_graph.root.mask(mask);
    }

    let body = html! {
        (provenance(&trace))
        @for crash in explain::text::crash_paragraphs(&explanation) { pre.message.bad { (crash) } }
        @for verdict in &findings.verdicts { p.message.good[verdict.passed].bad[!verdict.passed] { (verdict) } }
        @for caveat in findings.caveats.iter().chain(&reading::describe_losses(&trace)) { p.message { (caveat) } }
        @for notice in &trace.notices { p.note { "Notice: " (notice) } }
        @if !rows.is_empty() {
            section #spans {
                h2 { "Spans" }
                (span_table(findings, rows))
                (left_out_rows(summary.spans.len()))
            }
            section #slowest { (waterfall::section(&explanation, trace.started_ns)) }
        }
        @if !summary.measures.is_empty() {
            section #counters {
                h2 { "Counters" }
                (plain_table(&findings.measure_cells().into_iter().take(1 + MAX_ROWS).collect::<Vec<_>>()))
                (left_out_rows(summary.measures.len()))
            }
        }
        @if !summary.functions.is_empty() {
            section #functions {
                h2 { "Hottest functions" }
                (plain_table(&summary::function_cells(&summary.functions, &question.by)))
            }
        }
        @if flame_graph.root.total_ns > 0 {
            section #flame-graph { (flame_graph::section(&flame_graph)) }
        } @else if rows.is_empty() {
            p.message { "The trace has no spans and no samples." }
        }
    };
    Ok(page("Trace summary", body))
}

fn provenance(trace: &Trace) -> Markup {
    /// Later years than 9999 cannot be written, and no `u64` of nanoseconds reaches them.
    fn date(unix_ns: u64) -> String {
        humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_nanos(unix_ns)).to_string()
    }
    html! {
        p.note {
            @if !trace.command.is_empty() { code { (trace.command.join(" ")) } " · " }
            @if let Some(unix_ns) = trace.clock.unix_ns(trace.started_ns) { (date(unix_ns)) " · " }
            (units::time(trace.ended_ns.saturating_sub(trace.started_ns))) " · "
            (trace.event_count) " events"
        }
    }
}

fn span_table(findings: &Findings, rows: &[SummaryRow]) -> Markup {
    let cells = findings.row_cells("span", rows, &Statistic::TIMED);
    // The rows of categories have no chart.
    let histograms = rows
        .iter()
        .flat_map(|row| once(row.histogram.as_ref()).chain(repeat_n(None, row.by_category.len())));
    html! {
        table {
            thead {
                tr {
                    @for title in &cells[0] { th { (title.to_lowercase()) } }
                    th.chart { "durations, on a log scale" }
                }
            }
            tbody {
                @for (line, histogram) in cells[1..].iter().zip(histograms) {
                    tr.part[histogram.is_none()] {
                        @for cell in line { td { (cell.trim_start()) } }
                        td.chart { @if let Some(histogram) = histogram { (histogram::chart(histogram)) } }
                    }
                }
            }
        }
    }
}
