//! The time and the memory of each function in each program, by its samples.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{
    analysis::{
        allocations::{HeapBytes, StackBytes},
        own_code::{OwnCode, WaitKind},
        select::By,
    },
    model::{Frame, FrameId, Sample, SampleState},
    table::{Row, Table},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct FunctionRow {
    pub name: String,
    #[serde(skip_serializing_if = "By::is_empty")]
    pub by: By,
    /// The processes of one name share their rows.
    pub process: String,
    /// Its file and the line where it begins, or else its binary.
    pub location: String,
    /// These two are empty and 0 if they are unknown. The line is the one with the most CPU time, or else
    /// with the longest waits, or else with the most memory, or else the function's first.
    pub file: String,
    pub line: u32,
    pub self_samples: u64,
    pub total_samples: u64,
    pub self_percent: f64,
    pub total_percent: f64,
    /// Its time on a CPU, without and with the functions that it called.
    pub self_ns: u64,
    pub total_ns: u64,
    /// The time that threads were blocked with it on their stack.
    pub waiting_ns: u64,
    /// It is the program's own. Only such a function has the three figures that follow.
    pub own: bool,
    /// The time that is [charged](OwnCode::charge) to it.
    pub own_cpu_ns: u64,
    pub own_waiting_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_wait: Option<WaitPlace>,
    /// It is set if the trace was recorded with `--memory`. Each allocation counts for one function alone.
    #[serde(flatten)]
    pub bytes: Option<FunctionBytes>,
    /// Those bytes by the line that allocated them, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<LineBytes>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FunctionBytes {
    pub allocated_bytes: u64,
    /// At the end of its process, and when that process's heap was at its largest.
    pub live_bytes: u64,
    pub peak_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LineBytes {
    pub line: u32,
    #[serde(flatten)]
    pub bytes: FunctionBytes,
}

impl From<HeapBytes> for FunctionBytes {
    fn from(bytes: HeapBytes) -> Self {
        Self {
            allocated_bytes: bytes.allocated.bytes,
            live_bytes: bytes.live.bytes,
            peak_bytes: bytes.at_peak,
        }
    }
}

impl FunctionBytes {
    pub fn add(&mut self, other: Self) {
        self.allocated_bytes = self.allocated_bytes.saturating_add(other.allocated_bytes);
        self.live_bytes = self.live_bytes.saturating_add(other.live_bytes);
        self.peak_bytes = self.peak_bytes.saturating_add(other.peak_bytes);
    }

    /// What it holds on to matters more than what it lets go again.
    pub fn weight(self) -> (u64, u64) {
        (self.live_bytes.max(self.peak_bytes), self.allocated_bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct WaitPlace {
    pub kind: WaitKind,
    pub line: u32,
}

#[derive(Default)]
struct FunctionTally {
    row: FunctionRow,
    cpu_ns_by_line: BTreeMap<u32, u64>,
    waiting_ns_by_place: BTreeMap<WaitPlace, u64>,
    bytes_by_line: BTreeMap<u32, HeapBytes>,
    /// The last sample that counted it. Recursion would count it again.
    last_sample_number: u64,
}

#[derive(Default)]
pub(crate) struct Functions {
    tallies: Vec<FunctionTally>,
    by_pid_and_frame: HashMap<(u32, FrameId), usize>,
    /// By process, name and location. Frames from two sources may be one function.
    by_text: HashMap<[String; 3], usize>,
    sample_number: u64,
    running_ns: u64,
}

impl Functions {
    pub fn add(&mut self, table: &Table, own_code: &OwnCode, row: &Row, sample: &Sample) {
        if sample.state == SampleState::Preempted {
            return;
        }
        let (ns, count) = (sample.weight.ns, u64::from(sample.weight.count));
        let add_to = |sum_ns: &mut u64| *sum_ns = sum_ns.saturating_add(ns);
        self.sample_number += 1;
        if sample.state == SampleState::Running {
            add_to(&mut self.running_ns);
        }
        let charge = own_code.charge(row, sample);
        for (depth, frame) in sample.frames.iter().enumerate() {
            let index = self.tally_index(table, own_code, row, frame);
            let tally = &mut self.tallies[index];
            if std::mem::replace(&mut tally.last_sample_number, self.sample_number)
                == self.sample_number
            {
                continue;
            }
            let (function, line) = (&mut tally.row, frame.nearest_line());
            let charge = charge.as_ref().filter(|charge| charge.frame.id == frame.id);
            if sample.state == SampleState::Waiting {
                add_to(&mut function.waiting_ns);
                if let Some(kind) = charge.and_then(|charge| charge.wait) {
                    add_to(&mut function.own_waiting_ns);
                    add_to(tally.waiting_ns_by_place.entry(WaitPlace { kind, line }).or_default());
                }
                continue;
            }
            function.total_samples += count;
            add_to(&mut function.total_ns);
            if depth == 0 {
                function.self_samples += count;
                add_to(&mut function.self_ns);
            }
            if charge.is_some() {
                add_to(&mut function.own_cpu_ns);
            }
            if (depth == 0 || charge.is_some()) && frame.current_line > 0 {
                add_to(tally.cpu_ns_by_line.entry(line).or_default());
            }
        }
    }

    pub fn add_allocations<L>(&mut self, table: &Table, own_code: &OwnCode, stack: &StackBytes<L>) {
        let frame = &stack.frames[own_code.depth_of_allocator(&stack.frames)];
        let index = self.tally_index(table, own_code, stack.row, frame);
        self.tallies[index].bytes_by_line.entry(frame.nearest_line()).or_default().add(stack.bytes);
    }

    fn tally_index(
        &mut self,
        table: &Table,
        own_code: &OwnCode,
        row: &Row,
        frame: &Frame,
    ) -> usize {
        let thread = table.thread(row);
        *self.by_pid_and_frame.entry((thread.pid, frame.id)).or_insert_with(|| {
            let text = [thread.process_name(), frame.function.clone(), frame.location()];
            *self.by_text.entry(text).or_insert_with_key(|text| {
                let [process, name, location] = text.clone();
                let row = FunctionRow {
                    name,
                    process,
                    location,
                    file: frame.file.clone(),
                    line: frame.line,
                    own: own_code.is_own(frame),
                    bytes: table.has_heaps().then(FunctionBytes::default),
                    ..FunctionRow::default()
                };
                self.tallies.push(FunctionTally { row, ..FunctionTally::default() });
                self.tallies.len() - 1
            })
        })
    }

    /// The one with the most self time comes first.
    pub fn into_rows(self) -> Vec<FunctionRow> {
        let percent = |ns| (ns as f64 * 1000.0 / self.running_ns.max(1) as f64).round() / 10.0;
        let finish = |FunctionTally {
                          row,
                          cpu_ns_by_line,
                          waiting_ns_by_place,
                          bytes_by_line,
                          ..
                      }: FunctionTally| {
            let mut sum = HeapBytes::default();
            let mut lines = Vec::new();
            for (line, bytes) in bytes_by_line {
                sum.add(bytes);
                lines.push(LineBytes { line, bytes: bytes.into() });
            }
            let largest_line = lines.iter().max_by_key(|it| it.bytes.weight()).map(|it| it.line);
            let longest_wait = heaviest(waiting_ns_by_place);
            let hot_line = heaviest(cpu_ns_by_line).or(longest_wait.map(|wait| wait.line));
            FunctionRow {
                self_percent: percent(row.self_ns),
                total_percent: percent(row.total_ns),
                line: hot_line.or(largest_line).unwrap_or(row.line),
                bytes: row.bytes.map(|_| sum.into()),
                lines,
                longest_wait,
                ..row
            }
        };
        let mut rows: Vec<_> = self.tallies.into_iter().map(finish).collect();
        let heat = |row: &FunctionRow| {
            Reverse((
                row.self_ns,
                row.total_ns,
                row.waiting_ns,
                row.bytes.map(FunctionBytes::weight),
            ))
        };
        rows.sort_by(|a, b| {
            (heat(a), &a.name, &a.location, &a.process).cmp(&(
                heat(b),
                &b.name,
                &b.location,
                &b.process,
            ))
        });
        rows
    }
}

/// The key that has the most time.
fn heaviest<K>(times_ns: BTreeMap<K, u64>) -> Option<K> {
    times_ns.into_iter().rev().max_by_key(|&(_, ns)| ns).map(|(key, _)| key)
}
