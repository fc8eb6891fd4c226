//! Chooses the slowest instances, and for each of their names the median one.

use std::cmp::Reverse;

use crate::{
    analysis::select::{SelectError, Selection, Selector},
    bounded::Column,
    model::is_name_of,
    table::{Kind, Role, Step, Table},
};

pub(crate) struct Query {
    /// Without one, the instances are the outermost spans of the selection.
    pub selector: Option<Selector>,
    pub selection: Selection,
    pub top: usize,
}

pub(super) struct Choice {
    pub instance_count: u64,
    pub slowest: Vec<SlowSpan>,
}

/// Spans are known by their indexes.
pub(super) struct SlowSpan {
    pub index: usize,
    /// How many instances have its name, and which of them is the median.
    pub namesake_count: u64,
    pub median: usize,
}

pub(super) fn choose(table: &Table, query: &Query) -> Result<Choice, SelectError> {
    let mut instances = find_instances(table, query)?;
    let row = |index: u32| &table.rows()[index as usize];
    // Of two that took equally long, the earlier counts as the slower.
    let slowness = |&index: &u32| (Reverse(row(index).duration_ns), index);
    let top = query.top.min(instances.len());
    if top < instances.len() {
        instances.select_nth_unstable_by_key(top, slowness);
    }
    instances[..top].sort_unstable_by_key(slowness);
    let slowest = instances[..top].to_vec();

    let name_of = |index: u32| table.site(row(index)).name_number;
    instances.sort_unstable_by_key(|&index| name_of(index));
    let mut describe = |index: u32| {
        let start = instances.partition_point(|&other| name_of(other) < name_of(index));
        let end = instances.partition_point(|&other| name_of(other) <= name_of(index));
        // The median is the summary's `p50`: of an even count, it is the lower of the middle two.
        let by_duration = |&other: &u32| (row(other).duration_ns, other);
        let (_, &mut median, _) =
            instances[start..end].select_nth_unstable_by_key((end - start - 1) / 2, by_duration);
        SlowSpan {
            index: index as usize,
            namesake_count: (end - start) as u64,
            median: median as usize,
        }
    };
    let slowest = slowest.into_iter().map(&mut describe).collect();
    Ok(Choice { instance_count: instances.len() as u64, slowest })
}

/// Instances do not nest: a span inside one is a part of it, whatever its name is.
fn find_instances(table: &Table, query: &Query) -> Result<Column<u32>, SelectError> {
    let selector = query.selector.as_ref().map(|selector| selector.within(table));
    let conditions = selector.as_ref().map_or(&[][..], |selector| &selector.conditions);
    let selected = query.selection.and(conditions).apply(table)?;
    // A server's own process would always be slower than its requests, and a browser's own tasks
    // would outnumber its pages. So these are instances only if nothing else is.
    let (mut instances, mut surroundings) = (Column::default(), Column::default());
    for root in table.roots() {
        let mut walk = table.walk(root);
        while let Some(step) = walk.next() {
            let Step::Enter(index) = step else { continue };
            let row = &table.rows()[index];
            let site = table.site(row);
            let has_name =
                |selector: &Selector| is_name_of(&selector.name, &site.category, table.name(row));
            if row.kind == Kind::SPAN
                && selected.has(index)
                && selector.as_ref().is_none_or(has_name)
            {
                let is_surrounding = matches!(site.role, Role::Process | Role::BrowserWork);
                if is_surrounding { &mut surroundings } else { &mut instances }
                    .push(index as u32)?;
                walk.skip_children();
            }
        }
    }
    Ok(if instances.is_empty() { surroundings } else { instances })
}
