//! The rows of a table that the panel draws as trees, each with its parent before it.

use crate::{
    analysis::select::KeyValues,
    model::Trace,
    table::{Role, RowKind, Table, TableSite},
};

/// Nodes lie in one list, and are known by their indexes. The trees are in order of their start, and a
/// parent comes before its children. So one pass hands anything down the trees, without recursion,
/// however deep they are.
pub(super) struct Forest<'a> {
    pub nodes: Vec<ForestNode<'a>>,
}

/// A span that is no poll, or an instant that belongs to async work.
pub(super) struct ForestNode<'a> {
    /// Its place among [the trace's events](Trace::events).
    pub event_index: usize,
    pub name: &'a str,
    pub site: &'a TableSite,
    pub start_ns: u64,
    pub end_ns: u64,
    pub self_ns: u64,
    pub parent: Option<usize>,
    pub kind: NodeKind,
    /// The nodes of one route have one number. It is 0 for those that have none.
    pub route: u32,
    /// It came from an attached browser.
    pub is_from_browser: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NodeKind {
    /// The number is the same for the spans of one thread.
    ThreadSpan(u32),
    AsyncSpan,
    AsyncInstant,
}

impl ForestNode<'_> {
    pub fn duration_ns(&self) -> u64 {
        self.end_ns - self.start_ns
    }

    /// Whether it stands for the life of a process.
    pub fn is_process(&self) -> bool {
        self.site.role == Role::Process
    }
}

impl<'a> Forest<'a> {
    /// The table must be of this trace alone.
    pub fn of(table: &'a Table, routes: &KeyValues, trace: &Trace) -> Self {
        let is_from_browser: Vec<_> =
            trace.events().map(|event| event.json_original().is_some()).collect();
        let mut nodes = Vec::new();
        let mut node_of_row = vec![0; table.rows().len()];
        for index in table.parents_first() {
            let row = &table.rows()[index];
            let kind = match (row.kind, row.is_async()) {
                (RowKind::SPAN, false) => NodeKind::ThreadSpan(row.thread),
                (RowKind::SPAN, true) => NodeKind::AsyncSpan,
                (RowKind::INSTANT, true) => NodeKind::AsyncInstant,
                _ => continue,
            };
            node_of_row[index] = nodes.len();
            nodes.push(ForestNode {
                event_index: row.order as usize,
                name: table.name(row),
                site: table.site(row),
                start_ns: row.start_ns,
                end_ns: row.end_ns(),
                self_ns: table.self_ns(index),
                parent: row.parent().map(|parent| node_of_row[parent]),
                kind,
                route: routes.number(index),
                is_from_browser: is_from_browser[row.order as usize],
            });
        }
        Self { nodes }
    }

    /// From the parent outwards.
    pub fn ancestors(
        &self,
        node: &ForestNode,
    ) -> impl Iterator<Item = &ForestNode<'a>> + use<'_, 'a> {
        let indexes = std::iter::successors(node.parent, |&index| self.nodes[index].parent);
        indexes.map(|index| &self.nodes[index])
    }

    /// Says of each node whether the panel would get its self time wrong. It takes off only the
    /// children that are on a span's own track, which is its lane if it has one.
    pub fn have_children_elsewhere<L: PartialEq>(&self, lane_of_node: &[Option<L>]) -> Vec<bool> {
        let mut has_such = vec![false; self.nodes.len()];
        for (child, lane) in self.nodes.iter().zip(lane_of_node) {
            let Some(parent) = child.parent else { continue };
            let is_on_same_track = match &lane_of_node[parent] {
                None => child.kind == self.nodes[parent].kind,
                parents_lane => lane == parents_lane,
            };
            has_such[parent] |= !is_on_same_track && child.duration_ns() > 0;
        }
        has_such
    }
}
