//! Perfetto's own format: a `perfetto.protos.Trace` of track events.
//!
//! Readers sort packets by time and leave ties in their order, which restores the nesting.

mod interning;
mod memory_dump;
mod packets;
mod samples;
mod slice_end;
mod thread_sequences;
mod tracks;
mod wire;

use std::{collections::BTreeMap, io};

use self::{
    interning::Interner,
    packets::{Packets, Sequence, Timestamp},
    samples::SampleWriter,
    slice_end::SliceEnd,
    thread_sequences::ThreadSequences,
    tracks::WrittenTracks,
    wire::Wire,
};
use super::{
    Output,
    drawing::{self, Arrow, ArrowOrigin, Canvas, DrawingStyle, Drawn, Place, ThreadIds},
};
use crate::{
    event::catalog::Category,
    model::{Body, Event, Label, Parts, SpanBody, Trace, Track, Value},
    schema::{
        manifest::{self, Manifest},
        marks::ThreadRole,
        perfetto::{
            fields::{
                debug_annotation, trace_packet, track_event, track_event::legacy_event,
                track_event_category, track_event_descriptor,
            },
            track_event::{Type, legacy_event::InstantEventScope},
        },
    },
};

const SLICE_BEGIN: u32 = Type::SliceBegin as u32;
const INSTANT: u32 = Type::Instant as u32;
const COUNTER: u32 = Type::Counter as u32;
const GLOBAL_SCOPE: u32 = InstantEventScope::ScopeGlobal as u32;
const PROCESS_SCOPE: u32 = InstantEventScope::ScopeProcess as u32;

pub(crate) fn write(parts: Parts, out: &mut dyn Output) -> io::Result<Trace> {
    let mut writer = ProtoWriter {
        packets: Packets::new(out),
        tracks: WrittenTracks::default(),
        thread_sequences: ThreadSequences::default(),
        interner: Interner::default(),
        samples: SampleWriter::default(),
    };
    writer.manifest(manifest::UNFINISHED.as_bytes())?;
    let Drawn { trace, span_count } = drawing::draw(parts, &mut writer)?;
    writer.manifest(&Manifest::of(&trace, span_count).to_json())?;
    Ok(trace)
}

/// A `perfetto.protos.TrackEventDescriptor`.
pub(crate) fn track_event_descriptor(categories: &BTreeMap<String, Category>) -> Vec<u8> {
    let mut wire = Wire::default();
    for (name, Category { description, tags }) in categories {
        wire.message(track_event_descriptor::AVAILABLE_CATEGORIES, |entry| {
            entry.bytes(track_event_category::NAME, name);
            if !description.is_empty() {
                entry.bytes(track_event_category::DESCRIPTION, description);
            }
            for tag in tags {
                entry.bytes(track_event_category::TAGS, tag);
            }
        });
    }
    wire.0
}

struct ProtoWriter<'a> {
    packets: Packets<'a>,
    tracks: WrittenTracks,
    thread_sequences: ThreadSequences,
    interner: Interner,
    samples: SampleWriter,
}

impl Canvas for ProtoWriter<'_> {
    const STYLE: DrawingStyle = DrawingStyle::Binary;

    fn begin(&mut self, first: &Trace) {
        self.packets.describe_clock(&first.clock, first.started_ns);
    }

    fn process(&mut self, pid: u32, label: &Label) -> io::Result<()> {
        self.tracks.describe_process(pid, label, &mut self.packets);
        Ok(())
    }

    fn thread(
        &mut self,
        pid: u32,
        tid: u32,
        label: &Label,
        role: Option<ThreadRole>,
    ) -> io::Result<()> {
        self.tracks.describe_thread(pid, tid, label, role, &mut self.packets);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.thread_sequences.write_held_ends(&mut self.packets);
        self.packets.flush()
    }

    fn forget_unused(&mut self) -> io::Result<()> {
        self.tracks.forget_unused();
        Ok(())
    }

    #[inline]
    fn event(&mut self, event: &Event, place: &Place, _: &mut ThreadIds) -> io::Result<()> {
        match event.body {
            Body::Span(span) => self.span(event, &span, place),
            Body::Counter if event.can_be_plotted() => {
                for (key, value) in event.series() {
                    self.counter(event, key, value);
                }
            }
            Body::Counter | Body::Instant { .. } => self.instant(event, place),
            Body::Sample(sample) => self.samples.write(event, &sample, place, &mut self.packets),
            Body::ClockSync => self.named(event, place, None, |out| legacy(out, b'c', |_| {})),
            Body::MemoryDump(dump) => {
                if let Some(dump) = dump.unpack() {
                    memory_dump::write(&dump, event.start_ns, &mut self.packets);
                }
            }
            Body::FlowPoint(_) | Body::Unmodelled { .. } | Body::OriginalOnly => {}
        }
        if self.packets.is_due_for_flush() { self.flush() } else { Ok(()) }
    }

    /// Spans that knew of their flow have its id. Others get the old kind of event, which binds,
    /// but only on threads: an arrow to an async span joins an instant at each end.
    fn arrow(&mut self, arrow: &Arrow) -> io::Result<bool> {
        if arrow.origin == ArrowOrigin::Recorded {
            return Ok(true);
        }
        let is_on_threads = arrow.from.place.lane.is_none() && arrow.to.place.lane.is_none();
        for (end, phase) in [(&arrow.from, b's'), (&arrow.to, b'f')] {
            let track = self.tracks.at(&end.place, &mut self.packets);
            self.packets.add(|packet| {
                packet.uint(trace_packet::TIMESTAMP, end.at_ns);
                packet.marks(arrow.marks_of(end).as_ref());
                packet.message(trace_packet::TRACK_EVENT, |out| {
                    out.uint(track_event::TRACK_UUID, track);
                    out.bytes(track_event::NAME, &arrow.name);
                    if is_on_threads {
                        legacy(out, phase, |out| {
                            out.uint(legacy_event::UNSCOPED_ID, arrow.id);
                            out.uint(legacy_event::BIND_TO_ENCLOSING, true);
                        });
                    } else {
                        out.uint(track_event::TYPE, INSTANT);
                        out.fixed64(track_event::FLOW_IDS, 1 << 63 | arrow.id);
                    }
                });
            });
        }
        Ok(true)
    }
}

impl ProtoWriter<'_> {
    fn manifest(&mut self, json: &[u8]) -> io::Result<()> {
        self.packets.add(|packet| packet.bytes(trace_packet::CDP_TRACE_MANIFEST, json));
        self.packets.flush()
    }

    #[inline]
    fn span(&mut self, event: &Event, span: &SpanBody, place: &Place) {
        // An arrow binds to a slice that is open, and a begin with its end leaves none open.
        if span.duration_ns == 0 && place.lane.is_none() {
            self.named(event, place, None, |out| {
                legacy(out, b'X', |out| out.uint(legacy_event::DURATION_US, 0u32));
            });
            return;
        }
        self.named(event, place, Some(SliceEnd::of(event)), |begin| {
            begin.uint(track_event::TYPE, SLICE_BEGIN);
            // Neither end is marked as the last: a reader ignores that one if it comes first.
            for id in event.flow_ids() {
                begin.fixed64(track_event::FLOW_IDS, id);
            }
        });
    }

    fn instant(&mut self, event: &Event, place: &Place) {
        self.named(event, place, None, |out| {
            let scope = match event.track {
                Track::Global => GLOBAL_SCOPE,
                Track::Process => PROCESS_SCOPE,
                _ => return out.uint(track_event::TYPE, INSTANT),
            };
            legacy(out, b'I', |out| out.uint(legacy_event::INSTANT_EVENT_SCOPE, scope));
        });
    }

    fn counter(&mut self, event: &Event, key: &str, value: Value) {
        let track = self.tracks.of_counter(event, key, &mut self.packets);
        self.packets.add_at(event.start_ns, trace_packet::TRACK_EVENT, |sample| {
            sample.uint(track_event::TYPE, COUNTER);
            sample.uint(track_event::TRACK_UUID, track);
            let mut double =
                |value: f64| sample.fixed64(track_event::DOUBLE_COUNTER_VALUE, value.to_bits());
            match value {
                Value::Float(value) => double(value),
                Value::Unsigned(value) if value > i64::MAX as u64 => double(value as f64),
                Value::Unsigned(value) => sample.uint(track_event::COUNTER_VALUE, value),
                Value::Signed(value) => sample.uint(track_event::COUNTER_VALUE, value as u64),
                _ => {}
            }
        });
    }

    /// Writes an event with its name, place and arguments, and then its end if it has one.
    #[inline]
    fn named(
        &mut self,
        event: &Event,
        place: &Place,
        end: Option<SliceEnd>,
        write_kind: impl FnOnce(&mut Wire),
    ) {
        let Self { packets, tracks, thread_sequences, interner, .. } = self;
        let track = tracks.at(place, packets);
        let mut thread = match place.lane {
            None => thread_sequences.of_track(track, event.start_ns, packets),
            Some(_) => None,
        };
        let (sequence, timestamp) = match &mut thread {
            Some(thread) => thread.begin_event(event.start_ns, packets),
            None => (Sequence::SHARED, Timestamp::InFull(event.start_ns)),
        };
        let mut marks = place.marks_of(event);
        if let Some(marks) = &mut marks {
            // A lane's track does not say which thread its spans began on.
            marks.tid = place.lane.map(|_| place.own_tid);
        }
        packets.add_to(sequence, timestamp, |packet| {
            packet.marks(marks.as_deref());
            packet.message(trace_packet::TRACK_EVENT, |out| {
                write_kind(out);
                if sequence == Sequence::SHARED {
                    out.uint(track_event::TRACK_UUID, track);
                }
                describe(out, event, sequence, interner);
            });
            interner.write_definitions(packet);
        });
        match (end, thread) {
            (Some(end), Some(thread)) => thread.hold(end),
            (Some(end), None) => {
                end.write(Sequence::SHARED, Timestamp::InFull(end.ns), Some(track), packets)
            }
            (None, _) => {}
        }
    }
}

/// Writes what an event is called, where in the source it is, and its arguments.
#[inline]
fn describe(out: &mut Wire, event: &Event, sequence: Sequence, interner: &mut Interner) {
    let iids = interner.event(event, sequence);
    out.uint(track_event::CATEGORY_IIDS, iids.category);
    match iids.name {
        Some(iid) => out.uint(track_event::NAME_IID, iid),
        None => out.bytes(track_event::NAME, event.name),
    }
    if let Some(location) = iids.location {
        out.uint(track_event::SOURCE_LOCATION_IID, location);
    }
    if let Some(time) = event.thread_time() {
        out.uint(track_event::THREAD_TIME_ABSOLUTE_US, time.start_ns / 1000);
    }
    if event.may_have_fields() {
        annotate_all(out, event, sequence, interner);
    }
}

/// Writes the part of a track event that stands for an event of Trace Event JSON.
fn legacy(out: &mut Wire, phase: u8, write_rest: impl FnOnce(&mut Wire)) {
    out.message(track_event::LEGACY_EVENT, |out| {
        out.uint(legacy_event::PHASE, phase);
        write_rest(out);
    });
}

fn annotate_all(out: &mut Wire, event: &Event, sequence: Sequence, interner: &mut Interner) {
    for (key, value) in event.fields() {
        let iid = interner.annotation_name(key, sequence);
        out.message(track_event::DEBUG_ANNOTATIONS, |out| annotate(out, iid.ok_or(key), value));
    }
}

#[inline]
fn annotate(wire: &mut Wire, name: Result<u64, &str>, value: Value) {
    match name {
        Ok(iid) => wire.uint(debug_annotation::NAME_IID, iid),
        Err(name) => wire.bytes(debug_annotation::NAME, name),
    }
    match value {
        Value::Bool(value) => wire.uint(debug_annotation::BOOL_VALUE, value),
        Value::Signed(value) => wire.uint(debug_annotation::INT_VALUE, value as u64),
        Value::Unsigned(value) => wire.uint(debug_annotation::UINT_VALUE, value),
        Value::Float(value) => wire.fixed64(debug_annotation::DOUBLE_VALUE, value.to_bits()),
        Value::Str(text) => wire.bytes(debug_annotation::STRING_VALUE, text),
        // Perfetto aborts on JSON that is a bare `null`, and takes a null pointer for the same.
        Value::Json("null") => wire.uint(debug_annotation::POINTER_VALUE, 0u32),
        Value::Json(json) => wire.bytes(debug_annotation::LEGACY_JSON_VALUE, json),
    }
}
