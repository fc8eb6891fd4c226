//! The ways in: one folder for each, all behind [`crate::collector::Source`].

pub(crate) mod attach;
pub(crate) mod feed;
pub(crate) mod otlp;
pub(crate) mod probe;
pub(crate) mod system;
pub(crate) mod trace_event;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod watched;
