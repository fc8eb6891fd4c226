//! The ways in: one for each kind of producer, all behind [`crate::collector::Source`].

pub(crate) mod attach;
pub(crate) mod feed;
mod lanes;
pub(crate) mod otlp;
#[cfg(target_os = "linux")]
pub(crate) mod pid_namespace;
pub(crate) mod probe;
#[cfg(target_os = "linux")]
pub(crate) mod proc_mount;
#[cfg(all(any(feature = "cli", feature = "sampling"), target_os = "linux"))]
mod process_exit;
#[cfg(target_os = "linux")]
mod process_family;
#[cfg(target_os = "linux")]
mod process_status;
#[cfg(target_os = "linux")]
pub(crate) mod process_usage;
pub(crate) mod script;
pub(crate) mod system;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod watched;
