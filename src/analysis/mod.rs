//! Answers from a trace. They depend on the model alone, so they are the same live and from a file.

#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod compare;
pub(crate) mod crashes;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod explain;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod flame_graph;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod histogram;
mod nesting;
#[cfg(test)]
mod plain_spans;
pub(crate) mod summary;
mod time_union;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod tree;
