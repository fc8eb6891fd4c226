//! The traced program's side: call sites, thread rings and the `tracing` layer.

pub(crate) mod async_span;
pub(crate) mod call_site;
pub(crate) mod delays;
pub(crate) mod layer;
mod macros;
pub(crate) mod memory;
pub(crate) mod names;
pub(crate) mod registry;
pub(crate) mod ring;
pub(crate) mod ring_pool;
pub(crate) mod segment;
pub(crate) mod span;
pub(crate) mod thread;
pub(crate) mod thread_writer;
