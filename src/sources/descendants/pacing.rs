//! Spaces out a thread's looks, where there are so many processes or sockets that each is costly.

use std::{mem, thread, time::Duration};

use crate::os::clock::thread_cpu_time;

pub(super) struct Pacing {
    max_cpu_share: f64,
    rested_at_cpu_time: Duration,
    last_cost: Duration,
}

impl Pacing {
    /// It is for the calling thread, which is to use at most this share of a core.
    pub fn new(max_cpu_share: f64) -> Self {
        Self { max_cpu_share, rested_at_cpu_time: thread_cpu_time(), last_cost: Duration::ZERO }
    }

    pub fn rest(&mut self, least: Duration) {
        let cost = thread_cpu_time().saturating_sub(self.rested_at_cpu_time);
        // One costly look, as the first always is, must not put off the next.
        let usual_cost = cost.min(mem::replace(&mut self.last_cost, cost));
        thread::sleep(least.max(usual_cost.div_f64(self.max_cpu_share)));
        self.rested_at_cpu_time = thread_cpu_time();
    }
}
