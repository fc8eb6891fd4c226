//! Work that kept a thread from all else that it had to do.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashSet;

use super::{
    Cases, Finding, HeldUp, MIN_COST_NS, Problem, RequestIndex, is_at_least,
    time_by_function::{FunctionAndOperation, FunctionTime, TimeByFunction, TimeByLine, merged},
};
use crate::{
    analysis::{explain::futures, own_code::OwnCode},
    model::{Frame, SampleState},
    table::{Role, RowKind, Table},
};

/// A shorter wait in each request is a log line or a page fault.
const MIN_WAIT_FOR_A_REQUEST_NS: u64 = 1_000_000;
/// A worker that sleeps holds up only its own request, so it must do so for this share of the operation's time.
const MIN_WORKER_PERCENT: u64 = 25;
/// A busy machine makes a long poll here and there. So this share of an operation's requests must have one, or
/// else they must take this long in all.
const MIN_LONG_POLL_PERCENT: u64 = 20;
const MIN_RARE_LONG_POLLS_NS: u64 = 250_000_000;
const MIN_LONG_TASK_NS: u64 = 100_000_000;

pub(super) fn find(
    requests: &RequestIndex,
    own_code: &OwnCode,
    times: &TimeByFunction,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut explained_operations = HashSet::default();
    for entries in times.by_function() {
        if let Some(finding) = waits(requests, &entries).or_else(|| long_runs(requests, &entries)) {
            explained_operations.extend(entries.iter().filter_map(|(key, _)| key.operation));
            findings.push(finding);
        }
    }
    findings.extend(long_polls(requests, times, &explained_operations));
    findings.extend(long_tasks(requests, own_code));
    findings
}

fn waits(
    requests: &RequestIndex,
    entries: &[(&FunctionAndOperation, &FunctionTime)],
) -> Option<Finding> {
    let all = entries.iter().flat_map(|&(key, function)| {
        function.blocking.iter().map(move |(&wait, (held_up, time))| (key, wait, *held_up, time))
    });
    let is_worth_saying = |key: &FunctionAndOperation, held_up, ns: u64| {
        let total = key.operation.map(|operation| requests.totals[operation]).unwrap_or_default();
        ns >= MIN_COST_NS
            && ns / total.count.max(1) >= MIN_WAIT_FOR_A_REQUEST_NS
            && (held_up != HeldUp::Worker || is_at_least(MIN_WORKER_PERCENT, ns, total.ns))
    };
    let (_, wait, held_up, _) = all
        .clone()
        .filter(|&(key, _, held_up, time)| is_worth_saying(key, held_up, time.cases.ns))
        .max_by_key(|(.., time)| time.cases.ns)?;
    let times: Vec<_> = all.filter(|&(_, kind, ..)| kind == wait).map(|(.., time)| time).collect();
    merged(requests, Problem::Blocking { held_up, wait: Some(wait) }, &times)
}

fn long_runs(
    requests: &RequestIndex,
    entries: &[(&FunctionAndOperation, &FunctionTime)],
) -> Option<Finding> {
    let mut runs = Cases::default();
    for (_, time) in entries.iter().filter(|(_, time)| time.long_runs.count > 0) {
        runs.merge(time.long_runs);
    }
    if runs.count == 0 {
        return None;
    }
    let times: Vec<_> =
        entries.iter().map(|(_, time)| &time.cpu).filter(|it| it.cases.ns > 0).collect();
    let finding =
        merged(requests, Problem::Blocking { held_up: HeldUp::EventLoop, wait: None }, &times)?;
    is_at_least(50, runs.ns, finding.cost_ns).then_some(Finding {
        count: runs.count,
        cost_ns: runs.ns,
        ..finding
    })
}

fn long_polls(
    requests: &RequestIndex,
    times: &TimeByFunction,
    explained_operations: &HashSet<usize>,
) -> Vec<Finding> {
    let table = requests.table;
    // For each operation, the time of all its polls, and the long ones.
    let mut by_operation = vec![(0_u64, Cases::default()); requests.totals.len()];
    for (index, row) in table.rows().iter().enumerate() {
        if row.kind == RowKind::POLL
            && let Some(operation) = requests.operation_of(index)
        {
            let (polled_ns, long) = &mut by_operation[operation];
            *polled_ns = polled_ns.saturating_add(table.self_ns(index));
            if let Some(ns) = futures::long_poll_ns(table, index)
                && times.executors.contains(&row.thread)
            {
                long.add_span(index, &requests.table.rows()[index], ns);
            }
        }
    }
    let finding = |(operation, (polled_ns, long)): (usize, (u64, Cases))| {
        // A poll is not to blame while it has no CPU, and a lock has a finding of its own.
        let sampled = times.operations[operation];
        let own_ns = long.ns.saturating_sub(sampled.preempted_ns).saturating_sub(sampled.lock_ns);
        let is_common =
            is_at_least(MIN_LONG_POLL_PERCENT, long.count, requests.totals[operation].count);
        if explained_operations.contains(&operation)
            || own_ns < if is_common { MIN_COST_NS } else { MIN_RARE_LONG_POLLS_NS }
            || !is_at_least(50, own_ns, polled_ns)
        {
            return None;
        }
        let finding = Finding::new(
            requests,
            Problem::Blocking { held_up: HeldUp::Executor, wait: None },
            long,
        );
        let of_operation =
            times.functions.iter().filter(|(key, _)| key.operation == Some(operation));
        let hottest = of_operation.map(|(_, time)| &time.cpu).max_by_key(|cpu| cpu.cases.ns);
        Some(
            match hottest
                .filter(|cpu| is_at_least(25, cpu.cases.ns, own_ns))
                .and_then(|cpu| cpu.frame())
            {
                Some(frame) => finding.in_frame(frame),
                None => finding,
            },
        )
    };
    by_operation.into_iter().enumerate().filter_map(finding).collect()
}

/// A page's long tasks are one problem if they are in one function. Those in none of its own are one problem
/// if they are part of a load, since all routes load the same scripts, and otherwise one for each route.
fn long_tasks(requests: &RequestIndex, own_code: &OwnCode) -> Vec<Finding> {
    let table = requests.table;
    let is_in_load = |index| {
        table.ancestors(index).any(|it| table.site(&table.rows()[it]).role == Role::PageMilestone)
    };
    let mut by_cause = BTreeMap::<_, (Cases, Option<Arc<Frame>>)>::new();
    for (index, row) in table.rows().iter().enumerate() {
        if row.duration_ns >= MIN_LONG_TASK_NS
            && table.site(row).role == Role::PageLongTask
            && requests.operation_of(index).is_some()
        {
            let frame = hottest_frame(table, own_code, index);
            let cause = match &frame {
                Some(frame) => (frame.function.clone(), frame.location(), 0),
                None if is_in_load(index) => (String::new(), String::new(), 0),
                None => (String::new(), String::new(), requests.routes.number(index)),
            };
            by_cause.entry(cause).or_insert((Cases::default(), frame)).0.add_span(
                index,
                row,
                row.duration_ns,
            );
        }
    }
    let finding = |(cases, frame): (Cases, Option<Arc<Frame>>)| {
        let finding =
            Finding::new(requests, Problem::Blocking { held_up: HeldUp::Page, wait: None }, cases);
        match frame {
            Some(frame) => finding.in_frame(&frame),
            None if is_in_load(cases.worst_row) => Finding { route: None, ..finding },
            None => finding,
        }
    };
    by_cause.into_values().map(finding).collect()
}

/// The busiest line of the own function that was running for a quarter of a span's CPU time or more, and for longer than any other.
fn hottest_frame(table: &Table, own_code: &OwnCode, index: usize) -> Option<Arc<Frame>> {
    let span = &table.rows()[index];
    let during = table.rows()[index..].iter().take_while(|row| row.start_ns < span.end_ns());
    let mut by_function = BTreeMap::<_, TimeByLine>::new();
    let (mut frames, mut cpu_ns) = (Vec::new(), 0_u64);
    for row in during.filter(|row| row.kind == RowKind::SAMPLE && row.thread == span.thread) {
        let sample = table.sample(row, &mut frames);
        if sample.state != SampleState::Running {
            continue;
        }
        cpu_ns = cpu_ns.saturating_add(sample.weight.ns);
        if let Some(charge) = own_code.charge(row, &sample) {
            let function = (charge.frame.function.clone(), charge.frame.location());
            by_function.entry(function).or_default().add(charge.frame, sample.weight.ns);
        }
    }
    let hottest = by_function.values().max_by_key(|times| times.total_ns());
    hottest.filter(|times| is_at_least(25, times.total_ns(), cpu_ns))?.longest().cloned()
}
