//! The trace's one sequence of packets.

use std::io;

use super::wire::Wire;
use crate::{
    formats::Output,
    model::Clock,
    schema::{
        marks::Marks,
        perfetto::fields::{
            clock_snapshot, clock_snapshot::clock, trace, trace_packet, trace_packet_defaults,
        },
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
    pub fn new(out: &'a mut dyn Output) -> Self {
        Self { wire: Wire::default(), out }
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

impl Wire {
    /// Adds marks to a packet.
    #[inline(always)]
    pub fn marks(&mut self, marks: Option<&Marks>) {
        if let Some(marks) = marks {
            self.message(trace_packet::CDP_TRACE_MARKS, |text| marks.write(&mut text.0));
        }
    }
}
