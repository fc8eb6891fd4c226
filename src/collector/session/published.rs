//! What a session and its owner share without the collector's lock.

use std::{sync::OnceLock, time::Duration};

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BufferUsage {
    pub fraction: f64,
    pub bytes: u64,
    /// With those that have been streamed out.
    pub events: u64,
}

#[derive(Default)]
pub(in crate::collector) struct Published {
    /// As it was when the collector's lock was last released.
    pub(super) usage: Mutex<BufferUsage>,
    pub(super) failure: OnceLock<String>,
    max_timeout: OnceLock<Duration>,
}

impl Published {
    pub fn usage(&self) -> BufferUsage {
        *self.usage.lock()
    }

    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    pub fn cap_timeouts(&self, max: Duration) {
        _ = self.max_timeout.set(max);
    }

    pub fn capped(&self, timeout: Duration) -> Duration {
        self.max_timeout.get().map_or(timeout, |&max| max.min(timeout))
    }
}
