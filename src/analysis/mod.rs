//! Answers from a trace. They depend on the model alone, so they are the same live and from a file.

#[cfg(feature = "cli")]
pub(crate) mod compare;
pub(crate) mod crashes;
#[cfg(feature = "cli")]
pub(crate) mod explain;
#[cfg(feature = "cli")]
pub(crate) mod flame_graph;
#[cfg(feature = "cli")]
pub(crate) mod histogram;
mod nesting;
#[cfg(test)]
mod plain_spans;
pub(crate) mod summary;
mod time_union;
#[cfg(feature = "cli")]
mod tree;
