//! Answers from a trace. They depend on the model alone, so they are the same live and from a file.

#[cfg(feature = "cli")]
pub(crate) mod compare;
pub(crate) mod counters;
pub(crate) mod crashes;
#[cfg(feature = "cli")]
pub(crate) mod explain;
#[cfg(feature = "cli")]
pub(crate) mod flame_graph;
pub(crate) mod forest;
#[cfg(feature = "cli")]
pub(crate) mod histogram;
mod nesting;
mod parents_first;
#[cfg(test)]
mod plain_spans;
pub(crate) mod summary;
pub(crate) mod time_union;
#[cfg(feature = "cli")]
mod tree;
