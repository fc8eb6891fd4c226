//! The page for one trace.

use std::{
    iter::{once, repeat_n},
    time::{Duration, UNIX_EPOCH},
};

use maud::{Markup, html};

use super::{
    flame_graph, histogram,
    markup::{MAX_ROWS, left_out_rows, page, plain_table, scrollable},
    memory, waterfall,
};
use crate::{
    analysis::{
        explain::{Explanation, Query},
        summary::SummaryRow,
    },
    cli::{
        Result,
        explain::{
            self,
            findings::{self, SHOWN_FINDINGS},
        },
        functions::FunctionTables,
        judged_summary::JudgedSummary,
        masking::Maskable,
        trace_notices, units,
    },
    model::Trace,
    table::{Role, Table},
};

/// Further rows of a table are folded away, so that the page fits a few screens.
const UNFOLDED_ROWS: usize = 12;
const LISTED_OTHER_FUNCTIONS: usize = 100;

pub(in crate::cli) fn summary_page(judged: &JudgedSummary, table: &Table) -> Result<String> {
    let JudgedSummary { summary, question, mask, .. } = judged;
    let query = Query { selection: question.selection.clone(), ..Query::default() };
    let mut explanation = Explanation::of(table, &query)?;
    explanation.mask(mask);
    let mut trace = table.trace.clone();
    trace.mask(mask);
    let flame_graph = summary.flame_graph.as_ref().filter(|graph| graph.root.total > 0);
    let errors = explain::text::error_paragraph(&explanation.errors, &trace, usize::MAX);
    let is_empty = summary.spans.is_empty() && flame_graph.is_none() && !summary.has_heaps;
    let memory = memory::section(table, &question.selection.apply(table)?, mask);

    let body = html! {
        (provenance(&trace))
        @for verdict in &judged.verdicts { p.message.good[verdict.passed].bad[!verdict.passed] { (verdict) } }
        @if let Some(verdict) = &judged.baseline { pre.message.good[verdict.passed].bad[!verdict.passed] { (verdict.lines.join("\n")) } }
        @for crash in explain::text::crash_paragraphs(&explanation) { pre.message.bad { (crash) } }
        @for caveat in judged.caveats.iter().chain(&trace_notices::describe_losses(&trace)) { p.message { (caveat) } }
        @if is_empty {
            p.message { "The trace has no spans and no samples." }
        } @else {
            section #findings { (finding_list(&explanation, table)) }
        }
        @if let Some(errors) = errors { section #errors { h2 { "Errors" } pre.message { (errors) } } }
        @if let Some(cells) = judged.page_cells() {
            section #pages { h2 { "Pages" } (plain_table(&cells[..cells.len().min(1 + MAX_ROWS)])) }
        }
        @if !summary.spans.is_empty() {
            section #spans { h2 { "Spans" } (span_tables(judged)) }
            section #slowest { (waterfall::section(&explanation, trace.started_ns)) }
        }
        @if let Some(memory) = memory { section #memory { (memory) } }
        @if !summary.measures.is_empty() {
            section #counters {
                h2 { "Counters" }
                (plain_table(&judged.measure_cells().into_iter().take(1 + MAX_ROWS).collect::<Vec<_>>()))
                (left_out_rows(summary.measures.len()))
            }
        }
        @if !summary.functions.is_empty() { section #functions { (function_tables(judged)) } }
        @for notice in &trace.notices { p.note { "Notice: " (notice) } }
        @if let Some(graph) = flame_graph { section #flame-graph { (flame_graph::section(graph)) } }
    };
    Ok(page("Trace summary", body))
}

fn finding_list(explanation: &Explanation, table: &Table) -> Markup {
    let file = match &table.inputs[..] {
        [only] if !only.name.is_empty() => &only.name,
        _ => "FILE",
    };
    let worded =
        explanation.findings.iter().take(SHOWN_FINDINGS).map(|it| findings::word(it, file));
    html! {
        h2 { "Findings" }
        ol.findings {
            @for finding in worded {
                li {
                    strong { (finding.headline) }
                    @if let Some(call) = finding.call { div { code { (call) } } }
                    div { (finding.detail) }
                    // A command can name only one file.
                    @if let (Some(command), 1) = (finding.command, table.inputs.len()) { div.note { code { (command) } } }
                }
            }
        }
        @if let Some(remark) = findings::remark(explanation) { p.note { (remark) } }
    }
}

fn span_tables(judged: &JudgedSummary) -> Markup {
    let (spans, of_browser) = judged.spans_and_folded();
    let (polls, spans): (Vec<_>, Vec<_>) =
        spans.into_iter().partition(|row| row.role == Role::Poll);
    let (first, further) = spans.split_at(spans.len().min(judged.top.unwrap_or(UNFOLDED_ROWS)));
    let folded = [
        ("Further spans", further),
        ("The polls of futures", &polls),
        ("The browser's own work", &of_browser),
    ];
    html! {
        (span_table(judged, first))
        @for (title, rows) in folded {
            @if !rows.is_empty() { details { summary { (title) " (" (rows.len()) ")" } (span_table(judged, rows)) } }
        }
    }
}

fn function_tables(judged: &JudgedSummary) -> Markup {
    let all = FunctionTables::new(
        &judged.summary.functions,
        &judged.question.by,
        Some(LISTED_OTHER_FUNCTIONS),
    );
    html! {
        h2 { "Functions" }
        p.note { "What libraries and the kernel take counts for the program's own function that called them." }
        @for cells in judged.function_tables().all() { (plain_table(&cells)) }
        @if judged.top.is_none() && all.others().len() > 1 { details { summary { "Libraries, runtimes and other processes" } (plain_table(&all.others())) } }
    }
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

fn span_table(judged: &JudgedSummary, all_rows: &[&SummaryRow]) -> Markup {
    let rows = &all_rows[..all_rows.len().min(MAX_ROWS)];
    let cells = judged.span_cells(rows);
    // The rows of categories have no chart.
    let histograms = rows
        .iter()
        .flat_map(|row| once(row.histogram.as_ref()).chain(repeat_n(None, row.by_category.len())));
    let table = html! {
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
    };
    html! { (scrollable(table)) (left_out_rows(all_rows.len())) }
}
