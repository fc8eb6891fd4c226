//! What the readers and the writers of a file format must agree on.

pub(crate) mod json;
pub(crate) mod perfetto;
