//! Reads one track event: of one of Perfetto's own types, or with a phase of Trace Event JSON.

use std::borrow::Cow;

use super::{
    PerfettoReader, SequenceState, annotations, is_bad_text, text,
    tracks::{TrackKind, async_track},
};
use crate::{
    import::{
        RawEvent, Rejection,
        names::ThreadIndex,
        phases::{self, PhaseMembers},
        raw_event::RawPhase,
        v8::ProfileEvent,
    },
    model::{Body, Fields, FlowPoint, ImportedAnnotations, ThreadTime, Track, Value},
    schema::{
        marks::Marks,
        perfetto::{
            TrackEvent,
            track_event::{
                LegacyEvent, Type,
                legacy_event::{FlowDirection, InstantEventScope},
            },
        },
    },
};

/// Where the file has an event.
#[derive(Clone, Copy)]
struct Placement {
    thread: ThreadIndex,
    span_track: Track,
    instant_track: Track,
}

impl PerfettoReader<'_> {
    pub(super) fn track_event(
        &mut self,
        event: &TrackEvent,
        packet_ns: Option<i64>,
        marks: Option<Box<Marks>>,
        sequence: &mut SequenceState,
    ) -> Result<(), Rejection> {
        // These come first, because later events need their deltas even if this one is bad.
        let ns = self.time(event, sequence).or(packet_ns);
        let counted_ns = self.extra_counters(event, ns, sequence);
        let thread_time = thread_time(event, counted_ns, sequence);
        let ns = ns.ok_or("it has no time")?;
        let uuid = event.track_uuid.or(sequence.default_track()).unwrap_or(0);
        if event.r#type() == Type::Counter {
            return self.counter_event(event, uuid, ns, sequence);
        }

        let legacy = event.legacy_event.as_deref();
        let placement = self.placement(uuid, event, sequence)?;
        let (category, name) = names(event, sequence)?;
        self.fields.clear();
        for annotation in &event.debug_annotations {
            annotations::add(annotation, &sequence.interned, &mut self.fields)?;
        }
        if is_bad_text(&category) || is_bad_text(&name) {
            self.intake.tally.warn_of_bad_text(self.offset);
        }
        let (phase, track) = match (legacy.filter(|legacy| legacy.phase() != 0), event.r#type()) {
            (Some(legacy), _) if self.take_profile(legacy, &name, placement.thread, ns) => {
                return Ok(());
            }
            (Some(legacy), _) => self.legacy_phase(legacy, &category, &name, placement)?,
            (None, Type::SliceBegin) => (RawPhase::Begin, placement.span_track),
            (None, Type::SliceEnd) => (RawPhase::End, placement.span_track),
            (None, Type::Instant) => (RawPhase::Whole(Body::INSTANT), placement.instant_track),
            (None, _) => (RawPhase::Whole(Body::OriginalOnly), Track::Thread),
        };
        if let RawPhase::Whole(Body::Unmodelled { .. } | Body::OriginalOnly) = phase {
            self.other_packets += 1;
            return Ok(());
        }

        let inline_location = event
            .source_location
            .as_ref()
            .map(|place| (text(place.file_name()), place.line_number()));
        let interned_location =
            event.source_location_iid.and_then(|iid| sequence.interned.locations.get(iid).ok());
        let location = inline_location.as_ref().map(|(file, line)| (&**file, *line));
        self.intake.add(RawEvent {
            thread: placement.thread,
            track,
            category: &category,
            name: &name,
            location: location.or(interned_location.map(|(file, line)| (&**file, *line))),
            ns: Some(ns),
            phase,
            annotations: ImportedAnnotations {
                fields: self.fields.encoded(),
                thread_time,
                ..ImportedAnnotations::default()
            },
            flows: self.flows(event),
            marks,
        })?;
        self.intake.tally.accepted += 1;
        Ok(())
    }

    fn time(&mut self, event: &TrackEvent, sequence: &mut SequenceState) -> Option<i64> {
        let advanced_us = event.timestamp_delta_us.map(|delta_us| {
            sequence.time_us = sequence.time_us.saturating_add(delta_us);
            sequence.time_us
        });
        advanced_us.or(event.timestamp_absolute_us).map(|us| self.clocks().convert_microseconds(us))
    }

    fn placement(
        &mut self,
        uuid: u64,
        event: &TrackEvent,
        sequence: &SequenceState,
    ) -> Result<Placement, Rejection> {
        let on_thread =
            |thread| Placement { thread, span_track: Track::Thread, instant_track: Track::Thread };
        let machine = self.machine;
        let own_track = async_track(machine, uuid, self.intake);
        let on_own_track =
            |thread, instant_track| Placement { thread, span_track: own_track, instant_track };
        let track = if uuid == 0 { None } else { self.tracks.get(machine, uuid) };
        let default_thread =
            sequence.default_track().and_then(|uuid| self.tracks.known_thread(machine, uuid));
        let placement = match (track, default_thread.or(sequence.thread)) {
            (Some(track), _) => {
                let thread = self.tracks.thread(machine, track, self.intake)?;
                match track.kind {
                    TrackKind::Thread => on_thread(thread),
                    TrackKind::Process => on_own_track(thread, Track::Process),
                    TrackKind::Async | TrackKind::Counter(_) => on_own_track(thread, own_track),
                }
            }
            // Track 0 is the global one only for an event that has a type and asks for it.
            (None, Some(thread))
                if uuid == 0 && (event.track_uuid.is_none() || event.r#type.is_none()) =>
            {
                on_thread(thread)
            }
            (None, thread) => {
                let thread = thread.map_or_else(|| machine.global_thread(self.intake), Ok)?;
                on_own_track(thread, if uuid == 0 { Track::Global } else { own_track })
            }
        };
        let legacy = event.legacy_event.as_deref();
        Ok(match legacy.map(|legacy| (legacy.pid_override, legacy.tid_override)) {
            Some((Some(pid), tid)) => {
                let tid = tid.filter(|&tid| tid > 0).unwrap_or(pid);
                on_thread(machine.thread(pid.into(), tid.into(), self.intake)?)
            }
            Some((None, Some(tid))) => {
                on_thread(self.intake.names.sibling(placement.thread, tid.try_into().ok())?)
            }
            _ => placement,
        })
    }

    fn legacy_phase(
        &self,
        legacy: &LegacyEvent,
        category: &str,
        name: &str,
        placement: Placement,
    ) -> Result<(RawPhase, Track), Rejection> {
        let pid = self.intake.names.process_of(placement.thread).pid;
        let id = legacy
            .local_id
            .map(|id| (Some(pid), id))
            .or(legacy.unscoped_id.or(legacy.global_id).map(|id| (None, id)));
        let members = PhaseMembers {
            name,
            id: id.map(|id| self.intake.scoped((id, category, legacy.id_scope()))),
            duration_ns: legacy
                .duration_us
                .and_then(|us| u64::try_from(us.checked_mul(1000)?).ok()),
            instant_track: match legacy.instant_event_scope() {
                InstantEventScope::ScopeGlobal => Track::Global,
                InstantEventScope::ScopeProcess => Track::Process,
                _ => placement.instant_track,
            },
            binds_to_enclosing: legacy.bind_to_enclosing(),
        };
        let letter = u8::try_from(legacy.phase()).map_err(|_| "its phase is not a letter")?.into();
        Ok(match letter {
            'B' | 'E' | 'X' => (phases::interpret(letter, &members)?.0, placement.span_track),
            // Without an id, an async event is on the track that it names.
            'b' if members.id.is_none() => (RawPhase::Begin, placement.span_track),
            'e' if members.id.is_none() => (RawPhase::End, placement.span_track),
            'n' if members.id.is_none() => (RawPhase::Whole(Body::INSTANT), placement.span_track),
            _ => phases::interpret(letter, &members)?,
        })
    }

    /// Returns whether the event is part of a profile of V8's. Its arguments have been read.
    fn take_profile(
        &mut self,
        legacy: &LegacyEvent,
        name: &str,
        thread: ThreadIndex,
        ns: i64,
    ) -> bool {
        let data = Fields::find(self.fields.encoded(), "data");
        let ("Profile" | "ProfileChunk", Some(Value::Json(data))) = (name, data) else {
            return false;
        };
        let id = legacy.unscoped_id.or(legacy.local_id).or(legacy.global_id);
        let profile_id = Some(self.intake.scoped((self.intake.names.process_of(thread).pid, id)));
        self.profiles.add(&ProfileEvent {
            offset: self.offset,
            thread,
            ns,
            profile_id,
            data,
            marks: None,
        });
        self.intake.tally.accepted += 1;
        true
    }

    fn flows(&self, event: &TrackEvent) -> Vec<FlowPoint> {
        let passing = event.flow_ids.iter().chain(&event.flow_ids_old).map(|&id| (id, true, true));
        let ending = event
            .terminating_flow_ids
            .iter()
            .chain(&event.terminating_flow_ids_old)
            .map(|&id| (id, true, false));
        let bound = event.legacy_event.as_ref().and_then(|legacy| {
            let goes = |way| [way, FlowDirection::FlowInout].contains(&legacy.flow_direction());
            Some((legacy.bind_id?, goes(FlowDirection::FlowIn), goes(FlowDirection::FlowOut)))
        });
        let flows = passing.chain(ending).chain(bound);
        flows
            .filter_map(|(id, flows_in, flows_out)| {
                phases::own_flow(self.intake.scoped(id), flows_in, flows_out)
            })
            .collect()
    }
}

/// It is in fields of its own in old traces. New ones have a counter, which gave `counted_ns`.
fn thread_time(
    event: &TrackEvent,
    counted_ns: Option<i64>,
    sequence: &mut SequenceState,
) -> Option<ThreadTime> {
    let advanced_us = event.thread_time_delta_us.map(|delta_us| {
        sequence.thread_time_us = sequence.thread_time_us.saturating_add(delta_us);
        sequence.thread_time_us
    });
    let own_us = advanced_us.or(event.thread_time_absolute_us);
    let start_ns = counted_ns.or(own_us.map(|us| us.saturating_mul(1000)))?;
    let duration_us = event.legacy_event.as_ref().and_then(|legacy| legacy.thread_duration_us);
    let duration_ns = duration_us.and_then(|us| u64::try_from(us.checked_mul(1000)?).ok());
    Some(ThreadTime { start_ns: start_ns.try_into().ok()?, duration_ns })
}

/// The event's categories, with commas between them, and its name.
fn names<'a>(
    event: &'a TrackEvent,
    sequence: &'a SequenceState,
) -> Result<(Cow<'a, str>, Cow<'a, str>), Rejection> {
    let interned = &sequence.interned;
    let mut category = Cow::from("");
    let by_iid = event
        .category_iids
        .iter()
        .map(|&iid| interned.categories.get(iid).map(|name| Cow::from(&**name)));
    for next in by_iid.chain(event.categories.iter().map(|bytes| Ok(text(bytes)))) {
        category = if category.is_empty() { next? } else { format!("{category},{}", next?).into() };
    }
    let name =
        match event.name_iid.or(event.legacy_event.as_ref().and_then(|legacy| legacy.name_iid)) {
            Some(iid) => Cow::from(&**interned.event_names.get(iid)?),
            None => text(event.name()),
        };
    Ok((category, name))
}
