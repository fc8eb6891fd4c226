//! The flame graph, as nested boxes. Each is a link to itself, and the style sheet widens the one that was
//! followed. So it works by keyboard and by touch, with no script.

use maud::{Markup, html};

use super::percent;
use crate::{
    analysis::flame_graph::{FlameFrame, FlameGraph},
    cli::{compare::report, units},
    model,
};

/// From red to yellow, in degrees.
const HUES: u64 = 50;
const SLOWER_HUE: u64 = 0;
const FASTER_HUE: u64 = 210;
const SATURATION: f64 = 0.85;
const HOW_TO_USE: &str = "Choose a frame, by a click or with Tab and Enter, to widen it and see its whole name. The top one goes back.";

pub(super) fn section(graph: &FlameGraph) -> Markup {
    let describe = |own: &FlameFrame, _: Option<&FlameFrame>| Look {
        figures: format!(
            "{}, {:.1}%",
            time(own),
            own.total_ns as f64 * 100.0 / graph.root.total_ns as f64
        ),
        hue: model::hash(&own.name) % HUES,
        saturation: SATURATION,
    };
    html! {
        h2 { "Flame graph" }
        p.note { "It merges " (subject(graph)) " of all threads. " (HOW_TO_USE) }
        div.flames { (frame(&graph.root, None, graph.root.total_ns, &describe, &mut 0)) }
    }
}

/// The frames are head's, and their colours say how they differ from base's.
pub(super) fn difference_section([base, head]: &[FlameGraph; 2]) -> Markup {
    let describe = |own: &FlameFrame, in_base: Option<&FlameFrame>| {
        let ratio = own.total_ns as f64 / in_base.map_or(0.0, |frame| frame.total_ns as f64);
        let figures = match in_base {
            Some(frame) if frame.total_ns > 0 => {
                format!("{} to {}, {}", time(frame), time(own), report::change(ratio))
            }
            _ => format!("{}, new", time(own)),
        };
        // Twice or half the time has the strongest colour.
        let saturation = SATURATION * ratio.log2().abs().min(1.0).sqrt();
        Look { figures, hue: if ratio > 1.0 { SLOWER_HUE } else { FASTER_HUE }, saturation }
    };
    html! {
        h2 { "Flame graph of the difference" }
        p.note {
            "It merges " (subject(head)) " of head's mean run. Red takes longer than in base, and blue less. "
            "These figures describe, and give no verdict. " (HOW_TO_USE)
        }
        div.flames { (frame(&head.root, Some(&base.root), head.root.total_ns, &describe, &mut 0)) }
    }
}

struct Look {
    figures: String,
    hue: u64,
    saturation: f64,
}

fn subject(graph: &FlameGraph) -> &'static str {
    if graph.is_of_samples { "the sampled stacks" } else { "the spans" }
}

fn time(frame: &FlameFrame) -> String {
    units::time(frame.total_ns.try_into().unwrap_or(u64::MAX))
}

/// `count` is how many frames have been drawn, and gives each its id.
fn frame(
    own: &FlameFrame,
    in_base: Option<&FlameFrame>,
    parent_ns: u128,
    describe: &impl Fn(&FlameFrame, Option<&FlameFrame>) -> Look,
    count: &mut usize,
) -> Markup {
    *count += 1;
    let id = format!("frame-{count}");
    let Look { figures, hue, saturation } = describe(own, in_base);
    let width = percent(own.total_ns as f64 / parent_ns as f64);
    let label = format!("{} ({figures})", own.name);
    html! {
        div.frame style={ "--width:" (width) ";--hue:" (hue) ";--saturation:" (percent(saturation)) } {
            a.name id=(id) href={ "#" (id) } title=(label) { (label) }
            div.callees {
                @for child in own.children.iter().filter(|child| child.total_ns > 0) {
                    (frame(child, in_base.and_then(|it| it.child(&child.name)), own.total_ns, describe, count))
                }
            }
        }
    }
}
