//! Gathers the sampled blocks of memory by the line of own code that allocated them.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::{
    analysis::{
        allocations::HeapBytes, explain::findings::requests::RequestIndex, own_code::OwnCode,
    },
    model::{Frame, allocation::AllocationWitness},
};

/// A larger block is a spike even if it is garbage.
const MAX_GARBAGE_BLOCK_BYTES: u64 = 1_000_000;

/// What one line of one process allocated.
pub(super) struct AllocatingLine {
    pub frame: Arc<Frame>,
    /// It is the loading of a module, which is no work.
    pub is_import: bool,
    pub bytes: HeapBytes,
    pub blocks: Vec<LineBlock>,
    /// The bytes that are small objects and buffers, which only V8's collector frees.
    pub collected_bytes: u64,
}

#[derive(Clone, Copy)]
pub(super) struct LineBlock {
    pub row: usize,
    pub ns: u64,
    pub freed_ns: Option<u64>,
    pub bytes: u64,
    /// How many blocks it stands for.
    pub count: u64,
}

impl AllocatingLine {
    pub fn live_at(&self, ns: u64) -> u64 {
        let live = self.blocks.iter().filter(|block| block.is_live_at(ns));
        live.map(|block| block.bytes).fold(0, u64::saturating_add)
    }
}

impl LineBlock {
    pub fn is_live_at(&self, ns: u64) -> bool {
        self.ns <= ns && self.freed_ns.is_none_or(|freed_ns| freed_ns > ns)
    }
}

/// By pid.
pub(super) fn own_lines(
    requests: &RequestIndex,
    own_code: &OwnCode,
) -> HashMap<u32, Vec<AllocatingLine>> {
    let table = requests.table;
    let mut lines = HashMap::<u32, Vec<AllocatingLine>>::default();
    let rows = table.allocations().map(|index| &table.rows()[index]);
    let of_v8 = rows.filter(|row| table.allocation(row).witness == AllocationWitness::V8);
    let v8_pids: HashSet<_> = of_v8.map(|row| table.thread(row).pid).collect();
    let mut places = HashMap::default();
    let mut own_frames = HashMap::default();
    let is_wanted =
        |&index: &usize| requests.request_of(index).is_some() || requests.has_stray(index);
    for index in table.allocations().filter(is_wanted) {
        let row = &table.rows()[index];
        let (pid, allocation) = (table.thread(row).pid, table.allocation(row));
        let own = own_frames.entry(allocation.stack).or_insert_with(|| {
            let frames = table.allocation_stack(allocation.stack);
            let depth = frames.iter().position(|frame| own_code.is_own(frame))?;
            Some((frames[depth].clone(), frames[..depth].iter().any(|frame| frame.loads_modules())))
        });
        let Some((frame, is_import)) = own else { continue };
        let lines = lines.entry(pid).or_default();
        let key = (pid, own_code.function_number(frame), frame.nearest_line(), *is_import);
        let place = *places.entry(key).or_insert_with(|| {
            let (frame, is_import) = (frame.clone(), *is_import);
            lines.push(AllocatingLine {
                frame,
                is_import,
                bytes: HeapBytes::default(),
                blocks: Vec::new(),
                collected_bytes: 0,
            });
            lines.len() - 1
        });
        let line = &mut lines[place];
        line.bytes.add(HeapBytes::of(table, row));
        if v8_pids.contains(&pid) && allocation.size <= MAX_GARBAGE_BLOCK_BYTES {
            line.collected_bytes = line.collected_bytes.saturating_add(allocation.bytes);
        }
        line.blocks.push(LineBlock {
            row: index,
            ns: row.start_ns,
            freed_ns: allocation.life_ns.map(|ns| row.start_ns.saturating_add(ns)),
            bytes: allocation.bytes,
            count: allocation.bytes.checked_div(allocation.size).unwrap_or(1).max(1),
        });
    }
    lines
}
