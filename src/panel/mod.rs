//! Decides what a person sees of a trace in the Performance panel.
//!
//! The slowest requests come first, each as one tree, and then the busiest threads. All else goes in
//! collapsed groups. This needs the whole trace at once, and memory in proportion to it.

mod description;
mod forest;
pub(crate) mod heap_profile;
mod lanes;
mod line_times;
mod overview;
mod request_groups;
mod requests;
mod source_dirs;
mod source_files;
#[cfg(test)]
mod tests;
mod threads;

use std::{io, ops::Range};

use self::{forest::Forest, request_groups::RequestGroups, requests::PanelRequests};
pub(crate) use self::{source_dirs::SourceDirs, source_files::SourceFiles};
use crate::{
    analysis::select::KeyValues,
    event::category_filter::METADATA,
    formats::json::panel::{Arrangement, EventPlan, SourceLinks},
    model::{Event, Trace, hull, page},
    table::Table,
};

/// About the most that arranging takes.
pub(crate) const BYTES_FOR_AN_EVENT: usize = 256;
/// The first screen has this fraction of its time spare on each side.
const MARGIN_DIVISOR: u64 = 25;

/// A trace in which a web page does anything is shown as that page's, and is not arranged.
pub(crate) fn is_worth_arranging(trace: &Trace) -> bool {
    let is_of_page = |event: Event| {
        page::is_page_span(&event.site.category, event.name)
            || event.name == "FunctionCall" && page::is_browser_work(&event.site.category)
    };
    let is_of_program =
        |event: Event| event.json_original().is_none() && event.site.category != METADATA;
    trace.events().any(is_of_program) && !(trace.has_browser && trace.events().any(is_of_page))
}

/// It fails if there is no room for the trace's table.
pub(crate) fn arrange(trace: &Trace, links: SourceLinks) -> io::Result<Arrangement<'_>> {
    let table = Table::of(trace)?;
    let forest = Forest::of(&table, &KeyValues::of_routes(&table)?, trace);
    let active_ns = active_time(trace);
    let first_ns =
        if trace.has_wrapped() { active_ns.start } else { active_ns.start.min(trace.started_ns) };
    let requests = PanelRequests::find(&forest, active_ns.end - active_ns.start);
    let RequestGroups { groups, lane_of_node, window_ns } =
        RequestGroups::new(&forest, &requests, |request| description::of(request, trace, first_ns));

    let names: Vec<_> = trace.events().map(|event| event.name).collect();
    let mut events = vec![EventPlan::default(); names.len()];
    let need_self_times = forest.have_children_elsewhere(&lane_of_node);
    for ((node, lane), needs_self_time) in
        forest.nodes.iter().zip(lane_of_node).zip(need_self_times)
    {
        let parent_name = node.parent.map(|parent| names[forest.nodes[parent].event_index]);
        let self_ns = needs_self_time.then_some(node.self_ns);
        events[node.event_index] = EventPlan { lane, parent_name, self_ns };
    }
    Ok(Arrangement {
        lane_groups: groups,
        processes: threads::rank(trace, active_ns.end - active_ns.start),
        events,
        first_ns,
        overview: overview::of(trace, &active_ns),
        window_ns: with_margins(window_ns.unwrap_or(active_ns.clone())),
        active_ns,
        line_times: line_times::sum(trace, &forest, &links),
        links,
    })
}

/// From the first of the programs' events to the last. A recording may begin long before.
fn active_time(trace: &Trace) -> Range<u64> {
    let own_events = trace.events().filter(|event| event.site.category != METADATA);
    let times = own_events.map(|event| event.start_ns..event.end_ns());
    times.reduce(|all, time| hull(&all, &time)).unwrap_or(trace.started_ns..trace.started_ns)
}

fn with_margins(time_ns: Range<u64>) -> Range<u64> {
    let margin_ns = (time_ns.end - time_ns.start) / MARGIN_DIVISOR;
    time_ns.start.saturating_sub(margin_ns)..time_ns.end.saturating_add(margin_ns)
}
