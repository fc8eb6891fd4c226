//! Works out each group's percentiles, exactly.

use std::{collections::BTreeSet, io};

use foldhash::HashMap;

use super::{Histogram, Question, Statistic, SummaryRow, groups::SummaryGroups};
use crate::{
    bounded::Column,
    model::overall,
    table::{Role, RowKind, Table},
};

/// The groups must have their counts.
pub(super) fn add(
    table: &Table,
    groups: &mut SummaryGroups,
    question: &Question,
) -> io::Result<()> {
    let (group_of, sums) = groups.for_filling();
    // Each group's values lie together, and those of its unfinished spans come last.
    let mut next_places = Vec::new();
    let mut value_count = 0;
    for sum in &*sums {
        next_places.push([value_count, value_count + (sum.count - sum.unfinished) as usize]);
        value_count += sum.count as usize;
    }
    let mut values = Column::<u64>::zeroed(value_count)?;
    let mut values = &mut values[..];
    // By group, those that its partial readings have.
    let mut upper_bounds = HashMap::<usize, Vec<f64>>::default();
    for (index, row) in table.rows().iter().enumerate() {
        let Some(group) = group_of(index) else { continue };
        let place = &mut next_places[group][usize::from(row.is_unfinished())];
        values[*place] = if row.kind == RowKind::READING {
            table.reading(row).to_bits()
        } else {
            row.duration_ns
        };
        *place += 1;
        if row.kind == RowKind::READING && row.is_unfinished() {
            let bound = table.argument(row, overall::AT_MOST_KEY).and_then(|value| value.as_f64());
            upper_bounds.entry(group).or_default().extend(bound);
        }
    }

    let asked = || question.figures.iter().map(|&(_, statistic)| statistic);
    let of_spans: BTreeSet<_> = Statistic::TIMED.into_iter().chain(asked()).collect();
    let of_counters: BTreeSet<_> = Statistic::OF_MEASURES.into_iter().chain(asked()).collect();
    for (group, sum) in sums.iter_mut().enumerate() {
        let own = values.split_off_mut(..sum.count as usize).unwrap_or_default();
        if sum.role == Role::Counter {
            let readings: &mut [f64] = bytemuck::cast_slice_mut(own);
            if let Some(mut bounded) = upper_bounds.remove(&group) {
                bounded.extend(&readings[..(sum.count - sum.unfinished) as usize]);
                let greatest =
                    select(&mut bounded, sum.count as usize, &of_counters, f64::total_cmp);
                sum.at_most =
                    greatest.map(|(statistic, value)| (statistic, value.ceil() as u64)).collect();
            }
            sum.percentiles =
                select(readings, readings.len(), &of_counters, f64::total_cmp).collect();
        } else {
            add_durations(sum, own, &of_spans);
            sum.histogram = question.wants_charts.then(|| Histogram::of(own));
        }
    }
    Ok(())
}

fn add_durations(sum: &mut SummaryRow, durations: &mut [u64], statistics: &BTreeSet<Statistic>) {
    let count = durations.len();
    if sum.unfinished > 0 {
        // A percentile is at its greatest if each unfinished span would have outlasted all the others.
        let finished = &mut durations[..count - sum.unfinished as usize];
        sum.at_most = select(finished, count, statistics, u64::cmp).collect();
    }
    for (statistic, ns) in select(durations, count, statistics, u64::cmp) {
        sum.percentiles.insert(statistic, ns as f64);
        match statistic {
            Statistic::P50 => sum.p50_ns = ns,
            Statistic::P95 => sum.p95_ns = ns,
            Statistic::P99 => sum.p99_ns = ns,
            Statistic::MAX => sum.max_ns = ns,
            _ => {}
        }
    }
}

/// Gives those percentiles of `count` values that lie among the least ones, which are these.
fn select<T: Copy>(
    least: &mut [T],
    count: usize,
    statistics: &BTreeSet<Statistic>,
    order: impl Fn(&T, &T) -> std::cmp::Ordering + Copy,
) -> impl Iterator<Item = (Statistic, T)> {
    // Each search leaves the smaller values before its own, so the next one can pass over them.
    let mut passed_count = 0;
    statistics.iter().filter_map(move |&statistic| {
        let index = statistic.index_among(count).filter(|&index| index < least.len())?;
        least[passed_count..].select_nth_unstable_by(index - passed_count, order);
        passed_count = index;
        Some((statistic, least[index]))
    })
}
