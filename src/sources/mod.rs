//! The ways in: one folder for each, all behind [`crate::collector::Source`].

pub(crate) mod attach;
pub(crate) mod feed;
pub(crate) mod otlp;
pub(crate) mod probe;
#[cfg(all(any(feature = "cli", feature = "sampling"), target_os = "linux"))]
mod process_status;
pub(crate) mod system;
pub(crate) mod trace_event;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod watched;
