//! Brings the times of packets onto the trace's clock.
//!
//! The offset between two of the system's clocks is taken once, from the first snapshot that has
//! both. Later snapshots differ by a few nanoseconds, which would show up in durations.

use foldhash::HashMap;

use crate::{
    import::Rejection,
    model::Clock,
    schema::perfetto::{BuiltinClock, ClockSnapshot},
};

const REALTIME: u32 = BuiltinClock::Realtime as u32;
const MONOTONIC: u32 = BuiltinClock::Monotonic as u32;
const BOOTTIME: u32 = BuiltinClock::Boottime as u32;
/// Each sequence has its own clocks with these ids.
const SEQUENCE_CLOCKS: std::ops::Range<u32> = 64..128;
const MAX_CLOCKS: usize = 1 << 12;

#[derive(Clone, Copy)]
struct Conversion {
    unit_ns: i64,
    /// Added to a reading in nanoseconds, this gives the trace's time.
    offset_ns: i64,
    /// Set for a clock whose readings are deltas: the latest, in nanoseconds.
    latest_ns: Option<i64>,
}

#[derive(Default)]
pub(super) struct SequenceClocks(HashMap<u32, Conversion>);

#[derive(Default)]
pub(super) struct Clocks {
    /// It is settled by the first snapshot, or else by the first time that is needed.
    trace_clock_id: Option<u32>,
    shared: HashMap<u32, Conversion>,
}

impl Clocks {
    fn settle(&mut self, proposed_id: u32) -> u32 {
        *self.trace_clock_id.get_or_insert_with(|| {
            self.shared
                .insert(proposed_id, Conversion { unit_ns: 1, offset_ns: 0, latest_ns: None });
            proposed_id
        })
    }

    pub fn add_snapshot(&mut self, snapshot: &ClockSnapshot, own: &mut SequenceClocks) {
        let readings = snapshot.clocks.iter().map(|clock| {
            let unit_ns = clock.unit_multiplier_ns.unwrap_or(1).cast_signed();
            (clock, unit_ns, clock.timestamp().cast_signed().saturating_mul(unit_ns))
        });
        let mut shared_ids = snapshot
            .clocks
            .iter()
            .map(|clock| clock.clock_id())
            .filter(|id| !SEQUENCE_CLOCKS.contains(id));
        let usual_id = shared_ids.clone().find(|&id| id == BOOTTIME).or(shared_ids.next());
        self.settle(snapshot.primary_trace_clock.or(usual_id).unwrap_or(BOOTTIME));

        let known = readings.clone().find_map(|(clock, _, ns)| {
            Some(ns.saturating_add(self.shared.get(&clock.clock_id())?.offset_ns))
        });
        // A snapshot that has no known clock is taken to agree with the trace's.
        let Some(trace_ns) = known.or(readings.clone().next().map(|(.., ns)| ns)) else { return };
        for (clock, unit_ns, ns) in readings {
            let latest_ns = clock.is_incremental().then_some(ns);
            let conversion =
                Conversion { unit_ns, offset_ns: trace_ns.saturating_sub(ns), latest_ns };
            if SEQUENCE_CLOCKS.contains(&clock.clock_id()) {
                own.0.insert(clock.clock_id(), conversion);
            } else if self.shared.len() < MAX_CLOCKS {
                self.shared.entry(clock.clock_id()).or_insert(conversion);
            }
        }
    }

    /// It must be called for every packet that has a time, since that may be a delta.
    #[inline]
    pub fn convert(
        &mut self,
        time: u64,
        clock_id: Option<u32>,
        own: &mut SequenceClocks,
    ) -> Result<i64, Rejection> {
        let id = clock_id.unwrap_or(BOOTTIME);
        if !SEQUENCE_CLOCKS.contains(&id) {
            self.settle(id);
        }
        let Some(conversion) = own.0.get_mut(&id).or(self.shared.get_mut(&id)) else {
            // Perfetto takes a time without a clock as it is.
            return if clock_id.is_none() {
                Ok(time.cast_signed())
            } else {
                Err(format!("no snapshot has its clock, {id}").into())
            };
        };
        let mut ns = time.cast_signed().saturating_mul(conversion.unit_ns);
        if let Some(latest_ns) = &mut conversion.latest_ns {
            *latest_ns = latest_ns.saturating_add(ns);
            ns = *latest_ns;
        }
        Ok(ns.saturating_add(conversion.offset_ns))
    }

    /// For the old fields that count microseconds, which are on the monotonic clock.
    pub fn convert_microseconds(&mut self, us: i64) -> i64 {
        self.settle(MONOTONIC);
        let offset_ns = self.shared.get(&MONOTONIC).map_or(0, |conversion| conversion.offset_ns);
        us.saturating_mul(1000).saturating_add(offset_ns)
    }

    pub fn trace_clock(&self) -> Clock {
        let offset_to = |id| self.shared.get(&id)?.offset_ns.checked_neg();
        Clock {
            domain: None,
            unix_offset_ns: offset_to(REALTIME),
            boot_offset_ns: offset_to(BOOTTIME),
        }
    }
}
