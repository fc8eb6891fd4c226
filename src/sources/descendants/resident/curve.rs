//! How one process's resident memory went, and what is worth drawing of that.

use std::time::Duration;

/// Beyond this, every other reading is dropped.
const MAX_READINGS: usize = 4096;
/// A process starts up in the first tenth of its life, or in this time if that is shorter.
const MAX_START_UP_NS: u64 = Duration::from_secs(1).as_nanos() as u64;
/// A build starts thousands of processes that are smaller and shorter than this, and they get no graph.
const MIN_DRAWN_BYTES: u64 = 32 << 20;
const MIN_DRAWN_LIFE_NS: u64 = Duration::from_millis(200).as_nanos() as u64;
/// A change of a hundredth is drawn after this long, and one of a tenth at once.
const SMALL_CHANGE_DELAY_NS: u64 = Duration::from_millis(100).as_nanos() as u64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct CurvePoint {
    pub ns: u64,
    pub bytes: u64,
}

/// Each reading holds until the next, and there is at least one.
pub(super) struct ResidentCurve {
    readings: Vec<CurvePoint>,
    /// When the last reading was last seen to hold.
    pub end_ns: u64,
    drawn: Option<CurvePoint>,
}

impl ResidentCurve {
    pub fn new(first: CurvePoint) -> Self {
        Self { readings: vec![first], end_ns: first.ns, drawn: None }
    }

    pub fn start_ns(&self) -> u64 {
        self.readings[0].ns
    }

    pub fn latest_bytes(&self) -> u64 {
        self.bytes_at(self.end_ns)
    }

    /// Adds to `points` the readings that are now to be drawn.
    pub fn add(&mut self, reading: CurvePoint, points: &mut Vec<CurvePoint>) {
        let previous = self.readings[self.readings.len() - 1];
        if reading.bytes != previous.bytes {
            if self.readings.len() == MAX_READINGS {
                self.readings = self.readings.iter().copied().step_by(2).collect();
            }
            self.readings.push(reading);
        }
        self.end_ns = reading.ns;
        match self.drawn {
            Some(drawn) => {
                let change = reading.bytes.abs_diff(drawn.bytes);
                let is_due = reading.ns - drawn.ns >= SMALL_CHANGE_DELAY_NS;
                if change > drawn.bytes / if is_due { 100 } else { 10 } {
                    // It is the top of a spike.
                    if previous.bytes > drawn.bytes.max(reading.bytes) {
                        points.push(previous);
                    }
                    points.push(reading);
                    self.drawn = Some(reading);
                }
            }
            None if reading.bytes >= MIN_DRAWN_BYTES
                || reading.ns - self.start_ns() >= MIN_DRAWN_LIFE_NS =>
            {
                points.extend(&self.readings);
                self.drawn = self.readings.last().copied();
            }
            None => {}
        }
    }

    pub fn is_drawn(&self) -> bool {
        self.drawn.is_some()
    }

    /// From the end of its start-up to the last tenth of its life. That has its median, which neither a
    /// short spike nor the freeing at its exit can move.
    pub fn growth_bytes(&self) -> u64 {
        const POINTS: u64 = 21;
        let tenth_ns = (self.end_ns - self.start_ns()) / 10;
        let started_bytes = self.bytes_at(self.start_ns() + tenth_ns.min(MAX_START_UP_NS));
        let mut last: Vec<_> = (0..POINTS)
            .map(|point| self.bytes_at(self.end_ns - tenth_ns * point / POINTS))
            .collect();
        last.sort_unstable();
        last[last.len() / 2].saturating_sub(started_bytes)
    }

    fn bytes_at(&self, ns: u64) -> u64 {
        self.readings[self.readings.partition_point(|reading| reading.ns <= ns).max(1) - 1].bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;
    const MB: u64 = 1_000_000;

    fn curve_of(
        life_ms: u64,
        megabytes_at: impl Fn(u64) -> u64,
    ) -> (ResidentCurve, Vec<CurvePoint>) {
        let reading = |ms| CurvePoint { ns: ms * MS, bytes: megabytes_at(ms) * MB };
        let (mut curve, mut points) = (ResidentCurve::new(reading(0)), Vec::new());
        for ms in 1..=life_ms {
            curve.add(reading(ms), &mut points);
        }
        (curve, points)
    }

    #[test]
    fn growth_leaves_out_the_start_up_a_spike_and_the_exit() {
        let growth = |shape: fn(u64) -> u64| curve_of(1000, shape).0.growth_bytes() / MB;
        assert_eq!(growth(|ms| ms.min(50)), 0);
        assert_eq!(growth(|ms| if (970..990).contains(&ms) { 200 } else { 5 }), 0);
        assert_eq!(growth(|ms| if ms < 980 { ms / 100 * 10 } else { 1 }), 80);
    }

    #[test]
    fn a_long_life_takes_bounded_room_and_keeps_its_growth() {
        let (curve, points) = curve_of(100_000, |ms| ms);
        assert!(curve.readings.len() <= MAX_READINGS);
        assert!(points.len() < 1000, "{}", points.len());
        let growth_mb = curve.growth_bytes() / MB;
        assert!((93_000..=95_500).contains(&growth_mb), "{growth_mb}");
    }

    #[test]
    fn the_top_of_a_spike_is_drawn() {
        let (_, points) = curve_of(300, |ms| if ms <= 205 { ms } else { 5 });
        assert_eq!(points.iter().map(|point| point.bytes).max(), Some(205 * MB));
    }

    #[test]
    fn only_a_process_that_is_large_or_lasts_is_drawn() {
        assert_eq!(curve_of(100, |ms| ms / 10).1, []);
        assert_eq!(curve_of(300, |_| 5).1, [CurvePoint { ns: 0, bytes: 5 * MB }]);
        assert_eq!(curve_of(2, |ms| 1 + ms * 100).1.len(), 3);
    }
}
