//! The time of each function in each program, by its stack samples.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{
    analysis::{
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
    /// with the longest waits, or else the function's first.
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
    /// It is the program's own. Only such a function has the figures below.
    pub own: bool,
    /// The time that is [charged](OwnCode::charge) to it.
    pub own_cpu_ns: u64,
    pub own_waiting_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub longest_wait: Option<WaitPlace>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct WaitPlace {
    pub kind: WaitKind,
    pub line: u32,
}

#[derive(Default)]
struct Tally {
    row: FunctionRow,
    cpu_ns_by_line: BTreeMap<u32, u64>,
    waiting_ns_by_place: BTreeMap<WaitPlace, u64>,
    /// The last sample that counted it. Recursion would count it again.
    last_sample_number: u64,
}

#[derive(Default)]
pub(crate) struct Functions {
    tallies: Vec<Tally>,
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
                    ..FunctionRow::default()
                };
                self.tallies.push(Tally { row, ..Tally::default() });
                self.tallies.len() - 1
            })
        })
    }

    /// The one with the most self time comes first.
    pub fn into_rows(self) -> Vec<FunctionRow> {
        let percent = |ns| (ns as f64 * 1000.0 / self.running_ns.max(1) as f64).round() / 10.0;
        let finish = |Tally { row, cpu_ns_by_line, waiting_ns_by_place, .. }: Tally| {
            let longest_wait = heaviest(waiting_ns_by_place);
            let hot_line = heaviest(cpu_ns_by_line).or(longest_wait.map(|wait| wait.line));
            FunctionRow {
                self_percent: percent(row.self_ns),
                total_percent: percent(row.total_ns),
                line: hot_line.unwrap_or(row.line),
                longest_wait,
                ..row
            }
        };
        let mut rows: Vec<_> = self.tallies.into_iter().map(finish).collect();
        let heat = |row: &FunctionRow| Reverse((row.self_ns, row.total_ns, row.waiting_ns));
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
