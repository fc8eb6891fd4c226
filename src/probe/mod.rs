//! The traced program's side: call sites, thread rings and the `tracing` layer.

pub(crate) mod async_span;
pub(crate) mod call_site;
pub(crate) mod declarations;
pub(crate) mod delays;
mod fork;
pub(crate) mod layer;
pub(crate) mod link;
mod macros;
pub(crate) mod memory;
pub(crate) mod names;
pub(crate) mod panics;
#[cfg(all(test, linux_back_end))]
mod protocol_tests;
pub(crate) mod registry;
pub(crate) mod ring;
pub(crate) mod ring_pool;
pub(crate) mod segment;
pub(crate) mod span;
pub(crate) mod thread;
pub(crate) mod thread_label;
pub(crate) mod thread_writer;
