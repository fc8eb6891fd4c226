//! The DevTools flavour, laid out for a person at the Performance panel by an [`Arrangement`].
//!
//! Whatever it moves or adds is marked, so a trace that is saved from the panel reads back as the
//! trace that was shown.

mod arrangement;
mod groups;
mod line_profile;

use std::{io, iter, time::Duration};

pub(crate) use self::arrangement::{
    Arrangement, EventPlan, LaneGroup, LaneIndex, LineTime, Overview, ProcessRows, ThreadRows,
};
use self::groups::PanelGroups;
pub(crate) use super::source_links::{SourceLink, SourceLinks};
use super::{
    devtools::DevTools,
    event_writer::{EventWriter, Head, JsonPhase},
    profiles::Profiles,
    reserved_names::escape,
};
use crate::{
    event::category_filter::METADATA,
    formats::drawing::{self, Arrow, Canvas, DrawingStyle, DrawnLane, Place, ThreadIds},
    model::{Event, Label, SpanBody, Trace, Track, Value},
    schema::marks::{Marks, ThreadRole},
};

/// The group whose lanes keep their order even without the script of `cdp-trace open`.
const FIRST_GROUP: u32 = 0;
const FILLER_NAME: &str = "(keeps the lanes in order)";
const MAX_FILLERS: usize = 10_000;

/// Writes the events, giving `deliver` a comma-separated batch at a time.
pub(crate) fn write_batches(
    trace: &Trace,
    arrangement: &Arrangement,
    mut deliver: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = EventWriter::new(&mut deliver);
    let groups = PanelGroups::new(arrangement);
    groups.announce(&mut out)?;
    let plain = DevTools::new(&mut out, Profiles::with_links(arrangement.links.clone()));
    let mut panel = PanelWriter { plain, arrangement, groups, plan: EventPlan::default() };
    // An idle browser is drawn like any other program.
    let whole = Trace { has_browser: false, ..trace.clone() };
    drawing::draw(&mut iter::once(whole), &mut panel)?;

    panel.fill_first_group(arrangement.first_ns)?;
    panel.mark_bounds()?;
    panel.groups.write_order(panel.plain.out)?;
    line_profile::write(
        &arrangement.line_times,
        panel.groups.spare_pid,
        arrangement.first_ns,
        panel.plain.out,
    )?;
    panel.plain.finish(trace.ended_ns)
}

struct PanelWriter<'a, 'b> {
    plain: DevTools<'a, 'b>,
    arrangement: &'a Arrangement<'a>,
    groups: PanelGroups<'a>,
    /// For the event that is being drawn.
    plan: EventPlan<'a>,
}

impl PanelWriter<'_, '_> {
    /// The panel shows a span's arguments first, so its source and its parent go among them.
    fn span(&mut self, event: &Event, span: &SpanBody, place: &Place) -> io::Result<()> {
        let source = self.source_of(event);
        let kind = span.is_poll.then_some("one poll of a future");
        let self_time = self.plan.self_ns.map(|ns| {
            format!(
                "{:.2?}, once its children on other tracks are taken off",
                Duration::from_nanos(ns)
            )
        });
        let details = [
            ("@source", source.as_deref()),
            ("@parent", self.plan.parent_name),
            ("@self", self_time.as_deref()),
            ("@kind", kind),
        ];
        let details = details.into_iter().filter_map(|(key, text)| Some((key, Value::Str(text?))));
        let arguments = || details.clone().chain(event.fields());

        let mut marks = self.plain.sources.marks_of(event, place);
        if let added_args @ 1.. = details.clone().count() {
            marks.get_or_insert_default().added_args = added_args;
        }
        let name = escape(event.name);
        let head = Head { name: &name, ..Head::of(event, place, marks.as_deref()) };
        let phase = JsonPhase::Complete { duration_ns: span.duration_ns };
        self.plain.out.note_whether_from_browser(event);
        self.plain.out.event(head, phase, arguments())?;

        if let Some(lane) = self.plan.lane
            && event.track == Track::Thread
        {
            let (pid, tid) = self.groups.lane_ids(lane);
            let marks = Marks::of_decoration();
            self.plain.out.event(
                Head { pid, tid, marks: Some(&marks), ..head },
                phase,
                arguments(),
            )?;
        }
        Ok(())
    }

    /// The panel does not draw the format's own async events, but it keeps them when it saves.
    fn undrawn(&mut self, event: &Event, lane: DrawnLane, place: &Place) -> io::Result<()> {
        let marks = self.plain.sources.marks_of(event, place);
        let name = escape(event.name);
        let head = Head { name: &name, ..Head::of(event, place, marks.as_deref()) };
        self.plain.out.async_event(head, lane.async_id, event)
    }

    fn source_of(&self, event: &Event) -> Option<String> {
        let site = event.site;
        match self.arrangement.links.get(&site.file) {
            Some(link) => Some(link.to_line(site.line)),
            None => (!site.file.is_empty()).then(|| format!("{}:{}", site.file, site.line)),
        }
    }

    /// The panel's ruler takes no account of an event at time zero, however long it is. An end
    /// without a beginning widens the ruler, and is not drawn.
    fn mark_bounds(&mut self) -> io::Result<()> {
        let marks = Marks::of_decoration();
        let active_ns = &self.arrangement.active_ns;
        for ns in [active_ns.start.max(1), active_ns.end] {
            let head = Head::new("bound", METADATA, self.groups.any_track(), ns);
            self.plain.out.unmodelled(Head { marks: Some(&marks), ..head }, 'E')?;
        }
        Ok(())
    }

    /// The panel puts the track with the most events first. So each lane gets enough instants to
    /// have more events than the lane below it.
    fn fill_first_group(&mut self, at_ns: u64) -> io::Result<()> {
        let Some(group) = self.arrangement.lane_groups.first() else { return Ok(()) };
        let mut event_counts = vec![0; group.lane_titles.len()];
        let lanes = self.arrangement.events.iter().filter_map(|plan| plan.lane);
        for index in lanes.filter(|index| index.group == FIRST_GROUP) {
            event_counts[index.lane as usize] += 1;
        }
        let mut fillers = Vec::new();
        let mut count_below = 0;
        for (lane, &count) in event_counts.iter().enumerate().rev() {
            let wanted_count = usize::max(count, count_below + 1);
            fillers.push((lane as u32, wanted_count - count));
            count_below = wanted_count;
        }
        if fillers.iter().map(|&(_, count)| count).sum::<usize>() > MAX_FILLERS {
            return Ok(());
        }
        let marks = Marks::of_decoration();
        for (lane, count) in fillers {
            let ids = self.groups.lane_ids(LaneIndex { group: FIRST_GROUP, lane });
            let head = Head { marks: Some(&marks), ..Head::new(FILLER_NAME, METADATA, ids, at_ns) };
            (0..count)
                .try_for_each(|_| self.plain.out.bare(head, JsonPhase::Instant(Track::Thread)))?;
        }
        Ok(())
    }
}

impl Canvas for PanelWriter<'_, '_> {
    const STYLE: DrawingStyle = DrawingStyle::DevTools;

    fn begin(&mut self, first: &Trace) {
        self.plain.begin(first);
    }

    fn process(&mut self, pid: u32, label: &Label) -> io::Result<()> {
        self.plain.process(pid, label)
    }

    fn thread(
        &mut self,
        pid: u32,
        tid: u32,
        label: &Label,
        role: Option<ThreadRole>,
    ) -> io::Result<()> {
        self.groups.note_label(pid, tid, label.clone(), role);
        self.plain.thread(pid, tid, label, role)
    }

    fn relocate(&mut self, index: usize, event: &Event, place: Place) -> io::Result<Place> {
        // The events that a writer adds come last, and have no plan.
        self.plan = self.arrangement.events.get(index).copied().unwrap_or_default();
        let (pid, tid) = match (self.plan.lane, event.track) {
            (Some(lane), Track::Async(_)) => self.groups.lane_ids(lane),
            (_, Track::Thread | Track::Stacks | Track::ThreadState) if place.lane.is_none() => {
                (self.groups.pid_for(event.thread.id, &place, self.plain.out)?, place.tid)
            }
            _ => (place.pid, place.tid),
        };
        Ok(Place { pid, tid, ..place })
    }

    fn event(&mut self, event: &Event, place: &Place, ids: &mut ThreadIds) -> io::Result<()> {
        let has_no_lane = self.plan.lane.is_none() && matches!(event.track, Track::Async(_));
        match (place.lane, event.span()) {
            (Some(lane), _) if has_no_lane => self.undrawn(event, lane, place),
            (_, Some(span)) => self.span(event, span, place),
            (_, None) => self.plain.event(event, place, ids),
        }
    }

    fn arrow(&mut self, arrow: &Arrow) -> io::Result<bool> {
        self.plain.arrow(arrow)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.plain.flush()
    }

    fn forget_unused(&mut self) -> io::Result<()> {
        self.plain.forget_unused()
    }
}
