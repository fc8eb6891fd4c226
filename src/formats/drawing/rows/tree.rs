//! A row for spans that come in any order, so that a parent may come after its children.

use std::{mem, ops::Range};

use super::{Fit, MAX_DEPTH, Outline};

#[derive(Default)]
pub(super) struct Tree {
    /// In order and apart.
    outermost: Vec<Node>,
    /// The time of the latest span to be put at the greatest depth. Nothing fits inside it, and
    /// knowing so spares deep recursion a walk down every full row.
    full_ns: Range<u64>,
}

struct Node {
    span: Outline,
    /// It only gives the extent of spans that are forgotten, so nothing can go inside it.
    is_extent: bool,
    children: Vec<Node>,
}

impl Drop for Node {
    /// Without recursion, since a producer chooses the depth.
    fn drop(&mut self) {
        while let Some(mut child) = self.children.pop() {
            self.children.append(&mut child.children);
        }
    }
}

impl Tree {
    pub fn fit(&self, span: &Outline) -> Option<Fit<'_>> {
        if self.full_ns.contains(&span.start_ns) && span.end_ns <= self.full_ns.end {
            return None;
        }
        let mut level = &self.outermost[..];
        let mut fit = Fit::Outermost;
        for _ in 0..MAX_DEPTH {
            let range = overlapping(level, span);
            // A reader would take this span's end for that of the next, which was written first.
            if level.get(range.end).is_some_and(|next| next.span.start_ns == span.end_ns) {
                return None;
            }
            match &level[range] {
                [outer] if outer.span.encloses(span) => {
                    if outer.is_extent || outer.span.nest_id != span.nests_in {
                        return None;
                    }
                    fit = Fit::Inside(&outer.span);
                    level = &outer.children;
                }
                inner => {
                    let is_child = |Node { span: child, .. }: &Node| {
                        span.start_ns < child.start_ns
                            && child.end_ns <= span.end_ns
                            && child.nests_in == span.nest_id
                    };
                    return inner.iter().all(is_child).then_some(fit);
                }
            }
        }
        None
    }

    pub fn add(&mut self, span: Outline) {
        let mut level = &mut self.outermost;
        let mut range = overlapping(level, &span);
        let mut depth = 1;
        while range.len() == 1 && level[range.start].span.encloses(&span) {
            level = &mut level[range.start].children;
            range = overlapping(level, &span);
            depth += 1;
        }
        if depth == MAX_DEPTH {
            self.full_ns = span.start_ns..span.end_ns;
        }
        let index = range.start;
        let children = level.drain(range).collect();
        level.insert(index, Node { span, is_extent: false, children });
    }

    pub fn at(&self, ns: u64) -> Option<&Outline> {
        let mut level = &self.outermost[..];
        let mut innermost = None;
        while let Some(node) =
            level[..level.partition_point(|node| node.span.start_ns <= ns)].last()
            && node.span.end_ns >= ns
            && !node.is_extent
        {
            innermost = Some(&node.span);
            level = &node.children;
        }
        innermost
    }

    pub fn end_ns(&self) -> u64 {
        self.outermost.last().map_or(0, |node| node.span.end_ns)
    }

    pub fn forget_details(&mut self) {
        let end_ns = self.end_ns();
        if let Some(first) = mem::take(&mut self.outermost).first() {
            let span = Outline { end_ns, ..first.span };
            self.outermost.push(Node { span, is_extent: true, children: Vec::new() });
        }
    }
}

/// The nodes that share time with `span`, or that begin with it if it takes none.
fn overlapping(level: &[Node], span: &Outline) -> Range<usize> {
    let first = level.partition_point(|node| node.span.end_ns <= span.start_ns);
    let end_ns = span.end_ns.max(span.start_ns.saturating_add(1));
    first..first + level[first..].partition_point(|node| node.span.start_ns < end_ns)
}
