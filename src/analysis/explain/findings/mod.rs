//! The problems that a trace shows, each once, however many requests had it.
//!
//! Each kind has thresholds below which it is not worth a person's time. They are beside the code that uses
//! them, and `docs/reference/reports.md` lists them.

mod blocking;
mod calls;
mod memory;
mod requests;
mod sampled;
mod shared_samples;
mod suspended;
#[cfg(test)]
mod tests;
mod time_by_function;

use std::{cmp::Reverse, io, iter};

use serde::Serialize;

pub(super) use self::requests::Scope;
use self::{requests::Requests, time_by_function::TimeByFunction};
use crate::{
    analysis::{
        own_code::{OwnCode, WaitKind},
        select::{KeyValues, TEST},
    },
    model::Frame,
    table::Table,
};

const MAX_FINDINGS: usize = 100;
/// A problem that cost less than this in the whole trace may be chance, or too few samples.
const MIN_COST_NS: u64 = 50_000_000;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Finding {
    #[serde(flatten)]
    pub problem: Problem,
    /// The name of the span that had it. A problem outside any span has its process's name.
    pub span: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    /// That of the example.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// These two are empty and 0 if they are unknown.
    pub file: String,
    pub line: u32,
    /// How many calls, polls, tasks or futures had it. For what only samples show, it is the route's requests,
    /// and for memory it is blocks.
    pub count: u64,
    pub cost_ns: u64,
    /// The requests of its route, and their time.
    pub request_count: u64,
    pub request_ns: u64,
    /// The request that had the most of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<Example>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Problem {
    Repeated {
        call: String,
        most_in_a_request: u64,
    },
    Call {
        call: String,
        usual_request_ns: Option<u64>,
    },
    /// The other routes that waited about as long are taken to wait for the same thing.
    Suspended {
        other_routes: u64,
    },
    Blocking {
        held_up: HeldUp,
        wait: Option<WaitKind>,
    },
    Lock {
        threads: u64,
    },
    Cpu,
    /// These three have the own functions that called theirs, from the nearest out.
    Leak {
        bytes: u64,
        callers: Vec<String>,
        #[serde(rename = "freedAtExit")]
        is_freed_at_exit: bool,
    },
    Spike {
        bytes: u64,
        callers: Vec<String>,
    },
    Churn {
        bytes: u64,
        callers: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum HeldUp {
    Executor,
    EventLoop,
    Page,
    /// A thread that serves one request at a time.
    Worker,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Example {
    pub name: String,
    /// From the start of the trace, as `--from` counts.
    pub at_ns: u64,
}

/// The costliest comes first. Leaks and spikes come before those that cost time, and churn after them.
pub(super) fn find(
    table: &Table,
    routes: &KeyValues,
    own_code: &OwnCode,
    scope: Scope,
) -> io::Result<Vec<Finding>> {
    let mut requests = Requests::of(table, routes, scope)?;
    if table.has_samples() {
        shared_samples::give_routes(&mut requests, own_code);
    }
    let times = TimeByFunction::of(&requests, own_code);
    let mut findings = blocking::find(&requests, own_code, &times);
    // A function that holds up an executor by computing is one problem, not two.
    let is_blocking = |finding: &Finding| {
        findings.iter().any(|other| {
            other.function == finding.function
                && matches!(other.problem, Problem::Blocking { wait: None, .. })
        })
    };
    let mut hot_functions = sampled::hot_functions(&requests, &times);
    hot_functions.retain(|finding| !is_blocking(finding));
    findings.extend(hot_functions);
    findings.extend(sampled::locks(&requests, &times));
    findings.extend(calls::find(&requests)?);
    findings.extend(suspended::find(&requests));
    findings.sort_by_cached_key(|it| (Reverse(it.cost_ns), it.route.clone(), it.span.clone()));
    if table.has_heaps() {
        let (churn, held): (Vec<_>, Vec<_>) = memory::find(&requests, own_code)
            .into_iter()
            .partition(|it| matches!(it.problem, Problem::Churn { .. }));
        findings.splice(..0, held);
        findings.extend(churn);
    }
    findings.truncate(MAX_FINDINGS);
    Ok(findings)
}

/// How often a problem occurred, and its worst case.
#[derive(Clone, Copy, Default)]
struct Tally {
    count: u64,
    ns: u64,
    worst_ns: u64,
    worst_row: usize,
}

impl Tally {
    fn add(&mut self, row: usize, ns: u64) {
        self.merge(Self { count: 1, ns, worst_ns: ns, worst_row: row });
    }

    fn merge(&mut self, other: Self) {
        if self.count == 0 || other.worst_ns > self.worst_ns {
            (self.worst_ns, self.worst_row) = (other.worst_ns, other.worst_row);
        }
        self.count += other.count;
        self.ns = self.ns.saturating_add(other.ns);
    }

    fn mean_ns(&self) -> u64 {
        self.ns / self.count.max(1)
    }
}

impl Finding {
    /// It has the name and the line of the span that the worst case is, or that it lies in.
    fn new(requests: &Requests, problem: Problem, tally: Tally) -> Self {
        let table = requests.table;
        let rows = table.rows();
        let request = requests.request_of(tally.worst_row);
        // A sample amid concurrent requests may have one that is not its ancestor.
        let is_amid_spans = rows[tally.worst_row].is_amid_spans();
        let innermost = if is_amid_spans { request } else { None }.unwrap_or(tally.worst_row);
        let outwards = || iter::once(innermost).chain(table.ancestors(innermost));
        let span = outwards().map(|index| &rows[index]).find(|row| row.is_span());
        let route = requests.route_of(tally.worst_row);
        let test = outwards().find_map(|index| table.argument(&rows[index], TEST)?.as_str());
        Self {
            problem,
            span: span.map_or_else(
                || table.thread(&rows[tally.worst_row]).process_name(),
                |span| table.name(span).into(),
            ),
            route: requests.routes.get(innermost).map(String::from),
            test: if is_amid_spans { None } else { test.map(String::from) },
            function: None,
            file: span.map(|span| table.site(span).file.clone()).unwrap_or_default(),
            line: span.map_or(0, |span| table.site(span).line),
            count: tally.count,
            cost_ns: tally.ns,
            request_count: route.map_or(0, |route| requests.totals[route].count),
            request_ns: route.map_or(0, |route| requests.totals[route].ns),
            example: request.map(|index| Example {
                name: table.name(&rows[index]).into(),
                at_ns: table.since_start_ns(&rows[index]),
            }),
        }
    }

    fn in_frame(self, frame: &Frame) -> Self {
        let function = Some(frame.named_function().into());
        if frame.file.is_empty() {
            return Self { function, ..self };
        }
        Self { function, file: frame.file.clone(), line: frame.nearest_line(), ..self }
    }
}

/// Whether `part` is at least so many hundredths of `whole`.
fn is_at_least(percent: u64, part: u64, whole: u64) -> bool {
    u128::from(part) * 100 >= u128::from(whole) * u128::from(percent)
}

fn median(mut values: Vec<u64>) -> Option<u64> {
    values.sort_unstable();
    values.get(values.len().checked_sub(1)? / 2).copied()
}
