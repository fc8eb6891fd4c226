//! The page for a comparison, with a plot of each row's interval.

use maud::{Markup, html};

use super::{
    flame_graph,
    markup::{MAX_ROWS, left_out_rows, page, percent, plain_table, scrollable},
};
use crate::{
    analysis::compare::{ComparedRow, Comparison, Outcome},
    cli::compare::report,
};

/// The axis goes no further than this ratio, so that one large change does not hide the others.
const MAX_AXIS_RATIO: f64 = 2.0;
const MIN_AXIS_RATIO: f64 = 1.1;

pub(in crate::cli) fn comparison_page(
    comparison: &Comparison,
    [base, head]: &[String; 2],
) -> String {
    let shown = report::shown_rows(comparison);
    let rows = &shown[..shown.len().min(MAX_ROWS)];
    let has_failed = comparison.outcome != Outcome::Passed;
    let body = html! {
        p.note {
            "Base: " code { (base) } " · Head: " code { (head) }
            " · Runs: " (comparison.base_runs) " and " (comparison.head_runs)
        }
        p.message.bad[has_failed] { (report::conclusion(comparison)) }
        @for caveat in report::caveats(comparison) { p.message { (caveat) } }
        @if !rows.is_empty() {
            section #spans {
                h2 { "Spans" }
                p.note {
                    "A dot is the change from base to head, and its line is the interval. The shaded "
                    "band is the margin. A row is slower only if its whole line lies right of the band."
                }
                (scrollable(table(rows, comparison.margin)))
                (left_out_rows(shown.len()))
                dl.note {
                    dt { "Gated" } dd { "A figure that can fail the job. By default those are each own span's median, self time and count." }
                    dt { "Interval" } dd { "Where the true change lies. In 95% of comparisons, the intervals of all the gated figures hold it." }
                    dt { "Unsure" } dd { "The interval reaches both inside and outside the margin. More runs make it narrower." }
                }
            }
        }
        @if !comparison.allocators.is_empty() {
            section #allocators {
                h2 { "The functions whose memory changed most" }
                (plain_table(&report::allocator_cells(&comparison.allocators)))
            }
        }
        @if !comparison.functions.is_empty() {
            section #functions {
                h2 { "The functions that changed most" }
                (plain_table(&report::function_cells(&comparison.functions)))
            }
        }
        @if let Some(graphs) = comparison.flame_graphs.as_ref().filter(|[_, head]| head.root.total > 0) {
            section #flame-graph { (flame_graph::difference_section(graphs)) }
        }
    };
    page("Base against head", body)
}

/// A logarithmic axis with no change in its middle.
struct Axis {
    max_ratio: f64,
}

impl Axis {
    fn around(rows: &[&ComparedRow], margin: f64) -> Self {
        let ratios = rows.iter().flat_map(|row| [row.low, row.ratio, row.high]).flatten();
        let widest = ratios.map(|ratio| ratio.max(1.0 / ratio)).fold(1.0 + margin, f64::max);
        Self { max_ratio: widest.powf(1.1).clamp(MIN_AXIS_RATIO, MAX_AXIS_RATIO) }
    }

    /// From 0 at the left to 1 at the right. A ratio beyond either end is put at that end.
    fn place(&self, ratio: f64) -> f64 {
        (0.5 + 0.5 * ratio.max(0.0).log(self.max_ratio)).clamp(0.0, 1.0)
    }

    fn stretch(&self, low: f64, high: f64) -> String {
        format!("left:{};right:{}", percent(self.place(low)), percent(1.0 - self.place(high)))
    }
}

fn table(rows: &[&ComparedRow], margin: f64) -> Markup {
    let axis = Axis::around(rows, margin);
    let mut cells = report::row_cells(rows.iter().copied());
    // The verdict and the change come straight after the figure's name, where a phone shows them.
    for line in &mut cells {
        line[2..5].rotate_right(1);
        line[2..].rotate_right(1);
    }
    html! {
        table.intervals {
            thead {
                tr {
                    @for name in &cells[0] { th { (name) } }
                    th.chart {
                        div.axis {
                            span { (report::change(1.0 / axis.max_ratio)) }
                            span { "0" }
                            span { (report::change(axis.max_ratio)) }
                        }
                    }
                }
            }
            tbody {
                @for (row, cells) in rows.iter().zip(&cells[1..]) {
                    tr class=(row.verdict.name()) {
                        @for cell in cells { td { (cell) } }
                        td.chart { (plot(row, &axis, margin)) }
                    }
                }
            }
        }
    }
}

fn plot(row: &ComparedRow, axis: &Axis, margin: f64) -> Markup {
    html! {
        div.track {
            div.margin style=(axis.stretch(1.0 - margin, 1.0 + margin)) {}
            @if let Some((low, high)) = row.low.zip(row.high) { div.interval style=(axis.stretch(low, high)) {} }
            @if let Some(ratio) = row.ratio { div.dot style={ "left:" (percent(axis.place(ratio))) } {} }
        }
    }
}
