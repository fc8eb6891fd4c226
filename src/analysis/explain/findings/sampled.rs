//! What only samples show: a function that computes for much of an operation's time, and waits for a lock.

use foldhash::HashSet;

use super::{
    Finding, MIN_COST_NS, Problem, RequestIndex, is_at_least,
    time_by_function::{ActivityTime, FunctionAndOperation, FunctionTime, TimeByFunction, merged},
};

/// A hot function takes this share of its operation's time, or else of the CPU time that is in no operation.
const MIN_CPU_PERCENT: u64 = 25;
/// Every operation computes somewhere. So in each request the function must also take this many times the CPU
/// of a request of the usual operation, or else this long.
const MIN_CPU_RATIO: u64 = 10;
const LONG_CPU_NS: u64 = 20_000_000;
const MIN_CPU_FOR_A_REQUEST_NS: u64 = 200_000;
/// Outside any operation there is nothing to compare it with, and less may be only the program's start.
const MIN_STRAY_CPU_NS: u64 = 500_000_000;
const MIN_LOCK_PERCENT: u64 = 3;

pub(super) fn hot_functions(requests: &RequestIndex, times: &TimeByFunction) -> Vec<Finding> {
    let is_hot = |key: &FunctionAndOperation, ns: u64| {
        let Some(operation) = key.operation else {
            return ns >= MIN_STRAY_CPU_NS && is_at_least(MIN_CPU_PERCENT, ns, times.stray.cpu_ns);
        };
        let total = requests.totals[operation];
        let for_a_request_ns = ns / total.count;
        let usual_ns = || {
            requests.usual(operation, |it| times.operations[it].cpu_ns / requests.totals[it].count)
        };
        let operation_ns = total.ns.saturating_sub(
            times.operations[operation].preempted_ns + times.operations[operation].lock_ns,
        );
        ns >= MIN_COST_NS
            && for_a_request_ns >= MIN_CPU_FOR_A_REQUEST_NS
            && is_at_least(MIN_CPU_PERCENT, ns, operation_ns)
            && (for_a_request_ns >= LONG_CPU_NS
                || usual_ns().is_some_and(|usual_ns| for_a_request_ns / MIN_CPU_RATIO >= usual_ns))
    };
    let finding = |entries: Vec<(&FunctionAndOperation, &FunctionTime)>| {
        let all: Vec<_> = entries.iter().map(|(_, time)| &time.cpu).collect();
        let is_hot_anywhere = entries.iter().any(|(key, time)| is_hot(key, time.cpu.cases.ns));
        is_hot_anywhere.then(|| merged(requests, Problem::Cpu, &with_time(all)))?
    };
    times.by_function().into_iter().filter_map(finding).collect()
}

pub(super) fn locks(requests: &RequestIndex, times: &TimeByFunction) -> Vec<Finding> {
    let is_contended = |(key, time): &(&FunctionAndOperation, &FunctionTime)| {
        let ns = time.lock.cases.ns;
        ns >= MIN_COST_NS
            && key.operation.is_none_or(|operation| {
                is_at_least(MIN_LOCK_PERCENT, ns, requests.totals[operation].ns)
            })
    };
    let finding = |entries: Vec<(&FunctionAndOperation, &FunctionTime)>| {
        let all = with_time(entries.iter().map(|(_, time)| &time.lock).collect());
        let threads: HashSet<_> = all.iter().flat_map(|time| &time.threads).collect();
        let problem = Problem::Lock { threads: threads.len() as u64 };
        entries.iter().any(is_contended).then(|| merged(requests, problem, &all))?
    };
    times.by_function().into_iter().filter_map(finding).collect()
}

fn with_time(mut times: Vec<&ActivityTime>) -> Vec<&ActivityTime> {
    times.retain(|time| time.cases.ns > 0);
    times
}
