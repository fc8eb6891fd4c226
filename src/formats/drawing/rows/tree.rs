//! A row for spans that come in any order, so that a parent may come after its children.

use std::{collections::BTreeMap, mem, ops::Range};

use super::{Fit, MAX_DEPTH, SpanOutline};

#[derive(Default)]
pub(super) struct TreeRow {
    outermost: Level,
    /// The time of the latest span to be put at the greatest depth. Nothing fits inside it, and
    /// knowing so spares deep recursion a walk down every full row.
    full_ns: Range<u64>,
}

/// Spans that are in order and apart, by their start and end. Several senders' batches come
/// interleaved, so a span is as likely to go in the middle as at the end. Of the spans that take no time
/// and are at the same moment, one stands for all.
#[derive(Default)]
struct Level(BTreeMap<(u64, u64), Box<PlacedSpan>>);

struct PlacedSpan {
    span: SpanOutline,
    /// It only gives the extent of spans that are forgotten, so nothing can go inside it.
    is_extent: bool,
    children: Level,
}

impl Drop for PlacedSpan {
    /// Without recursion, since a producer chooses the depth.
    fn drop(&mut self) {
        let mut rest: Vec<_> = mem::take(&mut self.children.0).into_values().collect();
        while let Some(mut node) = rest.pop() {
            rest.extend(mem::take(&mut node.children.0).into_values());
        }
    }
}

impl Level {
    fn begun_by(&self, ns: u64) -> impl Iterator<Item = &PlacedSpan> {
        self.0.range(..=(ns, u64::MAX)).rev().map(|(_, node)| &**node)
    }

    /// The nodes that share time with `span`, or that begin with it if it takes none. The last comes first.
    fn overlapping(&self, span: &SpanOutline) -> impl Iterator<Item = &PlacedSpan> {
        let last_ns = span.end_ns.saturating_sub(1).max(span.start_ns);
        self.begun_by(last_ns).take_while(|node| node.span.end_ns > span.start_ns)
    }

    /// A reader would take this span's end for that of the next, which was written first.
    fn has_next_at_end_of(&self, span: &SpanOutline) -> bool {
        span.start_ns < span.end_ns
            && self.begun_by(span.end_ns).next().is_some_and(|it| it.span.start_ns == span.end_ns)
    }

    fn insert(&mut self, span: SpanOutline, is_extent: bool, children: Self) {
        self.0.insert(key_of(&span), Box::new(PlacedSpan { span, is_extent, children }));
    }
}

fn key_of(span: &SpanOutline) -> (u64, u64) {
    (span.start_ns, span.end_ns)
}

impl TreeRow {
    pub fn fit(&self, span: &SpanOutline) -> Option<Fit<'_>> {
        if self.full_ns.contains(&span.start_ns) && span.end_ns <= self.full_ns.end {
            return None;
        }
        let mut level = &self.outermost;
        let mut fit = Fit::Outermost;
        for _ in 0..MAX_DEPTH {
            let mut overlapping = level.overlapping(span).peekable();
            match overlapping.peek() {
                Some(&outer) if outer.span.encloses(span) => {
                    let may_nest = !outer.is_extent && outer.span.nest_id == span.nests_in;
                    if !may_nest || level.has_next_at_end_of(span) {
                        return None;
                    }
                    fit = Fit::Inside(&outer.span);
                    level = &outer.children;
                }
                _ => {
                    let is_child = |PlacedSpan { span: child, .. }: &PlacedSpan| {
                        span.start_ns < child.start_ns
                            && child.end_ns <= span.end_ns
                            && child.nests_in == span.nest_id
                    };
                    let fits = overlapping.all(is_child) && !level.has_next_at_end_of(span);
                    return fits.then_some(fit);
                }
            }
        }
        None
    }

    pub fn add(&mut self, span: SpanOutline) {
        let mut level = &mut self.outermost;
        let mut depth = 1;
        loop {
            let outer = level.overlapping(&span).next().filter(|node| node.span.encloses(&span));
            let Some(key) = outer.map(|node| key_of(&node.span)) else { break };
            level = &mut level.0.get_mut(&key).expect("it has just been found").children;
            depth += 1;
        }
        if depth == MAX_DEPTH {
            self.full_ns = span.start_ns..span.end_ns;
        }
        let keys: Vec<_> = level.overlapping(&span).map(|node| key_of(&node.span)).collect();
        let children = keys.iter().filter_map(|key| level.0.remove_entry(key)).collect();
        level.insert(span, false, Level(children));
    }

    pub fn at(&self, ns: u64) -> Option<&SpanOutline> {
        let mut level = &self.outermost;
        let mut innermost = None;
        while let Some(node) = level.begun_by(ns).next()
            && node.span.end_ns >= ns
            && !node.is_extent
        {
            innermost = Some(&node.span);
            level = &node.children;
        }
        innermost
    }

    pub fn end_ns(&self) -> u64 {
        self.outermost.0.last_key_value().map_or(0, |(_, node)| node.span.end_ns)
    }

    pub fn forget_details(&mut self) {
        let end_ns = self.end_ns();
        if let Some((_, first)) = mem::take(&mut self.outermost).0.pop_first() {
            self.outermost.insert(SpanOutline { end_ns, ..first.span }, true, Level::default());
        }
    }
}
