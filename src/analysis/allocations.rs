//! Adds up sampled allocations by their stacks, for every answer that names functions.

use std::{hash::Hash, sync::Arc};

use foldhash::HashMap;

use crate::{
    model::Frame,
    table::{ByteEstimate, Row, Table},
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct HeapBytes {
    pub allocated: ByteEstimate,
    /// At the end of its process, or of the trace.
    pub live: ByteEstimate,
    /// What was live when its process's heap was at its largest.
    pub at_peak: u64,
}

impl HeapBytes {
    /// The row must be an allocation.
    pub fn of(table: &Table, row: &Row) -> Self {
        let allocation = table.allocation(row);
        let allocated = ByteEstimate::of(&allocation);
        let end_ns = allocation.life_ns.map_or(u64::MAX, |ns| row.start_ns.saturating_add(ns));
        let is_at_peak =
            table.heap(row).is_some_and(|heap| (row.start_ns..end_ns).contains(&heap.peak_ns));
        Self {
            allocated,
            live: if allocation.life_ns.is_none() { allocated } else { ByteEstimate::default() },
            at_peak: if is_at_peak { allocation.bytes } else { 0 },
        }
    }

    pub fn add(&mut self, other: Self) {
        self.allocated.add(other.allocated);
        self.live.add(other.live);
        self.at_peak = self.at_peak.saturating_add(other.at_peak);
    }
}

/// The allocations of one process that have one stack and one label.
pub(crate) struct StackBytes<'t, L> {
    /// The first of them.
    pub row: &'t Row,
    pub label: L,
    /// The innermost comes first. There is at least one.
    pub frames: Vec<Arc<Frame>>,
    pub bytes: HeapBytes,
}

/// It takes the index and the label of each allocation. The sums come in the order in which they first occur.
pub(crate) fn by_stack<L: Copy + Eq + Hash>(
    table: &Table,
    allocations: impl Iterator<Item = (usize, L)>,
) -> Vec<StackBytes<'_, L>> {
    let mut sums = Vec::new();
    let mut places = HashMap::default();
    for (index, label) in allocations {
        let row = &table.rows()[index];
        let stack = table.allocation(row).stack;
        let place = *places.entry((table.thread(row).pid, stack, label)).or_insert_with(|| {
            sums.push(StackBytes {
                row,
                label,
                frames: table.allocation_stack(stack),
                bytes: HeapBytes::default(),
            });
            sums.len() - 1
        });
        sums[place].bytes.add(HeapBytes::of(table, row));
    }
    sums
}
