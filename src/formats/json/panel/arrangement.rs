//! What the Performance panel is to show, and in what order.

use std::ops::Range;

use crate::{formats::json::source_links::SourceLinks, model::ThreadId};

pub(crate) struct Arrangement<'a> {
    /// These come first, and then the processes.
    pub lane_groups: Vec<LaneGroup>,
    pub processes: Vec<ProcessRows>,
    /// One for each of the trace's events.
    pub events: Vec<EventPlan<'a>>,
    /// Where the panel's ruler begins.
    pub first_ns: u64,
    /// From the first of the programs' events to the last.
    pub active_ns: Range<u64>,
    pub overview: Overview,
    /// The time that the first screen shows.
    pub window_ns: Range<u64>,
    pub links: SourceLinks,
    pub line_times: Vec<LineTime>,
}

/// How many threads were at work on average, in each of the equal steps of the active time.
pub(crate) struct Overview {
    pub step_ns: u64,
    pub busy_threads: Vec<f32>,
}

pub(crate) struct LaneGroup {
    pub name: String,
    pub is_expanded: bool,
    pub lane_titles: Vec<String>,
}

/// A process's threads, the busiest first.
pub(crate) struct ProcessRows {
    pub pid: u32,
    pub name: String,
    pub listed: Vec<ThreadRows>,
    /// These go in a collapsed group of their own.
    pub less_busy: Vec<ThreadRows>,
}

pub(crate) struct ThreadRows {
    pub id: ThreadId,
    pub is_expanded: bool,
    pub are_stacks_expanded: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct EventPlan<'a> {
    /// An async event is drawn only there, and not at all without one. A thread's span is drawn on
    /// its thread as well.
    pub lane: Option<LaneIndex>,
    pub parent_name: Option<&'a str>,
    /// It is set where the panel's own figure is wrong, because a child is on another track.
    pub self_ns: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LaneIndex {
    pub group: u32,
    pub lane: u32,
}

pub(crate) struct LineTime {
    pub script_id: u32,
    pub line: u32,
    pub ns: u64,
}
