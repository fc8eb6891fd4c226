//! Finds the spans that a person would call requests.
//!
//! A request has no parent, and is either async or the work of a pool of threads. What a thread of
//! its own does is easy to read on that thread, and is no request.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use super::forest::{Forest, ForestNode, NodeKind};

/// Spans of one name on this many threads are the work of a pool.
const MIN_POOL_THREADS: usize = 3;
/// A span that lasts for the whole trace only holds the requests, if this many of its children have
/// children of their own. Those without are more likely the queries of one slow request.
const MIN_CHILDREN_OF_A_LOOP: usize = 20;

/// Nodes are known by their indexes in the forest.
pub(super) struct PanelRequests {
    /// Where there are several routes, only the slowest request of each.
    pub slowest_first: Vec<usize>,
    /// For each node, the request that it is or that it belongs to.
    pub request_of_node: Vec<Option<usize>>,
}

impl PanelRequests {
    pub fn find(forest: &Forest, trace_ns: u64) -> Self {
        let nodes = &forest.nodes;
        let loops = loop_names(nodes, trace_ns);
        let is_loop = |node: &ForestNode| {
            node.parent.is_none() && !node.is_process() && loops.contains(node.name)
        };
        let is_outermost = |node: &ForestNode| match node.parent {
            Some(parent) => is_loop(&nodes[parent]),
            None => !is_loop(node),
        };
        let pool_work = pool_work_names(nodes.iter().filter(|node| is_outermost(node)));
        let is_request = |node: &ForestNode| match node.kind {
            _ if node.is_from_browser || !is_outermost(node) => false,
            NodeKind::AsyncSpan => true,
            NodeKind::ThreadSpan(_) => pool_work.contains(node.name),
            NodeKind::AsyncInstant => false,
        };

        let mut slowest_first = Vec::new();
        let mut request_of_node = Vec::with_capacity(nodes.len());
        for (index, node) in nodes.iter().enumerate() {
            if is_request(node) {
                slowest_first.push(index);
                request_of_node.push(Some(index));
            } else {
                request_of_node.push(node.parent.and_then(|parent| request_of_node[parent]));
            }
        }
        // A server's own process would always be slower than its requests.
        if slowest_first.iter().any(|&index| !nodes[index].is_process()) {
            slowest_first.retain(|&index| !nodes[index].is_process());
        }
        slowest_first.sort_by_key(|&index| Reverse(nodes[index].duration_ns()));
        let route_of = |&index: &usize| nodes[index].route;
        if slowest_first.iter().any(|it| Some(route_of(it)) != slowest_first.first().map(route_of))
        {
            let mut seen = HashSet::default();
            slowest_first.retain(|it| route_of(it) == 0 || seen.insert(route_of(it)));
        }
        Self { slowest_first, request_of_node }
    }
}

/// The names of spans such as `main` or an accept loop, whose children are the requests.
fn loop_names<'a>(nodes: &[ForestNode<'a>], trace_ns: u64) -> HashSet<&'a str> {
    #[derive(Default)]
    struct Namesakes {
        count: usize,
        has_short_one: bool,
        child_count: usize,
    }

    let mut by_name = HashMap::<&str, Namesakes>::default();
    let parents: HashSet<_> = nodes.iter().filter_map(|node| node.parent).collect();
    for (index, node) in nodes.iter().enumerate() {
        match node.parent.map(|parent| &nodes[parent]) {
            None => {
                let namesakes = by_name.entry(node.name).or_default();
                namesakes.count += 1;
                namesakes.has_short_one |= node.duration_ns() < trace_ns - trace_ns / 10;
            }
            Some(parent) if parent.parent.is_none() && parents.contains(&index) => {
                by_name.entry(parent.name).or_default().child_count += 1
            }
            Some(_) => {}
        }
    }
    by_name.retain(|_, namesakes| {
        !namesakes.has_short_one
            && namesakes.child_count >= namesakes.count * MIN_CHILDREN_OF_A_LOOP
    });
    by_name.into_keys().collect()
}

fn pool_work_names<'a: 'n, 'n>(
    outermost: impl Iterator<Item = &'n ForestNode<'a>>,
) -> HashSet<&'a str> {
    let mut threads_by_name = HashMap::<&str, HashSet<u32>>::default();
    for node in outermost {
        if let NodeKind::ThreadSpan(thread) = node.kind {
            threads_by_name.entry(node.name).or_default().insert(thread);
        }
    }
    threads_by_name.retain(|_, threads| threads.len() >= MIN_POOL_THREADS);
    threads_by_name.into_keys().collect()
}
