//! The path that decided a span's duration: the child that ended last, the child that ended last
//! before that one began, and so on back to the start, and the same again inside each of them.

use std::cmp::Reverse;

use bytemuck::{Pod, Zeroable};

use crate::{
    model::{
        OTEL_CATEGORY, OTEL_KIND_KEY, PROCESS_CPU_KEY, PROCESS_PREEMPTED_KEY, ROUNDING_NS, Value,
    },
    table::{Role, Row, Table},
};

/// A span of an instance's tree, and the stretch of its time that is on the path. That may be empty.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct PathMember {
    pub index: usize,
    /// Siblings of one kind are folded into one group.
    pub kind: u64,
    path_start_ns: u64,
    path_end_ns: u64,
}

impl PathMember {
    pub fn on_path(table: &Table, index: usize) -> Self {
        let row = &table.rows()[index];
        Self { index, kind: 0, path_start_ns: row.start_ns, path_end_ns: row.end_ns() }
    }

    pub fn off_path(index: usize) -> Self {
        Self { index, kind: 0, path_start_ns: 0, path_end_ns: 0 }
    }

    pub fn of_kind(self, kind: u64) -> Self {
        Self { kind, ..self }
    }

    pub fn critical_ns(&self) -> u64 {
        self.path_end_ns - self.path_start_ns
    }
}

/// Puts on the path those of a member's children that belong there. It changes their order.
pub(super) fn trace_back(table: &Table, parent: &PathMember, children: &mut [PathMember]) {
    let rows = table.rows();
    let end_of = |child: &PathMember| rows[child.index].end_ns().min(parent.path_end_ns);
    // Of those that end together, the one that began first has the last word.
    children.sort_unstable_by_key(|child| (Reverse(end_of(child)), child.index));
    let mut until_ns = parent.path_end_ns;
    let mut overlap_ns = 0;
    for child in children {
        let row = &rows[child.index];
        let start_ns = row.start_ns.max(parent.path_start_ns);
        let end_ns = end_of(child).min(until_ns);
        if start_ns < end_ns
            && end_of(child) <= until_ns.saturating_add(overlap_ns)
            && is_awaited(table, &rows[parent.index], row)
            && !is_idle_helper(table, parent.index, child.index)
        {
            (child.path_start_ns, child.path_end_ns) = (start_ns, end_ns);
            (until_ns, overlap_ns) = (start_ns, rounding_ns(table, row));
        }
    }
}

/// A child that outlives its parent was not waited for, unless it only seems to: its start was
/// rounded, or it served a call on a clock of its own.
fn is_awaited(table: &Table, parent: &Row, child: &Row) -> bool {
    let serves_call = || match table.argument(child, OTEL_KIND_KEY).and_then(Value::as_str) {
        Some("server") => true,
        Some("consumer") => false,
        _ => table.thread(child).pid != table.thread(parent).pid,
    };
    parent.end_ns() >= child.least_enclosing_end_ns()
        || parent.end_ns().saturating_add(rounding_ns(table, parent)) > child.end_ns()
        || serves_call()
}

/// A process that did next to nothing while its parent worked, as a bundler's service does, was not waited for.
fn is_idle_helper(table: &Table, parent: usize, child: usize) -> bool {
    let rows = table.rows();
    if table.site(&rows[child]).role != Role::Process {
        return false;
    }
    // On a busy machine a process spends most of its work waiting for a CPU.
    let busy_ns = |index: usize| -> f64 {
        let milliseconds = |key| table.argument(&rows[index], key).and_then(Value::as_f64);
        [PROCESS_CPU_KEY, PROCESS_PREEMPTED_KEY].into_iter().filter_map(milliseconds).sum::<f64>()
            * 1e6
    };
    let time_alone_ns = rows[parent].duration_ns.saturating_sub(rows[child].duration_ns);
    let parent_busy_meanwhile_ns = busy_ns(parent) - time_alone_ns as f64;
    parent_busy_meanwhile_ns > rows[child].duration_ns as f64 / 4.0
        && parent_busy_meanwhile_ns > table.walk(child).entered().map(busy_ns).sum()
}

/// By how much a span may seem to begin, and to end, earlier than it did.
fn rounding_ns(table: &Table, row: &Row) -> u64 {
    // A recording moves OpenTelemetry's times to another clock, on which the rounding does not show.
    let may_be_rounded = table.site(row).category == OTEL_CATEGORY
        || row.start_ns > 0
            && row.start_ns.is_multiple_of(ROUNDING_NS)
            && !row.duration_ns.is_multiple_of(ROUNDING_NS);
    if may_be_rounded { ROUNDING_NS } else { 0 }
}
