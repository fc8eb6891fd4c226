//! What the phases of Trace Event JSON mean. Perfetto's legacy events have the same ones.

use super::{Rejection, raw_event::RawPhase};
use crate::model::{self, Binding, Body, FlowPoint, FlowStep, SpanBody, Track, WorkId};

/// The parts of an event that its phase may need.
pub(super) struct PhaseMembers<'a> {
    pub name: &'a str,
    /// A hash of its id, with its category and all else that the id is unique within.
    pub id: Option<u64>,
    pub duration_ns: Option<u64>,
    /// The track that it is on if it is an instant.
    pub instant_track: Track,
    /// Otherwise the end of a flow binds to the next span.
    pub binds_to_enclosing: bool,
}

pub(super) fn interpret(
    letter: char,
    members: &PhaseMembers,
) -> Result<(RawPhase, Track), Rejection> {
    let id = || members.id.ok_or("it has no \"id\"");
    // These ids mean nothing without the name.
    let named_id = || id().map(|id| model::hash((id, members.name)));
    let on_async = |phase, id| Ok((phase, Track::Async(Some(WorkId::from_bits(id)))));
    let flow = |step, binding| {
        let point = FlowPoint { flow: named_id()?, step, binding };
        Ok((RawPhase::Whole(Body::FlowPoint(point)), Track::Thread))
    };
    let instant = RawPhase::Whole(Body::INSTANT);
    match letter {
        'X' => {
            let span =
                members.duration_ns.map(|ns| RawPhase::Whole(Body::Span(SpanBody::lasting(ns))));
            Ok((span.unwrap_or(RawPhase::Endless), Track::Thread))
        }
        'B' => Ok((RawPhase::Begin, Track::Thread)),
        'E' => Ok((RawPhase::End, Track::Thread)),
        'I' | 'i' | 'R' => Ok((instant, members.instant_track)),
        'C' => Ok((RawPhase::Whole(Body::Counter), Track::Counter)),
        'c' => Ok((RawPhase::Whole(Body::ClockSync), Track::Thread)),
        'b' => on_async(RawPhase::Begin, id()?),
        'n' => on_async(instant, id()?),
        'e' => on_async(RawPhase::End, id()?),
        'S' => on_async(RawPhase::Begin, named_id()?),
        'T' | 'p' => on_async(instant, named_id()?),
        'F' => on_async(RawPhase::End, named_id()?),
        's' => flow(FlowStep::Start, Binding::Enclosing),
        't' => flow(FlowStep::Middle, Binding::Enclosing),
        'f' if members.binds_to_enclosing => flow(FlowStep::End, Binding::Enclosing),
        'f' => flow(FlowStep::End, Binding::Next),
        phase => Ok((RawPhase::Whole(Body::Unmodelled { phase }), Track::Thread)),
    }
}

/// The point of a flow that a span or an instant names itself.
pub(super) fn own_flow(flow: u64, flows_in: bool, flows_out: bool) -> Option<FlowPoint> {
    let step = match (flows_in, flows_out) {
        (false, true) => FlowStep::Start,
        (true, true) => FlowStep::Middle,
        (true, false) => FlowStep::End,
        (false, false) => return None,
    };
    Some(FlowPoint { flow, step, binding: Binding::Previous })
}
