//! What a trace is, whether a session recorded it or a file held it.
//!
//! A [`Trace`] keeps each producer's events in [`Chunk`]s, as [`StoredEvent`]s. Writers and analyses
//! read them as [`Event`]s, whose names are looked up and whose arguments are filtered.

#[cfg_attr(not(sampler), allow(dead_code))]
pub(crate) mod allocation;
mod annotations;
mod chunk;
mod chunk_pages;
mod clock;
mod event;
#[cfg(test)]
pub(crate) mod example;
mod flow;
pub(crate) mod frame_origin;
pub(crate) mod frame_role;
mod lanes;
mod loss;
pub(crate) mod memory;
mod notice;
mod otel;
pub(crate) mod overall;
pub(crate) mod page;
mod range;
mod sample;
mod span;
mod stored_event;
pub(crate) mod suite;
mod thread;
mod time_union;
mod trace;
mod track;
mod value;

pub(crate) use self::{
    annotations::{Annotations, Fields, ImportedAnnotations, ThreadTime},
    chunk::{Chunk, MAX_CHUNK_WORDS, MAX_EVENT_WORDS, sealed_bytes},
    clock::Clock,
    event::{Event, VALUE_KEY, is_error_level, is_name_of},
    flow::{Binding, FlowPoint, FlowStep},
    frame_origin::FrameOrigin,
    frame_role::FrameRole,
    lanes::Lanes,
    loss::{Loss, LossCause},
    notice::add_notice,
    otel::{
        OTEL_CATEGORY, OTEL_KIND_KEY, OTEL_SCOPE_KEY, OTEL_SPAN_ID_KEY, OTEL_STATUS_KEY,
        OTEL_TRACE_ID_KEY, OtelIds, is_failed_status,
    },
    range::hull,
    sample::{Frame, FrameId, Sample, SampleState, Weight},
    span::{ROUNDING_NS, SpanBody, SpanId},
    stored_event::{Body, PackedDump, StoredEvent},
    thread::{
        Label, PROCESS_CPU_KEY, PROCESS_PREEMPTED_KEY, PROCESSES_PID, Process, SERVER_NAME,
        SharedLabel, TID_LIMIT, Thread, ThreadId,
    },
    time_union::TimeUnion,
    trace::{
        Bookmark, EventOrder, Parts, ProducerEvents, ProducerId, ProducerKind, Redaction, Trace,
    },
    track::{Lane, Track, WorkId},
    value::Value,
};

/// Makes one id of several, the same in every run of this build. A file may hold such an id only
/// if it also holds all that refers to it.
///
/// Types play no part in it, so keys of different shapes that share a table each need a tag.
pub(crate) fn hash(value: impl std::hash::Hash) -> u64 {
    std::hash::BuildHasher::hash_one(&foldhash::quality::FixedState::default(), value)
}

/// For an id that must agree between files, whichever release and machine wrote them. It is XXH64,
/// with a seed of zero, of the parts end to end.
pub(crate) fn stable_hash(parts: &[&[u8]]) -> u64 {
    use std::hash::Hasher;

    let mut hasher = twox_hash::XxHash64::with_seed(0);
    for part in parts {
        hasher.write(part);
    }
    hasher.finish()
}
