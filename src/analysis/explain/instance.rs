//! One instance as a tree, in which the children that share a name are folded into a group.

use std::{cmp::Reverse, io, iter};

use serde::Serialize;

use super::{
    brief::{BriefArgs, SpanBrief},
    call,
    choice::SlowSpan,
    critical_path::PathMember,
    futures::{self, LongPolls},
    groups::{Group, Grouper, instance_self_ns},
    thread_time::{ThreadTimeBuilder, TimeOnThreads},
};
use crate::{
    analysis::{
        own_code::OwnCode,
        summary::{FunctionRow, Functions},
    },
    table::{RowKind, Table},
};

const MAX_FUNCTIONS: usize = 100;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Instance {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    pub pid: u32,
    pub process: String,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub self_ns: u64,
    /// For a future, how long it was neither polled nor had a child running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspended_ns: Option<u64>,
    /// It is a query or an outgoing request.
    #[serde(skip)]
    pub is_call: bool,
    /// Other futures' polls that held up its executor while it lived. The longest in all comes first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub long_polls: Vec<LongPolls>,
    /// It had not ended, so its times are lower bounds.
    pub unfinished: bool,
    pub args: BriefArgs,
    /// Its ancestors, from the outermost in.
    pub within: Vec<SpanBrief>,
    /// How many instances have its name and its route.
    pub instance_count: u64,
    /// It is left out if this instance is itself the median one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub median: Option<MedianInstance>,
    pub children: Vec<Group>,
    /// Those that were sampled inside it. The program's own come first.
    pub functions: Vec<FunctionRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_time: Option<TimeOnThreads>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MedianInstance {
    pub duration_ns: u64,
    pub self_ns: u64,
    pub args: BriefArgs,
}

impl Instance {
    pub(super) fn of(
        table: &Table,
        own_code: &OwnCode,
        slow: &SlowSpan,
        max_groups: usize,
    ) -> io::Result<Self> {
        let SlowSpan { index, ref route, namesake_count, median } = *slow;
        let (mut functions, mut thread_time) = (Functions::default(), ThreadTimeBuilder::default());
        let mut frames = Vec::new();
        for inner in table.walk(index).entered().map(|inner| &table.rows()[inner]) {
            if inner.kind == RowKind::SAMPLE {
                let sample = table.sample(inner, &mut frames);
                functions.add(table, own_code, inner, &sample);
                thread_time.add(&sample, own_code.charge(inner, &sample));
            }
        }
        let mut functions = functions.into_rows();
        functions.sort_by_key(|row| Reverse(row.own_cpu_ns.saturating_add(row.own_waiting_ns)));
        functions.truncate(MAX_FUNCTIONS);
        let suspended_ns = futures::suspended_ns(table, index);
        let median_self_ns = instance_self_ns(table, median)?;
        let twin = [PathMember::off_path(median)];
        let twins = (median != index).then_some(&twin[..]);
        let mut grouper = Grouper { table, spare_groups: max_groups };
        let row = &table.rows()[index];
        Ok(Self {
            name: table.name(row).into(),
            route: route.clone(),
            is_call: call::of(table, row).is_some(),
            suspended_ns,
            long_polls: suspended_ns
                .map(|_| futures::long_polls_during(table, index))
                .unwrap_or_default(),
            pid: table.thread(row).pid,
            process: table.thread(row).process_name(),
            start_ns: row.start_ns,
            duration_ns: row.duration_ns,
            self_ns: instance_self_ns(table, index)?,
            unfinished: row.is_unfinished(),
            args: BriefArgs::of(table, index),
            within: SpanBrief::of_ancestors(table, index),
            instance_count: namesake_count,
            median: (median != index).then(|| MedianInstance {
                duration_ns: table.rows()[median].duration_ns,
                self_ns: median_self_ns,
                args: BriefArgs::of(table, median),
            }),
            children: grouper.groups_under(
                &[PathMember::on_path(table, index)],
                index,
                twins,
                1,
            )?,
            functions,
            thread_time: thread_time.build(),
        })
    }

    /// All of them, at any depth.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        let mut unvisited: Vec<_> = self.children.iter().collect();
        iter::from_fn(move || {
            let group = unvisited.pop()?;
            unvisited.extend(&group.children);
            Some(group)
        })
    }

    /// The place on the critical path whose self time is furthest above the median instance's, and
    /// by how much. The place is a group, or `None` for the instance itself.
    pub fn largest_excess(&self) -> Option<(Option<&Group>, u64)> {
        let own_excess_ns = self.self_ns.saturating_sub(self.median.as_ref()?.self_ns);
        let in_group = |group: &Group| {
            let median_self_ns = group.median.map_or(0, |median| median.self_ns);
            // Spans that ran side by side can have added only their time on the path.
            group.figures.self_ns.saturating_sub(median_self_ns).min(group.critical_ns)
        };
        let places = self
            .groups()
            .map(|group| (Some(group), in_group(group)))
            .chain([(None, own_excess_ns)]);
        places.max_by_key(|&(_, excess_ns)| excess_ns).filter(|&(_, excess_ns)| excess_ns > 0)
    }
}
