//! Outside Linux, a dump holds the providers and the counting allocator alone.

use std::io::{ErrorKind::Unsupported, Result};

use crate::event::memory_dump::{Allocator, Region, Totals};

pub(super) fn totals() -> Result<Totals> {
    Err(Unsupported.into())
}

pub(super) fn regions() -> Result<Vec<Region>> {
    Err(Unsupported.into())
}

pub(super) fn malloc_usage() -> Option<Allocator> {
    None
}

pub(crate) fn trim_heap() {}
