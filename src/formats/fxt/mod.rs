//! The Fuchsia trace format: records of little-endian words.

mod records;

use std::io;

use self::records::{Argument, EventKind, Records};
use super::{Output, json};
use crate::{
    collector::{Shape, Trace},
    event::{category_filter::METADATA, value::Value},
    timeline::{self, Event, FlowEnd, Link, Parts, Visitor},
};

const MAX_ARGUMENTS: usize = 15;
const FLUSH_BYTES: usize = 256 * 1024;

pub(crate) fn write(parts: Parts, out: &mut dyn Output) -> io::Result<Trace> {
    let mut writer = Writer { records: Records::new(), counter_categories: Vec::new(), out };
    writer.flush()?;
    timeline::replay(parts, &mut writer)
}

struct Writer<'a> {
    records: Records,
    /// A counter's id is the index of its category here, which keeps namesakes apart.
    counter_categories: Vec<String>,
    out: &'a mut dyn Output,
}

impl Writer<'_> {
    fn counter_id(&mut self, category: &str) -> u64 {
        let known = &mut self.counter_categories;
        known.iter().position(|it| it == category).unwrap_or_else(|| {
            known.push(category.into());
            known.len() - 1
        }) as u64
    }

    fn memory(&mut self, event: &Event) {
        let Some(dump) = event.memory_dump() else { return };
        let sizes = dump.sizes().map(|(name, bytes)| (name, Value::Unsigned(bytes)));
        for series in Vec::from_iter(sizes).chunks(MAX_ARGUMENTS) {
            let names = [event.site.category.as_str(), "memory"];
            self.records.event(
                EventKind::Counter(0),
                (dump.pid, dump.pid),
                names,
                event.start_ns,
                series,
            );
        }
    }
}

impl Visitor for Writer<'_> {
    fn process(&mut self, pid: u32, name: &str) -> io::Result<()> {
        self.records.process(pid, name);
        Ok(())
    }

    fn thread(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<()> {
        self.records.thread(pid, tid, name);
        Ok(())
    }

    fn event(&mut self, event: &Event) -> io::Result<()> {
        let (rest, mut arguments): (String, Vec<Argument>);
        arguments = event.fields().collect();
        if event.shape == Shape::Sample {
            rest = Vec::from_iter(event.stack().1.map(|(_, site)| site.name.as_str())).join("\n");
            arguments.push(("stack", Value::Str(&rest)));
        } else if arguments.len() > MAX_ARGUMENTS {
            rest = json::object(arguments.drain(MAX_ARGUMENTS - 1..));
            arguments.push(("more", Value::Str(&rest)));
        }
        let (thread, names) = ((event.pid, event.tid), [event.site.category.as_str(), event.name]);
        let (kind, end) = match event.shape {
            Shape::Span { duration_ns, .. } => {
                let end_ns = event.start_ns + duration_ns;
                match event.async_id() {
                    Some(id) => {
                        (EventKind::AsyncBegin(id), Some((EventKind::AsyncEnd(id), end_ns)))
                    }
                    None => (EventKind::Complete { end_ns }, None),
                }
            }
            Shape::Counter if event.can_be_plotted() => {
                (EventKind::Counter(self.counter_id(names[0])), None)
            }
            Shape::Counter | Shape::Instant | Shape::ClockSync | Shape::Sample => {
                (EventKind::Instant, None)
            }
            Shape::LaneInstant(_) => (EventKind::AsyncInstant(event.async_id().unwrap_or(0)), None),
            Shape::FlowEnd(_) | Shape::Opaque => return Ok(()),
            Shape::MemoryDump => {
                self.memory(event);
                return Ok(());
            }
        };
        self.records.event(kind, thread, names, event.start_ns, &arguments);
        if let Some((kind, end_ns)) = end {
            self.records.event(kind, thread, names, end_ns, &[]);
        }
        if self.records.bytes.len() >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    /// The format can bind an end only to a span on a thread.
    fn link(&mut self, Link { id, name, from, to, .. }: &Link) -> io::Result<bool> {
        let is_on_threads = from.lane.is_none() && to.lane.is_none();
        if is_on_threads {
            for (kind, end) in [(EventKind::FlowBegin(*id), from), (EventKind::FlowEnd(*id), to)] {
                let FlowEnd { pid, tid, at_ns, .. } = *end;
                self.records.event(kind, (pid, tid), [METADATA, name], at_ns, &[]);
            }
        }
        Ok(is_on_threads)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.append(&self.records.bytes, &[])?;
        self.records.bytes.clear();
        Ok(())
    }
}
