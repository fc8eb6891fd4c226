//! The trace's packets, and the sequences that they belong to.

use std::io;

use super::wire::Wire;
use crate::{
    formats::Output,
    model::Clock,
    schema::{
        marks::Marks,
        perfetto::{
            BOOTTIME, MONOTONIC, REALTIME,
            fields::{
                clock_snapshot, clock_snapshot::clock, trace, trace_packet, trace_packet_defaults,
                track_event_defaults,
            },
            trace_packet::SequenceFlags,
        },
    },
};

const INCREMENTAL_STATE_CLEARED: u32 = SequenceFlags::SeqIncrementalStateCleared as u32;
/// The first of the ids that each sequence may give to a clock of its own.
const STEPPED_CLOCK: u32 = 64;
const FLUSH_BYTES: usize = 256 * 1024;

/// A run of packets with defaults, interned strings and clocks of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Sequence(u32);

impl Sequence {
    /// It has all but the events of the threads that have a sequence of their own.
    pub const SHARED: Self = Self(1);
    /// A [`SequenceSet`] has no room for more.
    const LAST: Self = Self(u64::BITS - 1);
}

#[derive(Default)]
pub(super) struct SequenceSet(u64);

impl SequenceSet {
    /// Returns whether the sequence is new to the set.
    #[inline]
    pub fn insert(&mut self, sequence: Sequence) -> bool {
        let bit = 1 << sequence.0;
        let is_new = self.0 & bit == 0;
        self.0 |= bit;
        is_new
    }
}

/// In nanoseconds.
#[derive(Clone, Copy)]
pub(super) enum Timestamp {
    InFull(u64),
    /// Since the sequence's last step. The shared sequence takes none.
    Step(u64),
}

pub(super) struct Packets<'a> {
    wire: Wire,
    newest_sequence: Sequence,
    out: &'a mut dyn Output,
}

impl<'a> Packets<'a> {
    pub fn new(out: &'a mut dyn Output) -> Self {
        Self { wire: Wire::default(), newest_sequence: Sequence::SHARED, out }
    }

    /// Says that all times are `CLOCK_MONOTONIC`, and what other clocks read at the time `ns`.
    pub fn describe_clock(&mut self, trace_clock: &Clock, ns: u64) {
        let boot_ns = ns.saturating_add_signed(trace_clock.boot_offset_ns.unwrap_or(0));
        let unix = trace_clock.unix_ns(ns).map(|unix_ns| (REALTIME, unix_ns));
        self.add(|packet| {
            packet.uint(trace_packet::SEQUENCE_FLAGS, INCREMENTAL_STATE_CLEARED);
            packet.message(trace_packet::TRACE_PACKET_DEFAULTS, |defaults| {
                defaults.uint(trace_packet_defaults::TIMESTAMP_CLOCK_ID, MONOTONIC)
            });
            packet.message(trace_packet::CLOCK_SNAPSHOT, |snapshot| {
                for (id, ns) in [(MONOTONIC, ns), (BOOTTIME, boot_ns)].into_iter().chain(unix) {
                    snapshot.message(clock_snapshot::CLOCKS, |reading| {
                        reading.uint(clock::CLOCK_ID, id);
                        reading.uint(clock::TIMESTAMP, ns);
                    });
                }
                snapshot.uint(clock_snapshot::PRIMARY_TRACE_CLOCK, MONOTONIC);
            });
        });
    }

    /// Begins a sequence whose events are on this track, and whose steps count from this time.
    /// Gives nothing if there are too many.
    pub fn begin_thread_sequence(&mut self, track: u64, ns: u64) -> Option<Sequence> {
        if self.newest_sequence == Sequence::LAST {
            return None;
        }
        self.newest_sequence.0 += 1;
        self.add_untimed(self.newest_sequence, |packet| {
            packet.uint(trace_packet::SEQUENCE_FLAGS, INCREMENTAL_STATE_CLEARED);
            packet.message(trace_packet::TRACE_PACKET_DEFAULTS, |defaults| {
                defaults.uint(trace_packet_defaults::TIMESTAMP_CLOCK_ID, STEPPED_CLOCK);
                defaults.message(trace_packet_defaults::TRACK_EVENT_DEFAULTS, |defaults| {
                    defaults.uint(track_event_defaults::TRACK_UUID, track)
                });
            });
            packet.message(trace_packet::CLOCK_SNAPSHOT, |snapshot| {
                for id in [MONOTONIC, STEPPED_CLOCK] {
                    snapshot.message(clock_snapshot::CLOCKS, |reading| {
                        reading.uint(clock::CLOCK_ID, id);
                        reading.uint(clock::TIMESTAMP, ns);
                        reading.uint(clock::IS_INCREMENTAL, id == STEPPED_CLOCK);
                    });
                }
            });
        });
        Some(self.newest_sequence)
    }

    /// Adds a packet to the shared sequence.
    #[inline]
    pub fn add(&mut self, write: impl FnOnce(&mut Wire)) {
        self.add_untimed(Sequence::SHARED, write);
    }

    /// Adds a packet to the shared sequence that holds one message, in `field`.
    #[inline]
    pub fn add_at(&mut self, ns: u64, field: u32, write: impl FnOnce(&mut Wire)) {
        self.add_to(Sequence::SHARED, Timestamp::InFull(ns), |packet| packet.message(field, write));
    }

    #[inline]
    pub fn add_to(
        &mut self,
        sequence: Sequence,
        timestamp: Timestamp,
        write: impl FnOnce(&mut Wire),
    ) {
        self.add_untimed(sequence, |packet| {
            let (Timestamp::InFull(ns) | Timestamp::Step(ns)) = timestamp;
            packet.uint(trace_packet::TIMESTAMP, ns);
            if matches!(timestamp, Timestamp::InFull(_)) && sequence != Sequence::SHARED {
                packet.uint(trace_packet::TIMESTAMP_CLOCK_ID, MONOTONIC);
            }
            write(packet);
        });
    }

    #[inline]
    fn add_untimed(&mut self, sequence: Sequence, write: impl FnOnce(&mut Wire)) {
        self.wire.message(trace::PACKET, |packet| {
            packet.uint(trace_packet::TRUSTED_PACKET_SEQUENCE_ID, sequence.0);
            write(packet);
        });
    }

    #[inline]
    pub fn is_due_for_flush(&self) -> bool {
        self.wire.0.len() >= FLUSH_BYTES
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.append(&self.wire.0, &[])?;
        self.wire.0.clear();
        Ok(())
    }
}

impl Wire {
    /// Adds marks to a packet.
    #[inline(always)]
    pub fn marks(&mut self, marks: Option<&Marks>) {
        if let Some(marks) = marks {
            self.message(trace_packet::CDP_TRACE_MARKS, |text| marks.write(&mut text.0));
        }
    }
}
