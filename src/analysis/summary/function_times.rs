//! Each function's times by its name alone, and how much more they could be.
//!
//! A file and a line differ from one build to another, so budgets and gates go by the name.

use std::{cmp::Reverse, collections::BTreeSet};

use foldhash::HashMap;

use super::{Statistic, SummaryRow};
use crate::{
    model::{FrameId, FrameRole, Sample, SampleState},
    table::{Role, TableThread},
};

#[derive(Clone, Copy, Default)]
struct SampleTimes {
    self_ns: u64,
    cpu_ns: u64,
    waiting_ns: u64,
}

impl SampleTimes {
    fn of(sample: &Sample, is_self: bool) -> Self {
        let ns = sample.weight.ns;
        match sample.state {
            SampleState::Running if is_self => Self { self_ns: ns, cpu_ns: ns, waiting_ns: 0 },
            SampleState::Running => Self { cpu_ns: ns, ..Self::default() },
            SampleState::Waiting => Self { waiting_ns: ns, ..Self::default() },
            SampleState::Preempted => Self::default(),
        }
    }

    fn add(&mut self, other: Self) {
        self.self_ns = self.self_ns.saturating_add(other.self_ns);
        self.cpu_ns = self.cpu_ns.saturating_add(other.cpu_ns);
        self.waiting_ns = self.waiting_ns.saturating_add(other.waiting_ns);
    }
}

#[derive(Default)]
struct TimedFunction {
    times: SampleTimes,
    /// The part of `times` that is also among its programs' hidden times.
    hidden: SampleTimes,
    /// The programs that it was seen in.
    programs: BTreeSet<usize>,
    /// The last sample that counted it. Recursion would count it again.
    last_sample_number: u64,
}

/// All the processes of one name, which are taken to have the same functions.
#[derive(Default)]
struct TimedProgram {
    /// The time of the samples whose stacks may hide any function.
    hidden: SampleTimes,
    has_named_function: bool,
}

#[derive(Default)]
pub(super) struct FunctionTimes {
    functions: Vec<TimedFunction>,
    function_by_name: HashMap<String, usize>,
    function_by_frame: HashMap<FrameId, usize>,
    programs: Vec<TimedProgram>,
    program_by_name: HashMap<String, usize>,
    program_by_pid: HashMap<u32, usize>,
    sample_number: u64,
}

impl FunctionTimes {
    pub fn add(&mut self, thread: &TableThread, sample: &Sample) {
        if sample.state == SampleState::Preempted {
            return;
        }
        self.sample_number += 1;
        let program = self.program_of(thread);
        let hides_functions = sample.frames.iter().any(|frame| frame.hides_functions());
        // An interpreter's time is the self time of the function that it was running.
        let hides_innermost = hides_functions
            && sample.frames.first().is_some_and(|innermost| {
                innermost.hides_functions() || innermost.role() == FrameRole::Interpreter
            });
        if hides_functions {
            self.programs[program].hidden.add(SampleTimes::of(sample, hides_innermost));
        }
        self.programs[program].has_named_function |=
            sample.frames.iter().any(|frame| !frame.hides_functions());

        for (depth, frame) in sample.frames.iter().enumerate() {
            let index = *self.function_by_frame.entry(frame.id).or_insert_with(|| {
                index_of(frame.function.clone(), &mut self.function_by_name, &mut self.functions)
            });
            let function = &mut self.functions[index];
            if function.last_sample_number == self.sample_number {
                continue;
            }
            function.last_sample_number = self.sample_number;
            function.programs.insert(program);
            function.times.add(SampleTimes::of(sample, depth == 0));
            if hides_functions {
                function.hidden.add(SampleTimes::of(sample, depth == 0 && hides_innermost));
            }
        }
    }

    fn program_of(&mut self, thread: &TableThread) -> usize {
        *self.program_by_pid.entry(thread.pid).or_insert_with(|| {
            index_of(thread.process_name(), &mut self.program_by_name, &mut self.programs)
        })
    }

    /// The hottest comes first. The rows have only a self time, a CPU time and a waiting time.
    pub fn into_rows(self) -> Vec<SummaryRow> {
        // Nothing is known of these programs, so any function may be theirs.
        let mut of_unknown_programs = SampleTimes::default();
        for program in self.programs.iter().filter(|program| !program.has_named_function) {
            of_unknown_programs.add(program.hidden);
        }
        let row = |(name, index): (String, usize)| {
            let function = &self.functions[index];
            let mut hidden = of_unknown_programs;
            let programs = function.programs.iter().map(|&index| &self.programs[index]);
            for program in programs.filter(|program| program.has_named_function) {
                hidden.add(program.hidden);
            }
            function.row(name, hidden)
        };
        let mut rows: Vec<_> = self.function_by_name.into_iter().map(row).collect();
        let heat = |row: &SummaryRow| Reverse((row.self_ns, row.cpu_ns, row.waiting_ns));
        rows.sort_by(|a, b| (heat(a), &a.name).cmp(&(heat(b), &b.name)));
        rows
    }
}

impl TimedFunction {
    /// `hidden` is all the time that could belong to it.
    fn row(&self, name: String, hidden: SampleTimes) -> SummaryRow {
        let SampleTimes { self_ns, cpu_ns, waiting_ns } = self.times;
        let mut row = SummaryRow {
            name,
            self_ns,
            cpu_ns: Some(cpu_ns),
            waiting_ns: Some(waiting_ns),
            role: Role::Function,
            ..SummaryRow::default()
        };
        for (statistic, seen_ns, hidden_ns, counted_ns) in [
            (Statistic::SelfTime, self_ns, hidden.self_ns, self.hidden.self_ns),
            (Statistic::Cpu, cpu_ns, hidden.cpu_ns, self.hidden.cpu_ns),
            (Statistic::Waiting, waiting_ns, hidden.waiting_ns, self.hidden.waiting_ns),
        ] {
            if hidden_ns > counted_ns {
                row.at_most.insert(statistic, seen_ns.saturating_add(hidden_ns - counted_ns));
            }
        }
        row
    }
}

/// Adds an item if the name is new.
fn index_of<T: Default>(
    name: String,
    by_name: &mut HashMap<String, usize>,
    items: &mut Vec<T>,
) -> usize {
    *by_name.entry(name).or_insert_with(|| {
        items.push(T::default());
        items.len() - 1
    })
}
