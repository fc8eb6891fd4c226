//! One thread that is being followed, and the way out for its samples.

use std::sync::Arc;

use super::{names::Work, stack::TimedStack, timeline::ThreadTimeline};
use crate::model::{SampleState, Thread};

/// A thread of a Python process may never run any Python.
const MAX_HELD_SAMPLES: usize = 100;

pub(super) struct FollowedThread {
    pub thread: Arc<Thread>,
    pub timeline: ThreadTimeline,
    /// A thread's first samples come before its Python stack has been read, and wait for that.
    held: Vec<TimedStack>,
}

impl FollowedThread {
    pub fn new(thread: Arc<Thread>, timeline: ThreadTimeline) -> Self {
        Self { thread, timeline, held: Vec::new() }
    }

    pub fn emit(&mut self, sample: TimedStack, expects_python: bool, work: &mut Vec<Work>) {
        let is_running = sample.state == SampleState::Running;
        let must_wait = expects_python
            && self.timeline.running_python().is_none()
            && (is_running || !self.held.is_empty());
        self.held.push(sample);
        if !must_wait || self.held.len() == MAX_HELD_SAMPLES {
            self.release(work);
        }
    }

    pub fn held_count(&self) -> usize {
        self.held.iter().filter(|sample| sample.state == SampleState::Running).count()
    }

    pub fn release(&mut self, work: &mut Vec<Work>) {
        for mut sample in self.held.drain(..) {
            if sample.state != SampleState::Waiting && sample.stack.python.is_none() {
                sample.stack.python = self.timeline.running_python().cloned();
            }
            work.push(Work::Sample(self.thread.clone(), sample));
        }
    }
}
