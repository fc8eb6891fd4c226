//! What the standard library lacks for ranges.

use std::ops::Range;

/// The shortest range that holds both.
#[inline]
pub(crate) fn hull<T: Ord + Copy>(first: &Range<T>, second: &Range<T>) -> Range<T> {
    first.start.min(second.start)..first.end.max(second.end)
}
