//! Perfetto's SDK with its in-process backend, and buffers large enough to lose nothing.

use std::sync::{Arc, Mutex};

use perfetto_sdk::{
    pb_decoder::{PbDecoder, PbDecoderField},
    producer::{Backends, Producer, ProducerInitArgsBuilder},
    scoped_track_event,
    tracing_session::TracingSession,
    track_event::{EventContext, TrackEvent, TrackEventDebugArg},
    track_event_categories,
};

use crate::{Subject, floor::repeat, subjects::text};

track_event_categories! {
    pub mod perfetto_te_ns {
        ("bench", "", []),
    }
}

/// A `TraceConfig` with one buffer of 1 GiB and the source `track_event`, for every category.
const CONFIG: &[u8] =
    b"\x0a\x04\x08\x80\x80\x40\x12\x15\x0a\x13\x0a\x0btrack_event\x8a\x07\x03\x12\x01*";
const TRACK_EVENT_FIELD: u32 = 11;

pub fn set_up() -> Subject {
    Producer::init(
        ProducerInitArgsBuilder::new()
            .backends(Backends::IN_PROCESS)
            .shmem_size_hint_kb(32 << 10)
            .build(),
    );
    TrackEvent::init();
    perfetto_te_ns::register().unwrap();
    let mut session = TracingSession::in_process().unwrap();
    session.setup(CONFIG);
    session.start_blocking();
    Subject {
        plain: || {
            repeat(|_| {
                scoped_track_event!("bench", "span");
            });
        },
        args: || {
            repeat(|n| {
                scoped_track_event!("bench", "span", |context: &mut EventContext| {
                    context.add_debug_arg("n", TrackEventDebugArg::Uint64(n));
                    context.add_debug_arg("text", TrackEventDebugArg::String(text()));
                });
            });
        },
        delivered: Box::new(move || {
            session.stop_blocking();
            let trace = Arc::new(Mutex::new(Vec::new()));
            let shared = trace.clone();
            session.read_trace_blocking(move |bytes, _| {
                shared.lock().unwrap().extend_from_slice(bytes)
            });
            let trace = trace.lock().unwrap();
            let is_event =
                |packet| PbDecoder::new(packet).flatten().any(|field| field.0 == TRACK_EVENT_FIELD);
            let events = PbDecoder::new(&trace)
                .flatten()
                .filter(|field| matches!(field.1, PbDecoderField::Delimited(it) if is_event(it)));
            Some(events.count() as u64 / 2)
        }),
    }
}
