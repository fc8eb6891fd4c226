//! Frees large values on a thread of their own.
//!
//! Unmapping a buffer or closing an unlinked file can take a second for each gigabyte. The server
//! would answer nobody meanwhile, and the collector would let rings overflow.

use std::thread;

use tokio::sync::Notify;

/// Signals that much memory may have been freed, so that a daemon can give it back to the system.
pub(crate) static FREED: Notify = Notify::const_new();

/// If no thread can be started, the value is dropped here.
pub(crate) fn drop_in_background(value: impl Send + 'static) {
    _ = thread::Builder::new().name("cdp-trace-free".into()).spawn(|| {
        drop(value);
        FREED.notify_one();
    });
}

/// Holds a value for a future, which may be dropped at any await.
pub(crate) struct DroppedInBackground<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> DroppedInBackground<T> {
    pub fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub fn get(&self) -> &T {
        self.0.as_ref().expect("the value is taken only with its holder")
    }

    pub fn into_inner(mut self) -> T {
        self.0.take().expect("the value is taken only with its holder")
    }
}

impl<T: Send + 'static> Drop for DroppedInBackground<T> {
    fn drop(&mut self) {
        if let Some(value) = self.0.take() {
            drop_in_background(value);
        }
    }
}
