//! Finds imported events their rows. A probe's events need none, since they nest as they come.

use super::{
    place::DrawnLane,
    rows::{DrawnRows, Slot, SpanOutline},
};
use crate::{
    bounded::{Aging, Recent},
    model::{self, Binding, Body, Event, EventOrder, ProducerId, SpanId, ThreadId, Track},
};

/// After this many spans that came in any order, only the outline of each row is kept.
const MAX_REMEMBERED_SPANS: u64 = 1 << 17;
/// A file may have any number of threads.
const MAX_TRACKS: usize = 1 << 21;

#[derive(Default)]
pub(super) struct RowLayout {
    /// By producer, pid and thread. The lanes of a process have no thread.
    tracks: Aging<(ProducerId, u32, Option<ThreadId>), DrawnRows>,
    /// By [`SpanOutline::nest_id`].
    async_slots: Recent<(u32, Slot)>,
    span_count: u64,
}

impl RowLayout {
    /// Gives the event's row on its thread, or its lane.
    pub fn add(&mut self, event: &Event, order: EventOrder) -> (usize, Option<DrawnLane>) {
        match (event.body, event.track) {
            (Body::Span(_), Track::Thread) => {
                let rows = self.rows(event, Some(event.thread.id), order);
                (rows.add(outline_of(event), None).row, None)
            }
            (Body::Span(_) | Body::Instant { .. }, Track::Async(_)) => {
                let Slot { row, family } = self.async_slot(event, order);
                (0, Some(DrawnLane::imported(event.pid, row, family)))
            }
            _ => (0, None),
        }
    }

    /// The span on its thread that a flow's point lies in, and that span's row.
    pub fn span_around(&mut self, event: &Event) -> Option<(usize, SpanOutline)> {
        let Body::FlowPoint(point) = event.body else { return None };
        let rows = self.tracks.get(&(event.producer.id, event.pid, Some(event.thread.id)))?;
        rows.at(event.start_ns).filter(|(_, outline)| match point.binding {
            Binding::Enclosing => true,
            Binding::Next => outline.start_ns == event.start_ns,
            Binding::Previous | Binding::Span(_) => false,
        })
    }

    pub fn forget_unused(&mut self) {
        self.tracks.forget_unused();
    }

    fn async_slot(&mut self, event: &Event, order: EventOrder) -> Slot {
        let (id, parent) = match event.body {
            Body::Span(span) => (span.id, span.parent),
            Body::Instant { parent } => (None, parent),
            _ => (None, None),
        };
        let unique = model::hash(self.span_count);
        let (nest_id, nests_in) = match event.track {
            Track::Async(Some(work)) => (work.get(), work.get()),
            _ => (id.map_or(unique, SpanId::get), parent.map_or(!unique, SpanId::get)),
        };
        let of_parent = self.async_slots.get(nests_in).filter(|(pid, _)| *pid == event.pid);
        let of_parent = of_parent.map(|&(_, slot)| slot);
        if let (Body::Instant { .. }, Some(slot)) = (event.body, of_parent) {
            return slot;
        }
        let outline = SpanOutline { nest_id, nests_in, family: nest_id, ..outline_of(event) };
        let slot = self.rows(event, None, order).add(outline, of_parent.map(|slot| slot.row));
        self.async_slots.insert(nest_id, (event.pid, slot));
        slot
    }

    fn rows(
        &mut self,
        event: &Event,
        thread: Option<ThreadId>,
        order: EventOrder,
    ) -> &mut DrawnRows {
        self.span_count += 1;
        if order == EventOrder::Any && self.span_count.is_multiple_of(MAX_REMEMBERED_SPANS) {
            for (_, rows) in self.tracks.iter_mut() {
                rows.forget_details();
            }
        }
        if self.tracks.len() > MAX_TRACKS {
            self.tracks = Aging::default();
        }
        let key = (event.producer.id, event.pid, thread);
        self.tracks.get_or_insert_with(key, || DrawnRows::new(order))
    }
}

fn outline_of(event: &Event) -> SpanOutline {
    SpanOutline {
        start_ns: event.start_ns,
        end_ns: event.end_ns(),
        site: event.site_id,
        nest_id: 0,
        nests_in: 0,
        family: 0,
    }
}
