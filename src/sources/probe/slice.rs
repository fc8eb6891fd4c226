//! A span's stay on one thread.

use std::sync::Arc;

use crate::{
    event::site::SiteId,
    model::{Body, SpanBody, StoredEvent, Thread},
};

#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub start_ns: u64,
    pub end_ns: u64,
    pub is_unfinished: bool,
}

impl Slice {
    /// It has no id and no lane, and its parent is implied.
    #[inline(always)]
    pub fn span(self) -> SpanBody {
        SpanBody {
            is_unfinished: self.is_unfinished,
            ..SpanBody::lasting(self.end_ns - self.start_ns)
        }
    }

    /// `span` is its own [`span`](Self::span), with whatever the caller has added.
    #[inline(always)]
    pub fn event<'a>(
        self,
        span: SpanBody,
        site: SiteId,
        thread: &'a Arc<Thread>,
        args: &'a [u64],
    ) -> StoredEvent<'a> {
        StoredEvent::recorded(site, thread, self.start_ns, Body::Span(span), args)
    }
}
