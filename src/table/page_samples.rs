//! Keeps a page's time from counting twice where both V8 and the kernel have sampled its thread.
//!
//! Only V8 knows the page's functions, and only the kernel knows whether the thread had a CPU.

use std::io;

use foldhash::HashMap;

use super::{RowKind, Rows, TableThread, stacks::TableStacks};
use crate::{
    bounded::Column,
    model::{Frame, SampleState},
};

/// Until when each of the two has accounted for a thread's time.
#[derive(Default)]
struct Accounted {
    in_script_until_ns: u64,
    off_cpu_until_ns: u64,
}

/// The rows must be sorted.
pub(super) fn remove_doubles(
    rows: &mut Rows,
    threads: &[TableThread],
    stacks: &TableStacks,
) -> io::Result<()> {
    if !threads.iter().any(|thread| thread.is_in_browser && thread.is_sampled) {
        return Ok(());
    }
    let mut accounts = HashMap::<u32, Accounted>::default();
    let (mut doubles, mut frames) = (Column::default(), Vec::new());
    for (index, row) in rows.all().iter().enumerate() {
        if row.kind != RowKind::SAMPLE || !threads[row.thread as usize].is_in_browser {
            continue;
        }
        let sample = stacks.decode(rows.payload(row), &mut frames);
        let end_ns = row.start_ns.saturating_add(sample.weight.ns);
        let account = accounts.entry(row.thread).or_default();
        let is_double = if sample.state != SampleState::Running {
            account.off_cpu_until_ns = end_ns;
            false
        } else if sample.frames.iter().all(|frame| is_of_script(frame)) {
            account.in_script_until_ns = end_ns;
            row.start_ns < account.off_cpu_until_ns
        } else {
            row.start_ns < account.in_script_until_ns
        };
        if is_double {
            doubles.push(index as u32)?;
        }
    }
    rows.remove(&doubles);
    Ok(())
}

fn is_of_script(frame: &Frame) -> bool {
    frame.binary.is_empty() && !frame.hides_functions()
}
