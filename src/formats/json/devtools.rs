//! The flavour for the Performance panel, which draws nothing but spans and instants on threads.
//!
//! Async lanes and counters become made-up threads. The events that mark a browser's trace make
//! the panel hide every name that it does not know, so only a browser that is alone keeps them.

use std::{borrow::Cow, io, sync::LazyLock};

use foldhash::HashSet;

use super::{
    bars::Bars,
    event_writer::{EventWriter, Head, Phase},
    memory_dump,
    profiles::Profiles,
};
use crate::{
    collector::{Lane, LossCause, Shape, Trace},
    event::category_filter::METADATA,
    timeline::{self, Event, FlowEnd, Link, Parts, Visitor},
};

const FIRST_LANE_TID: u32 = 10_000_000;

/// Names that the panel takes for Chrome's own: it retitles such an event, or fails the whole
/// recording when the arguments are not Chrome's.
static RESERVED_NAMES: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("reserved_names.txt").lines().collect());
const PAGE_MARKERS: [&str; 3] =
    ["TracingStartedInBrowser", "TracingStartedInPage", "TracingSessionIdForWorker"];
const ZERO_WIDTH_SPACE: char = '\u{200b}';

pub(super) fn write(parts: Parts, out: &mut EventWriter) -> io::Result<Trace> {
    let (lanes, bars, profiles, markers) = Default::default();
    let mut writer = DevTools { out, lanes, bars, profiles, has_own_events: false, markers };
    let trace = timeline::replay(parts, &mut writer)?;
    if !writer.has_own_events {
        writer.markers.iter().try_for_each(|json| writer.out.verbatim(json))?;
    }
    writer.profiles.finish(writer.out)?;
    writer.bars.finish(trace.ended_ns, writer.out)?;

    // Without an event the panel would keep showing the recording before this one.
    let (pid, tid) = timeline::server_thread(&trace);
    let mark = |name, ts_ns| Head::new(name, METADATA, (pid, tid), ts_ns);
    if !trace.losses.iter().any(|loss| loss.cause == LossCause::BufferWrapped) {
        out.bare(mark("recording_started", trace.started_ns), Phase::Instant)?;
    }
    out.bare(mark("recording_ended", trace.ended_ns), Phase::Instant)?;
    out.flush().map(|()| trace)
}

struct DevTools<'a, 'b> {
    out: &'a mut EventWriter<'b>,
    /// The pids and tids of the lanes that have their label.
    lanes: HashSet<(u32, u32)>,
    bars: Bars,
    profiles: Profiles,
    /// Whether any event is not a browser's.
    has_own_events: bool,
    /// Held back until it is certain that the browser is alone.
    markers: Vec<String>,
}

fn tid_of(thread: u32, lane: Option<Lane>) -> u32 {
    lane.map_or(thread, |lane| FIRST_LANE_TID + lane.index)
}

fn escape(name: &str) -> Cow<'_, str> {
    if RESERVED_NAMES.contains(name) {
        format!("{name}{ZERO_WIDTH_SPACE}").into()
    } else {
        name.into()
    }
}

impl Visitor for DevTools<'_, '_> {
    const IS_JSON: bool = true;

    fn process(&mut self, pid: u32, name: &str) -> io::Result<()> {
        self.out.process_name(pid, &escape(name))
    }

    fn thread(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<()> {
        self.out.thread_name(pid, tid, &escape(name))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.profiles.flush(self.out)?;
        self.out.flush()
    }

    fn event(&mut self, event: &Event) -> io::Result<()> {
        let mut verbatim = event.verbatim().peekable();
        match verbatim.peek() {
            None => self.has_own_events |= event.site.category != METADATA,
            Some(&json) if PAGE_MARKERS.contains(&event.name) => {
                // A browser with no tab leaves it empty, on which the panel fails.
                self.markers.extend(json.contains(r#""data""#).then(|| json.into()));
                return Ok(());
            }
            Some(_) if !self.has_own_events || event.shape == Shape::Opaque => {
                return verbatim.try_for_each(|json| self.out.verbatim(json));
            }
            Some(_) => {}
        }
        let name = escape(event.name);
        let head = Head { name: &name, tid: tid_of(event.tid, event.lane()), ..Head::of(event) };
        if let Some(Lane { index, .. }) = event.lane()
            && self.lanes.insert((head.pid, head.tid))
        {
            self.out.thread_name(head.pid, head.tid, &format!("async {index}"))?;
        }
        let phase = match event.shape {
            Shape::Span { duration_ns, .. } => Phase::Complete { duration_ns },
            Shape::Instant | Shape::LaneInstant(_) => Phase::Instant,
            Shape::FlowEnd(_) | Shape::Opaque => return Ok(()),
            Shape::Sample => return self.profiles.add(event, self.out),
            Shape::ClockSync => Phase::ClockSync,
            Shape::Counter => return self.bars.counter(event, self.out),
            Shape::MemoryDump => {
                let Some(dump) = event.memory_dump() else { return Ok(()) };
                self.bars.memory(&dump, event, self.out)?;
                return memory_dump::write(&dump, head, self.out);
            }
        };
        self.out.event(head, phase, event.fields())
    }

    /// The panel binds an end to the span that has exactly its start, thread and category.
    fn link(&mut self, &Link { id, name, ref from, ref to, .. }: &Link) -> io::Result<bool> {
        let name = &escape(name);
        let (from, to) = if to.start_ns < from.start_ns { (to, from) } else { (from, to) };
        let at = |end: &FlowEnd, category| {
            Head::new(name, category, (end.pid, tid_of(end.tid, end.lane)), end.start_ns)
        };
        self.out.bare(at(from, &from.category), Phase::FlowStart { id })?;
        self.out.bare(at(to, &from.category), Phase::FlowEnd { id })?;
        // An end must share its start's category. Where its span has another, a second start
        // does the binding: the panel links whatever has the same id.
        if from.category != to.category {
            self.out.bare(at(to, &to.category), Phase::FlowStart { id })?;
        }
        Ok(true)
    }
}
