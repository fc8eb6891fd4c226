//! The routes by which programs in other languages send their events.

mod body;
pub(super) mod events;
pub(super) mod otlp;
pub(super) mod socket;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use hyper::StatusCode;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore},
    task::spawn_blocking,
};

use super::Context;
use crate::{
    collector::{Collector, Target},
    import::Pids,
    sources::{otlp::Services, script::JsonFeed},
};

/// A target that only posts is over when it has been silent for this long.
const IDLE: Duration = Duration::from_secs(10 * 60);
const TIDY_INTERVAL: Duration = Duration::from_secs(60);
/// Reading a message takes memory for sorting, so others wait their turn.
const READERS: usize = 2;

type SharedFeed = Arc<Mutex<JsonFeed>>;
type Refusal = (StatusCode, String);

pub(super) struct Ingest {
    pids: Pids,
    /// By target, with when each last posted.
    scripts: Mutex<HashMap<Target, (Instant, SharedFeed)>>,
    services: Mutex<Services>,
    readers: Arc<Semaphore>,
    has_read: Notify,
}

impl Ingest {
    pub fn new(collector: &Collector) -> Self {
        let pids = Pids::default();
        let services = Mutex::new(Services::new(collector.clone(), pids.clone()));
        Self {
            pids,
            scripts: Mutex::default(),
            services,
            readers: Arc::new(Semaphore::new(READERS)),
            has_read: Notify::new(),
        }
    }

    /// Ends the targets that are idle, and those whose tables are full, which then start afresh.
    /// Returns whether any is left.
    fn tidy(&self) -> bool {
        let mut scripts = self.scripts.lock();
        scripts.retain(|_, (heard, feed)| {
            heard.elapsed() < IDLE && feed.try_lock().is_none_or(|feed| !feed.is_full())
        });
        let has_scripts = !scripts.is_empty();
        drop(scripts);
        self.services.lock().end_idle(IDLE) > 0 || has_scripts
    }

    /// Runs `work` off the server's thread.
    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.has_read.notify_one();
        let turn = self.readers.clone().acquire_owned().await;
        // The work goes on if its client hangs up, and keeps its turn.
        let outcome = spawn_blocking(move || {
            let _turn = turn;
            work()
        })
        .await;
        outcome.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
    }
}

/// It never completes, and does not wake while no target posts.
pub(super) async fn end_idle_targets(context: &Arc<Context>) {
    loop {
        context.ingest.has_read.notified().await;
        tokio::time::sleep(TIDY_INTERVAL).await;
        let shared = context.clone();
        if spawn_blocking(move || shared.ingest.tidy()).await.unwrap_or(true) {
            context.ingest.has_read.notify_one();
        }
    }
}

fn bad_request(reason: impl ToString) -> Refusal {
    (StatusCode::BAD_REQUEST, reason.to_string())
}
