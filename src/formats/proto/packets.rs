//! The trace's one sequence of packets.

use std::io;

use super::wire::Wire;
use crate::{
    event::os::ClockSnapshot,
    formats::Output,
    schema::perfetto::fields::{
        clock_snapshot, clock_snapshot::clock, trace, trace_packet, trace_packet_defaults,
    },
};

const SEQUENCE_ID: u32 = 1;
const INCREMENTAL_STATE_CLEARED: u32 = 1;
const REALTIME: u32 = 1;
const MONOTONIC: u32 = 3;
const BOOTTIME: u32 = 6;
const FLUSH_BYTES: usize = 256 * 1024;

pub(super) struct Packets<'a> {
    wire: Wire,
    out: &'a mut dyn Output,
}

impl<'a> Packets<'a> {
    /// Begins by saying that all times are `CLOCK_MONOTONIC`, and how that maps to other clocks.
    pub fn new(out: &'a mut dyn Output, now: ClockSnapshot) -> Self {
        let mut packets = Self { wire: Wire::default(), out };
        packets.add(|packet| {
            packet.uint(trace_packet::SEQUENCE_FLAGS, INCREMENTAL_STATE_CLEARED);
            packet.message(trace_packet::TRACE_PACKET_DEFAULTS, |it| {
                it.uint(trace_packet_defaults::TIMESTAMP_CLOCK_ID, MONOTONIC)
            });
            packet.message(trace_packet::CLOCK_SNAPSHOT, |snapshot| {
                let clocks = [
                    (MONOTONIC, now.monotonic_ns),
                    (BOOTTIME, now.boot_ns),
                    (REALTIME, now.unix_ns),
                ];
                for (id, ns) in clocks {
                    snapshot.message(clock_snapshot::CLOCKS, |it| {
                        it.uint(clock::CLOCK_ID, id);
                        it.uint(clock::TIMESTAMP, ns);
                    });
                }
                snapshot.uint(clock_snapshot::PRIMARY_TRACE_CLOCK, MONOTONIC);
            });
        });
        packets
    }

    #[inline]
    pub fn add(&mut self, write: impl FnOnce(&mut Wire)) {
        self.wire.message(trace::PACKET, |packet| {
            packet.uint(trace_packet::TRUSTED_PACKET_SEQUENCE_ID, SEQUENCE_ID);
            write(packet);
        });
    }

    /// Adds a packet that holds one message, in `field`.
    #[inline]
    pub fn add_at(&mut self, ns: u64, field: u32, write: impl FnOnce(&mut Wire)) {
        self.add(|packet| {
            packet.uint(trace_packet::TIMESTAMP, ns);
            packet.message(field, write);
        });
    }

    #[inline]
    pub fn flush_if_full(&mut self) -> io::Result<()> {
        if self.wire.0.len() >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.append(&self.wire.0, &[])?;
        self.wire.0.clear();
        Ok(())
    }
}
