//! Self times for the spans whose children are not all drawn beneath them.
//!
//! The panel takes off only the children that are on a span's own track.

use crate::{
    analysis::{forest::Forest, time_union::TimeUnion},
    formats::json::panel::LaneIndex,
};

/// Gives an entry for each node, which is `None` where the panel's figure is right.
pub(super) fn corrected(forest: &Forest, lane_of_node: &[Option<LaneIndex>]) -> Vec<Option<u64>> {
    let nodes = &forest.nodes;
    let mut needs_correction = vec![false; nodes.len()];
    let mut self_times_ns: Vec<_> = nodes.iter().map(|node| node.duration_ns()).collect();
    let children_times: Vec<_> = nodes.iter().map(|_| TimeUnion::default()).collect();
    for (index, child) in nodes.iter().enumerate() {
        let Some(parent) = child.parent else { continue };
        if child.duration_ns() == 0 {
            continue;
        }
        let start_ns = child.start_ns.max(nodes[parent].start_ns);
        let end_ns = child.end_ns.min(nodes[parent].end_ns);
        self_times_ns[parent] -= children_times[parent].add(start_ns, end_ns);

        let is_on_same_track = match lane_of_node[parent] {
            Some(lane) => lane_of_node[index] == Some(lane),
            None => child.kind == nodes[parent].kind,
        };
        needs_correction[parent] |= !is_on_same_track;
    }
    let corrections = needs_correction.into_iter().zip(self_times_ns);
    corrections.map(|(is_needed, self_ns)| is_needed.then_some(self_ns)).collect()
}
