//! Finds each span a row in which it nests.
//!
//! No time is ever changed: a span that fits in no row gets a new one. Readers restore nesting
//! from the order of the events at one time, so a span also does not fit where that order, which
//! is the order of arrival, would mislead them.

mod stack;
mod tree;

use std::collections::BTreeSet;

use self::{stack::StackRow, tree::TreeRow};
use crate::{event::site::SiteId, model::EventOrder};

/// How many rows are tried before the one that has been free the longest.
const SEARCHED_ROWS: usize = 16;
/// Perfetto refuses slices that nest much deeper than this.
const MAX_DEPTH: usize = 500;

/// As much of a span as its layout needs.
#[derive(Clone, Copy, Debug)]
pub(super) struct SpanOutline {
    pub start_ns: u64,
    pub end_ns: u64,
    pub site: SiteId,
    /// A span is drawn directly inside another only if its `nests_in` is the other's `nest_id`.
    pub nest_id: u64,
    pub nests_in: u64,
    /// A span that is drawn inside another takes that one's.
    pub family: u64,
}

impl SpanOutline {
    fn encloses(&self, other: &Self) -> bool {
        self.start_ns <= other.start_ns && other.end_ns <= self.end_ns
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub row: usize,
    pub family: u64,
}

/// Where in a row a span would go.
#[derive(Clone, Copy)]
enum Fit<'a> {
    Outermost,
    Inside(&'a SpanOutline),
}

enum DrawnRow {
    ByStart(StackRow),
    AnyOrder(TreeRow),
}

impl DrawnRow {
    fn fit(&self, span: &SpanOutline) -> Option<Fit<'_>> {
        match self {
            Self::ByStart(stack) => stack.fit(span),
            Self::AnyOrder(tree) => tree.fit(span),
        }
    }

    fn end_ns(&self) -> u64 {
        match self {
            Self::ByStart(stack) => stack.end_ns(),
            Self::AnyOrder(tree) => tree.end_ns(),
        }
    }
}

/// The rows of one thread, or the lanes of one process. Within a row, any two spans are apart or one
/// encloses the other, since viewers drop spans that overlap in part. A span is given its row for good
/// as it comes, so a writer need hold none back.
pub(super) struct DrawnRows {
    order: EventOrder,
    rows: Vec<DrawnRow>,
    latest_row: usize,
    /// The rows beyond the searched ones, by when their last span ends.
    by_end: BTreeSet<(u64, usize)>,
}

impl DrawnRows {
    pub fn new(order: EventOrder) -> Self {
        Self { order, rows: Vec::with_capacity(1), latest_row: 0, by_end: BTreeSet::new() }
    }

    pub fn add(&mut self, span: SpanOutline, preferred_row: Option<usize>) -> Slot {
        let slot = self.find(&span, preferred_row).unwrap_or_else(|| {
            self.rows.push(match self.order {
                EventOrder::ByStart => DrawnRow::ByStart(StackRow::default()),
                EventOrder::Any => DrawnRow::AnyOrder(TreeRow::default()),
            });
            Slot { row: self.rows.len() - 1, family: span.family }
        });
        let row = &mut self.rows[slot.row];
        if slot.row >= SEARCHED_ROWS {
            self.by_end.remove(&(row.end_ns(), slot.row));
            self.by_end.insert((row.end_ns().max(span.end_ns), slot.row));
        }
        let span = SpanOutline { family: slot.family, ..span };
        match row {
            DrawnRow::ByStart(stack) => stack.add(span),
            DrawnRow::AnyOrder(tree) => tree.add(span),
        }
        self.latest_row = slot.row;
        slot
    }

    /// It goes inside the span that began last, which is its parent, or else in the first free row.
    fn find(&self, span: &SpanOutline, preferred_row: Option<usize>) -> Option<Slot> {
        let longest_free = self.by_end.first().map(|&(_, row)| row);
        let candidates = preferred_row.into_iter().chain(self.searched_rows()).chain(longest_free);
        let fits = candidates.filter_map(|row| Some((row, self.rows.get(row)?.fit(span)?)));
        let (row, fit) = fits.min_by_key(|(_, fit)| match fit {
            Fit::Inside(outer) => u64::MAX - 1 - outer.start_ns.min(u64::MAX - 1),
            Fit::Outermost => u64::MAX,
        })?;
        let family = if let Fit::Inside(outer) = fit { outer.family } else { span.family };
        Some(Slot { row, family })
    }

    fn searched_rows(&self) -> impl Iterator<Item = usize> + use<> {
        let latest = Some(self.latest_row).filter(|&row| row >= SEARCHED_ROWS);
        (0..self.rows.len().min(SEARCHED_ROWS)).chain(latest)
    }

    /// The span that began last among those at that time, their ends included, and its row.
    pub fn at(&self, ns: u64) -> Option<(usize, SpanOutline)> {
        let innermost = self.searched_rows().filter_map(|row| {
            let outline = match &self.rows[row] {
                DrawnRow::ByStart(stack) => stack.at(ns),
                DrawnRow::AnyOrder(tree) => tree.at(ns),
            };
            Some((row, *outline?))
        });
        innermost.max_by_key(|(_, outline)| outline.start_ns)
    }

    /// Keeps only the extent of each row, which a later span may still enclose.
    pub fn forget_details(&mut self) {
        for row in &mut self.rows {
            if let DrawnRow::AnyOrder(tree) = row {
                tree.forget_details();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn span(start_ns: u64, end_ns: u64) -> SpanOutline {
        let site = SiteId::from_index(0);
        SpanOutline { start_ns, end_ns, site, nest_id: 0, nests_in: 0, family: 0 }
    }

    #[test]
    fn parents_may_come_before_or_after_their_children() {
        let mut rows = DrawnRows::new(EventOrder::Any);
        let spans = [(20, 30), (40, 45), (10, 100), (15, 50), (90, 110)];
        assert_eq!(spans.map(|(start, end)| rows.add(span(start, end), None).row), [0, 0, 0, 0, 1]);
        assert_eq!(rows.at(42).map(|(row, span)| (row, span.start_ns)), Some((0, 40)));
    }

    #[test]
    fn a_child_follows_its_parent_to_another_row() {
        for order in [EventOrder::ByStart, EventOrder::Any] {
            let mut rows = DrawnRows::new(order);
            let spans = [(0, 100), (90, 1000), (200, 900), (1000, 1100)];
            assert_eq!(
                spans.map(|(start, end)| rows.add(span(start, end), None).row),
                [0, 1, 1, 0]
            );
        }
    }

    proptest! {
        /// Replays each row as a reader does: by time, with ties in their order.
        #[test]
        fn readers_get_every_span_back(
            mut spans in prop::collection::vec((0..40u64, 0..20u64), 0..120),
            is_sorted: bool,
            forgets_after in 0..200usize,
        ) {
            if is_sorted {
                spans.sort_by_key(|&(start, duration)| (start, !duration));
            }
            let mut rows = DrawnRows::new(if is_sorted { EventOrder::ByStart } else { EventOrder::Any });
            let mut edges = Vec::new();
            let mut expected_ends = Vec::new();
            for (index, (start, duration)) in spans.into_iter().enumerate() {
                let row = rows.add(span(start, start + duration), None).row;
                edges.extend([(row, start, Some(index)), (row, start + duration, None)]);
                expected_ends.push(start + duration);
                if index == forgets_after {
                    rows.forget_details();
                }
            }
            edges.sort_by_key(|&(row, ns, _)| (row, ns));
            let mut open = Vec::new();
            for (_, ns, begins) in edges {
                match begins {
                    Some(index) => open.push(index),
                    None => prop_assert_eq!(expected_ends[open.pop().unwrap()], ns),
                }
            }
        }
    }
}
