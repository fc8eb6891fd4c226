//! What an event is: its arguments, its binary record, its call site, its clock and its category.

pub(crate) mod allocations;
pub(crate) mod args;
pub(crate) mod catalog;
pub(crate) mod category_filter;
pub(crate) mod clock;
pub(crate) mod demand;
pub(crate) mod endings;
#[allow(dead_code, reason = "the library that samples heaps uses the rest")]
pub(crate) mod heap_ring;
pub(crate) mod memory_dump;
pub(crate) mod packed;
pub(crate) mod record;
pub(crate) mod site;
pub(crate) mod value;
