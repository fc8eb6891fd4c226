//! All the trees of a trace at once, in memory, for a reader that needs to look at them freely.

use std::{cmp::Reverse, io};

use foldhash::HashMap;

use super::{
    nesting::{Nesting, Position, Relatives, Visitor},
    parents_first::ParentsFirst,
};
use crate::{
    event::site::Site,
    model::{Body, Event, PROCESSES_PID, SpanId, Trace, Track},
};

/// Nodes are known by their indexes. They are in order of their start, and each follows its parent.
pub(crate) struct Forest<'a> {
    pub nodes: Vec<Node<'a>>,
}

/// A span that is no poll, or an instant that belongs to async work.
pub(crate) struct Node<'a> {
    /// Its place among [the trace's events](Trace::events).
    pub event_index: usize,
    pub name: &'a str,
    pub site: &'a Site,
    pub start_ns: u64,
    pub end_ns: u64,
    pub parent: Option<usize>,
    pub kind: NodeKind,
    /// It came from an attached browser.
    pub is_from_browser: bool,
    /// It stands for the life of a process.
    pub is_process: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NodeKind {
    /// The number is the same for the spans of one thread.
    ThreadSpan(u64),
    AsyncSpan,
    AsyncInstant,
}

impl Node<'_> {
    pub fn duration_ns(&self) -> u64 {
        self.end_ns - self.start_ns
    }
}

impl<'a> Forest<'a> {
    /// The events may be in any order. It fails if too many spans ran at once.
    pub fn of(trace: &'a Trace) -> io::Result<Self> {
        let events = trace.events().enumerate();
        let mut steps: Vec<_> = events.filter_map(|(index, event)| step(index, &event)).collect();
        steps.sort_by_key(|(position, _)| (position.start_ns, Reverse(position.end_ns)));

        let mut queue = ParentsFirst::default();
        let mut nesting = Nesting::new(Builder { nodes: Vec::new(), by_id: HashMap::default() });
        for (position, node) in steps {
            queue.push(position, 0, node);
            while let Some((position, node)) = queue.pop_if_full() {
                nesting.add(position, node);
            }
        }
        while let Some((position, node)) = queue.pop() {
            nesting.add(position, node);
        }
        Ok(Self { nodes: nesting.finish()?.nodes })
    }

    /// From the parent outwards.
    pub fn ancestors(&self, node: &Node) -> impl Iterator<Item = &Node<'a>> + use<'_, 'a> {
        let indexes = std::iter::successors(node.parent, |&index| self.nodes[index].parent);
        indexes.map(|index| &self.nodes[index])
    }
}

/// A poll has a position but no node.
fn step<'a>(event_index: usize, event: &Event<'a>) -> Option<(Position, Option<Node<'a>>)> {
    let position = Position::of_any(event);
    let kind = match (event.body, event.track) {
        (Body::Instant { .. }, Track::Async(_)) => NodeKind::AsyncInstant,
        (Body::Span(_), Track::Async(_)) => NodeKind::AsyncSpan,
        (Body::Span(_), Track::Thread) => NodeKind::ThreadSpan(position.track_key?),
        _ => return None,
    };
    let node = Node {
        event_index,
        name: event.name,
        site: event.site,
        start_ns: event.start_ns,
        end_ns: event.end_ns(),
        parent: None,
        kind,
        is_from_browser: event.json_original().is_some(),
        is_process: event.pid == PROCESSES_PID,
    };
    Some((position, (!position.is_poll).then_some(node)))
}

struct Builder<'a> {
    nodes: Vec<Node<'a>>,
    /// For children that begin after their parent has ended.
    by_id: HashMap<SpanId, usize>,
}

impl<'a> Visitor for Builder<'a> {
    type Details = Option<Node<'a>>;
    /// The node that the spans inside this one are children of.
    type Node = Option<usize>;
    type TrackData = ();

    fn visit(
        &mut self,
        position: &Position,
        node: Option<Node<'a>>,
        relatives: Relatives<Option<usize>>,
        _: Option<&mut ()>,
    ) -> Option<usize> {
        let running_parent = relatives.parent.flatten();
        let Some(node) = node else { return relatives.future.flatten().or(running_parent) };
        let parent = running_parent.or_else(|| self.by_id.get(&position.parent?).copied());
        let index = self.nodes.len();
        self.nodes.push(Node { parent, ..node });
        self.by_id.extend(position.id.map(|id| (id, index)));
        Some(index)
    }
}
