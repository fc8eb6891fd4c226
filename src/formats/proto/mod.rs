//! Perfetto's own format: a `perfetto.protos.Trace` of track events.
//!
//! Readers sort packets by time and leave ties in their order, which restores the nesting.

mod interning;
mod memory_dump;
mod packets;
mod samples;
mod tracks;
mod wire;

use std::{collections::BTreeMap, io};

use self::{interning::Interner, packets::Packets, samples::Samples, tracks::Tracks, wire::Wire};
use super::Output;
use crate::{
    collector::{Shape, Trace},
    event::{catalog::Category, os::ClockSnapshot, value::Value},
    schema::perfetto::fields::{
        debug_annotation, trace_packet, track_event, track_event::legacy_event,
        track_event_category, track_event_descriptor,
    },
    timeline::{self, Event, Link, Parts, Visitor},
};

const SLICE_BEGIN: u32 = 1;
const SLICE_END: u32 = 2;
const INSTANT: u32 = 3;
const COUNTER: u32 = 4;
const NEEDS_INCREMENTAL_STATE: u32 = 2;

pub(crate) fn write(parts: Parts, out: &mut dyn Output) -> io::Result<Trace> {
    let packets = Packets::new(out, ClockSnapshot::now());
    let (tracks, interner, samples) = Default::default();
    let mut writer = Writer { packets, tracks, interner, samples };
    writer.flush()?;
    timeline::replay(parts, &mut writer)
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
            tags.iter().for_each(|tag| entry.bytes(track_event_category::TAGS, tag));
        });
    }
    wire.0
}

struct Writer<'a> {
    packets: Packets<'a>,
    tracks: Tracks,
    interner: Interner,
    samples: Samples,
}

impl Visitor for Writer<'_> {
    fn process(&mut self, pid: u32, name: &str) -> io::Result<()> {
        self.tracks.describe_process(pid, name, &mut self.packets);
        Ok(())
    }

    fn thread(&mut self, pid: u32, tid: u32, name: &str) -> io::Result<()> {
        self.tracks.describe_thread(pid, tid, name, &mut self.packets);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.packets.flush()
    }

    fn event(&mut self, event: &Event) -> io::Result<()> {
        match event.shape {
            Shape::Span { duration_ns, .. } => self.span(event, duration_ns),
            Shape::Counter if event.can_be_plotted() => {
                event.series().for_each(|(key, value)| self.counter(event, key, value));
            }
            Shape::FlowEnd(_) | Shape::Opaque => {}
            Shape::Counter | Shape::Instant | Shape::LaneInstant(_) => {
                self.named(event, |it| it.uint(track_event::TYPE, INSTANT));
            }
            Shape::Sample => self.samples.write(event, &mut self.packets),
            Shape::ClockSync => {
                let phase = |it: &mut Wire| it.uint(legacy_event::PHASE, b'c');
                self.named(event, |it| it.message(track_event::LEGACY_EVENT, phase));
            }
            Shape::MemoryDump => {
                if let Some(dump) = event.memory_dump() {
                    memory_dump::write(&dump, event.start_ns, &mut self.packets);
                }
            }
        }
        self.packets.flush_if_full()
    }

    /// Spans that knew of their flow have its id. Others get the old kind of event, which binds,
    /// but only on threads: an arrow to an async span joins an instant at each end.
    fn link(&mut self, link: &Link) -> io::Result<bool> {
        let binds = link.from.lane.is_none() && link.to.lane.is_none();
        for (end, phase) in [(&link.from, b's'), (&link.to, b'f')] {
            if link.is_detached {
                let track = self.tracks.at(end.pid, end.tid, end.lane, &mut self.packets);
                self.packets.add_at(end.at_ns, trace_packet::TRACK_EVENT, |it| {
                    it.uint(track_event::TRACK_UUID, track);
                    it.bytes(track_event::NAME, link.name);
                    if !binds {
                        it.uint(track_event::TYPE, INSTANT);
                        return it.fixed64(track_event::FLOW_IDS, 1 << 63 | link.id);
                    }
                    it.message(track_event::LEGACY_EVENT, |legacy| {
                        legacy.uint(legacy_event::PHASE, phase);
                        legacy.uint(legacy_event::UNSCOPED_ID, link.id);
                        legacy.uint(legacy_event::BIND_TO_ENCLOSING, true);
                    });
                });
            }
        }
        Ok(true)
    }
}

impl Writer<'_> {
    fn span(&mut self, event: &Event, duration_ns: u64) {
        let track = self.named(event, |begin| {
            begin.uint(track_event::TYPE, SLICE_BEGIN);
            // Neither end is marked as the last: a reader ignores that one if it comes first.
            event.flow_ids().for_each(|id| begin.fixed64(track_event::FLOW_IDS, id));
        });
        self.packets.add_at(event.start_ns + duration_ns, trace_packet::TRACK_EVENT, |end| {
            end.uint(track_event::TYPE, SLICE_END);
            end.uint(track_event::TRACK_UUID, track);
        });
    }

    fn counter(&mut self, event: &Event, key: &str, value: Value) {
        let track = self.tracks.of_counter(event, key, &mut self.packets);
        self.packets.add_at(event.start_ns, trace_packet::TRACK_EVENT, |sample| {
            sample.uint(track_event::TYPE, COUNTER);
            sample.uint(track_event::TRACK_UUID, track);
            let mut double =
                |it: f64| sample.fixed64(track_event::DOUBLE_COUNTER_VALUE, it.to_bits());
            match value {
                Value::Float(value) => double(value),
                Value::Unsigned(value) if value > i64::MAX as u64 => double(value as f64),
                Value::Unsigned(value) => sample.uint(track_event::COUNTER_VALUE, value),
                Value::Signed(value) => sample.uint(track_event::COUNTER_VALUE, value as u64),
                _ => {}
            }
        });
    }

    /// Writes an event with its name, place and arguments, and returns its track.
    #[inline]
    fn named(&mut self, event: &Event, write_kind: impl FnOnce(&mut Wire)) -> u64 {
        let track = self.tracks.at(event.pid, event.tid, event.lane(), &mut self.packets);
        let (site, interner) = (self.interner.site(event), &mut self.interner);
        self.packets.add(|packet| {
            packet.uint(trace_packet::TIMESTAMP, event.start_ns);
            packet.uint(trace_packet::SEQUENCE_FLAGS, NEEDS_INCREMENTAL_STATE);
            packet.message(trace_packet::TRACK_EVENT, |it| {
                write_kind(it);
                it.uint(track_event::TRACK_UUID, track);
                it.uint(track_event::CATEGORY_IIDS, site.category);
                match interner.event_name(event.name, event.site, site) {
                    Some(iid) => it.uint(track_event::NAME_IID, iid),
                    None => it.bytes(track_event::NAME, event.name),
                }
                if let Some(location) = site.location {
                    it.uint(track_event::SOURCE_LOCATION_IID, location);
                }
                for (key, value) in event.fields() {
                    let iid = interner.annotation_name(key);
                    it.message(track_event::DEBUG_ANNOTATIONS, |it| {
                        annotate(it, iid.ok_or(key), value)
                    });
                }
            });
            interner.write_definitions(packet);
        });
        track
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
        Value::Json(json) => wire.bytes(debug_annotation::LEGACY_JSON_VALUE, json),
    }
}
