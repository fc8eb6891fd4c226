//! Reads the packets that only begin or end a slice, which are nearly all of a large trace.
//!
//! Decoding one into its generated type takes several allocations. Here it is read where it lies. A
//! packet that has any other field, or that needs anything that is not known yet, is left to the
//! general reader, before anything has been changed.

use super::{Interned, PerfettoReader, Sequences, machine::MachineId, text};
use crate::{
    import::{
        RawEvent, Rejection, marks,
        protobuf::{FieldValue, split_off_field},
        raw_event::RawPhase,
    },
    model::{Fields, Value},
    schema::perfetto::{
        fields::{debug_annotation, trace_packet, track_event},
        trace_packet::SequenceFlags,
        track_event::Type,
    },
};

const NEEDS_INCREMENTAL_STATE: u64 = SequenceFlags::SeqNeedsIncrementalState as u64;
const BEGIN: u64 = Type::SliceBegin as u64;
const END: u64 = Type::SliceEnd as u64;

impl PerfettoReader<'_> {
    /// Gives nothing if the packet is not so simple.
    #[inline]
    pub(super) fn read_slice(
        &mut self,
        mut packet: &[u8],
        sequences: &mut Sequences,
    ) -> Option<Result<(), Rejection>> {
        let (mut sequence_id, mut time, mut clock_id, mut event, mut marks) =
            (0, None, None, None, None);
        while !packet.is_empty() {
            match split_off_field(&mut packet)? {
                (trace_packet::TRUSTED_PACKET_SEQUENCE_ID, FieldValue::Number(id)) => {
                    sequence_id = id as u32
                }
                (trace_packet::TIMESTAMP, FieldValue::Number(ticks)) => time = Some(ticks),
                (trace_packet::TIMESTAMP_CLOCK_ID, FieldValue::Number(id)) => {
                    clock_id = Some(id as u32)
                }
                (trace_packet::SEQUENCE_FLAGS, FieldValue::Number(NEEDS_INCREMENTAL_STATE)) => {}
                (trace_packet::TRACK_EVENT, FieldValue::Bytes(bytes)) if event.is_none() => {
                    event = Some(bytes)
                }
                (trace_packet::CDP_TRACE_MARKS, FieldValue::Bytes(json)) => {
                    marks = Some(marks::read(json).ok()?)
                }
                _ => return None,
            }
        }
        self.machine = MachineId::default();
        let sequence = &mut **sequences.get_mut(&(self.machine, sequence_id))?;
        let defaults = sequence.defaults.track_event_defaults.as_ref();
        if !sequence.has_begun || sequence.has_gap {
            return None;
        }

        let (interned, mut event) = (&sequence.interned, event?);
        let (mut is_begin, mut uuid) = (None, defaults.and_then(|defaults| defaults.track_uuid));
        let (mut category, mut name, mut location) = (None, "", None);
        self.fields.clear();
        while !event.is_empty() {
            match split_off_field(&mut event)? {
                (track_event::TYPE, FieldValue::Number(BEGIN)) => is_begin = Some(true),
                (track_event::TYPE, FieldValue::Number(END)) => is_begin = Some(false),
                (track_event::TRACK_UUID, FieldValue::Number(own)) => uuid = Some(own),
                (track_event::CATEGORY_IIDS, FieldValue::Number(iid)) if category.is_none() => {
                    category = Some(interned.categories.sound_text(iid)?);
                }
                (track_event::NAME_IID, FieldValue::Number(iid)) => {
                    name = interned.event_names.sound_text(iid)?
                }
                (track_event::SOURCE_LOCATION_IID, FieldValue::Number(iid)) => {
                    location =
                        interned.locations.get(iid).ok().map(|(file, line)| (&**file, *line));
                }
                (track_event::DEBUG_ANNOTATIONS, FieldValue::Bytes(annotation)) => {
                    add_annotation(annotation, interned, &mut self.fields)?;
                }
                _ => return None,
            }
        }
        let clocks = self.clocks.get_mut(&self.machine)?;
        let (is_begin, time) = (is_begin?, time?);
        let (thread, track) = self.tracks.place_of_slices(self.machine, uuid?, self.intake)?;

        let clock_id = clock_id.or(sequence.defaults.timestamp_clock_id);
        let ns = clocks.convert(time, clock_id, &mut sequence.clocks);
        Some(ns.and_then(|ns| {
            let phase = if is_begin { RawPhase::Begin } else { RawPhase::End };
            let mut event = RawEvent::new(thread, category.unwrap_or_default(), name, ns, phase);
            (event.track, event.location, event.marks) = (track, location, marks);
            event.annotations.fields = self.fields.encoded();
            self.intake.add(event)?;
            self.intake.tally.accepted += 1;
            Ok(())
        }))
    }
}

/// It takes an interned name and then one plain value.
#[inline]
fn add_annotation(mut annotation: &[u8], interned: &Interned, fields: &mut Fields) -> Option<()> {
    let (debug_annotation::NAME_IID, FieldValue::Number(iid)) = split_off_field(&mut annotation)?
    else {
        return None;
    };
    let key = interned.annotation_names.get(iid).ok()?;
    match split_off_field(&mut annotation)? {
        (debug_annotation::BOOL_VALUE, FieldValue::Number(flag)) => {
            fields.push(key, Value::Bool(flag != 0))
        }
        (debug_annotation::UINT_VALUE, FieldValue::Number(number)) => {
            fields.push(key, Value::Unsigned(number))
        }
        (debug_annotation::INT_VALUE, FieldValue::Number(number)) => {
            fields.push(key, Value::Signed(number.cast_signed()))
        }
        (debug_annotation::DOUBLE_VALUE, FieldValue::Float(number)) => {
            fields.push(key, Value::Float(number))
        }
        (debug_annotation::STRING_VALUE, FieldValue::Bytes(bytes)) => {
            fields.push(key, Value::Str(&text(bytes)))
        }
        _ => return None,
    }
    annotation.is_empty().then_some(())
}
