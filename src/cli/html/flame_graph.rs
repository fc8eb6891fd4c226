//! The flame graph, as nested boxes. Each is a link to itself, and the style sheet widens the one that was
//! followed. So it works by keyboard and by touch, with no script.

use maud::{Markup, html};

use super::markup::percent;
use crate::{
    analysis::flame_graph::{FlameFrame, FlameGraph, FlameSubject},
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
    html! {
        h2 { "Flame graph" }
        p.note { "It merges " (subject(graph)) " of all threads. " (HOW_TO_USE) }
        (flames(graph))
    }
}

pub(super) fn flames(graph: &FlameGraph) -> Markup {
    let describe = |own: &FlameFrame, _: Option<&FlameFrame>| Look {
        figures: format!(
            "{}, {:.1}%",
            amount(graph, own),
            own.total as f64 * 100.0 / graph.root.total as f64
        ),
        hue: model::hash(&own.name) % HUES,
        saturation: SATURATION,
    };
    html! { div.flames { (frame(&graph.root, None, graph.root.total, &describe, &mut Ids::of(graph))) } }
}

/// The frames are head's, and their colours say how they differ from base's.
pub(super) fn difference_section([base, head]: &[FlameGraph; 2]) -> Markup {
    let describe = |own: &FlameFrame, in_base: Option<&FlameFrame>| {
        let ratio = own.total as f64 / in_base.map_or(0.0, |frame| frame.total as f64);
        let figures = match in_base {
            Some(frame) if frame.total > 0 => {
                format!(
                    "{} to {}, {}",
                    amount(base, frame),
                    amount(head, own),
                    report::change(ratio)
                )
            }
            _ => format!("{}, new", amount(head, own)),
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
        div.flames { (frame(&head.root, Some(&base.root), head.root.total, &describe, &mut Ids::of(head))) }
    }
}

struct Look {
    figures: String,
    hue: u64,
    saturation: f64,
}

pub(super) fn subject(graph: &FlameGraph) -> &'static str {
    match graph.subject {
        FlameSubject::Samples => "the sampled stacks",
        FlameSubject::Spans => "the spans",
        FlameSubject::AtPeak => "Live at the peak",
        FlameSubject::Live => "Live at the end",
        FlameSubject::Allocated => "All that was allocated",
    }
}

pub(super) fn amount(graph: &FlameGraph, frame: &FlameFrame) -> String {
    let total = frame.total.try_into().unwrap_or(u64::MAX);
    match graph.subject {
        FlameSubject::Samples | FlameSubject::Spans => units::time(total),
        FlameSubject::AtPeak | FlameSubject::Live | FlameSubject::Allocated => units::size(total),
    }
}

/// Gives each frame an id that no other on the page has.
struct Ids {
    prefix: &'static str,
    count: usize,
}

impl Ids {
    fn of(graph: &FlameGraph) -> Self {
        let prefix = match graph.subject {
            FlameSubject::Samples | FlameSubject::Spans => "frame",
            FlameSubject::AtPeak => "peak",
            FlameSubject::Live => "live",
            FlameSubject::Allocated => "allocated",
        };
        Self { prefix, count: 0 }
    }

    fn next(&mut self) -> String {
        self.count += 1;
        format!("{}-{}", self.prefix, self.count)
    }
}

fn frame(
    own: &FlameFrame,
    in_base: Option<&FlameFrame>,
    parent_total: u128,
    describe: &impl Fn(&FlameFrame, Option<&FlameFrame>) -> Look,
    ids: &mut Ids,
) -> Markup {
    let id = ids.next();
    let Look { figures, hue, saturation } = describe(own, in_base);
    let width = percent(own.total as f64 / parent_total as f64);
    let label = format!("{} ({figures})", own.name);
    html! {
        div.frame style={ "--width:" (width) ";--hue:" (hue) ";--saturation:" (percent(saturation)) } {
            a.name id=(id) href={ "#" (id) } title=(label) { (label) }
            div.callees {
                @for child in own.children.iter().filter(|child| child.total > 0) {
                    (frame(child, in_base.and_then(|it| it.child(&child.name)), own.total, describe, ids))
                }
            }
        }
    }
}
