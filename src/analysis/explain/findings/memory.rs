//! Tells a leak, a spike and churn apart, by how each line's live bytes went.
//!
//! A leak grows for as long as its process works. That is measured in requests where there are any, and otherwise in
//! the short-lived memory of the other lines, so a start-up cannot feign one, nor an idle end hide one. A line that
//! outlasts that work is measured by time instead.

use std::{cmp::Reverse, ops::Range, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{Finding, Problem, Requests, Tally, is_at_least};
use crate::{
    analysis::{allocations::Bytes, own_code::OwnCode},
    model::{Frame, allocation::Witness},
    table::ProcessHeap,
};

const MIN_LEAK_BYTES: u64 = 200_000;
/// Tools and interpreters keep most of what they read until they exit, and their user cannot change that.
const MIN_INSTALLED_LEAK_BYTES: u64 = 10_000_000;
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
/// A larger block is a spike even if it is garbage.
const MAX_GARBAGE_BLOCK_BYTES: u64 = 1_000_000;
const MIN_CHURN_BYTES: u64 = 10_000_000;
const MIN_CHURN_BYTES_IN_A_SECOND: u64 = 1_000_000;
const MIN_CHURN_PERCENT_OF_ALL: u64 = 20;
const MAX_CALLERS: usize = 3;

/// What one line of one process allocated.
struct Line {
    frame: Arc<Frame>,
    /// It is the loading of a module, which is no work.
    is_import: bool,
    bytes: Bytes,
    blocks: Vec<Block>,
    /// The bytes that are small objects and buffers, which only V8's collector frees.
    collected_bytes: u64,
}

#[derive(Clone, Copy)]
struct Block {
    row: usize,
    ns: u64,
    freed_ns: Option<u64>,
    bytes: u64,
    /// How many blocks it stands for.
    count: u64,
}

/// The times by which a process had begun its work, and had done each quarter of it.
type Quarters = [u64; 5];

/// Leaks come first, then spikes, and then churn.
pub(super) fn find(requests: &Requests, own_code: &OwnCode) -> Vec<Finding> {
    let table = requests.table;
    let mut request_starts = HashMap::<u32, Vec<(u64, u64)>>::default();
    for (index, row) in table.rows().iter().enumerate() {
        if requests.request_of(index) == Some(index) {
            request_starts.entry(table.thread(row).pid).or_default().push((row.start_ns, 1));
        }
    }
    let min_leak_bytes =
        if own_code.is_of_installed_program() { MIN_INSTALLED_LEAK_BYTES } else { MIN_LEAK_BYTES };
    let trace_end_ns = table.rows().last().map_or(0, |row| row.start_ns);
    let mut findings = Vec::<Finding>::new();
    for (pid, lines) in own_lines(requests, own_code) {
        let Some(heap) = table.heap_of_process(pid).filter(|heap| heap.sight.is_seen) else {
            continue;
        };
        let by_requests = request_starts.remove(&pid).and_then(quarters);
        let working = lines.iter().filter(|line| !line.is_import);
        let run_ns = working.clone().map(|line| line.blocks[0].ns).min().unwrap_or(0)..trace_end_ns;
        for line in working {
            let work = || by_requests.or_else(|| quarters(short_lived_beside(line, &lines, heap)));
            if let Some(problem) =
                leak(line, heap, min_leak_bytes, &run_ns, work).or_else(|| spike(line, heap))
            {
                add(&mut findings, describe(requests, own_code, line, problem));
            }
        }
        for (line, problem) in churn(&lines, heap) {
            add(&mut findings, describe(requests, own_code, line, problem));
        }
    }
    findings.sort_by_cached_key(|finding| {
        let (rank, bytes) = rank_and_bytes(&finding.problem);
        (rank, Reverse(bytes), finding.function.clone(), finding.line)
    });
    findings
}

fn own_lines(requests: &Requests, own_code: &OwnCode) -> HashMap<u32, Vec<Line>> {
    let table = requests.table;
    let mut lines = HashMap::<u32, Vec<Line>>::default();
    let rows = table.allocations().map(|index| &table.rows()[index]);
    let of_v8 = rows.filter(|row| table.allocation(row).witness == Witness::V8);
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
            lines.push(Line {
                frame,
                is_import,
                bytes: Bytes::default(),
                blocks: Vec::new(),
                collected_bytes: 0,
            });
            lines.len() - 1
        });
        let line = &mut lines[place];
        line.bytes.add(Bytes::of(table, row));
        if v8_pids.contains(&pid) && allocation.size <= MAX_GARBAGE_BLOCK_BYTES {
            line.collected_bytes = line.collected_bytes.saturating_add(allocation.bytes);
        }
        line.blocks.push(Block {
            row: index,
            ns: row.start_ns,
            freed_ns: allocation.life_ns.map(|ns| row.start_ns.saturating_add(ns)),
            bytes: allocation.bytes,
            count: allocation.bytes.checked_div(allocation.size).unwrap_or(1).max(1),
        });
    }
    lines
}

impl Line {
    fn live_at(&self, ns: u64) -> u64 {
        let live = self
            .blocks
            .iter()
            .filter(|it| it.ns <= ns && it.freed_ns.is_none_or(|freed_ns| freed_ns > ns));
        live.map(|block| block.bytes).fold(0, u64::saturating_add)
    }

    /// V8 collects ever more seldom, so garbage rises too. But much of a leak is from the first half of its line's blocks,
    /// and older than something that has been collected.
    fn may_be_garbage(&self, is_freed_at_exit: bool) -> bool {
        let end_ns = self.blocks[self.blocks.len() - 1].ns;
        let half_ns = self.blocks[self.blocks.len() / 2].ns;
        let is_collected = |block: &&Block| block.freed_ns.is_some_and(|ns| ns <= end_ns);
        let collected_ns = self.blocks.iter().rfind(is_collected).map_or(0, |block| block.ns);
        let old = self
            .blocks
            .iter()
            .filter(|block| block.ns < collected_ns.min(half_ns) && !is_collected(block));
        let (old_bytes, bytes) =
            (old.map(|block| block.bytes).fold(0, u64::saturating_add), self.live_at(end_ns));
        // Where hardly anything was collected, the table has decided whether the rest was kept.
        let is_garbage = match is_at_least(80, bytes, self.bytes.allocated.bytes) {
            true => is_freed_at_exit,
            false => !is_at_least(25, old_bytes, bytes),
        };
        self.collected_bytes > 0 && is_garbage
    }
}

/// Each step is a time and an amount of work.
fn quarters(mut steps: Vec<(u64, u64)>) -> Option<Quarters> {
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

fn short_lived_beside(line: &Line, lines: &[Line], heap: &ProcessHeap) -> Vec<(u64, u64)> {
    let is_work = |other: &&Line| {
        !std::ptr::eq(*other, line) && !other.is_import && spike(other, heap).is_none()
    };
    let blocks = lines.iter().filter(is_work).flat_map(|other| &other.blocks);
    blocks.filter(|block| block.freed_ns.is_some()).map(|block| (block.ns, block.bytes)).collect()
}

/// `run_ns` is from its process's first own allocation to the end of the trace.
fn leak(
    line: &Line,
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
    if line.may_be_garbage(is_freed) {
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

fn spike(line: &Line, heap: &ProcessHeap) -> Option<Problem> {
    let Bytes { allocated, live, at_peak: bytes } = line.bytes;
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
fn churn<'a>(lines: &'a [Line], heap: &ProcessHeap) -> Vec<(&'a Line, Problem)> {
    let freed_bytes = |line: &Line| line.bytes.allocated.bytes - line.bytes.live.bytes;
    // Garbage that waits to be collected is not held.
    let is_let_go = |line: &Line| {
        freed_bytes(line) / 4 >= line.bytes.at_peak
            || is_at_least(50, line.collected_bytes, freed_bytes(line))
                && spike(line, heap).is_none()
    };
    let mut by_function = HashMap::<_, (&Line, u64)>::default();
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

/// It has the route and the callers that most of its bytes have.
fn describe(requests: &Requests, own_code: &OwnCode, line: &Line, mut problem: Problem) -> Finding {
    let table = requests.table;
    let peak_ns = table.heap(&table.rows()[line.blocks[0].row]).map_or(0, |heap| heap.peak_ns);
    let last_ns = line.blocks[line.blocks.len() - 1].ns;
    let is_live_at =
        |block: &Block, ns| block.ns <= ns && block.freed_ns.is_none_or(|freed_ns| freed_ns > ns);
    let blocks = line.blocks.iter().filter(|block| match problem {
        Problem::Leak { .. } => is_live_at(block, last_ns),
        Problem::Spike { .. } => is_live_at(block, peak_ns),
        _ => block.freed_ns.is_some(),
    });
    let (mut by_route, mut by_stack) =
        (HashMap::<_, Tally>::default(), HashMap::<_, u64>::default());
    let (mut count, mut all_bytes) = (0_u64, 0_u64);
    for block in blocks {
        by_route.entry(requests.route_of(block.row)).or_default().add(block.row, block.bytes);
        let stack_bytes =
            by_stack.entry(table.allocation(&table.rows()[block.row]).stack).or_default();
        *stack_bytes = stack_bytes.saturating_add(block.bytes);
        (count, all_bytes) =
            (count.saturating_add(block.count), all_bytes.saturating_add(block.bytes));
    }
    let usual_stack = by_stack.into_iter().max_by_key(|&(stack, bytes)| (bytes, stack));
    if let (
        Problem::Leak { callers, .. }
        | Problem::Spike { callers, .. }
        | Problem::Churn { callers, .. },
        Some((stack, _)),
    ) = (&mut problem, usual_stack)
    {
        let frames = table.allocation_stack(stack);
        // Rust's `main` is called from a C one that has no source.
        let has_source = |frame: &Frame| !frame.file.is_empty() || line.frame.file.is_empty();
        let own = frames.iter().filter(|frame| own_code.is_own(frame) && has_source(frame));
        // A function and its closures have one name.
        let mut names: Vec<_> = own.map(|frame| frame.named_function()).collect();
        names.dedup();
        *callers = names.into_iter().skip(1).take(MAX_CALLERS).map(Into::into).collect();
    }
    // A tally adds up time, and here those are bytes.
    let usual =
        by_route.into_values().max_by_key(|tally| (tally.ns, tally.worst_row)).unwrap_or_default();
    let worst_row = if usual.count > 0 { usual.worst_row } else { line.blocks[0].row };
    let finding = Finding::new(requests, problem, Tally { count, worst_row, ..Tally::default() })
        .in_frame(&line.frame);
    if is_at_least(80, usual.ns, all_bytes) {
        return finding;
    }
    let span = table.thread(&table.rows()[worst_row]).process_name();
    Finding {
        span,
        route: None,
        test: None,
        request_count: 0,
        request_ns: 0,
        example: None,
        ..finding
    }
}

/// The workers of one program have the same problem.
fn add(findings: &mut Vec<Finding>, new: Finding) {
    let identity = |it: &Finding| {
        (rank_and_bytes(&it.problem).0, it.function.clone(), it.file.clone(), it.line)
    };
    let Some(known) = findings.iter_mut().find(|known| identity(known) == identity(&new)) else {
        return findings.push(new);
    };
    let more_bytes = rank_and_bytes(&new.problem).1;
    match &mut known.problem {
        Problem::Leak { bytes, .. } | Problem::Churn { bytes, .. } => {
            *bytes = bytes.saturating_add(more_bytes);
            known.count = known.count.saturating_add(new.count);
        }
        Problem::Spike { bytes, .. } if *bytes < more_bytes => *known = new,
        _ => {}
    }
}

fn rank_and_bytes(problem: &Problem) -> (u8, u64) {
    match *problem {
        Problem::Leak { bytes, .. } => (0, bytes),
        Problem::Spike { bytes, .. } => (1, bytes),
        Problem::Churn { bytes, .. } => (2, bytes),
        _ => (3, 0),
    }
}
