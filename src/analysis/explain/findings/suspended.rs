//! Futures that have children, and yet mostly waited with none of them running.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{Cases, Finding, MIN_COST_NS, Problem, RequestIndex, is_at_least};
use crate::analysis::explain::futures;

const MIN_MEAN_WAIT_NS: u64 = 2_000_000;
/// Without a route, a few futures that mostly wait are a program's background loops.
const MIN_FUTURES_WITHOUT_ROUTE: u64 = 20;
/// Futures that queue for one thing wait about as long. Their means are within this factor.
const SAME_QUEUE_RATIO: u64 = 4;

/// The futures of one name in one operation.
#[derive(Default)]
struct Futures {
    suspended: Cases,
    duration_ns: u64,
    /// Those of a connection or an accept loop wait for requests, and not in them.
    holds_requests: bool,
}

pub(super) fn find(requests: &RequestIndex) -> Vec<Finding> {
    let (table, rows) = (requests.table, requests.table.rows());
    let mut by_operation_and_name = HashMap::<(usize, u32), Futures>::default();
    for (index, row) in rows.iter().enumerate() {
        if row.is_span()
            && row.is_async()
            && let Some(operation) = requests.operation_of(index)
            && let Some(child) = table.children(index).find(|&child| rows[child].is_span())
            && let Some(suspended_ns) = futures::suspended_ns(table, index)
        {
            let futures =
                by_operation_and_name.entry((operation, table.site(row).name_number)).or_default();
            futures.suspended.add_span(index, row, suspended_ns);
            futures.duration_ns = futures.duration_ns.saturating_add(row.duration_ns);
            futures.holds_requests |=
                !requests.has_route(operation) && requests.routes.number(child) != 0;
        }
    }
    let is_worth_saying = |&((operation, _), ref futures): &((usize, u32), Futures)| {
        let Futures { suspended, duration_ns, holds_requests } = *futures;
        suspended.ns >= MIN_COST_NS
            && suspended.mean_ns() >= MIN_MEAN_WAIT_NS
            && is_at_least(50, suspended.ns, duration_ns)
            && !holds_requests
            && (requests.has_route(operation) || suspended.count >= MIN_FUTURES_WITHOUT_ROUTE)
    };
    let waiters = by_operation_and_name.into_iter().filter(is_worth_saying);
    let mut waits: Vec<_> = waiters.map(|(_, futures)| futures.suspended).collect();
    waits.sort_by_key(|wait| (Reverse(wait.ns), wait.worst_row));

    // Each has the costliest of those that waited in it, and how many others did.
    let mut queues = Vec::<(Cases, u64)>::new();
    let first_child_of = |wait: &Cases| {
        let child = table.children(wait.worst_row).find(|&child| rows[child].is_span());
        child.map(|child| table.site(&rows[child]).name_number)
    };
    for wait in waits.into_iter().take(super::MAX_FINDINGS) {
        let is_alike = |(first, _): &&mut (Cases, u64)| {
            let (shorter, longer) =
                (first.mean_ns().min(wait.mean_ns()), first.mean_ns().max(wait.mean_ns()));
            longer / SAME_QUEUE_RATIO <= shorter && first_child_of(first) == first_child_of(&wait)
        };
        match queues.iter_mut().find(is_alike) {
            Some((_, other_routes)) => *other_routes += 1,
            None => queues.push((wait, 0)),
        }
    }
    let finding =
        |(wait, other_routes)| Finding::new(requests, Problem::Suspended { other_routes }, wait);
    queues.into_iter().map(finding).collect()
}
