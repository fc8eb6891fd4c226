//! The traced program's side: call sites, thread rings and the `tracing` layer.

pub(crate) mod async_span;
pub(crate) mod call_site;
pub(crate) mod declarations;
pub(crate) mod delays;
#[cfg(unix)]
mod fork;
pub(crate) mod layer;
pub(crate) mod link;
mod macros;
pub(crate) mod memory;
pub(crate) mod names;
pub(crate) mod panics;
#[cfg(all(test, target_os = "linux"))]
mod protocol_tests;
pub(crate) mod registry;
pub(crate) mod ring;
pub(crate) mod ring_pool;
pub(crate) mod segment;
#[cfg(target_os = "linux")]
mod shared_segment;
pub(crate) mod span;
pub(crate) mod thread;
pub(crate) mod thread_label;
pub(crate) mod thread_writer;
