//! Finds the spans that were open at each crash.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::brief::{MAX_ANCESTORS, SpanBrief, outermost_first};
use crate::table::{Role, RowKind, Table, crashes::Crash};

/// For one death. The spans around its panic come on top.
const MAX_OPEN_SPANS: usize = 200;
/// The spans that a dead process left open end at most this long before the mark of its death.
const DEATH_MARK_DELAY_NS: u64 = 100_000_000;
/// In recorded files their ends differ by a nanosecond for each level, so that viewers nest them.
const SAME_MOMENT_NS: u64 = 100_000;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExplainedCrash {
    #[serde(flatten)]
    pub crash: Crash,
    /// The names of `spans`.
    pub open_spans: Vec<String>,
    /// Those around the panic come first, and then those that were running on a thread. Each comes after its parent.
    pub spans: Vec<SpanBrief>,
    pub unlisted_spans: u64,
}

pub(super) fn explain_crashes(table: &Table) -> Vec<ExplainedCrash> {
    // Both go by the process and the time. A pid may be used again, so it may have several deaths.
    let crashes = &table.crashes.listed;
    let deaths =
        crashes.iter().filter_map(|crash| Some(((crash.pid, crash.died_at_ns?), Vec::new())));
    let mut unfinished_by_death: BTreeMap<_, _> = deaths.collect();
    let panics =
        crashes.iter().filter_map(|crash| Some(((crash.pid, crash.panic.as_ref()?.at_ns), None)));
    let mut row_by_panic: HashMap<_, _> = panics.collect();
    for (index, row) in table.rows().iter().enumerate() {
        let pid = table.thread(row).pid;
        if table.site(row).role == Role::Panic {
            row_by_panic.entry((pid, row.start_ns)).and_modify(|panic| *panic = Some(index));
        } else if row.is_span()
            && row.is_unfinished()
            && let Some((_, unfinished)) =
                unfinished_by_death.range_mut((pid, row.start_ns)..=(pid, u64::MAX)).next()
        {
            unfinished.push(index);
        }
    }
    let explain = |crash: &Crash| {
        let panic = crash.panic.as_ref().and_then(|panic| row_by_panic[&(crash.pid, panic.at_ns)]);
        let mut open = panic.map(|panic| outermost_first(table, panic)).unwrap_or_default();
        let left_open = crash.died_at_ns.map_or(Vec::new(), |died_at_ns| {
            open_at_death(table, crash, died_at_ns, &unfinished_by_death[&(crash.pid, died_at_ns)])
        });
        open.extend(left_open.iter().take(MAX_OPEN_SPANS));
        let spans = as_forest(table, &open);
        ExplainedCrash {
            crash: crash.clone(),
            open_spans: spans.iter().map(|span| span.name.clone()).collect(),
            spans,
            unlisted_spans: left_open.len().saturating_sub(MAX_OPEN_SPANS) as u64,
        }
    };
    crashes.iter().map(explain).collect()
}

/// Some of a process's spans are unfinished for another reason than its death, such as a caught panic.
fn open_at_death(
    table: &Table,
    crash: &Crash,
    died_at_ns: u64,
    unfinished: &[usize],
) -> Vec<usize> {
    let rows = table.rows();
    // The collector ends all the open spans of a killed process at one moment. One that calls `exit`
    // ends those of the calling thread first, when its thread-locals are dropped.
    let last_end_ns = unfinished.iter().map(|&index| rows[index].end_ns()).max().unwrap_or(0);
    let mut least_end_ns = died_at_ns.saturating_sub(DEATH_MARK_DELAY_NS);
    if crash.exit_status.is_none() {
        least_end_ns = least_end_ns.max(last_end_ns.saturating_sub(SAME_MOMENT_NS));
    }
    let was_open = |&index: &usize| match &crash.panic {
        Some(panic) => (rows[index].start_ns..=rows[index].end_ns()).contains(&panic.at_ns),
        None => rows[index].end_ns() >= least_end_ns,
    };
    let mut open: Vec<_> = unfinished.iter().copied().filter(was_open).collect();
    // What killed the process was running. Under load, most of the open spans are futures that were not.
    let is_being_polled = |index: usize| {
        table
            .children(index)
            .any(|child| rows[child].kind == RowKind::POLL && rows[child].is_unfinished())
    };
    open.sort_by_cached_key(|&index| rows[index].is_async() && !is_being_polled(index));
    open
}

/// Puts each span after its parent, and otherwise keeps their order. Repeats are left out.
fn as_forest(table: &Table, spans: &[usize]) -> Vec<SpanBrief> {
    let mut ranks = HashMap::default();
    for (rank, &index) in spans.iter().enumerate() {
        ranks.entry(index).or_insert(rank);
    }
    let listed_parent = |&index: &usize| {
        table.ancestors(index).take(MAX_ANCESTORS).find(|outer| ranks.contains_key(outer))
    };
    let path_of = |index: usize| {
        let mut path: Vec<_> =
            std::iter::successors(Some(index), listed_parent).map(|it| ranks[&it]).collect();
        path.reverse();
        path
    };
    let by_path: BTreeMap<_, _> = ranks.keys().map(|&index| (path_of(index), index)).collect();
    by_path.iter().map(|(path, &index)| SpanBrief::of(table, index, path.len() - 1)).collect()
}
