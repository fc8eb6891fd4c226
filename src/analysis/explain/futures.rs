//! What a future did between its start and its end, by its polls.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use crate::table::{RowKind, Table};

/// A poll that lasts this long holds up the other futures of its executor.
const LONG_POLL_NS: u64 = 10_000_000;
const MAX_LONG_POLLS: usize = 3;

/// How long a future was neither polled nor had a child running. Gives nothing for any other span.
pub(super) fn suspended_ns(table: &Table, index: usize) -> Option<u64> {
    if !table.rows()[index].is_async() {
        return None;
    }
    let polls = table.children(index).filter(|&child| table.rows()[child].kind == RowKind::POLL);
    let polled_ns = polls.map(|poll| table.self_ns(poll)).reduce(u64::saturating_add)?;
    Some(table.self_ns(index).saturating_sub(polled_ns))
}

/// A poll's time in its own future's code, if that is long. It leaves out the futures that it polled.
pub(super) fn long_poll_ns(table: &Table, index: usize) -> Option<u64> {
    let row = &table.rows()[index];
    let may_be_long = row.kind == RowKind::POLL && row.duration_ns >= LONG_POLL_NS;
    may_be_long.then(|| table.self_ns(index)).filter(|&ns| ns >= LONG_POLL_NS)
}

/// Those of the futures of one name.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LongPolls {
    pub name: String,
    pub count: u64,
    pub total_ns: u64,
}

/// Those of other futures in the same process, while this span lived.
pub(super) fn long_polls_during(table: &Table, index: usize) -> Vec<LongPolls> {
    /// A poll that began earlier than this before the span is not looked for.
    const LOOKBACK_NS: u64 = 10_000_000_000;
    let (rows, span) = (table.rows(), &table.rows()[index]);
    let first =
        rows.partition_point(|row| row.start_ns < span.start_ns.saturating_sub(LOOKBACK_NS));
    let mut by_name = BTreeMap::<&str, LongPolls>::new();
    for poll in first..rows.partition_point(|row| row.start_ns < span.end_ns()) {
        if let Some(ns) = long_poll_ns(table, poll)
            && rows[poll].end_ns() > span.start_ns
            && table.thread(&rows[poll]).pid == table.thread(span).pid
            && let Some(future) = rows[poll].parent()
            && !table.ancestors(poll).any(|outer| outer == index)
        {
            let name = table.name(&rows[future]);
            let polls = by_name
                .entry(name)
                .or_insert_with(|| LongPolls { name: name.into(), ..LongPolls::default() });
            polls.count += 1;
            polls.total_ns = polls.total_ns.saturating_add(ns);
        }
    }
    let mut all: Vec<_> = by_name.into_values().collect();
    all.sort_by_key(|polls| Reverse(polls.total_ns));
    all.truncate(MAX_LONG_POLLS);
    all
}
