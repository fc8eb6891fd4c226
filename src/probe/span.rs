//! A span on one thread, and the arrows between such spans.

use std::{marker::PhantomData, num::NonZeroU64};

use super::{registry, segment::DropCause, thread, thread_writer::OpenSpan};
use crate::event::{
    args::{Arg, Key},
    value::Argument,
};

/// A slice of this thread's time, from [`span!`](crate::span) until it is dropped.
///
/// It cannot move to another thread; across an `.await`, use an [`AsyncSpan`](crate::AsyncSpan).
/// The default value records nothing.
#[derive(Debug, Default)]
#[must_use = "a span ends when it is dropped; keep it with `let _span = ...`"]
pub struct Span {
    pub(super) open: Option<OpenSpan>,
    stays_on_its_thread: PhantomData<*const ()>,
}

/// The start of an arrow from one span to another, usually on another thread.
///
/// Send it along with the work. The default value draws nothing.
///
/// ```
/// let enqueue = cdp_trace::span!("jobs", "enqueue");
/// let flow = enqueue.start_flow();
/// std::thread::spawn(move || {
///     let run = cdp_trace::span!("jobs", "run");
///     run.end_flow(flow);
/// });
/// ```
#[derive(Debug, Default)]
#[must_use = "an arrow is drawn only if the flow is passed to `Span::end_flow`"]
pub struct Flow(Option<NonZeroU64>);

impl Span {
    #[inline(always)]
    pub(crate) fn new(open: Option<OpenSpan>) -> Self {
        Self { open, stays_on_its_thread: PhantomData }
    }

    /// Whether this span is being recorded, and so whether a costly argument is worth working out.
    #[inline]
    pub fn is_recording(&self) -> bool {
        self.open.is_some()
    }

    /// Adds an argument, or replaces the one with this key.
    ///
    /// ```
    /// let span = cdp_trace::span!("db", "query");
    /// span.arg("rows", 3);
    /// ```
    #[inline]
    pub fn arg(&self, key: &str, value: impl Argument) {
        if let Some(open) = self.open {
            amend(open, Arg::Field(Key::Inline(key), value.to_value()));
        }
    }

    /// Starts an arrow at this span.
    #[inline]
    pub fn start_flow(&self) -> Flow {
        Flow(self.open.map(|open| {
            let id = registry::unique_id();
            amend(open, Arg::Flow(id.get()));
            id
        }))
    }

    /// Ends an arrow at this span.
    #[inline]
    pub fn end_flow(&self, flow: Flow) {
        if let (Some(open), Some(id)) = (self.open, flow.0) {
            amend(open, Arg::Flow(id.get()));
        }
    }
}

fn amend(open: OpenSpan, arg: Arg) {
    thread::with_writer(open.site, DropCause::PartOfSpan, |writer| writer.amend(open, &arg));
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(open) = &self.open {
            end(open);
        }
    }
}

/// Out of line, so that what is left of `drop` is small enough to vanish for a span that is off.
#[inline(never)]
fn end(&open: &OpenSpan) {
    thread::with_writer(open.site, DropCause::PartOfSpan, |writer| writer.end(open));
}
