//! Writes single events, and hands them on in batches.

use std::io;

use crate::{
    event::{category_filter::METADATA, value::Value},
    schema::json as text,
    timeline::Event,
};

/// DevTools overflows its stack on a very long batch.
const MAX_BATCH_EVENTS: usize = 1000;
/// Only a batch of one event can be larger.
const MAX_BATCH_BYTES: usize = 256 * 1024;
const SEPARATOR: &[u8] = b",\n";

/// What every event has.
#[derive(Clone, Copy)]
pub(super) struct Head<'a> {
    pub name: &'a str,
    pub category: &'a str,
    pub pid: u32,
    pub tid: u32,
    pub ts_ns: u64,
    /// Any others, as JSON.
    pub members: &'a str,
}

impl<'a> Head<'a> {
    pub fn new(name: &'a str, category: &'a str, (pid, tid): (u32, u32), ts_ns: u64) -> Self {
        Self { name, category, pid, tid, ts_ns, members: "" }
    }

    #[inline]
    pub fn of(event: &Event<'a>) -> Self {
        let Event { name, pid, tid, start_ns, site, .. } = *event;
        Self { name, category: &site.category, pid, tid, ts_ns: start_ns, members: event.members() }
    }
}

/// An event's phase, with whatever members that phase adds.
#[derive(Clone, Copy)]
pub(super) enum Phase<'a> {
    Metadata,
    Complete { duration_ns: u64 },
    Instant,
    Counter { id: Option<&'a str> },
    ClockSync,
    MemoryDump { id: u64 },
    Profile { id: u64 },
    AsyncBegin { id: u64 },
    AsyncInstant { id: u64 },
    AsyncEnd { id: u64 },
    FlowStart { id: u64 },
    FlowEnd { id: u64 },
}

pub(super) struct EventWriter<'a> {
    batch: Vec<u8>,
    events: usize,
    deliver: &'a mut dyn FnMut(&[u8]) -> io::Result<()>,
}

impl<'a> EventWriter<'a> {
    pub fn new(deliver: &'a mut dyn FnMut(&[u8]) -> io::Result<()>) -> Self {
        Self { batch: Vec::new(), events: 0, deliver }
    }

    pub fn process_name(&mut self, pid: u32, name: &str) -> io::Result<()> {
        self.label("process_name", pid, 0, name)
    }

    pub fn thread_name(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<()> {
        self.label("thread_name", pid, tid, name)
    }

    fn label(&mut self, name: &str, pid: u32, tid: u32, label: &str) -> io::Result<()> {
        let head = Head::new(name, METADATA, (pid, tid), 0);
        self.event(head, Phase::Metadata, [("name", Value::Str(label))])
    }

    pub fn bare(&mut self, head: Head, phase: Phase) -> io::Result<()> {
        self.event(head, phase, std::iter::empty::<(&str, Value)>())
    }

    #[inline]
    pub fn event<'v>(
        &mut self,
        head: Head,
        phase: Phase,
        args: impl IntoIterator<Item = (impl AsRef<str>, Value<'v>)>,
    ) -> io::Result<()> {
        self.event_with(head, phase, |out| text::object(out, args, text::value))
    }

    /// `write_args` writes a JSON object.
    #[inline]
    pub fn event_with(
        &mut self,
        head: Head,
        phase: Phase,
        write_args: impl FnOnce(&mut Vec<u8>),
    ) -> io::Result<()> {
        self.add(|out| {
            write_head(out, head, phase);
            out.extend_from_slice(br#","args":"#);
            write_args(out);
            out.push(b'}');
        })
    }

    pub fn verbatim(&mut self, json: &str) -> io::Result<()> {
        self.add(|out| out.extend_from_slice(json.as_bytes()))
    }

    #[inline]
    fn add(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let (out, earlier) = (&mut self.batch, self.events);
        let start = out.len();
        if earlier > 0 {
            out.extend_from_slice(SEPARATOR);
        }
        write(out);

        self.events += 1;
        if earlier > 0 && (self.events > MAX_BATCH_EVENTS || out.len() > MAX_BATCH_BYTES) {
            (self.deliver)(&out[..start])?;
            out.drain(..start + SEPARATOR.len());
            self.events = 1;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.events) > 0 {
            (self.deliver)(&self.batch)?;
            self.batch.clear();
        }
        Ok(())
    }
}

#[inline]
fn write_head(out: &mut Vec<u8>, head: Head, phase: Phase) {
    out.extend_from_slice(br#"{"name":"#);
    text::string(out, head.name);
    out.extend_from_slice(br#","cat":"#);
    text::string(out, head.category);
    out.extend_from_slice(br#","pid":"#);
    text::integer(out, head.pid);
    out.extend_from_slice(br#","tid":"#);
    text::integer(out, head.tid);
    out.extend_from_slice(br#","ts":"#);
    text::microseconds(out, head.ts_ns);
    out.extend_from_slice(match phase {
        Phase::Metadata => br#","ph":"M""#,
        Phase::Complete { .. } => br#","ph":"X","dur":"#,
        Phase::Instant if head.members.is_empty() => br#","ph":"I","s":"t""#,
        Phase::Instant => br#","ph":"I""#,
        Phase::Counter { id: None } => br#","ph":"C""#,
        Phase::Counter { id: Some(_) } => br#","ph":"C","id":"#,
        Phase::ClockSync => br#","ph":"c""#,
        Phase::MemoryDump { .. } => br#","ph":"v","id":"#,
        Phase::Profile { .. } => br#","ph":"P","id":"#,
        Phase::AsyncBegin { .. } => br#","ph":"b","id":"#,
        Phase::AsyncInstant { .. } => br#","ph":"n","id":"#,
        Phase::AsyncEnd { .. } => br#","ph":"e","id":"#,
        Phase::FlowStart { .. } => br#","ph":"s","id":"#,
        Phase::FlowEnd { .. } => br#","ph":"f","bp":"e","id":"#,
    });
    match phase {
        Phase::Complete { duration_ns } => text::microseconds(out, duration_ns),
        Phase::MemoryDump { id }
        | Phase::Profile { id }
        | Phase::AsyncBegin { id }
        | Phase::AsyncInstant { id }
        | Phase::AsyncEnd { id } => text::string(out, &format!("{id:#x}")),
        Phase::FlowStart { id } | Phase::FlowEnd { id } => text::integer(out, id),
        Phase::Counter { id: Some(id) } => text::string(out, id),
        _ => {}
    }
    if !head.members.is_empty() {
        out.push(b',');
        out.extend_from_slice(head.members.as_bytes());
    }
}
