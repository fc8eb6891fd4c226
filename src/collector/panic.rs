//! Keeps a bug in one piece of work from ending the thread that does it.

use std::panic::{self, AssertUnwindSafe};

/// A panic that was caught. It is displayed as its message.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Panic(String);

pub(crate) fn catch_panic<R>(work: impl FnOnce() -> R) -> Result<R, Panic> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or_else(|| payload.downcast_ref::<&str>().copied());
        Panic(message.unwrap_or("a panic").into())
    })
}
