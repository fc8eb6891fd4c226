//! What a table knows of heaps beside its rows: the stacks of allocations, and each process's totals.

use std::{iter, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{Row, RowKind, Rows, TableThread, left_over};
use crate::model::{
    Frame,
    allocation::{Allocation, AllocationCall, Heap},
};

/// A file may have a stack that is its own caller.
const MAX_DEPTH: usize = 4096;
/// No sampler's interval is shorter.
const LEAST_INTERVAL_BYTES: u64 = 2 << 10;

/// An estimate of some bytes, from samples.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct ByteEstimate {
    pub bytes: u64,
    variance: f64,
}

impl ByteEstimate {
    pub fn exactly(bytes: u64) -> Self {
        Self { bytes, variance: 0.0 }
    }

    pub fn of(allocation: &Allocation) -> Self {
        let variance =
            allocation.bytes as f64 * allocation.bytes.saturating_sub(allocation.size) as f64;
        Self { bytes: allocation.bytes, variance }
    }

    pub fn add(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.variance += other.variance;
    }

    /// `earlier` is what a running sum was before it became this.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            bytes: self.bytes - earlier.bytes,
            variance: (self.variance - earlier.variance).max(0.0),
        }
    }

    /// The truth is above this less than once in twenty. Even where no sample fell, three intervals may have passed.
    pub fn greatest(self, interval_bytes: u64) -> u64 {
        let error = 2.0 * self.variance.sqrt() + 3.0 * interval_bytes as f64;
        self.bytes.saturating_add(error as u64)
    }
}

/// One process's heap.
#[derive(Clone, Copy, Default)]
pub(crate) struct ProcessHeap {
    pub sight: Heap,
    pub allocated: ByteEstimate,
    pub live: ByteEstimate,
    /// When most of it was live, and how much that was.
    pub peak_ns: u64,
    pub peak_bytes: u64,
    /// The times of its first allocation, and of its last allocation or free.
    pub first_ns: u64,
    pub last_ns: u64,
    /// The longest interval between two of its samples.
    pub interval_bytes: u64,
    /// The bytes that may belong to any of its spans that name no thread.
    pub loose_bytes: u64,
}

#[derive(Default)]
pub(super) struct Allocations {
    pub frames: HashMap<u64, Arc<Frame>>,
    pub calls: HashMap<u64, AllocationCall>,
    /// By pid.
    pub heaps: HashMap<u32, ProcessHeap>,
    /// Each has a pid, and a stack whose [left-over](left_over) blocks count as live.
    kept_stacks: HashSet<(u32, u64)>,
}

impl Allocations {
    /// Puts a stack's frames into `frames`, from the innermost out. A trace that was cut short has none of them.
    pub fn expand(&self, stack: u64, frames: &mut Vec<Arc<Frame>>) {
        let calls = iter::successors(self.calls.get(&stack), |call| self.calls.get(&call.caller?));
        frames.clear();
        frames
            .extend(calls.take(MAX_DEPTH).filter_map(|call| self.frames.get(&call.frame)).cloned());
        if frames.is_empty() {
            frames.extend(self.frames.get(&Self::UNKNOWN_FRAME).cloned());
        }
    }

    const UNKNOWN_FRAME: u64 = u64::MAX;

    /// Takes away the end of a block that its program had kept.
    pub fn settle(&self, pid: u32, allocation: Allocation) -> Allocation {
        let is_kept =
            allocation.is_left_over && self.kept_stacks.contains(&(pid, allocation.stack));
        if is_kept { Allocation { life_ns: None, ..allocation } } else { allocation }
    }

    fn find_kept_stacks(&mut self, rows: &Rows, threads: &[TableThread]) {
        let of_heaps = rows.all().iter().filter(|row| row.kind == RowKind::ALLOCATION);
        let all =
            of_heaps.map(|row| (threads[row.thread as usize].pid, row.start_ns, decode(rows, row)));
        let left_over = all.clone().filter(|(.., allocation)| allocation.is_left_over);
        let mut by_pid: HashMap<_, _> = left_over.map(|(pid, ..)| (pid, Vec::new())).collect();
        for (pid, ns, allocation) in all {
            by_pid.entry(pid).and_modify(|allocations| allocations.push((ns, allocation)));
        }
        for (pid, mut allocations) in by_pid {
            allocations.sort_by_key(|&(ns, _)| ns);
            self.kept_stacks
                .extend(left_over::kept_stacks(&allocations).into_iter().map(|stack| (pid, stack)));
        }
    }

    /// The rows may be in any order.
    pub fn add_up(&mut self, rows: &Rows, threads: &[TableThread]) {
        self.find_kept_stacks(rows, threads);
        let mut changes = HashMap::<u32, Vec<(u64, i128)>>::default();
        for row in rows.all().iter().filter(|row| row.kind == RowKind::ALLOCATION) {
            let pid = threads[row.thread as usize].pid;
            let allocation = self.settle(pid, decode(rows, row));
            let heap = self.heaps.entry(pid).or_default();
            heap.allocated.add(ByteEstimate::of(&allocation));
            heap.interval_bytes =
                heap.interval_bytes.max(allocation.bytes.saturating_sub(allocation.size));
            let changes = changes.entry(pid).or_default();
            changes.push((row.start_ns, allocation.bytes.into()));
            match allocation.life_ns {
                Some(ns) => {
                    changes.push((row.start_ns.saturating_add(ns), -i128::from(allocation.bytes)))
                }
                None => heap.live.add(ByteEstimate::of(&allocation)),
            }
        }
        if !changes.is_empty() {
            let unknown = Frame::new(Frame::UNKNOWN.into(), String::new(), 0, String::new());
            self.frames.insert(Self::UNKNOWN_FRAME, unknown);
        }
        for (pid, heap) in &mut self.heaps {
            heap.interval_bytes = heap.interval_bytes.max(LEAST_INTERVAL_BYTES);
            let mut changes = changes.remove(pid).unwrap_or_default();
            changes.sort_unstable();
            (heap.first_ns, heap.last_ns) =
                changes.first().zip(changes.last()).map_or((0, 0), |(a, b)| (a.0, b.0));
            let mut live_bytes = 0;
            for (ns, change) in changes {
                live_bytes += change;
                if live_bytes > heap.peak_bytes.into() {
                    (heap.peak_ns, heap.peak_bytes) =
                        (ns, live_bytes.try_into().unwrap_or(u64::MAX));
                }
            }
        }
    }
}

pub(super) fn decode(rows: &Rows, row: &Row) -> Allocation {
    postcard::from_bytes(rows.payload(row)).expect("the builder has written it")
}
