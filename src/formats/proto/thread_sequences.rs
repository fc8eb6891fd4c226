//! Gives each thread a sequence of its own, which makes its spans a third smaller.
//!
//! The thread's track is its sequence's default, and a time is written as the step from the one
//! before. A step cannot be negative, so a time that goes back is written in full.

use std::collections::{BTreeMap, btree_map::Entry};

use super::{
    packets::{Packets, Sequence, Timestamp},
    slice_end::SliceEnd,
};

#[derive(Default)]
pub(super) struct ThreadSequences {
    /// By the uuid of the thread's track.
    by_track: BTreeMap<u64, ThreadSequence>,
}

pub(super) struct ThreadSequence {
    sequence: Sequence,
    /// The time that the steps so far add up to.
    clock_ns: u64,
    /// The end of the latest span. If the next event lies inside that span, the clock must not step
    /// to its end, so the end waits until that is known.
    held_end: Option<SliceEnd>,
}

impl ThreadSequences {
    /// A thread that is new once all sequences are taken gets none.
    #[inline]
    pub fn of_track(
        &mut self,
        track: u64,
        now_ns: u64,
        packets: &mut Packets,
    ) -> Option<&mut ThreadSequence> {
        match self.by_track.entry(track) {
            Entry::Occupied(known) => Some(known.into_mut()),
            Entry::Vacant(new) => {
                let sequence = packets.begin_thread_sequence(track, now_ns)?;
                Some(new.insert(ThreadSequence { sequence, clock_ns: now_ns, held_end: None }))
            }
        }
    }

    pub fn write_held_ends(&mut self, packets: &mut Packets) {
        for thread in self.by_track.values_mut() {
            if let Some(end) = thread.held_end.take() {
                end.write(thread.sequence, Timestamp::InFull(end.ns), None, packets);
            }
        }
    }
}

impl ThreadSequence {
    /// Gives the sequence and the timestamp for the packet of an event that starts at this time.
    #[inline]
    pub fn begin_event(&mut self, start_ns: u64, packets: &mut Packets) -> (Sequence, Timestamp) {
        if let Some(end) = self.held_end.take() {
            let is_inside_span = (self.clock_ns..end.ns).contains(&start_ns);
            let timestamp =
                if is_inside_span { Timestamp::InFull(end.ns) } else { self.step_to(end.ns) };
            end.write(self.sequence, timestamp, None, packets);
        }
        (self.sequence, self.step_to(start_ns))
    }

    #[inline]
    pub fn hold(&mut self, end: SliceEnd) {
        self.held_end = Some(end);
    }

    #[inline]
    fn step_to(&mut self, ns: u64) -> Timestamp {
        let Some(step_ns) = ns.checked_sub(self.clock_ns) else { return Timestamp::InFull(ns) };
        self.clock_ns = ns;
        Timestamp::Step(step_ns)
    }
}
