//! Finds each finished span a row in which it nests, whatever order spans come in.
//!
//! No time is ever changed: a span that fits in no row gets a new one. Readers of proto restore
//! nesting from the order of events at one time, so a span also does not fit where that order,
//! which is the order of arrival, would mislead them.

use std::{collections::BTreeSet, mem, ops::Range};

/// How many rows are tried before the one that has been free the longest.
const SEARCHED_ROWS: usize = 16;
const MAX_DEPTH: usize = 2048;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub start_ns: u64,
    pub end_ns: u64,
    /// It nests directly only in a span whose `id` is its `parent`.
    pub id: u64,
    pub parent: u64,
    pub site: u32,
    pub name_hash: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    pub row: usize,
    /// The time of the spans that came earlier, and are directly inside it.
    pub children_ns: u64,
    /// The name hash of the span around it.
    pub inside: Option<u64>,
}

struct Node {
    span: Span,
    /// How much time it covers. A summary of forgotten spans has gaps.
    busy_ns: u64,
    is_summary: bool,
    /// In order, and apart.
    children: Vec<Node>,
}

impl Node {
    fn encloses(&self, span: &Span) -> bool {
        self.span.start_ns <= span.start_ns && span.end_ns <= self.span.end_ns
    }
}

impl Drop for Node {
    /// Without recursion, since a producer chooses the depth.
    fn drop(&mut self) {
        while let Some(mut child) = self.children.pop() {
            self.children.append(&mut child.children);
        }
    }
}

#[derive(Default)]
pub(super) struct Rows {
    rows: Vec<Vec<Node>>,
    /// Those beyond the searched ones, by when their last span ends.
    by_end: BTreeSet<(u64, usize)>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Where it would go. The row may be a new one.
    pub fn find(&self, span: &Span, preferred: Option<usize>) -> Place {
        let searched = 0..self.rows.len().min(SEARCHED_ROWS);
        let rows = preferred.into_iter().chain(searched).chain(self.by_end.first().map(|it| it.1));
        let mut places =
            rows.filter_map(|row| Some(Place { row, ..fit(self.rows.get(row)?, span)? }));
        places.next().unwrap_or(Place { row: self.rows.len(), ..Place::default() })
    }

    /// If spans come in order of their start, those that have ended are forgotten.
    pub fn add(&mut self, span: Span, preferred: Option<usize>, is_in_order: bool) -> Place {
        let place = self.find(&span, preferred);
        if place.row == self.rows.len() {
            self.rows.push(Vec::with_capacity(1));
        }
        let mut level = &mut self.rows[place.row];
        if place.row >= SEARCHED_ROWS {
            let end_ns = level.last().map_or(0, |node| node.span.end_ns);
            self.by_end.remove(&(end_ns, place.row));
            self.by_end.insert((end_ns.max(span.end_ns), place.row));
        }
        let mut range = overlapping(level, &span);
        while range.len() == 1 && level[range.start].encloses(&span) {
            level = &mut level[range.start].children;
            range = overlapping(level, &span);
        }
        let (at, children) = (range.start, level.drain(range).collect());
        let node = Node { span, busy_ns: span.end_ns - span.start_ns, is_summary: false, children };
        if is_in_order {
            level.clear();
        }
        level.insert(at.min(level.len()), node);
        place
    }

    /// The innermost span at that time, its ends included, and its row.
    pub fn at(&self, ns: u64) -> Option<(usize, Span)> {
        self.rows.iter().take(SEARCHED_ROWS).enumerate().find_map(|(row, mut level)| {
            let mut found = None;
            for _ in 0..MAX_DEPTH {
                let begun = &level[..level.partition_point(|node| node.span.start_ns <= ns)];
                match begun.last().filter(|node| ns <= node.span.end_ns && !node.is_summary) {
                    Some(node) => (found, level) = (Some((row, node.span)), &node.children),
                    None => break,
                }
            }
            found
        })
    }

    /// Keeps only the outline of each row, which a later span may still enclose.
    pub fn summarise(&mut self) {
        for row in &mut self.rows {
            let nodes = mem::take(row);
            if let (Some(first), Some(last)) = (nodes.first(), nodes.last()) {
                let span = Span { end_ns: last.span.end_ns, ..first.span };
                let busy_ns = nodes.iter().map(|node| node.busy_ns).sum();
                row.push(Node { span, busy_ns, is_summary: true, children: Vec::new() });
            }
        }
    }
}

/// The nodes that share time with `span`, or that begin with it if it takes none.
fn overlapping(level: &[Node], span: &Span) -> Range<usize> {
    let first = level.partition_point(|node| node.span.end_ns <= span.start_ns);
    let end_ns = span.end_ns.max(span.start_ns + 1);
    first..first + level[first..].partition_point(|node| node.span.start_ns < end_ns)
}

fn fit(mut level: &[Node], span: &Span) -> Option<Place> {
    let mut inside = None;
    for _ in 0..MAX_DEPTH {
        let range = overlapping(level, span);
        if level.get(range.end).is_some_and(|next| next.span.start_ns == span.end_ns) {
            return None;
        }
        match &level[range] {
            [outer] if outer.encloses(span) => {
                if outer.is_summary || outer.span.id != span.parent {
                    return None;
                }
                (inside, level) = (Some(outer.span.name_hash), &outer.children);
            }
            inner => {
                let is_child = |Node { span: it, .. }: &Node| {
                    span.start_ns < it.start_ns && it.end_ns <= span.end_ns && it.parent == span.id
                };
                let children_ns = || inner.iter().map(|node| node.busy_ns).sum();
                let place = || Place { row: 0, children_ns: children_ns(), inside };
                return inner.iter().all(is_child).then(place);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn span(start_ns: u64, end_ns: u64) -> Span {
        Span { start_ns, end_ns, name_hash: start_ns, ..Span::default() }
    }

    #[test]
    fn parents_may_come_before_or_after_their_children() {
        let mut rows = Rows::default();
        let places = [(20, 30), (40, 45), (10, 100), (15, 50), (90, 110)].map(|(start, end)| {
            let Place { row, children_ns, inside } = rows.add(span(start, end), None, false);
            (row, children_ns, inside)
        });
        assert_eq!(
            places,
            [(0, 0, None), (0, 0, None), (0, 15, None), (0, 15, Some(10)), (1, 0, None)]
        );
        assert_eq!(rows.at(42).map(|(row, span)| (row, span.start_ns)), Some((0, 40)));
    }

    proptest! {
        /// Replays each row as a reader of proto does: by time, with ties in their order.
        #[test]
        fn readers_get_every_span_back(
            mut spans in prop::collection::vec((0..40u64, 0..20u64), 0..120),
            is_in_order: bool,
            summarised_after in 0..200usize,
        ) {
            if is_in_order {
                spans.sort_by_key(|&(start, duration)| (start, !duration));
            }
            let (mut rows, mut edges, mut expected) = (Rows::default(), Vec::new(), Vec::new());
            for (index, (start, duration)) in spans.into_iter().enumerate() {
                let row = rows.add(span(start, start + duration), None, is_in_order).row;
                edges.extend([(row, start, Some(index)), (row, start + duration, None)]);
                expected.push(start + duration);
                if index == summarised_after {
                    rows.summarise();
                }
            }
            edges.sort_by_key(|&(row, ns, _)| (row, ns));
            let mut open = Vec::new();
            for (_, ns, begins) in edges {
                match begins {
                    Some(index) => open.push(index),
                    None => prop_assert_eq!(expected[open.pop().unwrap()], ns),
                }
            }
        }
    }
}
