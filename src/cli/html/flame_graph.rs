//! The flame graph, as nested boxes. The style sheet widens the one that has the focus.

use maud::{Markup, html};

use super::percent;
use crate::{
    analysis::flame_graph::{FlameFrame, FlameGraph},
    cli::units,
    model,
};

/// A narrower frame is less than a pixel wide, and is left out.
const MIN_FRACTION: f64 = 0.0005;
/// From red to yellow, in degrees.
const HUES: u64 = 50;

pub(super) fn section(graph: &FlameGraph) -> Markup {
    let what = if graph.is_of_samples { "the sampled stacks" } else { "the spans" };
    html! {
        h2 { "Flame graph" }
        p.note { "It merges " (what) " of all threads. Click a frame to widen it, and the top one to go back." }
        div.flames { (frame(&graph.root, graph.root.total_ns, graph.root.total_ns)) }
    }
}

fn frame(own: &FlameFrame, parent_ns: u128, whole_ns: u128) -> Markup {
    let of_whole = |frame: &FlameFrame| frame.total_ns as f64 / whole_ns as f64;
    let width = percent(own.total_ns as f64 / parent_ns as f64);
    let time = units::time(own.total_ns.try_into().unwrap_or(u64::MAX));
    let tooltip = format!("{}\n{time}, {:.1}%", own.name, of_whole(own) * 100.0);
    html! {
        div.frame style={ "--width:" (width) ";--hue:" (model::hash(&own.name) % HUES) } {
            div.name tabindex="0" title=(tooltip) { (own.name) }
            div.callees {
                @for child in own.children.iter().filter(|child| of_whole(child) >= MIN_FRACTION) {
                    (frame(child, own.total_ns, whole_ns))
                }
            }
        }
    }
}
