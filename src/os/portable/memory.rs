//! Outside Linux, a dump holds the providers and the counting allocator alone.

use std::io::{ErrorKind::Unsupported, Result};

use super::{Region, Totals};

pub(crate) fn totals(_: &str) -> Result<Totals> {
    Err(Unsupported.into())
}

pub(crate) fn regions(_: &str) -> Result<Vec<Region>> {
    Err(Unsupported.into())
}

pub(crate) fn malloc_bytes() -> Option<u64> {
    None
}

pub(crate) fn keep_heap_compact() {}

pub(crate) fn trim_heap() {}
