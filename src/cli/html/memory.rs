//! Memory over time, and the flame graphs of bytes.

use std::{cmp::Reverse, collections::BTreeMap, fmt::Write};

use maud::{Markup, html};

use super::flame_graph;
use crate::{
    analysis::{flame_graph::FlameGraph, select::Selected},
    cli::{masking::Maskable, units},
    secrets::Mask,
    table::{Role, Table},
};

/// The style sheet has a colour for each.
const DRAWN_PROCESSES: usize = 5;
const WIDTH: u64 = 1000;
const HEIGHT: u64 = 200;

struct MemoryCurve {
    name: String,
    /// Each is a time from the start of the trace, and the bytes from then on.
    points: Vec<(u64, u64)>,
}

impl MemoryCurve {
    fn highest_bytes(&self) -> u64 {
        self.points.iter().map(|&(_, bytes)| bytes).max().unwrap_or(0)
    }
}

/// It gives nothing if the trace has neither curves nor allocations.
pub(super) fn section(table: &Table, selected: &Selected, mask: &Mask) -> Option<Markup> {
    let curves = largest_curves(table, selected, mask);
    let mut graphs = Vec::from(FlameGraph::of_heaps(table, selected));
    graphs.retain(|graph| graph.root.total > 0);
    graphs.mask(mask);
    (!curves.is_empty() || !graphs.is_empty()).then(|| {
        html! {
            h2 { "Memory" }
            @if !curves.is_empty() { (chart(&curves, table)) }
            @for (index, graph) in graphs.iter().enumerate() {
                details open[index == 0] {
                    summary { (flame_graph::subject(graph)) ": " (flame_graph::amount(graph, &graph.root)) }
                    (flame_graph::flames(graph))
                }
            }
        }
    })
}

fn largest_curves(table: &Table, selected: &Selected, mask: &Mask) -> Vec<MemoryCurve> {
    let mut by_pid = BTreeMap::new();
    for (index, row) in table.rows().iter().enumerate() {
        if table.site(row).role == Role::Curve && selected.has(index) {
            let thread = table.thread(row);
            let name = || format!("{} (pid {})", mask.text(&thread.process_name()), thread.pid);
            let curve = by_pid
                .entry(thread.pid)
                .or_insert_with(|| MemoryCurve { name: name(), points: Vec::new() });
            curve.points.push((table.since_start_ns(row), table.reading(row) as u64));
        }
    }
    let mut curves: Vec<_> = by_pid.into_values().collect();
    curves.sort_by_cached_key(|curve| Reverse(curve.highest_bytes()));
    curves.truncate(DRAWN_PROCESSES);
    curves
}

fn chart(curves: &[MemoryCurve], table: &Table) -> Markup {
    let last_point_ns =
        curves.iter().filter_map(|curve| Some(curve.points.last()?.0)).max().unwrap_or(0);
    let length_ns = table.trace.ended_ns.saturating_sub(table.trace.started_ns);
    // Several files are drawn over one another, each from its own start.
    let length_ns =
        if table.inputs.len() > 1 { last_point_ns } else { length_ns.max(last_point_ns) };
    let highest_bytes = curves[0].highest_bytes();
    let scaled = |value: u64, most: u64, size: u64| {
        (u128::from(value) * u128::from(size) / u128::from(most.max(1))) as u64
    };
    let path = |curve: &MemoryCurve| {
        let mut path = String::new();
        let mut last = None;
        for &(ns, bytes) in &curve.points {
            let (x, y) =
                (scaled(ns, length_ns, WIDTH), HEIGHT - scaled(bytes, highest_bytes, HEIGHT));
            match last.replace(y) {
                None => _ = write!(path, "M{x} {y}"),
                Some(last_y) if last_y != y => _ = write!(path, "H{x}V{y}"),
                Some(_) => {}
            }
        }
        let is_running = curve.points.last().is_some_and(|&(_, bytes)| bytes > 0);
        if is_running { format!("{path}H{WIDTH}") } else { path }
    };
    html! {
        p.note { "Resident memory, from 0 to " (units::size(highest_bytes)) ", over " (units::time(length_ns)) "." }
        svg.curves viewBox={ "0 -2 " (WIDTH) " " (HEIGHT + 4) } preserveAspectRatio="none" role="img" aria-label="resident memory over time" {
            @for curve in curves { path d=(path(curve)) { title { (curve.name) } } }
        }
        ul.legend { @for curve in curves { li { (curve.name) ", up to " (units::size(curve.highest_bytes())) } } }
    }
}
