//! Counts time once where stretches of it overlap.

use bytemuck::{Pod, Zeroable};

/// The union of stretches of time, which come in order of their start.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct TimeUnion {
    counted_until_ns: u64,
}

impl TimeUnion {
    /// Returns how much of the stretch is new.
    #[inline]
    pub fn add(&mut self, start_ns: u64, end_ns: u64) -> u64 {
        let new_ns = end_ns.saturating_sub(start_ns.max(self.counted_until_ns));
        self.counted_until_ns = self.counted_until_ns.max(end_ns);
        new_ns
    }
}
