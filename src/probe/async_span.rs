//! A span that belongs to no thread, and is known to the collector by a key.

use super::{registry, segment::DropCause, thread};
use crate::event::{
    args::{Arg, Encode, Key},
    clock,
    record::Kind,
    site::SiteId,
    value::Argument,
};

/// Work that lasts from [`async_span!`](crate::async_span) until this is dropped, on any thread.
///
/// The default value records nothing.
#[derive(Debug, Default)]
#[must_use = "a span ends when it is dropped; keep it with `let _span = ...`"]
pub struct AsyncSpan {
    open: Option<KeyedSpan>,
    began_in_panic: bool,
}

impl AsyncSpan {
    pub(crate) fn begin(site: SiteId, parent: Option<&Self>, args: &impl Encode) -> Self {
        let span = KeyedSpan { site, key: registry::unique_id().get() };
        let parent = parent.and_then(|parent| parent.open).map(|parent| parent.key);
        let open = span.open(Kind::AsyncBegin, parent, args).then_some(span);
        Self { open, began_in_panic: std::thread::panicking() }
    }

    /// Whether this span is being recorded, and so whether a costly argument is worth working out.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.open.is_some()
    }

    /// Adds an argument, or replaces the one with this key.
    #[inline]
    pub fn arg(&self, key: &str, value: impl Argument) {
        if let Some(span) = self.open {
            span.amend(&Arg::Field(Key::Inline(key), value.to_value()));
        }
    }
}

impl Drop for AsyncSpan {
    #[inline]
    fn drop(&mut self) {
        if let Some(span) = self.open {
            span.close(std::thread::panicking() && !self.began_in_panic, clock::ordered_ticks);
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
    #[inline]
    pub fn open(self, kind: Kind, parent: Option<u64>, args: &(impl Encode + ?Sized)) -> bool {
        let operands = [self.key, parent.unwrap_or(0)];
        thread::with_writer(self.site, DropCause::NoRing, |writer| {
            writer.event(kind, self.site, operands, args)
        })
        .unwrap_or(false)
    }

    /// Neither this nor `close` is needed between sessions: the collector forgets keyed spans.
    pub fn amend(self, args: &(impl Encode + ?Sized)) {
        if registry::is_recording() {
            thread::with_writer(self.site, DropCause::PartOfSpan, |writer| {
                writer.complete(Kind::Amend, self.site, self.key, args);
            });
        }
    }

    #[inline]
    pub fn close(self, by_panic: bool, ticks: impl FnOnce() -> u64) {
        let kind = if by_panic { Kind::Unwind } else { Kind::Close };
        if registry::is_recording()
            && thread::try_with_writer(|writer| writer.close(kind, self.site, self.key, ticks))
                .is_none()
            && let Some(pool) = registry::ring_pool()
        {
            pool.close_in_spare(kind, self.site, self.key);
        }
    }
}
