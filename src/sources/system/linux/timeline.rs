//! Gives a stack to all of a thread's time, whether it ran, waited for a CPU or was blocked.
//!
//! The kernel's switch records say exactly how long each wait was. Its stack is known less well:
//!
//! - A thread that is preempted is taken to be where its last sample was.
//! - A blocked thread's stack is read about every [`LOOK_INTERVAL_NS`], so a long wait has its own. A
//!   short one that was missed borrows that of the last one of about its length that was seen. Waits
//!   of one length are equally likely to be seen, so each place gets its due share of the time.

use std::{collections::BTreeMap, mem};

use super::stack::{PythonStack, SampledStack, TimedStack, WaitReason};
use crate::{model::SampleState, sources::system::SchedulingState};

pub(super) const LOOK_INTERVAL_NS: u64 = 10_000_000;
const MAX_SHORT_WAIT_NS: u64 = 2 * LOOK_INTERVAL_NS;
const MIN_LONG_WAIT_NS: u64 = 50 * LOOK_INTERVAL_NS;

pub(super) struct ThreadTimeline {
    state: SchedulingState,
    since_ns: u64,
    /// When it last woke. Being preempted does not change it.
    awake_since_ns: u64,
    /// The present wait has been reported up to this time.
    reported_until_ns: u64,
    /// Waits that were too short for samples of their own. They are added up until they are not.
    unreported_preempted_ns: u64,
    unreported_blocked_ns: u64,
    last_running: Option<SampledStack>,
    running_python: Option<PythonStack>,
    is_python: bool,
    present_wait: SampledStack,
    /// By their class of length.
    last_short_waits: BTreeMap<u32, SampledStack>,
}

impl ThreadTimeline {
    pub fn new(state: SchedulingState, ns: u64) -> Self {
        Self {
            state,
            since_ns: ns,
            awake_since_ns: ns,
            reported_until_ns: ns,
            unreported_preempted_ns: 0,
            unreported_blocked_ns: 0,
            last_running: None,
            running_python: None,
            is_python: false,
            present_wait: SampledStack::default(),
            last_short_waits: BTreeMap::new(),
        }
    }

    /// When it was blocked, if it is and its stack has not been read.
    pub fn unseen_wait_start_ns(&self) -> Option<u64> {
        (self.state == SchedulingState::Asleep && self.present_wait.wait.is_none())
            .then_some(self.since_ns)
    }

    /// Whether it has not run since then, so that a stack that was read meanwhile is this wait's.
    pub fn has_been_blocked_since(&self, ns: u64) -> bool {
        self.state == SchedulingState::Asleep && self.since_ns <= ns
    }

    pub fn see_wait(&mut self, stack: SampledStack) {
        self.present_wait = SampledStack { python: self.present_wait.python.take(), ..stack };
    }

    /// Python's stack is read less often than the kernel samples, and holds until it is read again.
    pub fn see_python(&mut self, stack: PythonStack, since_ns: u64) {
        self.is_python = true;
        if self.has_been_blocked_since(since_ns) {
            self.present_wait.python = Some(stack);
        } else if self.state != SchedulingState::Asleep && self.awake_since_ns <= since_ns {
            if let Some(last_running) = &mut self.last_running {
                last_running.python = Some(stack.clone());
            }
            self.running_python = Some(stack);
        }
    }

    pub fn running_python(&self) -> Option<&PythonStack> {
        self.running_python.as_ref()
    }

    /// For when its stacks so far say nothing of those to come.
    pub fn forget_stacks(&mut self) {
        self.last_running = None;
        self.running_python = None;
        self.is_python = false;
        self.last_short_waits.clear();
    }

    /// Completes the stack of a sample that the kernel took.
    pub fn see_running(&mut self, stack: SampledStack) -> SampledStack {
        self.last_running
            .insert(SampledStack { python: self.running_python.clone(), ..stack })
            .clone()
    }

    /// Gives the sample for the wait that this ends, if any. Short waits add up to `least_ns` first.
    pub fn switch(&mut self, state: SchedulingState, ns: u64, least_ns: u64) -> Option<TimedStack> {
        if state == self.state {
            return None;
        }
        let sample = self.report_until(ns, least_ns);
        if self.state == SchedulingState::Asleep {
            self.awake_since_ns = ns;
        }
        self.state = state;
        self.since_ns = ns;
        if self.present_wait.wait.is_some() || self.present_wait.python.is_some() {
            self.present_wait = SampledStack::default();
        }
        sample
    }

    /// Gives a sample for the present wait so far, if that is so long that a snapshot would miss it.
    pub fn report_long_wait(&mut self, ns: u64) -> Option<TimedStack> {
        let is_long = ns.saturating_sub(self.since_ns) >= MIN_LONG_WAIT_NS;
        is_long.then(|| self.report_until(ns, 1))?
    }

    pub fn report_until(&mut self, ns: u64, least_ns: u64) -> Option<TimedStack> {
        let start_ns = self.reported_until_ns;
        self.reported_until_ns = ns.max(start_ns);
        let own_ns = self.reported_until_ns - start_ns;
        let is_short = ns.saturating_sub(self.since_ns) < MAX_SHORT_WAIT_NS;
        let (state, unreported_ns, stack) = match self.state {
            SchedulingState::Running => return None,
            SchedulingState::Preempted => (
                SampleState::Preempted,
                &mut self.unreported_preempted_ns,
                self.last_running.as_ref(),
            ),
            SchedulingState::Asleep => {
                let seen = &self.present_wait;
                let class = class_of_length(own_ns);
                if is_short && seen.wait.is_some() && seen.python.is_some() == self.is_python {
                    self.last_short_waits.insert(class, seen.clone());
                }
                let nearest =
                    self.last_short_waits.iter().min_by_key(|(other, _)| other.abs_diff(class));
                let borrowed = if is_short { nearest.map(|(_, stack)| stack) } else { None };
                (SampleState::Waiting, &mut self.unreported_blocked_ns, borrowed.or(Some(seen)))
            }
        };
        let duration_ns = if own_ns >= least_ns || !is_short {
            own_ns
        } else {
            *unreported_ns += own_ns;
            (*unreported_ns >= least_ns).then(|| mem::take(unreported_ns))?
        };
        if duration_ns == 0 {
            return None;
        }
        let mut stack = stack?.clone();
        if state == SampleState::Waiting {
            stack.wait.get_or_insert(WaitReason::Unknown);
        }
        Some(TimedStack { start_ns, duration_ns, state, stack })
    }
}

/// The lengths in one class differ by less than a factor of the square root of two.
fn class_of_length(ns: u64) -> u32 {
    ns.saturating_mul(ns).max(1).ilog2()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// Blocks the thread, and gives the sample for that. The stack is read if there is a `wait`.
    fn block(
        timeline: &mut ThreadTimeline,
        start_ms: u64,
        ms: u64,
        wait: Option<WaitReason>,
    ) -> Option<(u64, &'static str)> {
        assert!(timeline.switch(SchedulingState::Asleep, start_ms * MS, 2 * MS).is_none());
        if wait.is_some() {
            timeline.see_wait(SampledStack { wait, ..SampledStack::default() });
        }
        let sample = timeline.switch(SchedulingState::Running, (start_ms + ms) * MS, 2 * MS)?;
        Some((sample.duration_ns / MS, sample.stack.wait?.frame_name()))
    }

    #[test]
    fn a_missed_wait_borrows_from_a_short_one_of_its_length_and_only_if_it_is_short() {
        let mut timeline = ThreadTimeline::new(SchedulingState::Running, 0);
        let mut block = |start_ms, ms, wait| block(&mut timeline, start_ms, ms, wait);
        assert_eq!(block(0, 3, None), Some((3, "(waiting)")));
        assert_eq!(block(10, 3, Some(WaitReason::Lock)), Some((3, "(waiting: lock)")));
        assert_eq!(block(20, 50, Some(WaitReason::Sleep)), Some((50, "(waiting: sleep)")));
        assert_eq!(block(80, 4, None), Some((4, "(waiting: lock)")));
        assert_eq!(block(90, 50, None), Some((50, "(waiting)")));
        assert_eq!(block(150, 1, None), None);
        assert_eq!(block(160, 1, None), Some((2, "(waiting: lock)")));
        assert_eq!(block(170, 9, Some(WaitReason::Io)), Some((9, "(waiting: I/O)")));
        assert_eq!(block(180, 3, None), Some((3, "(waiting: lock)")));
    }
}
