//! Makes findings of the lines that leak, spike or churn, with their routes and their callers.

mod lines;
mod patterns;

use std::cmp::Reverse;

use foldhash::HashMap;

use self::{
    lines::{AllocatingLine, own_lines},
    patterns::{
        MIN_INSTALLED_LEAK_BYTES, MIN_LEAK_BYTES, churn, leak, quarters, short_lived_beside, spike,
    },
};
use super::{Cases, Finding, Problem, RequestIndex, is_at_least};
use crate::{analysis::own_code::OwnCode, model::Frame};

const MAX_CALLERS: usize = 3;

/// Leaks come first, then spikes, and then churn.
pub(super) fn find(requests: &RequestIndex, own_code: &OwnCode) -> Vec<Finding> {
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

/// The blocks that one line allocated for one operation.
#[derive(Default)]
struct OperationBlocks {
    bytes: u64,
    largest_bytes: u64,
    largest_row: Option<usize>,
}

impl OperationBlocks {
    fn add(&mut self, row: usize, bytes: u64) {
        if self.largest_row.is_none() || bytes > self.largest_bytes {
            (self.largest_bytes, self.largest_row) = (bytes, Some(row));
        }
        self.bytes = self.bytes.saturating_add(bytes);
    }
}

/// It has the route and the callers that most of its bytes have.
fn describe(
    requests: &RequestIndex,
    own_code: &OwnCode,
    line: &AllocatingLine,
    mut problem: Problem,
) -> Finding {
    let table = requests.table;
    let peak_ns = table.heap(&table.rows()[line.blocks[0].row]).map_or(0, |heap| heap.peak_ns);
    let last_ns = line.blocks[line.blocks.len() - 1].ns;
    let blocks = line.blocks.iter().filter(|block| match problem {
        Problem::Leak { .. } => block.is_live_at(last_ns),
        Problem::Spike { .. } => block.is_live_at(peak_ns),
        _ => block.freed_ns.is_some(),
    });
    let mut by_operation = HashMap::<_, OperationBlocks>::default();
    let mut by_stack = HashMap::<_, u64>::default();
    let (mut count, mut all_bytes) = (0_u64, 0_u64);
    for block in blocks {
        by_operation
            .entry(requests.operation_of(block.row))
            .or_default()
            .add(block.row, block.bytes);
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
    let usual =
        by_operation.into_values().max_by_key(|operation| (operation.bytes, operation.largest_row));
    let usual = usual.unwrap_or_default();
    let worst_row = usual.largest_row.unwrap_or(line.blocks[0].row);
    let finding = Finding::new(requests, problem, Cases { count, worst_row, ..Cases::default() })
        .in_frame(&line.frame);
    if is_at_least(80, usual.bytes, all_bytes) {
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
