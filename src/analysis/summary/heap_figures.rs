//! What spans and functions allocated, with all that they called, and how sure that is.

use std::collections::BTreeSet;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Figure, Statistic, SummaryRow, Unseen, groups::SummaryGroups, sums};
use crate::{
    analysis::allocations::{HeapBytes, StackBytes},
    model::allocation::AllocationWitness,
    table::{ByteEstimate, Role, RowKind, Table, WalkStep},
};

/// All are `None` unless the trace was recorded with `--memory`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HeapFigures {
    /// It is set only if it is exact.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocations: Option<u64>,
    /// These two are set unless the heap could not be seen at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocated_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub live_bytes: Option<u64>,
    /// The greatest values of those two, if they have any.
    #[serde(skip)]
    greatest_bytes: Option<[u64; 2]>,
    /// Why they are not exact, if that is more than their sampling.
    #[serde(skip)]
    unseen: Option<Unseen>,
}

impl HeapFigures {
    /// Whether anything was seen of it.
    pub fn has(&self, statistic: Statistic) -> bool {
        match statistic {
            Statistic::Allocations => self.allocations.is_some(),
            Statistic::Allocated => self.allocated_bytes.is_some(),
            _ => self.live_bytes.is_some(),
        }
    }

    pub fn figure(&self, statistic: Statistic) -> Figure {
        let (seen, place) = match (statistic, self.allocations) {
            (Statistic::Allocations, Some(count)) => return Figure::exact(count as f64),
            (Statistic::Allocations, None) => {
                let cause =
                    self.unseen.filter(|&cause| matches!(cause, Unseen::Ends | Unseen::Threads));
                return Figure::at_least(0.0, None, cause.unwrap_or(Unseen::Counting));
            }
            (Statistic::Allocated, _) => (self.allocated_bytes, 0),
            _ => (self.live_bytes, 1),
        };
        let greatest = self.greatest_bytes.map(|bytes| bytes[place] as f64);
        let usual_cause = if greatest.is_some() { Unseen::Sampling } else { Unseen::Heap };
        Figure::at_least(seen.unwrap_or(0) as f64, greatest, self.unseen.unwrap_or(usual_cause))
    }

    /// `doubtful_bytes` may or may not belong to it.
    fn sampled(bytes: &HeapBytes, interval_bytes: u64, doubtful_bytes: [u64; 2]) -> Self {
        let greatest =
            [bytes.allocated, bytes.live].map(|estimate| estimate.greatest(interval_bytes));
        Self {
            allocated_bytes: Some(bytes.allocated.bytes),
            live_bytes: Some(bytes.live.bytes),
            greatest_bytes: Some(
                [0, 1].map(|place| greatest[place].saturating_add(doubtful_bytes[place])),
            ),
            ..Self::default()
        }
    }

    pub(super) fn without_greatest(self, cause: Unseen) -> Self {
        Self { allocations: None, greatest_bytes: None, unseen: Some(cause), ..self }
    }
}

/// What a walk has passed so far. Two of these differ by all that lies inside a span.
#[derive(Clone, Copy, Default)]
struct PassedBlocks {
    allocated: ByteEstimate,
    live: ByteEstimate,
    blocks: u64,
    /// These count spans, by what keeps their figures from being exact.
    uncounted: u64,
    unseen: u64,
    unmatched: u64,
    unfinished: u64,
    /// The samples among the allocated bytes.
    samples: u64,
}

impl PassedBlocks {
    fn add_difference(&mut self, before: &Self, after: &Self) {
        self.allocated.add(after.allocated.since(before.allocated));
        self.live.add(after.live.since(before.live));
        self.blocks = self.blocks.saturating_add(after.blocks - before.blocks);
        self.uncounted += after.uncounted - before.uncounted;
        self.unseen += after.unseen - before.unseen;
        self.unmatched += after.unmatched - before.unmatched;
        self.unfinished += after.unfinished - before.unfinished;
        self.samples += after.samples - before.samples;
    }

    fn add_row(&mut self, table: &Table, index: usize) {
        let row = &table.rows()[index];
        match row.kind {
            RowKind::SPAN => {
                let is_test = table.site(row).role == Role::Test;
                let sight = table
                    .heap_of_process(table.pid_of(row))
                    .map(|heap| heap.sight)
                    .unwrap_or_default();
                self.unseen += u64::from(!sight.is_seen);
                self.uncounted +=
                    u64::from(!sight.is_counted || is_test || table.is_threadless(row));
                self.unfinished += u64::from(row.is_unfinished());
                self.unmatched += u64::from(
                    !is_test && !table.is_threadless(row) && sums::lacks_polls(table, index),
                );
            }
            RowKind::ALLOCATION_COUNT => {
                let [blocks, bytes] = table.allocation_count(row);
                self.blocks = self.blocks.saturating_add(blocks);
                self.allocated.add(ByteEstimate::exactly(bytes));
            }
            RowKind::ALLOCATION => {
                let bytes = HeapBytes::of(table, row);
                self.live.add(bytes.live);
                let is_in_own_span = table
                    .parent_in_program(row)
                    .is_some_and(|parent| !table.is_threadless(&table.rows()[parent]));
                if !(is_in_own_span
                    && table.allocation(row).witness == AllocationWitness::CountingAllocator)
                {
                    self.allocated.add(bytes.allocated);
                    self.samples += 1;
                }
            }
            _ => {}
        }
    }
}

/// Where a group's spans lie in one another, what is inside both counts once.
pub(super) fn add_to_spans(table: &Table, groups: &mut SummaryGroups) {
    let (group_of, rows) = groups.for_filling();
    let mut sums = vec![PassedBlocks::default(); rows.len()];
    let mut outermost = vec![None::<(usize, PassedBlocks)>; rows.len()];
    // For each group, the processes of its spans, and whether those name no thread.
    let mut places = vec![BTreeSet::<(u32, bool)>::new(); rows.len()];
    let mut passed = PassedBlocks::default();
    let span_group =
        |index: usize| if table.rows()[index].is_span() { group_of(index) } else { None };
    for step in table.roots().flat_map(|root| table.walk(root)) {
        match step {
            WalkStep::Enter(index) => {
                if let Some(group) = span_group(index) {
                    let row = &table.rows()[index];
                    outermost[group].get_or_insert((index, passed));
                    places[group].insert((table.pid_of(row), table.is_threadless(row)));
                }
                passed.add_row(table, index);
            }
            WalkStep::Leave(index) => {
                if let Some(group) = span_group(index)
                    && let Some((_, before)) =
                        outermost[group].take_if(|(outer, _)| *outer == index)
                {
                    sums[group].add_difference(&before, &passed);
                }
            }
        }
    }
    for ((row, sum), places) in rows.iter_mut().zip(sums).zip(places) {
        if !places.is_empty() {
            row.heap = of_spans(table, &sum, &places);
        }
    }
}

fn of_spans(table: &Table, sum: &PassedBlocks, places: &BTreeSet<(u32, bool)>) -> HeapFigures {
    let heaps = places
        .iter()
        .filter_map(|&(pid, is_threadless)| Some((table.heap_of_process(pid)?, is_threadless)));
    let interval_bytes = heaps.clone().map(|(heap, _)| heap.interval_bytes).max().unwrap_or(0);
    let threadless = heaps.filter(|&(_, is_threadless)| is_threadless).map(|(heap, _)| heap);
    let loose_bytes = threadless.fold([0_u64; 2], |[allocated, live], heap| {
        [
            allocated.saturating_add(heap.loose_bytes),
            live.saturating_add(heap.loose_bytes.min(heap.live.bytes)),
        ]
    });
    let bytes = HeapBytes { allocated: sum.allocated, live: sum.live, at_peak: 0 };
    let mut figures = HeapFigures::sampled(&bytes, interval_bytes, loose_bytes);
    figures.unseen = (loose_bytes[0] > 0).then_some(Unseen::Concurrency);
    let is_counted = sum.uncounted == 0;
    if let (true, 0, Some([allocated, _])) = (is_counted, sum.samples, &mut figures.greatest_bytes)
    {
        *allocated = sum.allocated.bytes;
    }
    match sum {
        PassedBlocks { unfinished: 1.., .. } => figures.without_greatest(Unseen::Ends),
        PassedBlocks { unmatched: 1.., .. } => figures.without_greatest(Unseen::Threads),
        PassedBlocks { unseen: 1.., .. } => HeapFigures {
            allocations: is_counted.then_some(sum.blocks),
            allocated_bytes: figures.allocated_bytes.filter(|&bytes| bytes > 0),
            live_bytes: figures.live_bytes.filter(|&bytes| bytes > 0),
            ..figures.without_greatest(Unseen::Heap)
        },
        _ => HeapFigures { allocations: is_counted.then_some(sum.blocks), ..figures },
    }
}

/// The processes of each program that also ran with its heap unseen, and may have called the same functions there.
fn pids_with_unseen_namesake(table: &Table) -> BTreeSet<u32> {
    let is_unseen = |pid| table.heap_of_process(pid).is_some_and(|heap| !heap.sight.is_seen);
    let unseen = table.threads.iter().filter(|thread| is_unseen(thread.pid));
    let names: BTreeSet<_> = unseen.map(|thread| thread.process_name()).collect();
    let namesakes = table.threads.iter().filter(|thread| names.contains(&thread.process_name()));
    namesakes.map(|thread| thread.pid).collect()
}

/// Gives each function's row its figures, by its name alone, and adds a row for each function that has none.
pub(super) fn add_to_functions<L>(
    table: &Table,
    stacks: &[&StackBytes<L>],
    rows: &mut Vec<SummaryRow>,
) {
    #[derive(Default)]
    struct Function {
        bytes: HeapBytes,
        /// The part of those whose stacks hide other functions.
        hiding: HeapBytes,
        pids: BTreeSet<u32>,
    }
    let mut functions = HashMap::<&str, Function>::default();
    let mut hiding_by_pid = HashMap::<u32, HeapBytes>::default();
    for stack in stacks {
        let pid = table.thread(stack.row).pid;
        let hides_functions = stack.frames.iter().any(|frame| frame.hides_functions());
        let hiding = if hides_functions { stack.bytes } else { HeapBytes::default() };
        hiding_by_pid.entry(pid).or_default().add(hiding);
        for name in
            stack.frames.iter().map(|frame| frame.function.as_str()).collect::<BTreeSet<_>>()
        {
            let function = functions.entry(name).or_default();
            function.bytes.add(stack.bytes);
            function.hiding.add(hiding);
            function.pids.insert(pid);
        }
    }
    let doubtful_pids = pids_with_unseen_namesake(table);
    let figures_of = |function: &Function| {
        let mut hiding = HeapBytes::default();
        for pid in &function.pids {
            hiding.add(hiding_by_pid[pid]);
        }
        let doubtful = [
            hiding.allocated.since(function.hiding.allocated).bytes,
            hiding.live.since(function.hiding.live).bytes,
        ];
        // A function that allocated nothing may have run in any process.
        let mut heaps: Vec<_> =
            function.pids.iter().filter_map(|&pid| table.heap_of_process(pid)).collect();
        if heaps.is_empty() {
            heaps.extend(table.heaps());
        }
        let interval_bytes = heaps.iter().map(|heap| heap.interval_bytes).max().unwrap_or(0);
        let figures = HeapFigures::sampled(&function.bytes, interval_bytes, doubtful);
        if heaps.iter().all(|heap| heap.sight.is_seen) && function.pids.is_disjoint(&doubtful_pids)
        {
            figures
        } else {
            figures.without_greatest(Unseen::Heap)
        }
    };
    for row in rows.iter_mut() {
        row.heap = figures_of(&functions.remove(row.name.as_str()).unwrap_or_default());
    }
    let mut others: Vec<_> = functions.into_iter().collect();
    others.sort_unstable_by_key(|&(name, _)| name);
    rows.extend(others.into_iter().map(|(name, function)| SummaryRow {
        name: name.into(),
        role: Role::Function,
        heap: figures_of(&function),
        ..SummaryRow::default()
    }));
}
