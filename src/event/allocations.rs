//! The names under which a probe counts allocations. [`crate::model`] has the rest of the category's events.

/// A session gets allocations only if it names this category.
pub(crate) const ALLOCATIONS: &str = "disabled-by-default-allocations";

/// An instant. It has what its thread allocated since its last event, and so lies in the span that did that.
pub(crate) const COUNT: &str = "allocation.count";
pub(crate) const BLOCKS_KEY: &str = "blocks";
pub(crate) const BYTES_KEY: &str = "bytes";
