//! Answers from a trace. They depend on the model alone, so they are the same live and from a file.

pub(crate) mod summary;
mod sweep;
#[cfg(test)]
mod sweep_tests;
