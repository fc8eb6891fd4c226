//! Adds up each group's count, self time and total, and the samples that lie inside its spans.
//!
//! A span is nested in its parent if that is running when it begins. Where a group's spans are nested
//! in one another, at any depth, their time and their samples count once.

use std::io;

use foldhash::HashMap;

use super::{SummaryRow, groups::Groups};
use crate::{
    bounded::Column,
    model::{SampleState, TimeUnion},
    table::{Kind, Role, Row, Step, Table},
};

pub(super) fn add(table: &Table, groups: &mut Groups) -> io::Result<()> {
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
        if row.kind == Kind::POLL {
            let new_ns =
                poll_times.entry((group, row.thread)).or_default().add(row.start_ns, row.end_ns());
            sum.total_ns = sum.total_ns.saturating_add(new_ns);
        }
    }
    add_outermost(table, &group_of, sums)
}

/// What a walk has passed so far. Two of these differ by all that lies inside a span.
#[derive(Clone, Copy, Default)]
struct Passed {
    cpu_ns: u128,
    waiting_ns: u128,
    sample_count: u64,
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
    let mut outermost = vec![None::<(usize, Passed)>; sums.len()];
    // The spans that end after the outermost one of their group, each with that one first.
    let mut overhanging = Column::<[u32; 2]>::default();
    let mut passed = Passed::default();
    let mut frames = Vec::new();
    for root in (0..rows.len()).filter(|&index| !is_nested(&rows[index])) {
        let mut walk = table.walk(root);
        while let Some(step) = walk.next() {
            match step {
                Step::Enter(index) if index != root && !is_nested(&rows[index]) => {
                    walk.skip_children()
                }
                Step::Enter(index) if rows[index].kind == Kind::SPAN => {
                    if let Some(group) = group_of(index) {
                        let (outer, _) = *outermost[group].get_or_insert((index, passed));
                        if rows[index].end_ns() > rows[outer].end_ns() {
                            overhanging.push([outer as u32, index as u32])?;
                        }
                    }
                    passed.unmatched_count +=
                        u64::from(table.has_samples() && is_unmatched(table, index));
                }
                Step::Enter(index) if rows[index].kind == Kind::SAMPLE => {
                    let sample = table.sample(&rows[index], &mut frames);
                    match sample.state {
                        SampleState::Running => passed.cpu_ns += u128::from(sample.weight.ns),
                        SampleState::Waiting => passed.waiting_ns += u128::from(sample.weight.ns),
                        SampleState::Preempted => continue,
                    }
                    passed.sample_count += 1;
                }
                Step::Enter(_) => {}
                Step::Leave(index) => {
                    if let Some(group) = group_of(index)
                        && let Some((_, before)) =
                            outermost[group].take_if(|(outer, _)| *outer == index)
                    {
                        add_span(&mut sums[group], &rows[index], before, passed);
                    }
                }
            }
        }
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

/// Samples are of threads, so they find an async span only through its polls.
fn is_unmatched(table: &Table, index: usize) -> bool {
    let row = &table.rows()[index];
    let is_polled = || table.children(index).any(|child| table.rows()[child].kind == Kind::POLL);
    row.is_unfinished() || row.is_async() && !is_polled()
}

#[inline]
fn add_span(sum: &mut SummaryRow, span: &Row, before: Passed, after: Passed) {
    sum.total_ns = sum.total_ns.saturating_add(span.duration_ns);
    sum.has_unmatched_spans |= after.unmatched_count > before.unmatched_count;
    if after.sample_count > before.sample_count {
        let add = |sum_ns: Option<u64>, ns: u128| {
            sum_ns.unwrap_or(0).saturating_add(ns.try_into().unwrap_or(u64::MAX))
        };
        sum.cpu_ns = Some(add(sum.cpu_ns, after.cpu_ns - before.cpu_ns));
        sum.waiting_ns = Some(add(sum.waiting_ns, after.waiting_ns - before.waiting_ns));
    }
}
