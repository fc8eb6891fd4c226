//! Puts back an event that our own writers drew somewhere else, by its marks and by its thread's.

use foldhash::HashMap;

use super::{
    Rejection, format_v1,
    id_scope::IdScope,
    names::{Names, ThreadIndex},
    raw_event::{RawEvent, RawPhase},
};
use crate::{
    model::{Binding, Body, FlowPoint, ThreadTime, Track, WorkId},
    schema::{
        json::COUNTER_LABEL_PREFIX,
        marks::{Marks, ThreadRole, TrackMark},
    },
};

/// For each made-up thread, its role and the real thread that its events belong to.
#[derive(Default)]
pub(super) struct MadeUpThreads(HashMap<ThreadIndex, (ThreadRole, ThreadIndex)>);

impl MadeUpThreads {
    #[inline]
    pub fn get(&self, thread: ThreadIndex) -> Option<(ThreadRole, ThreadIndex)> {
        self.0.get(&thread).copied()
    }

    /// Returns the thread's role, if this is the first that is known of one.
    pub fn note_name(
        &mut self,
        thread: ThreadIndex,
        name: &str,
        marked_role: Option<ThreadRole>,
        names: &mut Names,
    ) -> Result<Option<ThreadRole>, Rejection> {
        if self.0.contains_key(&thread) {
            return Ok(None);
        }
        let tid = names.thread_id(thread).number();
        let Some(role) = marked_role.or_else(|| format_v1::role_of(tid?, name)) else {
            return Ok(None);
        };
        let real_thread = match role {
            ThreadRole::Server => names.add_server_beside(thread)?,
            ThreadRole::Overlaps(tid) | ThreadRole::Stacks(tid) | ThreadRole::States(tid) => {
                names.sibling(thread, Some(tid))?
            }
            ThreadRole::Lane | ThreadRole::Bars => names.sibling(thread, None)?,
        };
        self.0.insert(thread, (role, real_thread));
        Ok(Some(role))
    }
}

/// The track of a span or an instant that was drawn on a made-up thread.
pub(super) fn track_of(role: ThreadRole, made_up_thread: ThreadIndex, scope: IdScope) -> Track {
    match role {
        ThreadRole::States(_) => Track::ThreadState,
        ThreadRole::Lane => Track::Async(Some(WorkId::from_bits(scope.id(made_up_thread)))),
        _ => Track::Thread,
    }
}

#[inline]
pub(super) fn apply_marks(
    marks: &Marks,
    event: &mut RawEvent,
    body: &mut Body,
    scope: IdScope,
    names: &mut Names,
) -> Result<(), Rejection> {
    if let Some(source) = &marks.source {
        names.locate(event.category, event.name, (&source.file, source.line));
    }
    let span_id = |id| scope.marked_span(id);
    match body {
        Body::Span(span) => {
            span.id = marks.id.map(span_id);
            span.parent = marks.parent.map(span_id);
            span.is_poll = marks.poll;
        }
        Body::Instant { parent } => *parent = marks.parent.map(span_id),
        _ => return Ok(()),
    }
    event.track = match (marks.track, body) {
        (Some(TrackMark::Thread), _) => Track::Thread,
        (Some(TrackMark::Async), _) => Track::Async(marks.work.map(|work| scope.marked_work(work))),
        (Some(TrackMark::Process), Body::Instant { .. }) => Track::Process,
        (Some(TrackMark::Global), Body::Instant { .. }) => Track::Global,
        _ => event.track,
    };
    if let Some((start_ns, duration_ns)) = marks.thread_time_ns {
        event.annotations.thread_time = Some(ThreadTime { start_ns, duration_ns });
    }
    event.thread = match (marks.pid, marks.tid) {
        (_, None) => event.thread,
        (None, Some(tid)) => names.sibling(event.thread, Some(tid))?,
        (Some(pid), Some(tid)) => names.numbered_thread(pid, tid)?,
    };
    Ok(())
}

/// Of an event that only draws the end of an arrow, the flow is kept.
pub(super) fn flow_point_of_arrow<'a>(
    end: &RawEvent<'a>,
    body: Body,
    marks: &Marks,
    scope: IdScope,
) -> Option<RawEvent<'a>> {
    let point = if let Body::FlowPoint(point) = body { point } else { *end.flows.first()? };
    let binding = Binding::Span(scope.marked_span(marks.parent?));
    let body = Body::FlowPoint(FlowPoint { binding, ..point });
    Some(RawEvent::new(end.thread, end.category, end.name, end.ns?, RawPhase::Whole(body)))
}

/// A counter's bar becomes its value again. An older file's bars of memory dumps only repeat the dumps.
pub(super) fn counter_of_bar<'a>(
    bar: &RawEvent<'a>,
    thread_label: &'a str,
    real_thread: ThreadIndex,
) -> Option<RawEvent<'a>> {
    let name = thread_label.strip_prefix(COUNTER_LABEL_PREFIX)?;
    let value =
        RawEvent::new(real_thread, bar.category, name, bar.ns?, RawPhase::Whole(Body::Counter));
    Some(value.with_fields(bar.annotations.fields))
}
