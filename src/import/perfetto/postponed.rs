//! Makes a track's descriptor hold for the whole trace, wherever the file has it.
//!
//! Most files describe a track before they use it, and their packets are read as they come. Once an
//! event needs a track that is not known yet, it and all later packets are postponed, and only the
//! new tracks are taken from them. They are then read in their order, with every track known.

use std::io;

use prost::Message;

use super::{PerfettoReader, SequenceState, Sequences, counters, machine::MachineId, marks_of};
use crate::{bounded::Sorter, schema::perfetto::TracePacket};

/// Encoded packets with their offsets, by their place in the file.
pub(super) type Postponed = Sorter<1>;

impl PerfettoReader<'_> {
    pub(super) fn needs_unknown_track(
        &self,
        packet: &TracePacket,
        sequence: &SequenceState,
    ) -> bool {
        let Some(event) = &packet.track_event else { return false };
        let defaults = packet.trace_packet_defaults.as_deref().unwrap_or(&sequence.defaults);
        let defaults = defaults.track_event_defaults.as_ref();
        let own = event.track_uuid.or(defaults.and_then(|defaults| defaults.track_uuid));
        let extra = counters::extra_readings(event, defaults).map(|(uuid, _)| uuid);
        // Track 0 needs no descriptor.
        let is_unknown = |uuid| uuid != 0 && self.tracks.known_thread(self.machine, uuid).is_none();
        own.into_iter().chain(extra).any(is_unknown)
    }

    pub(super) fn postpone(&mut self, packet: &TracePacket) {
        let machine = MachineId(packet.machine_id());
        if let Some(descriptor) = &packet.track_descriptor
            && self.tracks.get(machine, descriptor.uuid()).is_none()
            && let Ok(marks) = marks_of(packet)
        {
            // Whatever is wrong with it is reported when its turn comes.
            let role = marks.and_then(|marks| marks.role);
            _ = self.tracks.describe(machine, descriptor, role, self.intake);
        }
        self.postponed.push([self.postponed.count()], &(self.offset, packet.encode_to_vec()));
    }

    pub(super) fn read_postponed(&mut self, sequences: &mut Sequences) -> io::Result<()> {
        self.has_every_track = true;
        let mut packets = std::mem::take(&mut self.postponed).finish()?;
        while let Some((_, (offset, encoded))) = packets.next::<(u64, &[u8])>()? {
            self.offset = offset;
            self.read_packet(&mut TracePacket::decode(encoded)?, sequences);
        }
        Ok(())
    }
}
