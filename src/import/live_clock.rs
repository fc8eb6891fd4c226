//! Brings times since 1970 onto the monotonic clock.

use parking_lot::Mutex;

use crate::event::clock::ClockSnapshot;

/// The offset is kept until it moves by this much, or spans would jitter from batch to batch.
const TOLERANCE_NS: u64 = 100_000;

#[derive(Clone, Copy)]
pub(crate) struct LiveClock {
    unix_offset_ns: i64,
    monotonic_ns: i64,
}

impl LiveClock {
    pub fn now() -> Self {
        static KEPT: Mutex<i64> = Mutex::new(0);
        // Being interrupted between the two clocks can only make the offset larger.
        let readings = [(); 3].map(|()| ClockSnapshot::now());
        let offsets = readings.map(|now| now.unix_ns as i64 - now.monotonic_ns as i64);
        let mut kept = KEPT.lock();
        let offset = offsets.into_iter().fold(i64::MAX, i64::min);
        if kept.abs_diff(offset) > TOLERANCE_NS {
            *kept = offset;
        }
        Self { unix_offset_ns: *kept, monotonic_ns: readings[0].monotonic_ns as i64 }
    }

    /// A time is taken to be on the nearer of the two clocks, which are decades apart.
    pub fn to_monotonic(self, ns: i64) -> i64 {
        let is_unix = ns > self.monotonic_ns + self.unix_offset_ns / 2;
        if is_unix { ns - self.unix_offset_ns } else { ns }
    }
}
