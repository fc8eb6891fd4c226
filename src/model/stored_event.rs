//! An event as sources deliver it and chunks give it back: whole, and on the trace's clock.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    annotations::Annotations,
    flow::FlowPoint,
    sample::Sample,
    span::{SpanBody, SpanId},
    thread::Thread,
    track::Track,
};
use crate::event::{memory_dump::MemoryDump, site::SiteId};

#[derive(Clone, Copy, Debug)]
pub(crate) struct StoredEvent<'a> {
    pub site: SiteId,
    pub thread: &'a Arc<Thread>,
    pub track: Track,
    pub start_ns: u64,
    pub body: Body<'a>,
    pub annotations: Annotations<'a>,
}

/// What kind of event it is, with all that only this kind has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Body<'a> {
    Span(SpanBody),
    Instant {
        /// The async span that it happened in, if its source names one.
        parent: Option<SpanId>,
    },
    /// Each field is a series.
    Counter,
    ClockSync,
    MemoryDump(#[serde(borrow)] PackedDump<'a>),
    FlowPoint(FlowPoint),
    /// A JSON event of a phase that the model has no type for. Only JSON can hold it.
    Unmodelled {
        phase: char,
    },
    /// A browser's JSON event whose content the model holds elsewhere, as samples or as a label.
    /// It is only ever written as its original text.
    OriginalOnly,
    /// A chunk keeps the frames beside its words, so this one is never serialised.
    #[serde(skip)]
    Sample(Sample<'a>),
}

impl Body<'_> {
    pub const INSTANT: Self = Self::Instant { parent: None };

    #[inline]
    pub fn duration_ns(&self) -> u64 {
        if let Self::Span(span) = self { span.duration_ns } else { 0 }
    }
}

impl<'a> StoredEvent<'a> {
    /// Whether it is a poll, and no flow begins or ends at it.
    pub fn is_bare_poll(&self) -> bool {
        matches!(self.body, Body::Span(span) if span.is_poll)
            && self.annotations.flow_ids().next().is_none()
    }

    /// An event on its thread's own track, or on a counter's, with arguments as a probe has them.
    #[inline(always)]
    pub fn recorded(
        site: SiteId,
        thread: &'a Arc<Thread>,
        start_ns: u64,
        body: Body<'a>,
        args: &'a [u64],
    ) -> Self {
        let track = if matches!(body, Body::Counter) { Track::Counter } else { Track::Thread };
        Self { site, thread, track, start_ns, body, annotations: Annotations::Recorded(args) }
    }

    pub fn end_ns(&self) -> u64 {
        self.start_ns.saturating_add(self.body.duration_ns())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PackedDump<'a>(&'a [u8]);

impl<'a> PackedDump<'a> {
    pub fn new(dump: &MemoryDump, storage: &'a mut Vec<u8>) -> Self {
        // Encoding plain data into memory cannot fail.
        *storage = postcard::to_allocvec(dump).unwrap_or_default();
        Self(storage)
    }

    pub fn unpack(self) -> Option<MemoryDump> {
        postcard::from_bytes(self.0).ok()
    }
}
