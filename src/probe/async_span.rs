//! A span that belongs to no thread, and is known to the collector by a key.

use super::{registry, segment::DropCause, thread};
use crate::event::{
    args::{Arg, Encode, Key, NO_ARGS},
    record::Kind,
    site::SiteId,
    value::Argument,
};

/// Work that lasts from [`async_span!`](crate::async_span) until this is dropped, on any thread.
///
/// The default value records nothing.
#[derive(Debug, Default)]
#[must_use = "a span ends when it is dropped; keep it with `let _span = ...`"]
pub struct AsyncSpan(Option<KeyedSpan>);

impl AsyncSpan {
    pub(crate) fn begin(site: SiteId, parent: Option<&Self>, args: &impl Encode) -> Self {
        let span = KeyedSpan { site, key: registry::unique_id().get() };
        let parent = parent.and_then(|parent| parent.0).map(|parent| parent.key);
        Self(span.open(Kind::AsyncBegin, parent, args).then_some(span))
    }

    /// Whether this span is being recorded, and so whether a costly argument is worth working out.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.0.is_some()
    }

    /// Adds an argument, or replaces the one with this key.
    #[inline]
    pub fn arg(&self, key: &str, value: impl Argument) {
        if let Some(span) = self.0 {
            span.amend(&Arg::Field(Key::Inline(key), value.to_value()));
        }
    }
}

impl Drop for AsyncSpan {
    #[inline]
    fn drop(&mut self) {
        if let Some(span) = self.0 {
            span.close();
        }
    }
}

/// An async span or a `tracing` span.
#[derive(Clone, Copy, Debug)]
pub(crate) struct KeyedSpan {
    pub site: SiteId,
    pub key: u64,
}

impl KeyedSpan {
    /// Returns whether the span was written.
    pub fn open(self, kind: Kind, parent: Option<u64>, args: &(impl Encode + ?Sized)) -> bool {
        let operands = [self.key, parent.unwrap_or(0)];
        thread::with_writer(self.site, DropCause::NoRing, |writer| {
            writer.event(kind, self.site, operands, args)
        })
        .unwrap_or(false)
    }

    pub fn amend(self, args: &(impl Encode + ?Sized)) {
        self.complete(Kind::Amend, args);
    }

    pub fn close(self) {
        self.complete(Kind::Close, NO_ARGS);
    }

    fn complete(self, kind: Kind, args: &(impl Encode + ?Sized)) {
        // The collector forgets all keyed spans when the last session ends.
        if registry::is_recording() {
            thread::with_writer(self.site, DropCause::PartOfSpan, |writer| {
                writer.complete(kind, self.site, self.key, args);
            });
        }
    }
}
