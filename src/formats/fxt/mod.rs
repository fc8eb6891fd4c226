//! The Fuchsia trace format: records of little-endian words.
//!
//! An event's marks are in a blob record just before it.

mod records;
mod stacks;

use std::io;

use self::{
    records::{EventKind, MAX_ARGUMENTS, RecordArgument, Records},
    stacks::StackWriter,
};
use super::{
    Output,
    drawing::{self, Arrow, Canvas, DrawingStyle, Drawn, Place, SourceMarks, ThreadIds},
};
use crate::{
    bounded::Aging,
    event::category_filter::METADATA,
    model::{Body, Event, Label, Parts, Sample, Trace, Track, Value},
    schema::{
        fxt::{STACK_KEY, blob_name},
        json,
        manifest::{self, Manifest},
        marks::{Marks, ThreadRole, TrackMark},
    },
};

const FLUSH_BYTES: usize = 256 * 1024;

pub(crate) fn write(parts: Parts, out: &mut dyn Output) -> io::Result<Trace> {
    let mut writer = FxtWriter {
        records: Records::new(),
        counter_ids: Aging::default(),
        counter_category_count: 0,
        stacks: StackWriter::default(),
        sources: SourceMarks::default(),
        out,
    };
    writer.records.blob(blob_name::MANIFEST, manifest::UNFINISHED.as_bytes());
    writer.flush()?;
    let Drawn { trace, span_count } = drawing::draw(parts, &mut writer)?;
    writer.records.blob(blob_name::MANIFEST, &Manifest::of(&trace, span_count).to_json());
    writer.flush()?;
    Ok(trace)
}

struct FxtWriter<'a> {
    records: Records,
    /// By category, which keeps counters of one name apart.
    counter_ids: Aging<String, u64>,
    counter_category_count: u64,
    stacks: StackWriter,
    sources: SourceMarks,
    out: &'a mut dyn Output,
}

impl Canvas for FxtWriter<'_> {
    const STYLE: DrawingStyle = DrawingStyle::Binary;

    fn process(&mut self, pid: u32, label: &Label) -> io::Result<()> {
        self.label_marks(label, None);
        self.records.process(pid, &label.name);
        Ok(())
    }

    fn thread(
        &mut self,
        pid: u32,
        tid: u32,
        label: &Label,
        role: Option<ThreadRole>,
    ) -> io::Result<()> {
        self.label_marks(label, role);
        self.records.thread(pid, tid, &label.name);
        Ok(())
    }

    fn event(&mut self, event: &Event, place: &Place, _: &mut ThreadIds) -> io::Result<()> {
        match (event.body, place.lane) {
            (Body::Span(_), None) => {
                self.with_arguments(EventKind::Complete { end_ns: event.end_ns() }, event, place);
            }
            (Body::Span(_), Some(lane)) => {
                self.with_arguments(EventKind::AsyncBegin(lane.async_id), event, place);
                let end = EventKind::AsyncEnd(lane.async_id);
                self.records.event(end, (place.pid, place.tid), names(event), event.end_ns(), &[]);
            }
            (Body::Instant { .. }, Some(lane)) => {
                self.with_arguments(EventKind::AsyncInstant(lane.async_id), event, place);
            }
            (Body::Counter, _) if event.can_be_plotted() => self.counter(event, place),
            (Body::Counter | Body::Instant { .. } | Body::ClockSync, _) => {
                self.with_arguments(EventKind::Instant, event, place);
            }
            (Body::Sample(sample), _) => self.sample(event, &sample, place),
            // A dump's sizes are a counter too, and the format has no place for the rest.
            (Body::MemoryDump(_), _) => {}
            (Body::FlowPoint(_) | Body::Unmodelled { .. } | Body::OriginalOnly, _) => {}
        }
        if self.records.bytes.len() >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    fn forget_unused(&mut self) -> io::Result<()> {
        self.counter_ids.forget_unused();
        Ok(())
    }

    /// The format can bind an end only to a span on a thread.
    fn arrow(&mut self, arrow: &Arrow) -> io::Result<bool> {
        let Arrow { id, ref name, ref from, ref to, .. } = *arrow;
        if from.place.lane.is_some() || to.place.lane.is_some() {
            return Ok(false);
        }
        for (kind, end) in [(EventKind::FlowBegin(id), from), (EventKind::FlowEnd(id), to)] {
            self.marks(arrow.marks_of(end).as_ref());
            self.records.event(
                kind,
                (end.place.pid, end.place.tid),
                [METADATA, name],
                end.at_ns,
                &[],
            );
        }
        Ok(true)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.append(&self.records.bytes, &[])?;
        self.records.bytes.clear();
        Ok(())
    }
}

impl FxtWriter<'_> {
    fn marks(&mut self, marks: Option<&Marks>) {
        if let Some(marks) = marks {
            let mut json = Vec::new();
            marks.write(&mut json);
            self.records.blob(blob_name::MARKS, &json);
        }
    }

    fn label_marks(&mut self, label: &Label, role: Option<ThreadRole>) {
        let marks = Marks {
            role,
            sort_index: label.sort_index,
            note: label.note.clone(),
            ..Marks::default()
        };
        self.marks(Some(&marks).filter(|marks| **marks != Marks::default()));
    }

    fn with_arguments(&mut self, kind: EventKind, event: &Event, place: &Place) {
        let mut marks = self.sources.marks_of(event, place);
        match event.track {
            Track::Process => marks.get_or_insert_default().track = Some(TrackMark::Process),
            Track::Global => marks.get_or_insert_default().track = Some(TrackMark::Global),
            _ => {}
        }
        if let Some(time) = event.thread_time() {
            marks.get_or_insert_default().thread_time_ns = Some((time.start_ns, time.duration_ns));
        }
        let more;
        let mut arguments: Vec<RecordArgument> = event.fields().collect();
        if !records::can_hold(&arguments) {
            marks.get_or_insert_default().args = Some(json::arguments(event.fields()));
        }
        if arguments.len() > MAX_ARGUMENTS {
            more = json::arguments(arguments.drain(MAX_ARGUMENTS - 1..));
            arguments.push(("more", Value::Str(&more)));
        }
        self.marks(marks.as_deref());
        self.records.event(kind, (place.pid, place.tid), names(event), event.start_ns, &arguments);
    }

    fn counter(&mut self, event: &Event, place: &Place) {
        let category = &event.site.category;
        let id = self.counter_ids.get(category).copied().unwrap_or_else(|| {
            self.counter_category_count += 1;
            *self
                .counter_ids
                .get_or_insert_with(category.clone(), || self.counter_category_count - 1)
        });
        let thread = (place.pid, place.tid);
        for series in event.series().collect::<Vec<_>>().chunks(MAX_ARGUMENTS) {
            self.records.event(
                EventKind::Counter(id),
                thread,
                names(event),
                event.start_ns,
                series,
            );
        }
    }

    fn sample(&mut self, event: &Event, sample: &Sample, place: &Place) {
        let marks = self.stacks.marks_of(sample);
        self.marks(Some(&marks));
        let functions: Vec<_> = sample.frames.iter().map(|frame| frame.function.as_str()).collect();
        let stack = functions.join("\n");
        let thread = (place.pid, place.tid);
        let arguments = [(STACK_KEY, Value::Str(&stack))];
        self.records.event(EventKind::Instant, thread, names(event), event.start_ns, &arguments);
    }
}

fn names<'a>(event: &Event<'a>) -> [&'a str; 2] {
    [&event.site.category, event.name]
}
