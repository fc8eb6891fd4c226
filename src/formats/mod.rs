//! Streaming writers for traces. None holds more than a small part of its output.

pub(crate) mod json;
