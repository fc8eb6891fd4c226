//! Folds the descendants of an instance into groups, a level at a time.

use std::{io, ops::Range};

use foldhash::HashMap;
use serde::Serialize;

use super::{
    brief::BriefArgs,
    call,
    critical_path::{self, PathMember},
    futures,
};
use crate::{
    bounded::Column,
    model,
    table::{OTHER_NAMES, Role, Table, WalkStep},
};

/// Deeper spans are only counted. JSON parsers refuse much more than twice this nesting.
const MAX_DEPTH: usize = 48;
const MAX_BARS: usize = 200;

/// The children that have one name and make one [call](super::call), of all the spans in the group above.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Group {
    pub name: String,
    #[serde(flatten)]
    pub figures: GroupFigures,
    /// The part of its self time in which it was a future that was not being polled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended_ns: Option<u64>,
    /// It is a query or an outgoing request.
    #[serde(skip)]
    pub is_call: bool,
    /// How much of the total is on the path that decided the instance's duration.
    pub critical_ns: u64,
    /// The duration and the arguments of its slowest span.
    pub max_ns: u64,
    pub args: BriefArgs,
    /// It is set if that span ran in another process than the slowest of the group above.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<String>,
    /// The same group in the median instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub median: Option<GroupFigures>,
    /// How many spans lie inside it too deep to be shown.
    pub deeper_spans: u64,
    /// In the order in which they first began.
    pub children: Vec<Group>,
    /// When its spans ran. Beyond a limit, the last bar stands for all the rest.
    #[serde(skip)]
    pub bars: Vec<Range<u64>>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GroupFigures {
    pub count: u64,
    pub total_ns: u64,
    pub self_ns: u64,
    /// How many of the spans had not ended.
    pub unfinished: u64,
}

pub(super) struct Grouper<'a> {
    pub table: &'a Table,
    /// Once there are no more, the spans with further names share one group under each parent.
    pub spare_groups: usize,
}

impl Grouper<'_> {
    /// The groups under these spans, of which `slowest` is the slowest. `twins` are the same spans of the
    /// median instance, if there is one.
    pub fn groups_under(
        &mut self,
        parents: &[PathMember],
        slowest: usize,
        twins: Option<&[PathMember]>,
        depth: usize,
    ) -> io::Result<Vec<Group>> {
        let table = self.table;
        let kind_of = |member: &PathMember| member.kind;
        let twins = twins.map(|twins| children_of(table, twins)).transpose()?;
        let twins_by_kind: Option<HashMap<_, _>> = twins.as_ref().map(|twins| {
            twins
                .chunk_by(|a, b| kind_of(a) == kind_of(b))
                .map(|it| (kind_of(&it[0]), it))
                .collect()
        });
        let children = children_of(table, parents)?;
        let mut named: Vec<_> = children.chunk_by(|a, b| kind_of(a) == kind_of(b)).collect();
        named.sort_by_key(|members| members[0].index);

        let mut others = Column::default();
        for members in named.split_off(named.len().min(self.spare_groups)) {
            others.append(members.len())?.copy_from_slice(members);
        }
        self.spare_groups -= named.len();
        let mut groups = Vec::new();
        for members in named {
            let twins = twins_by_kind
                .as_ref()
                .map(|it| it.get(&kind_of(&members[0])).copied().unwrap_or_default());
            groups.push(self.group(members, slowest, twins, depth)?);
        }
        if !others.is_empty() {
            others.sort_unstable_by_key(|member| member.index);
            groups.push(Group {
                name: OTHER_NAMES.into(),
                ..self.group(&others, slowest, None, MAX_DEPTH)?
            });
        }
        Ok(groups)
    }

    /// The members must be in order of their start.
    fn group(
        &mut self,
        members: &[PathMember],
        slowest_parent: usize,
        twins: Option<&[PathMember]>,
        depth: usize,
    ) -> io::Result<Group> {
        let (table, rows) = (self.table, self.table.rows());
        let indexes = members.iter().map(|member| member.index);
        let slowest =
            indexes.clone().rev().max_by_key(|&index| rows[index].duration_ns).unwrap_or_default();
        let thread = table.thread(&rows[slowest]);
        let (mut children, mut deeper_spans) = (Vec::new(), 0);
        if depth < MAX_DEPTH {
            children = self.groups_under(members, slowest, twins, depth + 1)?;
        } else {
            let descendants = indexes.flat_map(|index| table.walk(index).entered().skip(1));
            deeper_spans = descendants.filter(|&index| rows[index].is_span()).count() as u64;
        }
        Ok(Group {
            name: table.name(&rows[slowest]).into(),
            figures: figures(table, members),
            suspended_ns: members
                .iter()
                .filter_map(|it| futures::suspended_ns(table, it.index))
                .reduce(u64::saturating_add),
            is_call: call::of(table, &rows[slowest]).is_some(),
            critical_ns: members.iter().map(PathMember::critical_ns).sum(),
            max_ns: rows[slowest].duration_ns,
            args: BriefArgs::of(table, slowest),
            process: (thread.pid != table.thread(&rows[slowest_parent]).pid)
                .then(|| thread.process_name()),
            median: twins.map(|twins| figures(table, twins)),
            deeper_spans,
            children,
            bars: bars(table, members),
        })
    }
}

/// A milestone's tree has the other milestones folded into it, and so its self time is all that no child
/// on its path covers.
pub(super) fn instance_self_ns(table: &Table, index: usize) -> io::Result<u64> {
    let row = &table.rows()[index];
    if table.site(row).role != Role::PageMilestone {
        return Ok(table.self_ns(index));
    }
    let children = children_of(table, &[PathMember::on_path(table, index)])?;
    Ok(row.duration_ns - children.iter().map(PathMember::critical_ns).sum::<u64>())
}

/// They come by their kinds, and then in order of their start.
fn children_of(table: &Table, parents: &[PathMember]) -> io::Result<Column<PathMember>> {
    let mut children = Column::default();
    for parent in parents {
        let first = children.len();
        let mut walk = table.walk(parent.index);
        walk.next();
        while let Some(step) = walk.next() {
            let WalkStep::Enter(index) = step else { continue };
            let row = &table.rows()[index];
            // Which of a page's milestones lies inside which differs from load to load. With them in
            // the trees, one load's requests could not be compared with another's.
            if row.is_span() && table.site(row).role != Role::PageMilestone {
                let kind = model::hash((table.site(row).name_number, call::of(table, row)));
                children.push(PathMember::off_path(index).of_kind(kind))?;
                walk.skip_children();
            }
        }
        critical_path::trace_back(table, parent, &mut children[first..]);
    }
    children.sort_unstable_by_key(|child: &PathMember| (child.kind, child.index));
    Ok(children)
}

fn figures(table: &Table, members: &[PathMember]) -> GroupFigures {
    let mut figures = GroupFigures { count: members.len() as u64, ..GroupFigures::default() };
    for member in members {
        let row = &table.rows()[member.index];
        figures.total_ns = figures.total_ns.saturating_add(row.duration_ns);
        figures.self_ns = figures.self_ns.saturating_add(table.self_ns(member.index));
        figures.unfinished += u64::from(row.is_unfinished());
    }
    figures
}

fn bars(table: &Table, members: &[PathMember]) -> Vec<Range<u64>> {
    let mut bars = Vec::<Range<u64>>::new();
    for row in members.iter().map(|member| &table.rows()[member.index]) {
        match bars.get_mut(MAX_BARS - 1) {
            Some(last) => last.end = last.end.max(row.end_ns()),
            None => bars.push(row.start_ns..row.end_ns()),
        }
    }
    bars
}
