//! Answers from a trace. Each is a loop over its [`Table`](crate::table::Table), so they are the same
//! live and from a file.

pub(crate) mod allocations;
#[cfg(feature = "cli")]
pub(crate) mod baseline;
#[cfg(feature = "cli")]
pub(crate) mod compare;
pub(crate) mod counters;
#[cfg(feature = "cli")]
pub(crate) mod explain;
pub(crate) mod flame_graph;
pub(crate) mod own_code;
#[cfg(test)]
pub(crate) mod plain_spans;
pub(crate) mod select;
pub(crate) mod summary;
