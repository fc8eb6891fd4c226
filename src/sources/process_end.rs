//! Waits for a process to end, whether or not it is our child.

use std::{future, process::ExitStatus};

use crate::os::exit::ExitWatch;

/// The future never ends if the process cannot be watched. It gives the status if the system tells it.
pub(super) fn wait(pid: u32) -> impl Future<Output = Option<ExitStatus>> {
    let watch = ExitWatch::open(pid);
    async move {
        match watch {
            Some(watch) if watch.ended().await.is_ok() => watch.status(),
            _ => future::pending().await,
        }
    }
}
