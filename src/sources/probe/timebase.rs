//! Turns the probe's ticks into `CLOCK_MONOTONIC` nanoseconds.
//!
//! Every record lies between a reading of both clocks that was taken earlier and the one taken
//! for this drain. So there is no calibration to wait for, the error is that of one reading, and
//! the result follows the clock when NTP slews it.

use crate::event::{clock::ClockPair, record::TICKS_MASK};

/// The rate is measured over one to two of these.
const BASELINE_NS: u64 = 500_000_000;

pub(super) struct Timebase {
    older: ClockPair,
    newer: ClockPair,
    now: ClockPair,
    /// Nanoseconds for each tick, in units of 2^-32.
    rate: u64,
}

impl Timebase {
    pub fn new() -> Self {
        let now = ClockPair::now();
        Self { older: now, newer: now, now, rate: 0 }
    }

    pub fn advance(&mut self) {
        self.advance_to(ClockPair::now());
    }

    fn advance_to(&mut self, now: ClockPair) {
        if now.ns.saturating_sub(self.newer.ns) >= BASELINE_NS {
            (self.older, self.newer) = (self.newer, now);
        }
        let ns = u128::from(now.ns.saturating_sub(self.older.ns));
        let ticks = u128::from(now.ticks.wrapping_sub(self.older.ticks).max(1));
        self.rate = ((ns << 32) / ticks) as u64;
        self.now = now;
    }

    /// The moment of this drain, as records spell it.
    #[inline]
    pub fn now_ticks(&self) -> u64 {
        self.now.ticks & TICKS_MASK
    }

    pub fn now_ns(&self) -> u64 {
        self.now.ns
    }

    /// Never later than the moment of this drain, whatever `ticks` is.
    #[inline]
    pub fn to_ns(&self, ticks: u64) -> u64 {
        let age = self.now_ticks().saturating_sub(ticks);
        let age_ns =
            age.checked_mul(self.rate).map_or_else(|| self.long_ns(age), |scaled| scaled >> 32);
        self.now.ns.saturating_sub(age_ns)
    }

    /// For more than four seconds' ticks.
    #[cold]
    fn long_ns(&self, ticks: u64) -> u64 {
        u64::try_from((u128::from(ticks) * u128::from(self.rate)) >> 32).unwrap_or(u64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    #[test]
    fn it_interpolates_and_follows_a_change_of_rate() {
        let start = ClockPair { ticks: 7000, ns: SECOND };
        let mut timebase = Timebase { older: start, newer: start, now: start, rate: 0 };
        timebase.advance_to(ClockPair { ticks: 7400, ns: SECOND + 100 });
        assert_eq!(timebase.to_ns(7200), SECOND + 50);
        assert_eq!(timebase.to_ns(u64::MAX), SECOND + 100);

        for second in 2..5 {
            timebase.advance_to(ClockPair { ticks: 2 * second * SECOND, ns: second * SECOND });
        }
        assert_eq!(timebase.to_ns(8 * SECOND - 2000), 4 * SECOND - 1000);

        timebase.advance_to(ClockPair { ticks: 200 * SECOND, ns: 100 * SECOND });
        assert_eq!(timebase.to_ns(10 * SECOND), 5 * SECOND);
    }
}
