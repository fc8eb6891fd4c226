//! A row for spans that come in order of their start. It keeps only those that may still be open.

use super::{Fit, MAX_DEPTH, SpanOutline};

/// The outermost span comes first, so the ends never rise.
#[derive(Default)]
pub(super) struct StackRow(Vec<SpanOutline>);

impl StackRow {
    fn open_count(&self, ns: u64) -> usize {
        self.0.partition_point(|open| open.end_ns > ns)
    }

    pub fn fit(&self, span: &SpanOutline) -> Option<Fit<'_>> {
        let open = &self.0[..self.open_count(span.start_ns)];
        let Some(outer) = open.last() else { return Some(Fit::Outermost) };
        let fits = outer.encloses(span) && outer.nest_id == span.nests_in && open.len() < MAX_DEPTH;
        fits.then_some(Fit::Inside(outer))
    }

    pub fn add(&mut self, span: SpanOutline) {
        self.0.truncate(self.open_count(span.start_ns));
        // Most lanes hold one span at a time, and there may be very many lanes.
        self.0.reserve_exact(usize::from(self.0.is_empty()));
        self.0.push(span);
    }

    pub fn at(&self, ns: u64) -> Option<&SpanOutline> {
        self.0[..self.0.partition_point(|open| open.end_ns >= ns)].last()
    }

    pub fn end_ns(&self) -> u64 {
        self.0.first().map_or(0, |outermost| outermost.end_ns)
    }
}
