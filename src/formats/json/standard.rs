//! The standard flavour: each kind of event in the phase that the format has for it.

use std::io;

use foldhash::HashMap;

use super::{
    event_writer::{EventWriter, Head, Phase},
    memory_dump,
    profiles::Profiles,
};
use crate::{
    collector::{Shape, Trace},
    timeline::{self, Event, FlowEnd, Link, Parts, Visitor},
};

pub(super) fn write(parts: Parts, out: &mut EventWriter) -> io::Result<Trace> {
    let mut writer = Standard { out, counters: HashMap::default(), profiles: Profiles::default() };
    let trace = timeline::replay(parts, &mut writer)?;
    writer.profiles.finish(writer.out)?;
    out.flush().map(|()| trace)
}

struct Standard<'a, 'b> {
    out: &'a mut EventWriter<'b>,
    /// The first category seen with each counter's name.
    counters: HashMap<String, String>,
    profiles: Profiles,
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
    const IS_JSON: bool = true;

    fn process(&mut self, pid: u32, name: &str) -> io::Result<()> {
        self.out.process_name(pid, name)
    }

    fn thread(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<()> {
        self.out.thread_name(pid, tid, name)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.profiles.flush(self.out)?;
        self.out.flush()
    }

    fn event(&mut self, event: &Event) -> io::Result<()> {
        if event.verbatim().next().is_some() {
            return event.verbatim().try_for_each(|json| self.out.verbatim(json));
        }
        let head = Head::of(event);
        let phase = match event.shape {
            Shape::Span { duration_ns, .. } if let Some(id) = event.async_id() => {
                self.out.event(head, Phase::AsyncBegin { id }, event.fields())?;
                let end = Head { ts_ns: head.ts_ns + duration_ns, members: "", ..head };
                return self.out.bare(end, Phase::AsyncEnd { id });
            }
            Shape::Span { duration_ns, .. } => Phase::Complete { duration_ns },
            Shape::Counter if event.can_be_plotted() => {
                Phase::Counter { id: self.counter_id(event) }
            }
            Shape::Counter | Shape::Instant => Phase::Instant,
            Shape::LaneInstant(_) => Phase::AsyncInstant { id: event.async_id().unwrap_or(0) },
            Shape::FlowEnd(_) | Shape::Opaque => return Ok(()),
            Shape::Sample => return self.profiles.add(event, self.out),
            Shape::ClockSync => Phase::ClockSync,
            Shape::MemoryDump => {
                return event
                    .memory_dump()
                    .map_or(Ok(()), |dump| memory_dump::write(&dump, head, self.out));
            }
        };
        self.out.event(head, phase, event.fields())
    }

    /// `s` and `f` bind only to spans on threads. Between async spans that came from elsewhere,
    /// the arrow joins an instant in each.
    fn link(
        &mut self,
        &Link { id, name, is_detached, ref from, ref to }: &Link,
    ) -> io::Result<bool> {
        let at = |it: &FlowEnd| Head::new(name, &from.category, (it.pid, it.tid), it.at_ns);
        match (from.async_id(), to.async_id()) {
            (None, None) => {
                self.out.bare(at(from), Phase::FlowStart { id })?;
                self.out.bare(at(to), Phase::FlowEnd { id })?;
            }
            (Some(from_id), Some(to_id)) if is_detached => {
                for (end, async_id, way) in [(from, from_id, "out"), (to, to_id, "in")] {
                    let members = &format!(r#""bind_id":"{id:#x}","flow_{way}":true"#);
                    let head = Head { category: &end.category, members, ..at(end) };
                    self.out.bare(head, Phase::AsyncInstant { id: async_id })?;
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
