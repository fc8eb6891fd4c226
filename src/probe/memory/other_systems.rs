//! Outside Linux, a dump holds the providers and the counting allocator alone.

use std::io::{ErrorKind::Unsupported, Result};

use crate::event::memory_dump::{Allocator, Region, Totals};

pub(super) fn totals(_: &str) -> Result<Totals> {
    Err(Unsupported.into())
}

pub(super) fn regions(_: &str) -> Result<Vec<Region>> {
    Err(Unsupported.into())
}

pub(super) fn malloc_usage() -> Option<Allocator> {
    None
}

pub(crate) fn trim_heap() {}
