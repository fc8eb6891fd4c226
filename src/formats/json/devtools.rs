//! The flavour for the Performance panel, which draws nothing but spans and instants on threads.
//!
//! Async lanes and counters become made-up threads. The trace carries none of the events that
//! mark a browser's, because the panel would then hide every name that it does not know.

use std::{borrow::Cow, collections::BTreeMap, io, sync::LazyLock};

use foldhash::HashSet;

use super::{
    event_writer::{EventWriter, Head, Phase},
    text,
};
use crate::{
    collector::{Lane, LossCause, SERVER_TID, Shape, Trace},
    event::{category_filter::METADATA, value::Value},
    timeline::{self, Event, FlowEnd, Link, Visitor},
};

const FIRST_COUNTER_TID: u32 = SERVER_TID + 1;
const FIRST_LANE_TID: u32 = 10_000_000;

/// Names that the panel takes for Chrome's own: it retitles such an event, or fails the whole
/// recording when the arguments are not Chrome's.
static RESERVED_NAMES: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("reserved_names.txt").lines().collect());
const ZERO_WIDTH_SPACE: char = '\u{200b}';

pub(super) fn write(trace: &Trace, out: &mut EventWriter) -> io::Result<()> {
    let mut writer = DevTools { out, lanes: HashSet::default(), counters: BTreeMap::new() };
    timeline::replay(trace, &mut writer)?;
    for counter in writer.counters.values() {
        counter.write_until(trace.ended_ns, writer.out)?;
    }

    // Without an event the panel would keep showing the recording before this one.
    let (pid, tid) = timeline::server_thread(trace);
    let mark = |name, ts_ns| Head { name, category: METADATA, pid, tid, ts_ns };
    if !trace.losses.iter().any(|loss| loss.cause == LossCause::BufferWrapped) {
        out.bare(mark("recording_started", trace.started_ns), Phase::Instant)?;
    }
    out.bare(mark("recording_ended", trace.ended_ns), Phase::Instant)
}

struct DevTools<'a, 'b> {
    out: &'a mut EventWriter<'b>,
    /// The pids and tids of the lanes that have their label.
    lanes: HashSet<(u32, u32)>,
    /// By pid, category and name.
    counters: BTreeMap<(u32, String, String), Counter>,
}

/// A counter's latest value, whose bar lasts until the next.
struct Counter {
    pid: u32,
    tid: u32,
    category: String,
    title: String,
    value: Value<'static>,
    since_ns: u64,
}

impl Counter {
    fn write_until(&self, ns: u64, out: &mut EventWriter) -> io::Result<()> {
        let Self { pid, tid, since_ns, .. } = *self;
        let head = Head { name: &self.title, category: &self.category, pid, tid, ts_ns: since_ns };
        // The panel adds in floating point, and drops a bar that then seems to overlap another.
        let duration_ns = ns.saturating_sub(since_ns + 1);
        out.event(head, Phase::Complete { duration_ns }, [("value", self.value)])
    }
}

impl DevTools<'_, '_> {
    fn counter(&mut self, event: &Event) -> io::Result<()> {
        let value = match event.fields().next() {
            Some((_, Value::Signed(value))) => Value::Signed(value),
            Some((_, Value::Unsigned(value))) => Value::Unsigned(value),
            Some((_, Value::Float(value))) => Value::Float(value),
            _ => Value::Float(f64::NAN),
        };
        let mut digits = Vec::new();
        text::value(&mut digits, value);
        let title =
            format!("{} = {}", event.name, String::from_utf8_lossy(&digits).trim_matches('"'));

        let (pid, category) = (event.pid, event.site.category.clone());
        let key = (pid, category.clone(), event.name.to_owned());
        let (tid, since_ns) = match self.counters.get(&key) {
            Some(last) => {
                // A thread that stalled while writing can deliver its sample after a later one.
                let since_ns = event.start_ns.max(last.since_ns + 1);
                last.write_until(since_ns, self.out)?;
                (last.tid, since_ns)
            }
            None => {
                let tid = FIRST_COUNTER_TID + self.counters.len() as u32;
                self.out.thread_name(pid, tid, &format!("counter: {}", event.name))?;
                (tid, event.start_ns)
            }
        };
        self.counters.insert(key, Counter { pid, tid, category, title, value, since_ns });
        Ok(())
    }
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
    fn process(&mut self, pid: u32, name: &str) -> io::Result<()> {
        self.out.process_name(pid, &escape(name))
    }

    fn thread(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<()> {
        self.out.thread_name(pid, tid, &escape(name))
    }

    fn event(&mut self, event: &Event) -> io::Result<()> {
        let name = escape(event.name);
        let head = Head { name: &name, tid: tid_of(event.tid, event.lane()), ..Head::of(event) };
        if let Some(Lane { index, .. }) = event.lane()
            && self.lanes.insert((head.pid, head.tid))
        {
            self.out.thread_name(head.pid, head.tid, &format!("async {index}"))?;
        }
        let phase = match event.shape {
            Shape::Span { duration_ns, .. } => Phase::Complete { duration_ns },
            Shape::Instant => Phase::Instant,
            Shape::ClockSync => Phase::ClockSync,
            Shape::Counter => return self.counter(event),
        };
        self.out.event(head, phase, event.fields())
    }

    /// The panel binds an end to the span that has exactly its start, thread and category.
    fn link(&mut self, &Link { id, from, to }: &Link) -> io::Result<()> {
        let at = |end: FlowEnd, category| Head {
            name: "flow",
            category,
            pid: end.pid,
            tid: tid_of(end.tid, end.lane),
            ts_ns: end.start_ns,
        };
        let is_forward = from.start_ns < to.start_ns;
        self.out.bare(at(from, from.category), Phase::FlowStart { id })?;
        if is_forward {
            self.out.bare(at(to, from.category), Phase::FlowEnd { id })?;
        }
        // An end must share its start's category, and other viewers want it to come later. Where
        // that cannot be, a second start does it: the panel links whatever has the same id.
        if !is_forward || from.category != to.category {
            self.out.bare(at(to, to.category), Phase::FlowStart { id })?;
        }
        Ok(())
    }
}
