//! A finished trace that a server gives to whoever records, in place of a new one.
//!
//! That is how a file gets into the Performance panel without any use of the panel's internals.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::model::Trace;

pub(crate) struct Replay {
    trace: Trace,
    is_delivered: AtomicBool,
}

impl Replay {
    #[cfg(feature = "cli")]
    pub fn new(trace: Trace) -> Self {
        Self { trace, is_delivered: false.into() }
    }

    pub(super) fn deliver(&self) -> Trace {
        self.is_delivered.store(true, Relaxed);
        self.trace.clone()
    }

    /// Whether a client has stopped recording, and so is getting the trace.
    #[cfg(feature = "cli")]
    pub fn is_delivered(&self) -> bool {
        self.is_delivered.load(Relaxed)
    }
}
