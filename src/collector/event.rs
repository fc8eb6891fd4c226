//! An event as sources deliver it and buffers give it back: whole, and on the common clock.

use std::sync::{Arc, Mutex, PoisonError};

use crate::event::site::SiteId;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Event<'a> {
    pub site: SiteId,
    /// For an async span, the thread that it began on.
    pub thread: &'a Arc<Thread>,
    pub start_ns: u64,
    pub shape: Shape,
    /// Encoded as in [`crate::event::args`], and not checked until they are decoded.
    pub args: &'a [u64],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    /// It lies in its lane if it has one, and otherwise on its thread. In either place spans
    /// nest strictly: no two begin or end in the same nanosecond.
    Span {
        duration_ns: u64,
        /// How much of it the spans directly inside it took.
        children_ns: u64,
        lane: Option<Lane>,
        /// It is one entry of a span that also has its whole life in a lane.
        is_poll: bool,
        unfinished: bool,
    },
    Instant,
    /// Its value is its only field.
    Counter,
    ClockSync,
    /// In place of arguments it has a [packed](crate::event::packed) dump.
    MemoryDump,
}

impl Shape {
    /// A finished span on its thread, with nothing inside it.
    #[inline(always)]
    pub fn leaf(duration_ns: u64) -> Self {
        Self::Span { duration_ns, children_ns: 0, lane: None, is_poll: false, unfinished: false }
    }
}

/// A row for spans that belong to no thread. See [`Lanes`](super::Lanes).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lane {
    pub index: u32,
    /// Shared by the spans that nest in one another there, and by no others nearby in time.
    pub family: u32,
}

impl Event<'_> {
    pub fn end_ns(&self) -> u64 {
        match self.shape {
            Shape::Span { duration_ns, .. } => self.start_ns.saturating_add(duration_ns),
            _ => self.start_ns,
        }
    }
}

/// A thread's label. The chunks that mention it keep it alive, so wrapping cannot lose it and
/// threads long gone take no memory.
#[derive(Debug)]
pub(crate) struct Thread {
    pub tid: u32,
    name: Mutex<String>,
}

impl Thread {
    pub fn new(tid: u32, name: &str) -> Arc<Self> {
        Arc::new(Self { tid, name: Mutex::new(name.into()) })
    }

    /// Empty if the thread has none.
    pub fn name(&self) -> String {
        self.name.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn rename(&self, name: &str) {
        *self.name.lock().unwrap_or_else(PoisonError::into_inner) = name.into();
    }
}
