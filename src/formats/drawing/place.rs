//! Where an event is drawn, and the marks that say where it belongs.

use crate::{
    model::{self, Body, Event, SpanId, Track, WorkId},
    schema::marks::{Marks, TrackMark},
};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    /// The process and the thread that it is drawn on, which may be made up.
    pub pid: u32,
    pub tid: u32,
    pub own_pid: u32,
    /// The number that the event's own thread has in the file.
    pub own_tid: u32,
    pub lane: Option<DrawnLane>,
}

/// A row of a process, apart from its threads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct DrawnLane {
    pub id: LaneId,
    /// Formats without lanes nest the spans that share this id. It is unique in the trace.
    pub async_id: u64,
}

/// A probe and an importer may speak for one process, and each counts its lanes from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LaneId {
    pub index: u32,
    pub is_imported: bool,
}

impl DrawnLane {
    pub(super) fn recorded(pid: u32, model::Lane { index, family }: model::Lane) -> Self {
        let async_id = u64::from(pid) << 32 | u64::from(family);
        Self { id: LaneId { index, is_imported: false }, async_id }
    }

    pub(super) fn imported(pid: u32, row: usize, family: u64) -> Self {
        let async_id = model::hash((pid, row, family));
        Self { id: LaneId { index: row as u32, is_imported: true }, async_id }
    }
}

impl Place {
    /// Gives nothing for an event that a reader would understand from its place alone. Most
    /// are such, and the box spares them the copying of something so large.
    #[inline(always)]
    pub fn marks_of(&self, event: &Event) -> Option<Box<Marks>> {
        let (id, parent, poll) = match event.body {
            Body::Span(span) => (span.id, span.parent, span.is_poll),
            Body::Instant { parent } => (None, parent, false),
            _ => return None,
        };
        if id.is_none() && parent.is_none() && !poll && self.lane.is_none() {
            return None;
        }
        let (track, work) = match event.track {
            Track::Async(work) => (Some(TrackMark::Async), work.map(WorkId::get)),
            _ => (self.lane.map(|_| TrackMark::Thread), None),
        };
        let is_in_other_process = self.lane.is_some() && self.pid != self.own_pid;
        let is_on_lane_thread =
            is_in_other_process || self.lane.is_some() && self.tid != self.own_tid;
        Some(Box::new(Marks {
            id: id.map(SpanId::get),
            parent: parent.map(SpanId::get),
            poll,
            track,
            work,
            pid: is_in_other_process.then_some(self.own_pid),
            tid: is_on_lane_thread.then_some(self.own_tid),
            ..Marks::default()
        }))
    }
}
