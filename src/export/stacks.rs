//! A table's samples, added up by their stacks, and those as folded text.

use std::{collections::BTreeMap, io::Write, sync::Arc};

use foldhash::HashMap;

use super::Result;
use crate::{
    model::{Frame, SampleState},
    table::Table,
};

/// The samples that have one stack and one label.
pub(super) struct StackTotal<L> {
    /// The innermost comes first.
    pub frames: Vec<Arc<Frame>>,
    pub label: L,
    /// Of those that were running.
    pub count: u64,
    pub cpu_ns: u64,
    pub waiting_ns: u64,
}

/// They come in the order in which they first occur. `label_of` is given the index of a sample's row.
pub(super) fn totals<L: Copy + Eq + std::hash::Hash>(
    table: &Table,
    label_of: impl Fn(usize) -> L,
) -> Vec<StackTotal<L>> {
    let mut totals = Vec::new();
    let mut indexes = HashMap::default();
    let mut frames = Vec::new();
    for index in table.samples() {
        let sample = table.sample(&table.rows()[index], &mut frames);
        if sample.state == SampleState::Preempted {
            continue;
        }
        let label = label_of(index);
        let ids: Vec<_> = sample.frames.iter().map(|frame| frame.id).collect();
        let place = *indexes.entry((ids, label)).or_insert_with(|| {
            totals.push(StackTotal {
                frames: sample.frames.to_vec(),
                label,
                count: 0,
                cpu_ns: 0,
                waiting_ns: 0,
            });
            totals.len() - 1
        });
        let total = &mut totals[place];
        if sample.state == SampleState::Running {
            total.count += u64::from(sample.weight.count);
            total.cpu_ns = total.cpu_ns.saturating_add(sample.weight.ns);
        } else {
            total.waiting_ns = total.waiting_ns.saturating_add(sample.weight.ns);
        }
    }
    totals
}

/// A line for each stack: its functions from the outermost in, and its nanoseconds on a CPU. Returns
/// what it has written, in words.
pub(super) fn write_folded(table: &Table, out: &mut impl Write) -> Result<usize> {
    let mut cpu_ns_by_stack = BTreeMap::<String, u64>::new();
    for total in totals(table, |_| ()).iter().filter(|total| total.cpu_ns > 0) {
        // The format has no escapes.
        let name =
            |frame: &Arc<Frame>| frame.function.replace(';', ":").replace(char::is_control, " ");
        let stack = total.frames.iter().rev().map(name).collect::<Vec<_>>().join(";");
        let cpu_ns = cpu_ns_by_stack.entry(stack).or_default();
        *cpu_ns = cpu_ns.saturating_add(total.cpu_ns);
    }
    for (stack, cpu_ns) in &cpu_ns_by_stack {
        writeln!(out, "{stack} {cpu_ns}")?;
    }
    Ok(cpu_ns_by_stack.len())
}
