//! The problems that a trace shows, each once, however many requests had it.
//!
//! Each kind has thresholds below which it is not worth a person's time. They are beside the code that uses
//! them, and `docs/reference/reports.md` lists them.

mod blocking;
mod calls;
mod cases;
mod finding;
mod memory;
mod requests;
mod sampled;
mod shared_samples;
mod suspended;
#[cfg(test)]
mod tests;
mod time_by_function;

use std::{cmp::Reverse, io};

pub(crate) use self::finding::{Example, Finding, HeldUp, Problem};
pub(super) use self::requests::RequestScope;
use self::{
    cases::{Cases, MIN_COST_NS, is_at_least, median},
    finding::MAX_FINDINGS,
    requests::RequestIndex,
    time_by_function::TimeByFunction,
};
use crate::{
    analysis::{own_code::OwnCode, select::KeyValues},
    table::Table,
};

/// The costliest comes first. Leaks and spikes come before those that cost time, and churn after them.
pub(super) fn find(
    table: &Table,
    routes: &KeyValues,
    own_code: &OwnCode,
    scope: RequestScope,
) -> io::Result<Vec<Finding>> {
    let mut requests = RequestIndex::of(table, routes, scope)?;
    if table.has_samples() {
        shared_samples::give_operations(&mut requests, own_code);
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
