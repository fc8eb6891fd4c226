//! One instance as a tree, in which the children that share a name are folded into a group.

use std::{iter, ops::Range};

use serde::Serialize;

use super::{
    context::{Args, SpanBrief},
    thread_time::ThreadTime,
};
use crate::analysis::summary::FunctionRow;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Instance {
    pub name: String,
    pub pid: u32,
    pub process: String,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub self_ns: u64,
    /// It had not ended, so its times are lower bounds.
    pub unfinished: bool,
    pub args: Args,
    /// Its ancestors, from the outermost in.
    pub within: Vec<SpanBrief>,
    /// How many instances have its name.
    pub instance_count: u64,
    /// It is left out if this instance is itself the median one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub median: Option<MedianInstance>,
    pub children: Vec<Group>,
    /// The hottest of those that were sampled inside it.
    pub functions: Vec<FunctionRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread_time: Option<ThreadTime>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MedianInstance {
    pub duration_ns: u64,
    pub self_ns: u64,
    pub args: Args,
}

/// The children of one name, of all the spans in the group above.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Group {
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
    /// How much of the total is on the path that decided the instance's duration.
    pub critical_ns: u64,
    /// The duration and the arguments of its slowest span.
    pub max_ns: u64,
    pub args: Args,
    /// It is set if that span ran in another process than the slowest of the group above.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<String>,
    /// The same group in the median instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub median: Option<Figures>,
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
pub(crate) struct Figures {
    pub count: u64,
    pub total_ns: u64,
    pub self_ns: u64,
    /// How many of the spans had not ended.
    pub unfinished: u64,
}

impl Instance {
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
