//! The standard flavour: each kind of event in the phase that the format has for it.

use std::io;

use super::{
    event_writer::{EventWriter, Head, Phase},
    memory_dump,
};
use crate::{
    collector::{Shape, Trace},
    timeline::{self, Event, FlowEnd, Link, Visitor},
};

pub(super) fn write(trace: &Trace, out: &mut EventWriter) -> io::Result<()> {
    timeline::replay(trace, &mut Standard(out))
}

struct Standard<'a, 'b>(&'a mut EventWriter<'b>);

impl Visitor for Standard<'_, '_> {
    fn process(&mut self, pid: u32, name: &str) -> io::Result<()> {
        self.0.process_name(pid, name)
    }

    fn thread(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<()> {
        self.0.thread_name(pid, tid, name)
    }

    fn event(&mut self, event: &Event) -> io::Result<()> {
        let head = Head::of(event);
        let phase = match event.shape {
            Shape::Span { duration_ns, lane: Some(lane), .. } => {
                // Viewers nest the spans that share an id, and an id is global.
                let id = u64::from(event.pid) << 32 | u64::from(lane.family);
                self.0.event(head, Phase::AsyncBegin { id }, event.fields())?;
                let end = Head { ts_ns: head.ts_ns + duration_ns, ..head };
                return self.0.bare(end, Phase::AsyncEnd { id });
            }
            Shape::Span { duration_ns, .. } => Phase::Complete { duration_ns },
            Shape::Counter if event.sample().is_some() => Phase::Counter,
            Shape::Counter | Shape::Instant => Phase::Instant,
            Shape::ClockSync => Phase::ClockSync,
            Shape::MemoryDump => {
                return event
                    .memory_dump()
                    .map_or(Ok(()), |dump| memory_dump::write(&dump, head, self.0));
            }
        };
        self.0.event(head, phase, event.fields())
    }

    /// The format can bind an end only to a span on a thread.
    fn link(&mut self, &Link { id, from, to }: &Link) -> io::Result<()> {
        if from.lane.is_some() || to.lane.is_some() {
            return Ok(());
        }
        let at = |FlowEnd { pid, tid, start_ns, .. }| Head {
            name: "flow",
            category: from.category,
            pid,
            tid,
            ts_ns: start_ns,
        };
        self.0.bare(at(from), Phase::FlowStart { id })?;
        self.0.bare(at(to), Phase::FlowEnd { id })
    }
}
