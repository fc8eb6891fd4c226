//! The ways in: one folder for each, all behind [`crate::collector::Source`].

pub(crate) mod attach;
pub(crate) mod feed;
pub(crate) mod otlp;
pub(crate) mod probe;
pub(crate) mod trace_event;
