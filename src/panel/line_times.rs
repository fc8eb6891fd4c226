//! The time that was spent on each line of source code, with all that the line called.
//!
//! A line that begins a span has the total of those spans. Any other has the time that threads ran
//! or were blocked with it on their stack.

use std::{collections::BTreeMap, ptr};

use foldhash::HashSet;

use super::forest::Forest;
use crate::{
    formats::json::panel::{LineTime, SourceLinks},
    model::{Body, SampleState, Trace},
};

/// How far out a span looks for another from the same line, which has counted its time already.
const MAX_RECURSION_DISTANCE: usize = 64;

/// By script and line.
type TimesByLine = BTreeMap<(u32, u32), u64>;

pub(super) fn sum(trace: &Trace, forest: &Forest, links: &SourceLinks) -> Vec<LineTime> {
    if links.is_empty() {
        return Vec::new();
    }
    let mut times = of_samples(trace, links);
    times.extend(of_spans(forest, links));
    let known = times.into_iter().filter(|&((_, line), ns)| line > 0 && ns > 0);
    known.map(|((script_id, line), ns)| LineTime { script_id, line, ns }).collect()
}

fn add(times: &mut TimesByLine, line: (u32, u32), ns: u64) {
    let total_ns = times.entry(line).or_default();
    *total_ns = total_ns.saturating_add(ns);
}

fn of_samples(trace: &Trace, links: &SourceLinks) -> TimesByLine {
    let mut times = TimesByLine::new();
    let mut lines = HashSet::default();
    for event in trace.events() {
        let Body::Sample(sample) = event.body else { continue };
        if sample.state == SampleState::Preempted {
            continue;
        }
        for frame in sample.frames {
            // Other profilers know only the function.
            let line = frame.nearest_line();
            lines.extend(links.get(&frame.file).map(|link| (link.script_id, line)));
        }
        for line in lines.drain() {
            add(&mut times, line, sample.weight.ns);
        }
    }
    times
}

fn of_spans(forest: &Forest, links: &SourceLinks) -> TimesByLine {
    let mut times = TimesByLine::new();
    for node in forest.nodes.iter().filter(|node| node.duration_ns() > 0) {
        let Some(link) = links.get(&node.site.file) else { continue };
        let mut ancestors = forest.ancestors(node).take(MAX_RECURSION_DISTANCE);
        if !ancestors.any(|ancestor| ptr::eq(ancestor.site, node.site)) {
            add(&mut times, (link.script_id, node.site.line), node.duration_ns());
        }
    }
    times
}
