//! What the readers and the writers of a file format must agree on.

pub(crate) mod fxt;
pub(crate) mod json;
pub(crate) mod manifest;
pub(crate) mod marks;
pub(crate) mod perfetto;
pub(crate) mod remarks;
pub(crate) mod text;
pub(crate) mod wire;
