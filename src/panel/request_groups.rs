//! Fills the two groups of lanes: one with the slowest requests, and one with all other async work.

use std::{cmp::Reverse, collections::BTreeMap, ops::Range};

use foldhash::HashMap;

use super::{
    description::shortened,
    forest::{Forest, ForestNode, NodeKind},
    lanes::{self, TreeLayout, TreeMember},
    requests::PanelRequests,
};
use crate::{
    formats::json::panel::{LaneGroup, LaneIndex},
    model::hull,
};

const SLOWEST_GROUP: u32 = 0;
const OTHER_GROUP: u32 = 1;
const MAX_SLOWEST: usize = 5;
/// The slowest requests get this many rows, titles included. That leaves room for some threads on
/// a laptop's screen.
const SLOWEST_ROWS: usize = 20;
/// A wide fan-out must not push the other requests off the screen.
const MAX_LANES_OF_A_SLOWEST: usize = 4;
/// A slow request's spans on threads are repeated in its tree, unless they are this many times
/// shorter than it and could not be seen.
const INVISIBLE_RATIO: u64 = 10_000;
/// The first screen shows up to this many times the slowest request's duration.
const MAX_WINDOW_RATIO: u64 = 4;
/// The panel takes some milliseconds for each track, whenever it is resized.
const MAX_LANES: usize = 1000;
/// Trees with further names share their lanes, or names made at run time would each get some.
const MAX_NAMED_BANDS: usize = 32;
const UNNAMED_BAND: &str = "other";

pub(super) struct RequestGroups {
    pub groups: Vec<LaneGroup>,
    pub lane_of_node: Vec<Option<LaneIndex>>,
    /// The time of as many of the slowest requests as can be read together, if there are any.
    pub window_ns: Option<Range<u64>>,
}

/// Spans that are drawn together. They are known by their indexes in the forest, the root first.
struct DrawnTree {
    nodes: Vec<usize>,
    /// From the earliest start to the latest end, since a child may outlive the root.
    time_ns: Range<u64>,
    layout: TreeLayout,
}

/// Trees of one name take turns in the same lanes, so that each stays in one piece.
struct Band {
    name: String,
    /// The slowest comes first.
    trees: Vec<DrawnTree>,
}

impl RequestGroups {
    pub fn new(
        forest: &Forest,
        requests: &PanelRequests,
        describe: impl Fn(&ForestNode) -> String,
    ) -> Self {
        let group = |name: &str, is_expanded| LaneGroup {
            name: name.into(),
            is_expanded,
            lane_titles: Vec::new(),
        };
        let mut this = Self {
            groups: vec![group("Slowest requests", true), group("Other requests", false)],
            lane_of_node: vec![None; forest.nodes.len()],
            window_ns: None,
        };
        let mut free_rows = SLOWEST_ROWS;
        for (rank, &request) in requests.slowest_first.iter().take(MAX_SLOWEST).enumerate() {
            let tree = whole_tree(forest, requests, request);
            let depths = tree.layout.depths.iter().take(MAX_LANES_OF_A_SLOWEST);
            let rows: usize = depths.map(|depth| 1 + depth).sum();
            if rank > 0 && rows > free_rows {
                break;
            }
            free_rows = free_rows.saturating_sub(rows);
            let root = &forest.nodes[request];
            this.add_slowest(
                &tree,
                &format!("{}. {}", rank + 1, shortened(root.name)),
                &describe(root),
            );
            this.widen_window(root, forest.nodes[requests.slowest_first[0]].duration_ns());
        }

        let is_left = |lane_of_node: &[Option<LaneIndex>], index: usize| {
            lane_of_node[index].is_none()
                && !matches!(forest.nodes[index].kind, NodeKind::ThreadSpan(_))
        };
        let others = trees(forest, requests, |index| is_left(&this.lane_of_node, index));
        for band in bands(forest, others) {
            this.add_band(&band);
        }
        let undrawn_count =
            (0..forest.nodes.len()).filter(|&index| is_left(&this.lane_of_node, index)).count();
        if undrawn_count > 0 {
            let name = &mut this.groups[OTHER_GROUP as usize].name;
            *name += &format!(" ({undrawn_count} spans are not drawn)");
        }
        this
    }

    /// Gives nothing once the group is full.
    fn add_lane(&mut self, group: u32, title: String) -> Option<LaneIndex> {
        let titles = &mut self.groups[group as usize].lane_titles;
        if titles.len() == MAX_LANES {
            return None;
        }
        titles.push(title);
        Some(LaneIndex { group, lane: titles.len() as u32 - 1 })
    }

    fn draw(&mut self, tree: &DrawnTree, lanes: &[Option<LaneIndex>]) {
        for (&node, &lane) in tree.nodes.iter().zip(&tree.layout.lane_of_member) {
            self.lane_of_node[node] = lanes[lane];
        }
    }

    fn add_slowest(&mut self, tree: &DrawnTree, name: &str, description: &str) {
        let mut lanes = vec![self.add_lane(SLOWEST_GROUP, format!("{name} {description}"))];
        for lane in 1..tree.layout.depths.len() {
            let group = if lane < MAX_LANES_OF_A_SLOWEST { SLOWEST_GROUP } else { OTHER_GROUP };
            lanes.push(self.add_lane(group, lane_title(name, lane)));
        }
        self.draw(tree, &lanes);
    }

    fn widen_window(&mut self, request: &ForestNode, slowest_ns: u64) {
        let time_ns = request.start_ns..request.end_ns;
        let wider_ns = hull(self.window_ns.as_ref().unwrap_or(&time_ns), &time_ns);
        if wider_ns.end - wider_ns.start <= slowest_ns.saturating_mul(MAX_WINDOW_RATIO) {
            self.window_ns = Some(wider_ns);
        }
    }

    fn add_band(&mut self, Band { name, trees }: &Band) {
        let lane_count = trees.iter().map(|tree| tree.layout.depths.len()).max().unwrap_or(0);
        let lanes: Vec<_> = (0..lane_count)
            .map(|lane| self.add_lane(OTHER_GROUP, lane_title(name, lane)))
            .collect();
        for tree in trees {
            self.draw(tree, &lanes);
        }
    }
}

/// The band with the slowest tree comes first.
fn bands(forest: &Forest, mut trees: Vec<DrawnTree>) -> Vec<Band> {
    let root = |tree: &DrawnTree| &forest.nodes[tree.nodes[0]];
    trees.sort_by_key(|tree| Reverse(root(tree).duration_ns()));
    let mut by_name = BTreeMap::<&str, Vec<DrawnTree>>::new();
    for tree in trees {
        let name = root(&tree).name;
        let is_named = by_name.len() < MAX_NAMED_BANDS || by_name.contains_key(name);
        by_name.entry(if is_named { name } else { UNNAMED_BAND }).or_default().push(tree);
    }

    let mut bands = Vec::new();
    for (name, trees) in by_name {
        let rows = lanes::pack(&trees.iter().map(|tree| tree.time_ns.clone()).collect::<Vec<_>>());
        let mut by_row = BTreeMap::<usize, Vec<DrawnTree>>::new();
        for (row, tree) in rows.into_iter().zip(trees) {
            by_row.entry(row).or_default().push(tree);
        }
        let name = shortened(name);
        bands.extend(
            by_row
                .into_iter()
                .map(|(row, trees)| Band { name: format!("{name} #{}", row + 1), trees }),
        );
    }
    bands.sort_by_key(|band| Reverse(root(&band.trees[0]).duration_ns()));
    bands
}

/// A request with its spans on threads, too.
fn whole_tree(forest: &Forest, requests: &PanelRequests, request: usize) -> DrawnTree {
    let least_ns = forest.nodes[request].duration_ns() / INVISIBLE_RATIO;
    let is_drawn = |index: usize| {
        let node = &forest.nodes[index];
        let is_invisible =
            matches!(node.kind, NodeKind::ThreadSpan(_)) && node.duration_ns() < least_ns;
        requests.request_of_node[index] == Some(request) && !is_invisible
    };
    trees(forest, requests, is_drawn).swap_remove(0)
}

/// The trees that these nodes form. Each node goes under the nearest of its ancestors among them,
/// except that a request begins a tree of its own.
fn trees(
    forest: &Forest,
    requests: &PanelRequests,
    is_drawn: impl Fn(usize) -> bool,
) -> Vec<DrawnTree> {
    let mut trees = Vec::<(Vec<usize>, Vec<TreeMember>)>::new();
    // For a node, the tree and the member that its children go under.
    let mut anchors = HashMap::<usize, (usize, usize)>::default();
    for (index, node) in forest.nodes.iter().enumerate() {
        let is_request = requests.request_of_node[index] == Some(index);
        let above = match node.parent {
            Some(parent) if !is_request => anchors.get(&parent).copied(),
            _ => None,
        };
        if !is_drawn(index) {
            anchors.extend(above.map(|anchor| (index, anchor)));
            continue;
        }
        let tree = above.map_or(trees.len(), |(tree, _)| tree);
        trees.resize_with(trees.len().max(tree + 1), Default::default);
        let (nodes, members) = &mut trees[tree];
        anchors.insert(index, (tree, members.len()));
        nodes.push(index);
        members.push(TreeMember {
            time_ns: node.start_ns..node.end_ns,
            parent: above.map(|(_, member)| member),
        });
    }
    let lay_out = |(nodes, members): (Vec<usize>, Vec<TreeMember>)| DrawnTree {
        nodes,
        time_ns: members
            .iter()
            .fold(members[0].time_ns.clone(), |all, member| hull(&all, &member.time_ns)),
        layout: TreeLayout::of(&members),
    };
    trees.into_iter().map(lay_out).collect()
}

fn lane_title(name: &str, lane: usize) -> String {
    if lane == 0 { name.into() } else { format!("{name}, lane {}", lane + 1) }
}
