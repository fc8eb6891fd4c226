//! The page for one trace.

use std::{
    io,
    time::{Duration, UNIX_EPOCH},
};

use maud::{Markup, html};

use super::{MAX_ROWS, flame_graph, histogram, left_out_rows, page, plain_table, waterfall};
use crate::{
    analysis::{
        explain::Query,
        flame_graph::FlameGraphBuilder,
        histogram::Histograms,
        summary::{Row, Statistic},
    },
    cli::{
        explain::{self, DEFAULT_TOP},
        masking::Maskable,
        reading::{self, SortedTrace},
        summary::{self, Findings},
        units,
    },
    model::Trace,
};

pub(in crate::cli) fn summary_page(
    findings: &Findings,
    mut sorted: SortedTrace,
) -> io::Result<String> {
    let tables = &findings.tables;
    let rows = &tables.spans[..tables.spans.len().min(MAX_ROWS)];
    let mut histograms = Histograms::of_rows(&findings.true_names[..rows.len()]);
    let mut flame_graph = FlameGraphBuilder::default();
    let query = Query { span: None, top: DEFAULT_TOP.into() };
    let (explanation, trace) = explain::explain(&mut sorted, query, &findings.mask, |part| {
        histograms.add(part);
        flame_graph.add(part);
    })?;
    let mut flame_graph = flame_graph.finish()?;
    if !flame_graph.is_of_samples {
        flame_graph.root.mask(&findings.mask);
    }

    let body = html! {
        (provenance(&trace))
        @for crash in explain::text::crash_paragraphs(&explanation) { pre.message.bad { (crash) } }
        @for verdict in &findings.verdicts { p.message.good[verdict.passed].bad[!verdict.passed] { (verdict) } }
        @for caveat in findings.caveats().iter().chain(&reading::describe_losses(&trace)) { p.message { (caveat) } }
        @for notice in &trace.notices { p.note { "Notice: " (notice) } }
        @if !rows.is_empty() {
            section #spans {
                h2 { "Spans" }
                (span_table(rows, &findings.true_names, &histograms))
                (left_out_rows(tables.spans.len()))
            }
            section #slowest { (waterfall::section(&explanation, trace.started_ns)) }
        }
        @if !tables.functions.is_empty() {
            section #functions {
                h2 { "Hottest functions" }
                (plain_table(&summary::function_cells(&tables.functions)))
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

fn span_table(rows: &[Row], true_names: &[String], histograms: &Histograms) -> Markup {
    let figures = |row| html! { @for figure in summary::figures(row) { td { (figure) } } };
    html! {
        table {
            thead {
                tr {
                    th { "span" }
                    @for statistic in Statistic::TIMED { th { (statistic) } }
                    th.chart { "durations, on a log scale" }
                }
            }
            tbody {
                @for (row, true_name) in rows.iter().zip(true_names) {
                    tr { td { (row.name) } (figures(row)) td.chart { (histogram::chart(true_name, histograms)) } }
                    @for part in &row.by_category {
                        tr.part { td { (part.qualified_name()) } (figures(part)) td {} }
                    }
                }
            }
        }
    }
}
