//! When a recording's duration and triggers come due.

use std::time::Duration;

use super::request::{Action, Plan, Reason, Trigger};
use crate::collector::Condition;

/// Its times are on the traces' clock, in nanoseconds.
pub(super) struct Schedule {
    plan: Plan,
    started_ns: u64,
    /// When each trigger fired, while it waits out its delay.
    fired_ns: Vec<Option<u64>>,
    /// Crashes and panics are limited apart, so that no other trigger can use up their snapshots.
    crash_snapshots: Snapshots,
    panic_snapshots: Snapshots,
    other_snapshots: Snapshots,
    pub snapshots_skipped: u64,
}

/// The snapshots that count against one pair of limits.
#[derive(Default)]
struct Snapshots {
    count: u64,
    last_ns: Option<u64>,
}

impl Snapshots {
    /// Counts one more if the plan allows it. Returns whether it does.
    fn try_add(&mut self, plan: &Plan, at_ns: u64) -> bool {
        let is_too_soon =
            self.last_ns.is_some_and(|last_ns| !has_passed(plan.snapshot_interval, last_ns, at_ns));
        let is_allowed = !is_too_soon && self.count < plan.max_snapshots;
        if is_allowed {
            self.count += 1;
            self.last_ns = Some(at_ns);
        }
        is_allowed
    }
}

pub(super) struct Due {
    pub action: Action,
    pub reason: Reason,
    /// Where the file should begin, if not with all there is.
    pub from_ns: Option<u64>,
}

fn has_passed(duration: Duration, since_ns: u64, now_ns: u64) -> bool {
    Duration::from_nanos(now_ns.saturating_sub(since_ns)) >= duration
}

impl Schedule {
    pub fn new(plan: Plan, started_ns: u64) -> Self {
        let fired_ns = vec![None; plan.triggers.len()];
        Self {
            plan,
            started_ns,
            fired_ns,
            crash_snapshots: Snapshots::default(),
            panic_snapshots: Snapshots::default(),
            other_snapshots: Snapshots::default(),
            snapshots_skipped: 0,
        }
    }

    /// A trigger that is waiting already is not put off by firing again.
    pub fn fire(&mut self, index: usize, at_ns: u64) {
        if self.fired_ns[index].is_some() {
            return;
        }
        let trigger = &self.plan.triggers[index];
        let snapshots = match trigger.condition {
            Condition::Crash => &mut self.crash_snapshots,
            Condition::Panic => &mut self.panic_snapshots,
            _ => &mut self.other_snapshots,
        };
        if trigger.action == Action::Snapshot && !snapshots.try_add(&self.plan, at_ns) {
            self.snapshots_skipped += 1;
            return;
        }
        self.fired_ns[index] = Some(at_ns);
    }

    pub fn next_due(&mut self, now_ns: u64) -> Option<Due> {
        let is_over = self
            .plan
            .duration
            .is_some_and(|duration| has_passed(duration, self.started_ns, now_ns));
        let due = self.take_fired(|trigger, at_ns| has_passed(trigger.delay, at_ns, now_ns));
        due.or(is_over.then_some(Due {
            action: Action::Terminate,
            reason: Reason::Duration,
            from_ns: None,
        }))
    }

    /// For a recording that is ending, and cannot wait out any delay.
    pub fn next_fired(&mut self) -> Option<Due> {
        self.take_fired(|_, _| true)
    }

    /// Snapshots come before an end.
    fn take_fired(&mut self, is_due: impl Fn(&Trigger, u64) -> bool) -> Option<Due> {
        let waiting = self.plan.triggers.iter().zip(&mut self.fired_ns);
        let due =
            waiting.filter(|(trigger, fired)| fired.is_some_and(|at_ns| is_due(trigger, at_ns)));
        let (trigger, fired) =
            due.min_by_key(|(trigger, _)| trigger.action == Action::Terminate)?;
        let at = Duration::from_nanos(fired.take()?);
        let from_ns =
            trigger.lookback.map(|lookback| at.saturating_sub(lookback).as_nanos() as u64);
        Some(Due { action: trigger.action, reason: Reason::Trigger(trigger.clone()), from_ns })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::json::Flavor;

    const SECOND: u64 = 1_000_000_000;

    fn schedule(action: Action, start: u64) -> Schedule {
        let trigger = Trigger {
            condition: Condition::Crash,
            action,
            delay: Duration::from_secs(5),
            lookback: Some(Duration::from_secs(10)),
        };
        let plan = Plan {
            duration: None,
            triggers: vec![trigger],
            snapshot_interval: Duration::from_secs(20),
            max_snapshots: 3,
            flavor: Flavor::Standard,
            wants_summary: false,
            keeps_earlier_file_if_empty: false,
        };
        Schedule::new(plan, start)
    }

    #[test]
    fn a_trigger_waits_from_its_first_firing() {
        let start = 100 * SECOND;
        let mut schedule = schedule(Action::Terminate, start);
        for second in [0, 4] {
            schedule.fire(0, start + second * SECOND);
        }
        assert!(schedule.next_due(start + 4 * SECOND).is_none());
        assert_eq!(schedule.next_due(start + 5 * SECOND).unwrap().from_ns, Some(90 * SECOND));
    }

    #[test]
    fn snapshots_are_limited_in_rate_and_number() {
        let start = 100 * SECOND;
        let mut schedule = schedule(Action::Snapshot, start);
        let taken = (0..200).filter(|&second| {
            schedule.fire(0, start + second * SECOND);
            schedule.next_due(start + second * SECOND).is_some()
        });
        assert_eq!(taken.collect::<Vec<_>>(), [5, 25, 45]);
    }
}
