//! The packet that ends a span.

use super::packets::{Packets, Sequence, Timestamp};
use crate::{
    model::{Event, ThreadTime},
    schema::perfetto::{
        fields::{trace_packet, track_event},
        track_event::Type,
    },
};

const SLICE_END: u32 = Type::SliceEnd as u32;

#[derive(Clone, Copy)]
pub(super) struct SliceEnd {
    pub ns: u64,
    thread_time_us: Option<u64>,
}

impl SliceEnd {
    #[inline]
    pub fn of(span: &Event) -> Self {
        let thread_time_us = span.thread_time().and_then(|ThreadTime { start_ns, duration_ns }| {
            Some(start_ns.saturating_add(duration_ns?) / 1000)
        });
        Self { ns: span.end_ns(), thread_time_us }
    }

    /// Without a track, it is on its sequence's default one.
    #[inline]
    pub fn write(
        self,
        sequence: Sequence,
        timestamp: Timestamp,
        track: Option<u64>,
        packets: &mut Packets,
    ) {
        packets.add_to(sequence, timestamp, |packet| {
            packet.message(trace_packet::TRACK_EVENT, |end| {
                end.uint(track_event::TYPE, SLICE_END);
                if let Some(track) = track {
                    end.uint(track_event::TRACK_UUID, track);
                }
                if let Some(us) = self.thread_time_us {
                    end.uint(track_event::THREAD_TIME_ABSOLUTE_US, us);
                }
            });
        });
    }
}
