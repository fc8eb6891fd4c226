//! Perfetto's protobuf: the track events and the samples of our own files, of Chromium's and of the
//! Perfetto SDK's. Other packets are counted in a notice.

mod annotations;
mod clocks;
mod counters;
mod interned;
mod machine;
mod packets;
mod postponed;
mod samples;
mod slices;
mod track_event;
mod tracks;

use std::{
    borrow::Cow,
    collections::{BTreeMap, hash_map::Entry},
};

use foldhash::HashMap;

use self::{
    clocks::{MachineClocks, SequenceClocks},
    counters::CounterReading,
    interned::Interned,
    machine::MachineId,
    postponed::Postponed,
    tracks::KnownTracks,
};
use super::{
    Intake, ReadError, Rejection, input::PlainInput, marks, names::ThreadIndex, v8::ProfileEvents,
};
use crate::{
    model::Fields,
    schema::{
        marks::{Marks, WeightMark},
        perfetto::{
            ThreadDescriptor, TracePacket, TracePacketDefaults, begins_trace,
            trace_packet::SequenceFlags,
        },
    },
};

const MAX_SEQUENCES: usize = 1 << 16;

pub(super) fn recognise(input: &PlainInput) -> bool {
    begins_trace(&input.head)
}

pub(super) fn read(input: PlainInput, intake: &mut Intake) -> Result<(), ReadError> {
    let mut reader = PerfettoReader {
        intake,
        machine: MachineId::default(),
        clocks: BTreeMap::new(),
        tracks: KnownTracks::default(),
        postponed: Postponed::default(),
        has_every_track: false,
        profiles: ProfileEvents::default(),
        fields: Fields::default(),
        weight: None,
        sampled_ns: 0,
        offset: 0,
        other_packets: 0,
        discarded_chunks: 0,
    };
    let mut sequences = Sequences::default();
    reader.read_file(input.bytes, &mut sequences);
    reader.read_postponed(&mut sequences)?;
    let PerfettoReader { clocks, mut profiles, other_packets, discarded_chunks, .. } = reader;
    profiles.flush(intake)?;
    let facts = &mut intake.facts;
    facts.clock =
        clocks.get(&MachineId::default()).map(MachineClocks::trace_clock).unwrap_or_default();
    facts.upstream_losses = facts.upstream_losses.saturating_add(discarded_chunks);
    if facts.upstream_losses > 0 {
        facts.notices.push("Perfetto's buffer was full, or a writer of it lost packets".into());
    }
    if other_packets > 0 {
        facts.notices.push(format!(
            "Packets that are neither track events nor samples, and are left out: {other_packets}"
        ));
    }
    Ok(())
}

struct PerfettoReader<'a> {
    intake: &'a mut Intake,
    /// The one that the packet comes from.
    machine: MachineId,
    clocks: BTreeMap<MachineId, MachineClocks>,
    tracks: KnownTracks,
    postponed: Postponed,
    /// The whole file has been searched for the descriptors of tracks.
    has_every_track: bool,
    profiles: ProfileEvents,
    fields: Fields,
    /// Of our own samples, until a mark gives another.
    weight: Option<WeightMark>,
    sampled_ns: u64,
    /// Where the packet begins, or the compressed packet that holds it.
    offset: u64,
    other_packets: u64,
    discarded_chunks: u64,
}

/// By their machines and their ids.
type Sequences = HashMap<(MachineId, u32), Box<SequenceState>>;

/// What one writer's packets leave for its later ones to refer to.
#[derive(Default)]
struct SequenceState {
    has_begun: bool,
    /// Packets have been lost since it was last cleared, so it may lack what they defined.
    has_gap: bool,
    defaults: TracePacketDefaults,
    interned: Interned,
    clocks: SequenceClocks,
    /// The thread that its descriptor names, in the old way.
    thread: Option<ThreadIndex>,
    /// What the old kinds of delta are added to.
    time_us: i64,
    thread_time_us: i64,
    /// The latest values of the counters that are written as deltas, by their track.
    counters: HashMap<u64, CounterReading>,
}

impl SequenceState {
    fn default_track(&self) -> Option<u64> {
        self.defaults.track_event_defaults.as_ref()?.track_uuid
    }
}

impl PerfettoReader<'_> {
    fn read_packet(&mut self, packet: &mut TracePacket, sequences: &mut Sequences) {
        if let Err(reason) = self.packet(packet, sequences) {
            self.intake.tally.reject(self.offset, reason);
        }
    }

    #[inline]
    fn clocks(&mut self) -> &mut MachineClocks {
        self.clocks.entry(self.machine).or_default()
    }

    fn packet(
        &mut self,
        packet: &mut TracePacket,
        sequences: &mut Sequences,
    ) -> Result<(), Rejection> {
        self.machine = MachineId(packet.machine_id());
        let id = (self.machine, packet.trusted_packet_sequence_id());
        let is_full = sequences.len() >= MAX_SEQUENCES;
        let sequence = match sequences.entry(id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if is_full => {
                let reason =
                    format!("there are more than {MAX_SEQUENCES} sequences, which is the limit");
                return Err(reason.into());
            }
            Entry::Vacant(place) => place.insert(Box::default()),
        };
        if !self.has_every_track && self.needs_unknown_track(packet, sequence) {
            self.postpone(packet);
            return Ok(());
        }
        // The service also says this of each sequence's first packet, where it is no loss.
        if std::mem::replace(&mut sequence.has_begun, true) {
            self.intake.facts.upstream_losses += u64::from(packet.previous_packet_dropped());
        }
        sequence.has_gap |= packet.previous_packet_dropped();
        self.packet_of(packet, sequence)
    }

    fn packet_of(
        &mut self,
        packet: &mut TracePacket,
        sequence: &mut SequenceState,
    ) -> Result<(), Rejection> {
        let has_flag = |flag: SequenceFlags| packet.sequence_flags() & flag as u32 != 0;
        let clears_state = has_flag(SequenceFlags::SeqIncrementalStateCleared)
            || packet.incremental_state_cleared();
        if clears_state {
            *sequence = SequenceState {
                has_begun: true,
                thread: sequence.thread,
                clocks: std::mem::take(&mut sequence.clocks),
                ..SequenceState::default()
            };
        } else if sequence.has_gap && has_flag(SequenceFlags::SeqNeedsIncrementalState) {
            self.intake.facts.upstream_losses += 1;
            return Ok(());
        }
        let is_setup = self.read_setup(packet, sequence)? || clears_state;

        let clock_id = packet.timestamp_clock_id.or(sequence.defaults.timestamp_clock_id);
        let ns = packet
            .timestamp
            .map(|time| self.clocks().convert(time, clock_id, &mut sequence.clocks));
        let marks = marks_of(packet)?;
        if let Some(descriptor) = &packet.track_descriptor {
            let role = marks.and_then(|marks| marks.role);
            self.tracks.describe(self.machine, descriptor, role, self.intake)
        } else if let Some(event) = &packet.track_event {
            self.track_event(event, ns.transpose()?, marks, sequence)
        } else if let Some(sample) = packet.perf_sample.as_ref().or(packet.cdp_trace_wait.as_ref())
        {
            self.perf_sample(sample, ns.transpose()?, marks, sequence)
        } else if let Some(samples) = &packet.streaming_profile_packet {
            self.streaming_samples(samples, sequence)
        } else {
            self.other_packets += u64::from(!is_setup);
            Ok(())
        }
    }

    /// Takes all that describes the trace or the sequence. Returns whether the packet had any.
    fn read_setup(
        &mut self,
        packet: &mut TracePacket,
        sequence: &mut SequenceState,
    ) -> Result<bool, Rejection> {
        let mut is_setup = false;
        if let Some(defaults) = packet.trace_packet_defaults.take() {
            sequence.defaults = *defaults;
            is_setup = true;
        }
        if let Some(interned) = packet.interned_data.take() {
            sequence.interned.add(*interned, &mut self.intake.stacks);
            is_setup = true;
        }
        if let Some(snapshot) = &packet.clock_snapshot {
            self.clocks().add_snapshot(snapshot, &mut sequence.clocks);
            is_setup = true;
        }
        if let Some(stats) = &packet.trace_stats {
            // Each of these packets has the totals so far.
            let lost = stats
                .buffer_stats
                .iter()
                .flat_map(|buffer| [buffer.chunks_overwritten(), buffer.chunks_discarded()]);
            self.discarded_chunks = lost.fold(0, u64::saturating_add);
            self.intake.facts.reports_every_loss = true;
            is_setup = true;
        }
        is_setup |= packet.service_event.is_some() || packet.process_tree.is_some();
        if let Some(process) = &packet.process_descriptor {
            self.machine.describe_process(process, self.intake)?;
            is_setup = true;
        }
        if let Some(thread) = &packet.thread_descriptor {
            self.describe_own_thread(thread, sequence)?;
            is_setup = true;
        }
        if let Some(manifest) = &packet.cdp_trace_manifest {
            self.intake.add_manifest(manifest)?;
            // Our own packets lie between two manifests, and we write a span's end before the next span.
            self.intake.ends_come_paired = self.intake.facts.awaits_manifest;
            is_setup = true;
        }
        Ok(is_setup)
    }

    fn describe_own_thread(
        &mut self,
        thread: &ThreadDescriptor,
        sequence: &mut SequenceState,
    ) -> Result<(), Rejection> {
        sequence.thread = Some(self.machine.describe_thread(thread, None, self.intake)?);
        sequence.time_us = thread.reference_timestamp_us();
        sequence.thread_time_us = thread.reference_thread_time_us();
        Ok(())
    }
}

#[inline]
fn marks_of(packet: &TracePacket) -> Result<Option<Box<Marks>>, Rejection> {
    packet.cdp_trace_marks.as_deref().map(marks::read).transpose()
}

/// Strings are read as bytes, so that one that is not UTF-8 does not cost its packet.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

/// Whether it was not UTF-8. Most texts are ASCII, and seeing that is faster than the search.
#[inline]
fn is_bad_text(text: &str) -> bool {
    !text.is_ascii() && text.contains(char::REPLACEMENT_CHARACTER)
}
