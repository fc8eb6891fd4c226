//! The slowest instances, each with its children's bars on one time axis.

use std::ops::Range;

use maud::{Markup, html};

use super::markup::{percent, plain_table, scrollable};
use crate::{
    analysis::explain::{Explanation, Instance},
    cli::{explain::outline, units},
};

pub(super) fn section(explanation: &Explanation, trace_started_ns: u64) -> Markup {
    html! {
        h2 { (outline::slowest_heading(explanation, "outermost spans")) }
        p.note { "Orange marks the path that decided the duration." }
        @for (instance, rank) in explanation.slowest.iter().zip(1..) {
            details.instance open[rank == 1] {
                summary {
                    h3 { (rank) ". " (outline::title(&instance.name, &instance.args, usize::MAX)) }
                    " " span.note { (units::time_or_more(instance.duration_ns, instance.unfinished)) }
                }
                p { (outline::sentences(instance, trace_started_ns).join(" ")) }
                (scrollable(waterfall(instance)))
                @if let Some(cells) = outline::function_cells(instance) { (plain_table(&cells)) }
            }
        }
    }
}

fn waterfall(instance: &Instance) -> Markup {
    let lines = outline::lines(instance, usize::MAX);
    // A child may outlive the instance.
    let end_ns = lines.iter().flat_map(|line| &line.bars).map(|bar| bar.end).max().unwrap_or(0);
    let axis_ns = end_ns.saturating_sub(instance.start_ns).max(1);
    let style = |bar: &Range<u64>| {
        let left = percent(bar.start.saturating_sub(instance.start_ns) as f64 / axis_ns as f64);
        let width = percent((bar.end - bar.start) as f64 / axis_ns as f64);
        format!("left:{left};width:{width}")
    };
    html! {
        table.waterfall {
            thead {
                tr {
                    th { "span" }
                    th { "total" }
                    th { "self" }
                    th { @if instance.median.is_some() { "in the median" } }
                    th.chart { div.axis { span { "0" } span { (units::time(axis_ns)) } } }
                }
            }
            tbody {
                @for line in &lines {
                    tr.critical[line.is_critical] {
                        td { span.branches { (line.branches) } (line.label) " " span.note { (line.details) } }
                        td { (line.total) }
                        td { (line.own_time) }
                        td { (line.in_median) }
                        td.chart { div.track { @for bar in &line.bars { div.bar style=(style(bar)) {} } } }
                    }
                }
            }
        }
    }
}
