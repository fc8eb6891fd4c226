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
use tokio::sync::{Notify, Semaphore};

use crate::{
    collector::Collector,
    import::Pids,
    sources::{otlp::Services, script::JsonFeed},
};

/// A target that only posts is over when it has been silent for this long.
const IDLE: Duration = Duration::from_secs(10 * 60);
const TIDY_INTERVAL: Duration = Duration::from_secs(60);
/// Reading takes several times a body's size, so others wait their turn.
const READERS: usize = 2;

type SharedFeed = Arc<Mutex<JsonFeed>>;
type Refusal = (StatusCode, String);

pub(super) struct Ingest {
    pids: Pids,
    /// By target, with when each last posted.
    scripts: Mutex<HashMap<String, (Instant, SharedFeed)>>,
    services: Mutex<Services>,
    readers: Semaphore,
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
            readers: Semaphore::new(READERS),
            has_read: Notify::new(),
        }
    }

    /// It never completes, and does not wake while there is no such target.
    pub async fn end_idle_targets(&self) {
        let is_sound =
            |feed: &Mutex<JsonFeed>| feed.try_lock().is_none_or(|it| !it.has_too_many_names());
        loop {
            self.has_read.notified().await;
            tokio::time::sleep(TIDY_INTERVAL).await;
            let mut scripts = self.scripts.lock();
            scripts.retain(|_, (heard, feed)| heard.elapsed() < IDLE && is_sound(feed));
            if self.services.try_lock().is_none_or(|mut it| it.end_idle(IDLE) > 0)
                || !scripts.is_empty()
            {
                self.has_read.notify_one();
            }
        }
    }

    /// Runs `work` off the server's thread.
    async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.has_read.notify_one();
        let _turn = self.readers.acquire().await;
        let outcome = tokio::task::spawn_blocking(work).await;
        outcome.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
    }
}

fn bad_request(reason: impl ToString) -> Refusal {
    (StatusCode::BAD_REQUEST, reason.to_string())
}
