//! Adds up the samples by operation, by own function, and by what their thread was doing.

use std::{collections::BTreeMap, iter, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{Cases, Finding, HeldUp, Problem, RequestIndex};
use crate::{
    analysis::{
        explain::call,
        own_code::{OwnCode, WaitKind},
    },
    model::{Frame, FrameId, SampleState},
    table::{RowKind, Table},
};

/// An event loop is held up by a function that computes for this long without a break.
const LONG_RUN_NS: u64 = 100_000_000;
/// A shorter gap between two samples is no break.
const MAX_GAP_NS: u64 = 5_000_000;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct FunctionAndOperation {
    pub function: String,
    pub path: String,
    /// The samples without one are amid concurrent requests, or in a trace that has none.
    pub operation: Option<usize>,
}

/// The time of one function at one activity, such as computing or waiting for a lock.
#[derive(Default)]
pub(super) struct ActivityTime {
    /// Its worst case is a sample in the request that had the most.
    pub cases: Cases,
    pub threads: HashSet<u32>,
    pub by_line: TimeByLine,
    /// By thread, the latest request and its time so far.
    latest: HashMap<u32, (Option<usize>, u64)>,
}

/// Each frame stands for one line of a function.
#[derive(Default)]
pub(super) struct TimeByLine(HashMap<FrameId, (Arc<Frame>, u64)>);

#[derive(Default)]
pub(super) struct FunctionTime {
    pub cpu: ActivityTime,
    pub lock: ActivityTime,
    /// Its sleeps and its waits for I/O, where those held something up.
    pub blocking: BTreeMap<WaitKind, (HeldUp, ActivityTime)>,
    /// The stretches in which it kept an event loop busy.
    pub long_runs: Cases,
}

#[derive(Clone, Copy, Default)]
pub(super) struct OperationTime {
    pub cpu_ns: u64,
    pub preempted_ns: u64,
    pub lock_ns: u64,
}

pub(super) struct TimeByFunction {
    pub functions: BTreeMap<FunctionAndOperation, FunctionTime>,
    pub operations: Vec<OperationTime>,
    /// Of the samples that are in no request, and yet are looked at.
    pub stray: OperationTime,
    /// The threads that poll futures for others, unlike one to which a blocking call was handed.
    pub executors: HashSet<u32>,
}

/// Samples that follow one another in one function.
struct SampleRun {
    key: FunctionAndOperation,
    first: usize,
    cpu_ns: u64,
    end_ns: u64,
}

impl TimeByFunction {
    pub fn of(requests: &RequestIndex, own_code: &OwnCode) -> Self {
        let table = requests.table;
        let mut this = Self {
            functions: BTreeMap::new(),
            operations: vec![OperationTime::default(); requests.totals.len()],
            stray: OperationTime::default(),
            executors: executors(table),
        };
        let node_loops = node_loops(table);
        let mut runs = HashMap::<u32, SampleRun>::default();
        let mut are_calls = HashMap::default();
        let mut frames = Vec::new();
        for index in table.samples() {
            let row = &table.rows()[index];
            // A sample that is amid several requests may still have a parent, which they all lie in.
            let operation = requests.operation_of(index);
            let is_stray = row.is_amid_spans() || requests.totals.is_empty();
            if operation.is_none() && !(is_stray && requests.has_stray(index)) {
                continue;
            }
            let sample = table.sample(row, &mut frames);
            let (ns, charge) = (sample.weight.ns, own_code.charge(row, &sample));
            let sums =
                operation.map_or(&mut this.stray, |operation| &mut this.operations[operation]);
            let sum_ns = match (sample.state, charge.as_ref().and_then(|it| it.wait)) {
                (SampleState::Running, _) => &mut sums.cpu_ns,
                (SampleState::Preempted, _) | (_, Some(WaitKind::Gil)) => &mut sums.preempted_ns,
                (_, Some(WaitKind::Lock)) => &mut sums.lock_ns,
                _ => &mut 0,
            };
            *sum_ns = sum_ns.saturating_add(ns);

            let Some(charge) = charge else { continue };
            // CPU time inside a query or an outgoing request belongs to that call's own finding.
            let is_in_call = row.parent().is_some_and(|parent| {
                *are_calls
                    .entry(parent)
                    .or_insert_with(|| call::of(table, &table.rows()[parent]).is_some())
            });
            if is_in_call && charge.wait.is_none() {
                continue;
            }
            let (function, path) =
                (charge.frame.named_function().into(), charge.frame.path().into());
            let key = FunctionAndOperation { function, path, operation };
            let is_serving =
                operation.map_or(row.is_amid_spans(), |operation| requests.has_route(operation));
            let is_in_asyncio = sample.frames.iter().any(|frame| frame.is_of_asyncio_loop());
            let is_on_loop = is_serving && (is_in_asyncio || node_loops.contains(&row.thread));
            if is_on_loop && charge.wait.is_none() {
                let cpu_ns = if sample.state == SampleState::Running { ns } else { 0 };
                let end_ns = row.start_ns.saturating_add(ns);
                match runs.get_mut(&row.thread) {
                    Some(run) if run.goes_on(&key, requests, index) => {
                        (run.cpu_ns, run.end_ns) = (run.cpu_ns.saturating_add(cpu_ns), end_ns);
                    }
                    _ => {
                        let run = SampleRun { key: key.clone(), first: index, cpu_ns, end_ns };
                        this.end_runs(runs.insert(row.thread, run));
                    }
                }
            }
            let held_up = || match charge.wait {
                Some(WaitKind::Gil) => None,
                _ if is_on_loop => Some(HeldUp::EventLoop),
                _ if is_in_poll(table, index) => {
                    this.executors.contains(&row.thread).then_some(HeldUp::Executor)
                }
                Some(WaitKind::Sleep) if is_serving && !is_in_call => Some(HeldUp::Worker),
                _ => None,
            };
            let held_up = charge.wait.and_then(|_| held_up());
            let function = this.functions.entry(key).or_default();
            let time = match (charge.wait, held_up) {
                (None, _) if sample.state == SampleState::Running => &mut function.cpu,
                (Some(WaitKind::Lock), _) => &mut function.lock,
                (Some(kind), Some(held_up)) => {
                    &mut function
                        .blocking
                        .entry(kind)
                        .or_insert((held_up, ActivityTime::default()))
                        .1
                }
                _ => continue,
            };
            time.add(requests, index, charge.frame, ns);
        }
        let mut runs: Vec<_> = runs.into_values().collect();
        runs.sort_by_key(|run| run.first);
        this.end_runs(runs);
        this
    }

    fn end_runs(&mut self, runs: impl IntoIterator<Item = SampleRun>) {
        for run in runs.into_iter().filter(|run| run.cpu_ns >= LONG_RUN_NS) {
            self.functions.entry(run.key).or_default().long_runs.add(run.first, run.cpu_ns);
        }
    }

    /// Gives each function's entries, one for each operation that it ran in.
    pub fn by_function(&self) -> Vec<Vec<(&FunctionAndOperation, &FunctionTime)>> {
        let all: Vec<_> = self.functions.iter().collect();
        let is_same = |(a, _): &(&FunctionAndOperation, _), (b, _): &(&FunctionAndOperation, _)| {
            (&a.function, &a.path) == (&b.function, &b.path)
        };
        all.chunk_by(is_same).map(<[_]>::to_vec).collect()
    }
}

impl SampleRun {
    fn goes_on(&self, key: &FunctionAndOperation, requests: &RequestIndex, sample: usize) -> bool {
        let [own, next] = [self.first, sample].map(|index| requests.request_of(index));
        (&self.key.function, &self.key.path) == (&key.function, &key.path)
            && own.zip(next).is_none_or(|(own, next)| own == next)
            && requests.table.rows()[sample].start_ns <= self.end_ns.saturating_add(MAX_GAP_NS)
    }
}

impl ActivityTime {
    fn add(&mut self, requests: &RequestIndex, index: usize, frame: &Arc<Frame>, ns: u64) {
        let (thread, request) = (requests.table.rows()[index].thread, requests.request_of(index));
        let latest = self.latest.entry(thread).or_default();
        let earlier_ns = if latest.0 == request { latest.1 } else { 0 };
        *latest = (request, earlier_ns.saturating_add(ns));
        let count = u64::from(earlier_ns == 0);
        self.cases.merge(Cases {
            count,
            ns,
            worst_ns: latest.1,
            worst_row: index,
            has_unfinished: false,
        });
        self.threads.insert(thread);
        self.by_line.add(frame, ns);
    }

    /// The frame of the line that has the most of it.
    pub fn frame(&self) -> Option<&Arc<Frame>> {
        self.by_line.longest()
    }
}

impl TimeByLine {
    pub fn add(&mut self, frame: &Arc<Frame>, ns: u64) {
        let (_, line_ns) = self.0.entry(frame.id).or_insert_with(|| (frame.clone(), 0));
        *line_ns = line_ns.saturating_add(ns);
    }

    /// V8 gives no line for a caller, and such a frame is chosen only if there is no other.
    pub fn longest(&self) -> Option<&Arc<Frame>> {
        let rank =
            |(frame, ns): &&(Arc<Frame>, u64)| (frame.current_line > 0, *ns, frame.nearest_line());
        Some(&self.0.values().max_by_key(rank)?.0)
    }

    pub fn total_ns(&self) -> u64 {
        self.0.values().map(|&(_, ns)| ns).fold(0, u64::saturating_add)
    }
}

/// One finding for a function's times in several operations. It names the operation that has the most.
pub(super) fn merged(
    requests: &RequestIndex,
    problem: Problem,
    times: &[&ActivityTime],
) -> Option<Finding> {
    let has_operation = |time: &ActivityTime| requests.operation_of(time.cases.worst_row).is_some();
    let main = times.iter().max_by_key(|time| (has_operation(time), time.cases.ns))?;
    let ns = times.iter().map(|time| time.cases.ns).fold(0, u64::saturating_add);
    let cases = Cases { ns, ..main.cases };
    let longest = times.iter().max_by_key(|time| time.cases.ns)?;
    let finding = Finding::new(requests, problem, cases).in_frame(longest.frame()?);
    let count = if finding.request_count > 0 { finding.request_count } else { finding.count };
    Some(Finding { count, ..finding })
}

/// A thread of an executor polls futures of several names, unless the trace has only one.
fn executors(table: &Table) -> HashSet<u32> {
    let mut first_names = HashMap::default();
    let mut executors = HashSet::default();
    for row in table.rows().iter().filter(|row| row.kind == RowKind::POLL) {
        let name = table.site(row).name_number;
        if *first_names.entry(row.thread).or_insert(name) != name {
            executors.insert(row.thread);
        }
    }
    if executors.is_empty() { first_names.into_keys().collect() } else { executors }
}

/// The threads of Node's event loops.
fn node_loops(table: &Table) -> HashSet<u32> {
    let is_of_loop =
        |frame: &&Arc<Frame>| frame.file.starts_with("node:") || frame.function == "uv_run";
    let loop_frames: HashSet<_> =
        table.frames().iter().filter(is_of_loop).map(|it| it.id).collect();
    let (mut threads, mut frames) = (HashSet::default(), Vec::new());
    for row in table.samples().map(|index| &table.rows()[index]) {
        if !loop_frames.is_empty()
            && !threads.contains(&row.thread)
            && table.sample(row, &mut frames).frames.iter().any(|it| loop_frames.contains(&it.id))
        {
            threads.insert(row.thread);
        }
    }
    threads
}

/// A sample gets into a future only through one of its polls, and perhaps through spans inside that.
fn is_in_poll(table: &Table, sample: usize) -> bool {
    const MAX_SPANS_IN_A_POLL: usize = 64;
    let rows = table.rows();
    let is_on_thread =
        |&index: &usize| rows[index].thread == rows[sample].thread && !rows[index].is_async();
    let outwards = iter::once(sample).chain(table.ancestors(sample).take_while(is_on_thread));
    let around = outwards
        .take(MAX_SPANS_IN_A_POLL)
        .last()
        .and_then(|index| table.parent_in_program(&rows[index]));
    around.is_some_and(|index| rows[index].is_async() && !table.is_threadless(&rows[index]))
}
