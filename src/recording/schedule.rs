//! When a recording's duration and triggers come due.

use std::time::Duration;

use foldhash::HashMap;

use super::request::{Reason, RecordingPlan, Trigger, TriggerAction};
use crate::collector::Condition;

/// Its times are on the traces' clock, in nanoseconds.
pub(super) struct Schedule {
    plan: RecordingPlan,
    started_ns: u64,
    /// When each trigger fired, while it waits out its delay or for its turn.
    fired_ns: Vec<Option<u64>>,
    /// When the latest snapshot of each series was taken.
    last_snapshot_ns: HashMap<SnapshotSeries, u64>,
}

/// The snapshots that count against one pair of limits. Crashes and panics have their own, so that no
/// other trigger can put theirs off, or crowd them out.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SnapshotSeries {
    Crashes,
    Panics,
    Others,
}

impl SnapshotSeries {
    pub fn of(trigger: &Trigger) -> Self {
        match trigger.condition {
            Condition::Crash => Self::Crashes,
            Condition::Panic => Self::Panics,
            _ => Self::Others,
        }
    }
}

pub(super) struct Due {
    pub action: TriggerAction,
    pub reason: Reason,
    /// Where the file should begin, if not with all there is.
    pub from_ns: Option<u64>,
}

fn has_passed(duration: Duration, since_ns: u64, now_ns: u64) -> bool {
    Duration::from_nanos(now_ns.saturating_sub(since_ns)) >= duration
}

impl Schedule {
    pub fn new(plan: RecordingPlan, started_ns: u64) -> Self {
        let fired_ns = vec![None; plan.triggers.len()];
        Self { plan, started_ns, fired_ns, last_snapshot_ns: HashMap::default() }
    }

    /// A trigger that is waiting already is not put off by firing again. Its file will have both.
    pub fn fire(&mut self, index: usize, at_ns: u64) {
        if self.plan.triggers[index].action == TriggerAction::Terminate
            || self.plan.max_snapshots > 0
        {
            self.fired_ns[index].get_or_insert(at_ns);
        }
    }

    pub fn next_due(&mut self, now_ns: u64) -> Option<Due> {
        let is_over = self
            .plan
            .duration
            .is_some_and(|duration| has_passed(duration, self.started_ns, now_ns));
        let is_too_soon = |trigger: &Trigger| {
            let last_ns = self.last_snapshot_ns.get(&SnapshotSeries::of(trigger));
            trigger.action == TriggerAction::Snapshot
                && last_ns.is_some_and(|&ns| !has_passed(self.plan.snapshot_interval, ns, now_ns))
        };
        let due = self.first_fired(|trigger, at_ns| {
            has_passed(trigger.delay, at_ns, now_ns) && !is_too_soon(trigger)
        });
        if let Some(index) = due {
            self.last_snapshot_ns.insert(SnapshotSeries::of(&self.plan.triggers[index]), now_ns);
            return self.take(index);
        }
        is_over.then_some(Due {
            action: TriggerAction::Terminate,
            reason: Reason::Duration,
            from_ns: None,
        })
    }

    /// For a recording that is ending, and cannot wait out any delay.
    pub fn next_fired(&mut self) -> Option<Due> {
        self.take(self.first_fired(|_, _| true)?)
    }

    /// Gives a trigger's index. Snapshots come before an end, and take turns.
    fn first_fired(&self, is_due: impl Fn(&Trigger, u64) -> bool) -> Option<usize> {
        let triggers = self.plan.triggers.iter().zip(&self.fired_ns).enumerate();
        let waiting =
            triggers.filter_map(|(index, (trigger, at_ns))| Some((index, trigger, (*at_ns)?)));
        let due = waiting.filter(|&(_, trigger, at_ns)| is_due(trigger, at_ns));
        Some(
            due.min_by_key(|&(_, trigger, at_ns)| {
                (trigger.action == TriggerAction::Terminate, at_ns)
            })?
            .0,
        )
    }

    fn take(&mut self, index: usize) -> Option<Due> {
        let trigger = &self.plan.triggers[index];
        let at = Duration::from_nanos(self.fired_ns[index].take()?);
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

    fn schedule(action: TriggerAction, start: u64) -> Schedule {
        let trigger = Trigger {
            condition: Condition::Crash,
            action,
            delay: Duration::from_secs(5),
            lookback: Some(Duration::from_secs(10)),
        };
        let plan = RecordingPlan {
            duration: None,
            triggers: vec![trigger],
            snapshot_interval: Duration::from_secs(20),
            max_snapshots: 3,
            flavor: Flavor::Standard,
            wants_summary: false,
            holds_copy: false,
            keeps_earlier_file_if_empty: false,
        };
        Schedule::new(plan, start)
    }

    #[test]
    fn a_trigger_waits_from_its_first_firing() {
        let start = 100 * SECOND;
        let mut schedule = schedule(TriggerAction::Terminate, start);
        for second in [0, 4] {
            schedule.fire(0, start + second * SECOND);
        }
        assert!(schedule.next_due(start + 4 * SECOND).is_none());
        assert_eq!(schedule.next_due(start + 5 * SECOND).unwrap().from_ns, Some(90 * SECOND));
    }

    #[test]
    fn a_snapshot_that_comes_too_soon_is_put_off() {
        let start = 100 * SECOND;
        let mut schedule = schedule(TriggerAction::Snapshot, start);
        let taken = (0..200).filter_map(|second| {
            if [0, 7, 9, 100].contains(&second) {
                schedule.fire(0, start + second * SECOND);
            }
            Some((second, schedule.next_due(start + second * SECOND)?.from_ns? / SECOND))
        });
        assert_eq!(taken.collect::<Vec<_>>(), [(5, 90), (25, 97), (105, 190)]);
    }
}
