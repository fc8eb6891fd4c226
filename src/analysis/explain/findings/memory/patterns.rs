//! Tells a leak, a spike and churn apart, by how each line's live bytes went.
//!
//! A leak grows for as long as its process works. That is measured in requests where there are any, and otherwise in
//! the short-lived memory of the other lines, so a start-up cannot feign one, nor an idle end hide one. A line that
//! outlasts that work is measured by time instead.

use std::ops::Range;

use foldhash::HashMap;

use super::lines::{AllocatingLine, LineBlock};
use crate::{
    analysis::{
        allocations::HeapBytes,
        explain::findings::{Problem, is_at_least},
    },
    table::ProcessHeap,
};

pub(super) const MIN_LEAK_BYTES: u64 = 200_000;
/// Tools and interpreters keep most of what they read until they exit, and their user cannot change that.
pub(super) const MIN_INSTALLED_LEAK_BYTES: u64 = 10_000_000;
const MIN_LEAK_SAMPLES: usize = 5;
/// A leak rises by this share of itself in three quarters of the work, at least.
const MIN_RISE_PERCENT: u64 = 5;
/// A program frees what it has leaked within this time of its end, or within a tenth of its life.
const TEARDOWN_NS: u64 = 300_000_000;
/// Memory that grew for less time than this may have been loaded, or be a spike.
const LONG_GROWTH_NS: u64 = 1_000_000_000;
/// Fewer steps than this are no measure of work.
const MIN_STEPS: usize = 20;
const MIN_SPIKE_BYTES: u64 = 10_000_000;
const MIN_SPIKE_PERCENT_OF_PEAK: u64 = 33;
/// V8 lets more garbage lie the more it has collected. Each pair has the most that may be garbage, in bytes and in
/// percent of all that its line allocated.
const GARBAGE_LIMITS: [(u64, u64); 3] = [(35_000_000, 100), (120_000_000, 66), (200_000_000, 25)];
/// V8 does not look for garbage among its old objects until they have grown by more than this.
const UNCOLLECTED_OLD_BYTES: u64 = 10_000_000;
/// V8 charges the code that it compiles to the function that has grown hot, and that may come to this much.
const COMPILED_CODE_BYTES: u64 = 500_000;
const MIN_CHURN_BYTES: u64 = 10_000_000;
const MIN_CHURN_BYTES_IN_A_SECOND: u64 = 1_000_000;
const MIN_CHURN_PERCENT_OF_ALL: u64 = 20;

/// The times by which a process had begun its work, and had done each quarter of it.
type Quarters = [u64; 5];

/// Each step is a time and an amount of work.
pub(super) fn quarters(mut steps: Vec<(u64, u64)>) -> Option<Quarters> {
    if steps.len() < MIN_STEPS {
        return None;
    }
    steps.sort_unstable();
    let mut done = 0_u128;
    let sums: Vec<_> = steps
        .iter()
        .map(|&(_, work)| {
            done += u128::from(work);
            done
        })
        .collect();
    // The last of the work may overlap the teardown.
    Some(
        [0, 25, 50, 75, 98]
            .map(|percent| steps[sums.partition_point(|&sum| sum * 100 < done * percent)].0),
    )
}

pub(super) fn short_lived_beside(
    line: &AllocatingLine,
    lines: &[AllocatingLine],
    heap: &ProcessHeap,
) -> Vec<(u64, u64)> {
    let is_work = |other: &&AllocatingLine| {
        !std::ptr::eq(*other, line) && !other.is_import && spike(other, heap).is_none()
    };
    let blocks = lines.iter().filter(is_work).flat_map(|other| &other.blocks);
    blocks.filter(|block| block.freed_ns.is_some()).map(|block| (block.ns, block.bytes)).collect()
}

/// `run_ns` is from its process's first own allocation to the end of the trace.
pub(super) fn leak(
    line: &AllocatingLine,
    heap: &ProcessHeap,
    min_bytes: u64,
    run_ns: &Range<u64>,
    work: impl FnOnce() -> Option<Quarters>,
) -> Option<Problem> {
    let life_ns = heap.last_ns - heap.first_ns;
    let teardown_ns = heap.last_ns.saturating_sub(TEARDOWN_NS.max(life_ns / 10));
    let last_allocation_ns = line.blocks.last()?.ns;
    let bytes = line.live_at(last_allocation_ns).max(line.bytes.live.bytes);
    let is_kept = is_at_least(80, line.live_at(teardown_ns.max(last_allocation_ns)), bytes);
    if bytes < min_bytes || line.blocks.len() < MIN_LEAK_SAMPLES || !is_kept {
        return None;
    }
    let is_freed = line.bytes.live.bytes < bytes / 2;
    if may_be_garbage(line, is_freed) {
        return None;
    }
    let by_work = work();
    let first_ns = line.blocks[0].ns;
    let growth_ns = last_allocation_ns - first_ns;
    let fills_short_run = !is_freed
        && is_at_least(30, growth_ns, last_allocation_ns - run_ns.start)
        && run_ns.end.saturating_sub(last_allocation_ns) <= growth_ns.max(TEARDOWN_NS);
    let outlasts_work = by_work.is_none_or(|[.., end_ns]| last_allocation_ns >= end_ns);
    let by_time = (outlasts_work && (growth_ns >= LONG_GROWTH_NS || fills_short_run))
        .then(|| [0, 1, 2, 3, 4].map(|quarter| first_ns + growth_ns / 4 * quarter));
    let rises_through = |times: Quarters| {
        let live = times.map(|ns| line.live_at(ns));
        let rises = live
            .windows(2)
            .filter(|pair| is_at_least(MIN_RISE_PERCENT, pair[1].saturating_sub(pair[0]), bytes));
        // What is in use while requests overlap rises and falls. A leak hardly falls.
        rises.count() >= 3 && live.windows(2).all(|pair| is_at_least(90, pair[1], pair[0]))
    };
    let is_leak = by_work.into_iter().chain(by_time).any(rises_through);
    let bytes =
        if is_at_least(80, line.bytes.live.bytes, bytes) { line.bytes.live.bytes } else { bytes };
    is_leak.then_some(Problem::Leak { bytes, callers: Vec::new(), is_freed_at_exit: is_freed })
}

pub(super) fn spike(line: &AllocatingLine, heap: &ProcessHeap) -> Option<Problem> {
    let HeapBytes { allocated, live, at_peak: bytes } = line.bytes;
    if bytes < MIN_SPIKE_BYTES || !is_at_least(MIN_SPIKE_PERCENT_OF_PEAK, bytes, heap.peak_bytes) {
        return None;
    }
    let may_be_garbage = is_at_least(50, line.collected_bytes, allocated.bytes)
        && GARBAGE_LIMITS.iter().any(|&(most_bytes, percent)| {
            bytes < most_bytes && bytes <= allocated.bytes.div_ceil(100).saturating_mul(percent)
        });
    (live.bytes <= bytes / 2 && !may_be_garbage)
        .then_some(Problem::Spike { bytes, callers: Vec::new() })
}

/// One loop churns in several lines and closures, so a function's are added up, and the largest stands for them.
pub(super) fn churn<'a>(
    lines: &'a [AllocatingLine],
    heap: &ProcessHeap,
) -> Vec<(&'a AllocatingLine, Problem)> {
    let freed_bytes = |line: &AllocatingLine| line.bytes.allocated.bytes - line.bytes.live.bytes;
    // Garbage that waits to be collected is not held.
    let is_let_go = |line: &AllocatingLine| {
        freed_bytes(line) / 4 >= line.bytes.at_peak
            || is_at_least(50, line.collected_bytes, freed_bytes(line))
                && spike(line, heap).is_none()
    };
    let mut by_function = HashMap::<_, (&AllocatingLine, u64)>::default();
    for line in lines.iter().filter(|line| !line.is_import && is_let_go(line)) {
        // Functions without a name, such as `<lambda>`, are told apart by where they begin.
        let name = line.frame.named_function();
        let function =
            (name, &line.frame.file, name.starts_with(['<', '(']).then_some(line.frame.line));
        let (largest, bytes) = by_function.entry(function).or_insert((line, 0));
        *largest = std::cmp::max_by_key(*largest, line, |line| freed_bytes(line));
        *bytes = bytes.saturating_add(freed_bytes(line));
    }
    let own_bytes =
        lines.iter().map(|line| line.bytes.allocated.bytes).fold(0, u64::saturating_add);
    let life_seconds = (heap.last_ns - heap.first_ns) / 1_000_000_000;
    let min_bytes = MIN_CHURN_BYTES.max(MIN_CHURN_BYTES_IN_A_SECOND.saturating_mul(life_seconds));
    by_function
        .into_values()
        .filter(|&(_, bytes)| {
            bytes >= min_bytes && is_at_least(MIN_CHURN_PERCENT_OF_ALL, bytes, own_bytes)
        })
        .map(|(line, bytes)| (line, Problem::Churn { bytes, callers: Vec::new() }))
        .collect()
}

/// V8 collects ever more seldom, so garbage rises too. But much of a leak is from the first half of its line's blocks,
/// and older than something that has been collected.
fn may_be_garbage(line: &AllocatingLine, is_freed_at_exit: bool) -> bool {
    let end_ns = line.blocks[line.blocks.len() - 1].ns;
    let half_ns = line.blocks[line.blocks.len() / 2].ns;
    let is_collected = |block: &&LineBlock| block.freed_ns.is_some_and(|ns| ns <= end_ns);
    let collected_ns = line.blocks.iter().rfind(is_collected).map_or(0, |block| block.ns);
    let old = line
        .blocks
        .iter()
        .filter(|block| block.ns < collected_ns.min(half_ns) && !is_collected(block));
    let (old_bytes, bytes) =
        (old.map(|block| block.bytes).fold(0, u64::saturating_add), line.live_at(end_ns));
    // Where hardly anything was collected, the table has decided whether the rest was kept.
    let is_garbage = match is_at_least(80, bytes, line.bytes.allocated.bytes) {
        true => is_freed_at_exit,
        false => {
            !is_at_least(25, old_bytes, bytes) || is_freed_at_exit && bytes < UNCOLLECTED_OLD_BYTES
        }
    };
    line.collected_bytes > 0 && (is_garbage || bytes < COMPILED_CODE_BYTES)
}
