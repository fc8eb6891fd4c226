//! Answers from a trace. They depend on the model alone, so they are the same live and from a file.

#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod compare;
pub(crate) mod counters;
pub(crate) mod crashes;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod explain;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod flame_graph;
pub(crate) mod forest;
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) mod histogram;
mod nesting;
mod parents_first;
#[cfg(test)]
mod plain_spans;
pub(crate) mod summary;
pub(crate) mod time_union;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod tree;
