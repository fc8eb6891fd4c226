//! Writes single events, and hands them on in batches.

use std::io;

use crate::{
    event::category_filter::METADATA,
    formats::drawing::Place,
    model::{Event, Label, ThreadTime, Trace, Track, Value, page},
    schema::{
        json as text,
        marks::{JSON_KEY, Marks, ThreadRole},
    },
};

/// Beyond this a float, as which viewers read a time with a fraction, cannot hold nanoseconds.
const MAX_EXACT_NS: u64 = 1 << 53;
const SECOND_NS: u64 = 1_000_000_000;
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
    pub thread_time: Option<ThreadTime>,
    pub marks: Option<&'a Marks>,
    /// Any other members, as JSON.
    pub members: &'a str,
}

impl<'a> Head<'a> {
    pub fn new(name: &'a str, category: &'a str, (pid, tid): (u32, u32), ts_ns: u64) -> Self {
        Self { name, category, pid, tid, ts_ns, thread_time: None, marks: None, members: "" }
    }

    #[inline]
    pub fn of(event: &Event<'a>, place: &Place, marks: Option<&'a Marks>) -> Self {
        Self {
            thread_time: event.thread_time(),
            marks,
            members: event.json_members(),
            ..Self::new(event.name, &event.site.category, (place.pid, place.tid), event.start_ns)
        }
    }
}

/// An event's phase, with whatever members that phase adds.
#[derive(Clone, Copy)]
pub(super) enum JsonPhase<'a> {
    Metadata,
    Complete { duration_ns: u64 },
    Instant(Track),
    Counter { id: Option<&'a str> },
    ClockSync,
    MemoryDump { id: u64 },
    Profile { id: u64 },
    AsyncBegin { id: u64 },
    AsyncInstant { id: u64 },
    AsyncEnd { id: u64 },
    FlowStart { id: u64 },
    FlowEnd { id: u64 },
    Unmodelled(char),
}

pub(super) struct EventWriter<'a> {
    batch: Vec<u8>,
    events: usize,
    /// It is taken from every time.
    origin_ns: u64,
    has_originals: bool,
    has_own_events: bool,
    deliver: &'a mut dyn FnMut(&[u8]) -> io::Result<()>,
}

impl<'a> EventWriter<'a> {
    pub fn new(deliver: &'a mut dyn FnMut(&[u8]) -> io::Result<()>) -> Self {
        Self {
            batch: Vec::new(),
            events: 0,
            origin_ns: 0,
            has_originals: false,
            has_own_events: false,
            deliver,
        }
    }

    /// Moves the origin of time close to the trace, if its times are too fine for a float.
    pub fn choose_origin(&mut self, trace: &Trace) {
        if trace.has_fractional_times && trace.started_ns > MAX_EXACT_NS {
            // A second is left, because viewers ignore a time of zero.
            self.origin_ns = (trace.started_ns / SECOND_NS - 1) * SECOND_NS;
        }
    }

    pub fn origin_ns(&self) -> u64 {
        self.origin_ns
    }

    /// Notes whether an event is a browser's or a program's.
    #[inline]
    pub fn note_whether_from_browser(&mut self, event: &Event) {
        if event.json_original().is_some() {
            self.has_originals = true;
        } else if !self.has_own_events {
            self.has_own_events = ![METADATA, page::CATEGORY].contains(&&*event.site.category);
        }
    }

    pub fn is_browser_only(&self) -> bool {
        self.has_originals && !self.has_own_events
    }

    /// Tells the script of `cdp-trace open` how to arrange the panel. It looks for this name.
    pub fn arrangement(&mut self, pid: u32, arguments: &serde_json::Value) -> io::Result<()> {
        let marks = Marks::of_decoration();
        let head = Head::new("cdp-trace arrangement", METADATA, (pid, 0), 0);
        let head = Head { marks: Some(&marks), ..head };
        self.event_with(head, JsonPhase::Metadata, |out| text::tree(out, arguments))
    }

    pub fn process(&mut self, pid: u32, label: &Label) -> io::Result<()> {
        let head = |name| Head::new(name, METADATA, (pid, 0), 0);
        self.event(head("process_name"), JsonPhase::Metadata, [("name", Value::Str(&label.name))])?;
        if !label.note.is_empty() {
            let labels = [("labels", Value::Str(&label.note))];
            self.event(head("process_labels"), JsonPhase::Metadata, labels)?;
        }
        self.sort_index(head("process_sort_index"), label)
    }

    pub fn thread(
        &mut self,
        pid: u32,
        tid: u32,
        label: &Label,
        role: Option<ThreadRole>,
    ) -> io::Result<()> {
        let head = |name| Head::new(name, METADATA, (pid, tid), 0);
        let marks = role.map(Marks::of_role);
        let marked = Head { marks: marks.as_ref(), ..head("thread_name") };
        self.event(marked, JsonPhase::Metadata, [("name", Value::Str(&label.name))])?;
        self.sort_index(head("thread_sort_index"), label)
    }

    fn sort_index(&mut self, head: Head, label: &Label) -> io::Result<()> {
        let Some(index) = label.sort_index else { return Ok(()) };
        self.event(head, JsonPhase::Metadata, [("sort_index", Value::Signed(index.into()))])
    }

    pub fn bare(&mut self, head: Head, phase: JsonPhase) -> io::Result<()> {
        self.event(head, phase, std::iter::empty::<(&str, Value)>())
    }

    #[inline]
    pub fn event<'v>(
        &mut self,
        head: Head,
        phase: JsonPhase,
        args: impl IntoIterator<Item = (impl AsRef<str>, Value<'v>)>,
    ) -> io::Result<()> {
        self.event_with(head, phase, |out| text::object(out, args, text::value))
    }

    /// Writes an event of the model, with its own arguments.
    #[inline(always)]
    pub fn with_fields(&mut self, head: Head, phase: JsonPhase, event: &Event) -> io::Result<()> {
        self.event_with(
            head,
            phase,
            #[inline(always)]
            |out| match event.may_have_fields() {
                true => text::object(out, event.fields(), text::value),
                false => out.extend_from_slice(b"{}"),
            },
        )
    }

    /// Writes a span as a begin and an end, or an instant, with this async id.
    #[inline]
    pub fn async_event(&mut self, head: Head, id: u64, event: &Event) -> io::Result<()> {
        if event.span().is_none() {
            return self.with_fields(head, JsonPhase::AsyncInstant { id }, event);
        }
        self.with_fields(head, JsonPhase::AsyncBegin { id }, event)?;
        let end = Head::new(head.name, head.category, (head.pid, head.tid), event.end_ns());
        self.bare(end, JsonPhase::AsyncEnd { id })
    }

    /// `write_args` writes a JSON object.
    #[inline]
    pub fn event_with(
        &mut self,
        head: Head,
        phase: JsonPhase,
        write_args: impl FnOnce(&mut Vec<u8>),
    ) -> io::Result<()> {
        let origin_ns = self.origin_ns;
        self.add(|out| {
            write_head(out, &head, phase, origin_ns);
            out.extend_from_slice(br#","args":"#);
            write_args(out);
            out.push(b'}');
        })
    }

    /// Its arguments are among the head's members.
    pub fn unmodelled(&mut self, head: Head, phase: char) -> io::Result<()> {
        let origin_ns = self.origin_ns;
        self.add(|out| {
            write_head(out, &head, JsonPhase::Unmodelled(phase), origin_ns);
            out.push(b'}');
        })
    }

    /// Gives the one event that `write` writes, to be written later as [original](Self::original) text.
    pub fn as_text(
        &self,
        write: impl FnOnce(&mut EventWriter) -> io::Result<()>,
    ) -> io::Result<String> {
        let mut never_called = |_: &[u8]| Ok(());
        let mut apart =
            EventWriter { origin_ns: self.origin_ns, ..EventWriter::new(&mut never_called) };
        write(&mut apart)?;
        Ok(String::from_utf8_lossy(&apart.batch).into())
    }

    /// Writes events as a browser did. There may be none.
    pub fn original(&mut self, json: &str) -> io::Result<()> {
        if json.is_empty() {
            return Ok(());
        }
        self.add(|out| out.extend_from_slice(json.as_bytes()))
    }

    #[inline]
    fn add(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let out = &mut self.batch;
        let earlier = self.events;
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
fn write_head(out: &mut Vec<u8>, head: &Head, phase: JsonPhase, origin_ns: u64) {
    out.extend_from_slice(br#"{"name":"#);
    text::string(out, head.name);
    if !head.category.is_empty() || !matches!(phase, JsonPhase::Unmodelled(_)) {
        out.extend_from_slice(br#","cat":"#);
        text::string(out, head.category);
    }
    out.extend_from_slice(br#","pid":"#);
    text::integer(out, head.pid);
    out.extend_from_slice(br#","tid":"#);
    text::integer(out, head.tid);
    out.extend_from_slice(br#","ts":"#);
    text::microseconds(out, head.ts_ns.saturating_sub(origin_ns));
    out.extend_from_slice(match phase {
        JsonPhase::Metadata => br#","ph":"M""#,
        JsonPhase::Complete { .. } => br#","ph":"X","dur":"#,
        JsonPhase::Instant(Track::Global) => br#","ph":"I","s":"g""#,
        JsonPhase::Instant(Track::Process) => br#","ph":"I","s":"p""#,
        JsonPhase::Instant(_) => br#","ph":"I","s":"t""#,
        JsonPhase::Unmodelled(_) => br#","ph":"#,
        JsonPhase::Counter { id: None } => br#","ph":"C""#,
        JsonPhase::Counter { id: Some(_) } => br#","ph":"C","id":"#,
        JsonPhase::ClockSync => br#","ph":"c""#,
        JsonPhase::MemoryDump { .. } => br#","ph":"v","id":"#,
        JsonPhase::Profile { .. } => br#","ph":"P","id":"#,
        JsonPhase::AsyncBegin { .. } => br#","ph":"b","id":"#,
        JsonPhase::AsyncInstant { .. } => br#","ph":"n","id":"#,
        JsonPhase::AsyncEnd { .. } => br#","ph":"e","id":"#,
        JsonPhase::FlowStart { .. } => br#","ph":"s","id":"#,
        JsonPhase::FlowEnd { .. } => br#","ph":"f","bp":"e","id":"#,
    });
    match phase {
        JsonPhase::Complete { duration_ns } => text::microseconds(out, duration_ns),
        JsonPhase::MemoryDump { id }
        | JsonPhase::Profile { id }
        | JsonPhase::AsyncBegin { id }
        | JsonPhase::AsyncInstant { id }
        | JsonPhase::AsyncEnd { id } => text::string(out, &format!("{id:#x}")),
        JsonPhase::FlowStart { id } | JsonPhase::FlowEnd { id } => text::integer(out, id),
        JsonPhase::Counter { id: Some(id) } => text::string(out, id),
        JsonPhase::Unmodelled(letter) => text::string(out, letter.encode_utf8(&mut [0; 4])),
        _ => {}
    }
    if let Some(time) = head.thread_time {
        out.extend_from_slice(br#","tts":"#);
        text::microseconds(out, time.start_ns);
        if let Some(duration_ns) = time.duration_ns {
            out.extend_from_slice(br#","tdur":"#);
            text::microseconds(out, duration_ns);
        }
    }
    if let Some(marks) = head.marks {
        out.push(b',');
        text::string(out, JSON_KEY);
        out.push(b':');
        marks.write(out);
    }
    if !head.members.is_empty() {
        out.push(b',');
        out.extend_from_slice(head.members.as_bytes());
    }
}
