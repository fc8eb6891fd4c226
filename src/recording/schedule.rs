//! When a recording's duration and triggers come due.

use std::time::{Duration, Instant};

use super::request::{Action, Plan, Reason, Trigger};

pub(super) struct Schedule {
    plan: Plan,
    started: Instant,
    /// When each trigger fired, while it waits out its delay.
    fired: Vec<Option<Instant>>,
    last_snapshot: Option<Instant>,
    snapshots: u64,
    pub snapshots_skipped: u64,
}

pub(super) struct Due {
    pub action: Action,
    pub reason: Reason,
    /// How much of the past to keep, if not all.
    pub keep: Option<Duration>,
}

impl Schedule {
    pub fn new(plan: Plan, started: Instant) -> Self {
        let fired = vec![None; plan.triggers.len()];
        Self { plan, started, fired, last_snapshot: None, snapshots: 0, snapshots_skipped: 0 }
    }

    /// A trigger that is waiting already is not put off by firing again.
    pub fn fire(&mut self, index: usize, now: Instant) {
        if self.fired[index].is_some() {
            return;
        }
        if self.plan.triggers[index].action == Action::Snapshot {
            let is_too_soon =
                self.last_snapshot.is_some_and(|last| now - last < self.plan.snapshot_interval);
            if is_too_soon || self.snapshots >= self.plan.max_snapshots {
                self.snapshots_skipped += 1;
                return;
            }
            (self.last_snapshot, self.snapshots) = (Some(now), self.snapshots + 1);
        }
        self.fired[index] = Some(now);
    }

    /// Snapshots come before an end that is due at the same time.
    pub fn next_due(&mut self, now: Instant) -> Option<Due> {
        let waiting = self.plan.triggers.iter().zip(&mut self.fired);
        let due =
            waiting.filter(|(trigger, fired)| fired.is_some_and(|at| now - at >= trigger.delay));
        if let Some((trigger, fired)) =
            due.min_by_key(|(trigger, _)| trigger.action == Action::Terminate)
        {
            let (Trigger { action, lookback, .. }, since) = (trigger, now - fired.take()?);
            let keep = lookback.map(|lookback| lookback.saturating_add(since));
            return Some(Due { action: *action, reason: Reason::Trigger(trigger.clone()), keep });
        }
        let is_over = self.plan.duration.is_some_and(|duration| now - self.started >= duration);
        is_over.then_some(Due { action: Action::Terminate, reason: Reason::Duration, keep: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{collector::Condition, formats::json::Flavor};

    const SECOND: Duration = Duration::from_secs(1);

    fn schedule(action: Action, start: Instant) -> Schedule {
        let trigger = Trigger {
            condition: Condition::Crash,
            action,
            delay: 5 * SECOND,
            lookback: Some(10 * SECOND),
        };
        let plan = Plan {
            duration: None,
            triggers: vec![trigger],
            snapshot_interval: 20 * SECOND,
            max_snapshots: 3,
            flavor: Flavor::Standard,
            wants_summary: false,
        };
        Schedule::new(plan, start)
    }

    #[test]
    fn a_trigger_waits_from_its_first_firing() {
        let start = Instant::now();
        let mut schedule = schedule(Action::Terminate, start);
        [0, 4].into_iter().for_each(|second| schedule.fire(0, start + second * SECOND));
        assert!(schedule.next_due(start + 4 * SECOND).is_none());
        assert_eq!(schedule.next_due(start + 5 * SECOND).unwrap().keep, Some(15 * SECOND));
    }

    #[test]
    fn snapshots_are_limited_in_rate_and_number() {
        let start = Instant::now();
        let mut schedule = schedule(Action::Snapshot, start);
        let taken = (0..200).filter(|&second| {
            schedule.fire(0, start + second * SECOND);
            schedule.next_due(start + second * SECOND).is_some()
        });
        assert_eq!(taken.collect::<Vec<_>>(), [5, 25, 45]);
    }
}
