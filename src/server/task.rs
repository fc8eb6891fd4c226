//! Work that goes on beside a connection's commands, and ends with its owner.

use std::time::Duration;

use tokio::{
    task::{self, JoinHandle},
    time,
};

/// A task that stops when this is dropped, and sends nothing after that.
pub(super) struct ScopedTask(JoinHandle<()>);

impl ScopedTask {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(task::spawn(work))
    }

    /// Runs `work` after each `interval`, never twice at once, and never in a burst to catch up.
    pub fn repeat<F: Future<Output = ()> + Send>(
        interval: Duration,
        mut work: impl FnMut() -> F + Send + 'static,
    ) -> Self {
        Self::spawn(async move {
            let mut ticks = time::interval_at(time::Instant::now() + interval, interval);
            ticks.set_missed_tick_behavior(time::MissedTickBehavior::Delay);
            loop {
                ticks.tick().await;
                work().await;
            }
        })
    }

    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl Drop for ScopedTask {
    fn drop(&mut self) {
        self.0.abort();
    }
}
