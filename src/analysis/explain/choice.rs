//! Chooses the slowest instances, and for each the median one of its name and route.

use std::{cmp::Reverse, io};

use crate::{
    analysis::{
        select::{KeyValues, Selected, Selection, Selector},
        summary::Statistic,
    },
    bounded::Column,
    model::is_name_of,
    table::{Role, Table, WalkStep},
};

const DEFAULT_COUNT: usize = 5;

#[derive(Default)]
pub(crate) struct Query {
    /// Without one, the instances are the outermost spans of the selection.
    pub selector: Option<Selector>,
    pub selection: Selection,
    /// Without a number, no route is shown twice unless it is the only one.
    pub top: Option<usize>,
}

/// Spans are known by their indexes.
pub(super) struct SlowSpan {
    pub index: usize,
    pub route: Option<String>,
    /// How many instances have its name and its route, and which of them is the median.
    pub namesake_count: u64,
    pub median: usize,
}

struct PossibleInstance {
    index: u32,
    /// How many of its route are slower. One that has no route counts as having one of its own.
    rank: usize,
    median: u32,
    namesake_count: usize,
}

/// Each route's slowest is taken before any route's second slowest. It changes the instances' order.
pub(super) fn choose(
    table: &Table,
    routes: &KeyValues,
    instances: &mut [u32],
    top: Option<usize>,
) -> Vec<SlowSpan> {
    let count = top.unwrap_or(DEFAULT_COUNT);
    let row = |index: u32| &table.rows()[index as usize];
    let kind_of = |index: u32| (routes.number(index as usize), table.site(row(index)).name_number);
    // Of two that took equally long, the earlier counts as the slower.
    let slowness = |&index: &u32| (Reverse(row(index).duration_ns), index);
    instances.sort_unstable_by_key(|&index| kind_of(index));

    let mut candidates = Vec::new();
    for alike in instances.chunk_by_mut(|&a, &b| kind_of(a) == kind_of(b)) {
        let middle = Statistic::P50.index_among(alike.len()).unwrap_or(0);
        let (_, &mut median, _) =
            alike.select_nth_unstable_by_key(middle, |&it| (row(it).duration_ns, it));
        let (namesake_count, taken) = (alike.len(), count.min(alike.len()));
        if taken < namesake_count {
            alike.select_nth_unstable_by_key(taken, slowness);
        }
        candidates.extend(alike[..taken].iter().map(|&index| PossibleInstance {
            index,
            rank: 0,
            median,
            namesake_count,
        }));
    }

    let route_of = |candidate: &PossibleInstance| routes.number(candidate.index as usize);
    candidates.sort_unstable_by_key(|it| (route_of(it), slowness(&it.index)));
    let has_several_routes = candidates.first().map(route_of) != candidates.last().map(route_of);
    for of_route in candidates.chunk_by_mut(|a, b| route_of(a) == route_of(b) && route_of(a) != 0) {
        for (rank, candidate) in of_route.iter_mut().enumerate() {
            candidate.rank = rank;
        }
    }
    if top.is_none() && has_several_routes {
        candidates.retain(|it| it.rank == 0);
    }
    candidates.sort_unstable_by_key(|it| (it.rank, slowness(&it.index)));
    candidates.truncate(count);
    candidates.sort_unstable_by_key(|it| slowness(&it.index));
    let describe = |PossibleInstance { index, median, namesake_count, .. }| SlowSpan {
        index: index as usize,
        route: routes.get(index as usize).map(String::from),
        namesake_count: namesake_count as u64,
        median: median as usize,
    };
    candidates.into_iter().map(describe).collect()
}

/// Instances do not nest: a span inside one is a part of it, whatever its name is.
pub(super) fn find_instances(
    table: &Table,
    selector: Option<&Selector>,
    selected: &Selected,
) -> io::Result<Column<u32>> {
    // A server's own process would always be slower than its requests, and a browser's own tasks
    // would outnumber its pages. A test is only around its requests. So these are instances only if nothing else is.
    let (mut instances, mut surroundings) = (Column::default(), Column::default());
    for root in table.roots() {
        let mut walk = table.walk(root);
        while let Some(step) = walk.next() {
            let WalkStep::Enter(index) = step else { continue };
            let row = &table.rows()[index];
            let site = table.site(row);
            let has_name =
                |selector: &Selector| is_name_of(&selector.name, &site.category, table.name(row));
            if row.is_span() && selected.has(index) && selector.is_none_or(has_name) {
                if site.role.is_surrounding() { &mut surroundings } else { &mut instances }
                    .push(index as u32)?;
                if site.role != Role::Test || selector.is_some() {
                    walk.skip_children();
                }
            }
        }
    }
    Ok(if instances.is_empty() { surroundings } else { instances })
}
