//! The standard flavour: each kind of event in the phase that the format has for it.

use std::io;

use foldhash::HashMap;

use super::{
    event_writer::{EventWriter, Head, Phase},
    memory_dump,
};
use crate::{
    collector::{Shape, Trace},
    timeline::{self, Event, FlowEnd, Link, Parts, Visitor},
};

pub(super) fn write(parts: Parts, out: &mut EventWriter) -> io::Result<Trace> {
    timeline::replay(parts, &mut Standard { out, counters: HashMap::default() })
}

struct Standard<'a, 'b> {
    out: &'a mut EventWriter<'b>,
    /// The first category seen with each counter's name.
    counters: HashMap<String, String>,
}

impl Standard<'_, '_> {
    /// Viewers tell counters apart by name and id alone, so a namesake's category becomes its id.
    fn counter_id<'e>(&mut self, event: &Event<'e>) -> Option<&'e str> {
        let category = &event.site.category;
        if !self.counters.contains_key(event.name) {
            self.counters.insert(event.name.into(), category.clone());
        }
        (self.counters[event.name] != *category).then_some(category)
    }
}

impl Visitor for Standard<'_, '_> {
    fn process(&mut self, pid: u32, name: &str) -> io::Result<()> {
        self.out.process_name(pid, name)
    }

    fn thread(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<()> {
        self.out.thread_name(pid, tid, name)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn event(&mut self, event: &Event) -> io::Result<()> {
        let head = Head::of(event);
        let phase = match event.shape {
            Shape::Span { duration_ns, .. } if let Some(id) = event.async_id() => {
                self.out.event(head, Phase::AsyncBegin { id }, event.fields())?;
                let end = Head { ts_ns: head.ts_ns + duration_ns, ..head };
                return self.out.bare(end, Phase::AsyncEnd { id });
            }
            Shape::Span { duration_ns, .. } => Phase::Complete { duration_ns },
            Shape::Counter if event.sample().is_some() => {
                Phase::Counter { id: self.counter_id(event) }
            }
            Shape::Counter | Shape::Instant => Phase::Instant,
            Shape::ClockSync => Phase::ClockSync,
            Shape::MemoryDump => {
                return event
                    .memory_dump()
                    .map_or(Ok(()), |dump| memory_dump::write(&dump, head, self.out));
            }
        };
        self.out.event(head, phase, event.fields())
    }

    /// The format can bind an end only to a span on a thread.
    fn link(&mut self, &Link { id, ref from, ref to }: &Link) -> io::Result<()> {
        if from.lane.is_some() || to.lane.is_some() {
            return Ok(());
        }
        let at = |&FlowEnd { pid, tid, start_ns, .. }| Head {
            name: "flow",
            category: &from.category,
            pid,
            tid,
            ts_ns: start_ns,
        };
        self.out.bare(at(from), Phase::FlowStart { id })?;
        self.out.bare(at(to), Phase::FlowEnd { id })
    }
}
