//! Brings the times of packets onto the trace's clock.
//!
//! A snapshot reads several clocks at one moment. Its offsets hold from that moment until the next
//! snapshot, since one clock may stand still while another runs, as when a machine is suspended.

use std::collections::BTreeMap;

use crate::{
    import::Rejection,
    model::Clock,
    schema::perfetto::{BOOTTIME, ClockSnapshot, MONOTONIC, REALTIME, clock_snapshot},
};

/// Each sequence has its own clocks with these ids.
const SEQUENCE_CLOCKS: std::ops::Range<u32> = 64..128;
const MAX_CLOCKS: usize = 1 << 8;
const MAX_STEPS: usize = 1 << 12;
/// Clocks are read one after another, so their offsets seem to change a little in each snapshot.
/// Following such changes would put that noise into durations.
const OFFSET_TOLERANCE_NS: u64 = 10_000;

/// How a clock's times are written.
#[derive(Clone, Copy)]
struct TimeEncoding {
    unit_ns: i64,
    /// Set for a clock whose times are deltas: the latest, in nanoseconds.
    latest_ns: Option<i64>,
}

impl TimeEncoding {
    const PLAIN: Self = Self { unit_ns: 1, latest_ns: None };

    #[inline]
    fn decode(&mut self, time: u64) -> i64 {
        let ns = time.cast_signed().saturating_mul(self.unit_ns);
        let Some(latest_ns) = &mut self.latest_ns else { return ns };
        *latest_ns = latest_ns.saturating_add(ns);
        *latest_ns
    }
}

/// From the reading `from_ns` on, adding `offset_ns` to a reading gives the trace's time.
#[derive(Clone, Copy)]
struct OffsetStep {
    from_ns: i64,
    offset_ns: i64,
}

/// A clock of the whole machine.
struct SharedClock {
    encoding: TimeEncoding,
    /// In order, and never empty. The first also holds for earlier readings.
    steps: Vec<OffsetStep>,
}

impl SharedClock {
    fn new(first: OffsetStep) -> Self {
        Self { encoding: TimeEncoding::PLAIN, steps: vec![first] }
    }

    #[inline]
    fn steps_until(&self, ns: i64) -> usize {
        self.steps.partition_point(|step| step.from_ns <= ns)
    }

    #[inline]
    fn trace_ns(&self, ns: i64) -> i64 {
        ns.saturating_add(self.steps[self.steps_until(ns).saturating_sub(1)].offset_ns)
    }

    fn add(&mut self, step: OffsetStep) {
        let trace_ns = step.from_ns.saturating_add(step.offset_ns);
        let is_news = self.trace_ns(step.from_ns).abs_diff(trace_ns) > OFFSET_TOLERANCE_NS;
        if is_news && self.steps.len() < MAX_STEPS {
            self.steps.insert(self.steps_until(step.from_ns), step);
        }
    }
}

/// A sequence's own clock, which keeps pace with a shared one.
struct OwnClock {
    encoding: TimeEncoding,
    shared_id: u32,
    /// Added to a reading, this gives the shared clock's.
    offset_ns: i64,
}

#[derive(Default)]
pub(super) struct SequenceClocks(BTreeMap<u32, OwnClock>);

/// The clocks of one machine.
#[derive(Default)]
pub(super) struct MachineClocks {
    /// It is settled by the first snapshot, or else by the first time that is needed.
    trace_clock_id: Option<u32>,
    shared: BTreeMap<u32, SharedClock>,
}

/// What a snapshot says of one clock.
#[derive(Clone, Copy)]
struct ClockReading {
    id: u32,
    ns: i64,
    encoding: TimeEncoding,
}

impl ClockReading {
    fn of(clock: &clock_snapshot::Clock) -> Self {
        let unit_ns = clock.unit_multiplier_ns.unwrap_or(1).cast_signed();
        let ns = clock.timestamp().cast_signed().saturating_mul(unit_ns);
        let latest_ns = clock.is_incremental().then_some(ns);
        Self { id: clock.clock_id(), ns, encoding: TimeEncoding { unit_ns, latest_ns } }
    }
}

impl MachineClocks {
    fn settle(&mut self, proposed_id: u32) -> u32 {
        *self.trace_clock_id.get_or_insert_with(|| {
            self.shared
                .insert(proposed_id, SharedClock::new(OffsetStep { from_ns: 0, offset_ns: 0 }));
            proposed_id
        })
    }

    /// For a reading of a shared clock. One that no snapshot has is taken to agree with the trace's.
    #[inline]
    fn trace_ns(&self, id: u32, ns: i64) -> i64 {
        self.shared.get(&id).map_or(ns, |clock| clock.trace_ns(ns))
    }

    pub fn add_snapshot(&mut self, snapshot: &ClockSnapshot, own: &mut SequenceClocks) {
        let readings = snapshot.clocks.iter().map(ClockReading::of);
        let (of_sequence, of_machine): (Vec<_>, Vec<_>) =
            readings.partition(|reading| SEQUENCE_CLOCKS.contains(&reading.id));
        let find = |id| of_machine.iter().find(|reading| reading.id == id);
        let usual_id = find(BOOTTIME).or(of_machine.first()).map_or(BOOTTIME, |usual| usual.id);
        let trace_clock_id = self.settle(snapshot.primary_trace_clock.unwrap_or(usual_id));

        // The other clocks are set by the one that is most closely tied to the trace's.
        let anchor = find(trace_clock_id)
            .or(of_machine.iter().find(|reading| self.shared.contains_key(&reading.id)))
            .or(of_machine.first())
            .or(of_sequence.first());
        let Some(&anchor) = anchor else { return };
        let trace_ns = self.trace_ns(anchor.id, anchor.ns);
        for &ClockReading { id, ns, encoding } in &of_machine {
            if self.shared.len() < MAX_CLOCKS || self.shared.contains_key(&id) {
                let step = OffsetStep { from_ns: ns, offset_ns: trace_ns.saturating_sub(ns) };
                let clock = self.shared.entry(id).or_insert_with(|| SharedClock::new(step));
                clock.add(step);
                clock.encoding = encoding;
            }
        }
        for ClockReading { id, ns, encoding } in of_sequence {
            let offset_ns = anchor.ns.saturating_sub(ns);
            own.0.insert(id, OwnClock { encoding, shared_id: anchor.id, offset_ns });
        }
    }

    /// It must be called for every packet that has a time, since that may be a delta.
    #[inline(always)]
    pub fn convert(
        &mut self,
        time: u64,
        clock_id: Option<u32>,
        own: &mut SequenceClocks,
    ) -> Result<i64, Rejection> {
        let id = clock_id.unwrap_or(BOOTTIME);
        if let Some(clock) = own.0.get_mut(&id) {
            let shared_ns = clock.encoding.decode(time).saturating_add(clock.offset_ns);
            return Ok(self.trace_ns(clock.shared_id, shared_ns));
        }
        if !SEQUENCE_CLOCKS.contains(&id) {
            self.settle(id);
        }
        match self.shared.get_mut(&id) {
            Some(clock) => {
                let ns = clock.encoding.decode(time);
                Ok(clock.trace_ns(ns))
            }
            // Perfetto takes a time without a clock as it is.
            None if clock_id.is_none() => Ok(time.cast_signed()),
            None => Err(format!("no snapshot has its clock, {id}").into()),
        }
    }

    /// For the old fields that count microseconds, which are on the monotonic clock.
    pub fn convert_microseconds(&mut self, us: i64) -> i64 {
        self.settle(MONOTONIC);
        self.trace_ns(MONOTONIC, us.saturating_mul(1000))
    }

    pub fn trace_clock(&self) -> Clock {
        let offset_to = |id| self.shared.get(&id)?.steps[0].offset_ns.checked_neg();
        Clock {
            domain: None,
            unix_offset_ns: offset_to(REALTIME),
            boot_offset_ns: offset_to(BOOTTIME),
        }
    }
}
