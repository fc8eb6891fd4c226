//! Counts time once where stretches of it overlap.

use std::cell::Cell;

/// The union of stretches of time, which come in order of their start.
#[derive(Default)]
pub(crate) struct TimeUnion {
    counted_until_ns: Cell<u64>,
}

impl TimeUnion {
    pub fn counted_until(ns: u64) -> Self {
        Self { counted_until_ns: ns.into() }
    }

    /// Returns how much of the stretch is new.
    pub fn add(&self, start_ns: u64, end_ns: u64) -> u64 {
        let until_ns = self.counted_until_ns.get();
        self.counted_until_ns.set(until_ns.max(end_ns));
        end_ns.saturating_sub(start_ns.max(until_ns))
    }
}
