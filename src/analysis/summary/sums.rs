//! Adds up each group's count, self time and total, and the samples that lie inside its spans.
//!
//! A span is nested in its parent if that is running when it begins. Where a group's spans are nested
//! in one another, at any depth, their time and their samples count once.

use std::io;

use foldhash::HashMap;

use super::{Statistic, SummaryRow, groups::SummaryGroups};
use crate::{
    bounded::Column,
    model::{SampleState, TimeUnion},
    table::{Role, Row, RowKind, SampledTime, Table, WalkStep},
};

pub(super) fn add(table: &Table, groups: &mut SummaryGroups) -> io::Result<()> {
    let (group_of, sums) = groups.for_filling();
    // Polls of one name that are on one thread at once are nested.
    let mut poll_times = HashMap::<_, TimeUnion>::default();
    for (index, row) in table.rows().iter().enumerate() {
        let Some(group) = group_of(index) else { continue };
        let (sum, thread) = (&mut sums[group], table.thread(row));
        sum.count += 1;
        sum.unfinished += u64::from(row.is_unfinished());
        sum.self_ns = sum.self_ns.saturating_add(table.self_ns(index));
        // Without samples it would be true of every row, and say nothing.
        sum.has_unmatched_spans |= !thread.is_sampled && table.has_samples();
        sum.role = sum.role.max(match table.site(row).role {
            Role::Program if thread.is_in_browser => Role::BrowserWork,
            role => role,
        });
        if row.kind == RowKind::POLL {
            let new_ns =
                poll_times.entry((group, row.thread)).or_default().add(row.start_ns, row.end_ns());
            sum.total_ns = sum.total_ns.saturating_add(new_ns);
        }
    }
    add_outermost(table, &group_of, sums)
}

/// What a walk has passed so far. Two of these differ by all that lies inside a span.
#[derive(Clone, Copy, Default)]
struct PassedSamples {
    sampled: SampledTime,
    sample_count: u64,
    /// What may belong to the threadless spans as well.
    loose: SampledTime,
    /// The spans that may have run where no sample finds them.
    unmatched_count: u64,
}

fn add_outermost(
    table: &Table,
    group_of: &impl Fn(usize) -> Option<usize>,
    sums: &mut [SummaryRow],
) -> io::Result<()> {
    let rows = table.rows();
    let is_nested = |row: &Row| {
        row.parent().is_some_and(|parent| {
            (rows[parent].start_ns..rows[parent].end_ns()).contains(&row.start_ns)
        })
    };
    // For each group, its outermost span that the walk is inside, and what had been passed before that.
    let mut outermost = vec![None::<(usize, PassedSamples)>; sums.len()];
    // The spans that end after the outermost one of their group, each with that one first.
    let mut overhanging = Column::<[u32; 2]>::default();
    let mut loose_times = vec![SampledTime::default(); sums.len()];
    let mut passed = PassedSamples::default();
    let mut frames = Vec::new();
    for root in (0..rows.len()).filter(|&index| !is_nested(&rows[index])) {
        let mut walk = table.walk(root);
        while let Some(step) = walk.next() {
            match step {
                WalkStep::Enter(index) if index != root && !is_nested(&rows[index]) => {
                    walk.skip_children()
                }
                WalkStep::Enter(index) if rows[index].is_span() => {
                    if let Some(group) = group_of(index) {
                        let (outer, _) = *outermost[group].get_or_insert((index, passed));
                        if rows[index].end_ns() > rows[outer].end_ns() {
                            overhanging.push([outer as u32, index as u32])?;
                        }
                    }
                    if table.has_samples() {
                        passed.unmatched_count += u64::from(is_unmatched(table, index));
                        if table.is_threadless(&rows[index]) && !shares_loose_time(table, index) {
                            passed.loose.add(table.loose_time_during(&rows[index]));
                        }
                    }
                }
                WalkStep::Enter(index) if rows[index].kind == RowKind::SAMPLE => {
                    let sample = table.sample(&rows[index], &mut frames);
                    passed.sampled.add(SampledTime::of(&sample));
                    passed.sample_count += u64::from(sample.state != SampleState::Preempted);
                }
                WalkStep::Enter(_) => {}
                WalkStep::Leave(index) => {
                    if let Some(group) = group_of(index)
                        && let Some((_, before)) =
                            outermost[group].take_if(|(outer, _)| *outer == index)
                    {
                        add_span(&mut sums[group], &rows[index], before, passed);
                        if table.has_samples() {
                            loose_times[group].add(passed.loose.since(before.loose));
                            if shares_loose_time(table, index) {
                                loose_times[group].add(table.loose_time_during(&rows[index]));
                            }
                        }
                    }
                }
            }
        }
    }

    for (sum, loose) in sums.iter_mut().zip(loose_times) {
        add_ranges(sum, loose, table.all_loose_time());
    }
    overhanging.sort_unstable();
    for of_one in overhanging.chunk_by(|[first, _], [second, _]| first == second) {
        let outer = of_one[0][0] as usize;
        let Some(group) = group_of(outer) else { continue };
        let mut time = TimeUnion::default();
        time.add(rows[outer].start_ns, rows[outer].end_ns());
        for inner in of_one.iter().map(|&[_, inner]| &rows[inner as usize]) {
            sums[group].total_ns =
                sums[group].total_ns.saturating_add(time.add(inner.start_ns, inner.end_ns()));
        }
    }
    Ok(())
}

fn is_unmatched(table: &Table, index: usize) -> bool {
    let row = &table.rows()[index];
    let has_own_way = table.is_threadless(row) && table.thread(row).is_sampled;
    row.is_unfinished() || !has_own_way && lacks_polls(table, index)
}

/// Samples are of threads, so they find a future only through its polls.
pub(super) fn lacks_polls(table: &Table, index: usize) -> bool {
    let is_poll = |child: usize| table.rows()[child].kind == RowKind::POLL;
    table.rows()[index].is_async() && !table.children(index).any(is_poll)
}

/// Whether a span is threadless, and its loose time is part of its parent's.
fn shares_loose_time(table: &Table, index: usize) -> bool {
    let row = &table.rows()[index];
    let encloses = |outer: &Row| {
        table.is_threadless(outer)
            && table.thread(outer).pid == table.thread(row).pid
            && outer.end_ns() >= row.end_ns()
    };
    table.is_threadless(row) && row.parent().is_some_and(|parent| encloses(&table.rows()[parent]))
}

#[inline]
fn add_span(sum: &mut SummaryRow, span: &Row, before: PassedSamples, after: PassedSamples) {
    sum.total_ns = sum.total_ns.saturating_add(span.duration_ns);
    sum.has_unmatched_spans |= after.unmatched_count > before.unmatched_count;
    if after.sample_count > before.sample_count {
        let inside = after.sampled.since(before.sampled);
        sum.cpu_ns = Some(sum.cpu_ns.unwrap_or(0).saturating_add(inside.cpu_ns));
        sum.waiting_ns = Some(sum.waiting_ns.unwrap_or(0).saturating_add(inside.waiting_ns));
    }
}

/// Concurrent spans have each counted the same loose time, so their sum may be more than there is.
fn add_ranges(sum: &mut SummaryRow, loose: SampledTime, all_loose: SampledTime) {
    if sum.has_unmatched_spans || loose.cpu_ns == 0 && sum.cpu_ns.is_none() {
        return;
    }
    for (statistic, seen_ns, loose_ns) in [
        (Statistic::Cpu, &mut sum.cpu_ns, loose.cpu_ns.min(all_loose.cpu_ns)),
        (Statistic::Waiting, &mut sum.waiting_ns, loose.waiting_ns.min(all_loose.waiting_ns)),
    ] {
        let seen_ns = *seen_ns.get_or_insert(0);
        if loose_ns > 0 {
            sum.at_most.insert(statistic, seen_ns.saturating_add(loose_ns));
        }
    }
}
