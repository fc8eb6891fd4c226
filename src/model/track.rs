//! What an event belongs to.

use serde::{Deserialize, Serialize};

use super::span::SpanId;

/// Every event also has a thread. A track is that thread's, or its process's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Track {
    #[default]
    Thread,
    /// Work that no one thread does. The event's thread is the one where the work began.
    ///
    /// Spans that share a [`WorkId`] nest as those of a thread do. A span without one has no parent
    /// unless it names one.
    Async(Option<WorkId>),
    Counter,
    /// The thread's stack samples.
    Stacks,
    /// Whether the thread was running, preempted or asleep.
    ThreadState,
    /// An instant that concerns the whole process.
    Process,
    /// An instant that concerns the whole trace.
    Global,
}

/// An async id or a track of another tool. Like a [`SpanId`], it has 53 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct WorkId(u64);

impl WorkId {
    pub fn from_bits(bits: u64) -> Self {
        Self(bits % (1 << SpanId::BITS))
    }

    pub fn get(self) -> u64 {
        self.0
    }
}

/// A row of a process, in which spans are drawn apart from any thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lane {
    pub index: u32,
    /// Shared by the spans that nest in one another there, and by no others nearby in time.
    pub family: u32,
}
