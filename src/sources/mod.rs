//! The ways in: one folder for each, all behind [`crate::collector::Source`].

pub(crate) mod probe;
