//! Queries and outgoing requests: the one that is repeated, and the one that is slow.

use std::io;

use bytemuck::{Pod, Zeroable};
use foldhash::{HashMap, HashSet};

use super::{Cases, Finding, MIN_COST_NS, Problem, RequestIndex, is_at_least};
use crate::{analysis::explain::call, bounded::Column, model, table::WalkStep};

const MIN_REPEATS: u64 = 5;
/// The repeats must take this share of their operation's time, and this long in all.
const MIN_REPEATED_PERCENT: u64 = 10;
const MIN_REPEATED_NS: u64 = 10_000_000;
const MIN_SLOW_CALL_NS: u64 = 20_000_000;
/// A slow call's operation is this many times slower than the usual one. If there is no other, the call must
/// take this long.
const MIN_SLOWNESS: u64 = 5;
const MIN_LONE_CALL_NS: u64 = 250_000_000;
/// A call that takes this long is slow by itself, and its operation need only be twice as slow as the usual one.
const LONG_CALL_NS: u64 = 100_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct CallRow {
    /// A hash of what it asks.
    subject: u64,
    index: usize,
}

/// One operation's repeats of one call. Each case is a request's.
#[derive(Default)]
struct Repeats {
    cases: Cases,
    call_count: u64,
    most_in_a_request: u64,
    last_of_worst: usize,
}

pub(super) fn find(requests: &RequestIndex) -> io::Result<Vec<Finding>> {
    let (table, rows) = (requests.table, requests.table.rows());
    let mut repeats = HashMap::<(usize, u64), Repeats>::default();
    let mut slow_calls = HashMap::<(usize, u64), Cases>::default();
    let mut calls = Column::default();
    for request in requests.parents.iter().map(|&index| index as usize) {
        let Some(operation) = requests.operation_of(request) else { continue };
        list_calls(requests, request, &mut calls)?;
        calls.sort_unstable();
        for same in calls.chunk_by(|a, b| a.subject == b.subject) {
            let key = (operation, same[0].subject);
            let sequence = in_sequence(requests, same);
            if sequence.count >= MIN_REPEATS {
                let repeats = repeats.entry(key).or_default();
                repeats.cases.add(same[0].index, sequence.ns);
                repeats.cases.has_unfinished |= sequence.has_unfinished;
                repeats.call_count += sequence.count;
                repeats.most_in_a_request = repeats.most_in_a_request.max(sequence.count);
                if repeats.cases.worst_row == same[0].index {
                    repeats.last_of_worst = same[same.len() - 1].index;
                }
            } else if sequence.worst_ns >= MIN_SLOW_CALL_NS
                && is_at_least(50, sequence.worst_ns, rows[request].duration_ns)
                // What the other side of a call did is that request's finding.
                && !table.children(sequence.worst_row).any(|it| requests.request_of(it) == Some(it))
            {
                let Cases { worst_row, worst_ns, .. } = sequence;
                slow_calls.entry(key).or_default().add_span(worst_row, &rows[worst_row], worst_ns);
            }
        }
    }
    let repeated =
        repeats.into_iter().filter_map(|((operation, _), it)| repeated(requests, operation, &it));
    let slow =
        slow_calls.into_iter().filter_map(|((operation, _), it)| slow(requests, operation, it));
    Ok(repeated.chain(slow).collect())
}

/// Of calls that lie inside one another, as an ORM's and its driver's do, only the innermost counts.
fn list_calls(
    requests: &RequestIndex,
    request: usize,
    calls: &mut Column<CallRow>,
) -> io::Result<()> {
    let table = requests.table;
    calls.truncate(0);
    let mut open_call = None;
    let mut walk = table.walk(request);
    walk.next();
    while let Some(step) = walk.next() {
        match step {
            WalkStep::Enter(index) if table.rows()[index].is_span() => {
                let row = &table.rows()[index];
                if requests.request_of(index) == Some(index) {
                    walk.skip_children();
                }
                if let Some(subject) = call::of(table, row) {
                    calls.truncate(calls.len() - usize::from(open_call.is_some()));
                    calls.push(CallRow { subject: model::hash(subject), index })?;
                    open_call = Some(index);
                }
            }
            WalkStep::Leave(index) if open_call == Some(index) => open_call = None,
            _ => {}
        }
    }
    Ok(())
}

/// Leaves out each call that began while the one before had much of its time still to go. A start that was
/// rounded makes calls in sequence overlap a little.
fn in_sequence(requests: &RequestIndex, calls: &[CallRow]) -> Cases {
    let (mut sequence, mut free_from_ns) = (Cases::default(), 0);
    for call in calls {
        let row = &requests.table.rows()[call.index];
        if row.start_ns >= free_from_ns {
            sequence.add_span(call.index, row, row.duration_ns);
            free_from_ns = row.start_ns + row.duration_ns / 2;
        }
    }
    sequence
}

fn repeated(requests: &RequestIndex, operation: usize, repeats: &Repeats) -> Option<Finding> {
    let Repeats { cases, call_count, most_in_a_request, last_of_worst } = *repeats;
    if cases.ns < MIN_REPEATED_NS
        || !is_at_least(MIN_REPEATED_PERCENT, cases.ns, requests.totals[operation].ns)
    {
        return None;
    }
    let table = requests.table;
    let call = call::of(table, &table.rows()[cases.worst_row])?;
    let finding = of_caller(requests, Problem::Repeated { call, most_in_a_request }, cases);
    // The loop is in the span that all the calls lie in.
    let around_last: HashSet<_> = table.ancestors(last_of_worst).collect();
    let around_all = table.ancestors(cases.worst_row).find(|it| around_last.contains(it))?;
    let site = table.site(&table.rows()[around_all]);
    Some(Finding { count: call_count, file: site.file.clone(), line: site.line, ..finding })
}

fn slow(requests: &RequestIndex, operation: usize, cases: Cases) -> Option<Finding> {
    let total = requests.totals[operation];
    if cases.ns < MIN_COST_NS || !is_at_least(50, cases.ns, total.ns) {
        return None;
    }
    let usual_request_ns = requests.usual(operation, |other| requests.totals[other].mean_ns());
    let is_far_slower = match usual_request_ns {
        Some(usual_ns) if cases.mean_ns() >= LONG_CALL_NS => total.mean_ns() / 2 >= usual_ns,
        Some(usual_ns) => total.mean_ns() / MIN_SLOWNESS >= usual_ns,
        None => cases.mean_ns() >= MIN_LONE_CALL_NS,
    };
    let call = call::of(requests.table, &requests.table.rows()[cases.worst_row])?;
    is_far_slower.then(|| of_caller(requests, Problem::Call { call, usual_request_ns }, cases))
}

/// A call's own route may be that of its URL, and its own line is that of a helper which all calls share.
fn of_caller(requests: &RequestIndex, problem: Problem, cases: Cases) -> Finding {
    let call = &requests.table.rows()[cases.worst_row];
    let caller = Cases { worst_row: call.parent().unwrap_or(cases.worst_row), ..cases };
    Finding { span: requests.table.name(call).into(), ..Finding::new(requests, problem, caller) }
}
