//! What the routes keep between requests, and the workers that read their messages.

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

use crate::{
    collector::{Collector, Target},
    import::Pids,
    server::incoming::IncomingMessage,
    sources::{json_feed::JsonFeed, otlp::Services},
};

/// A target that only posts is over when it has been silent for this long.
const IDLE: Duration = Duration::from_secs(10 * 60);
/// How many messages of each size are read at a time, since reading takes memory for sorting.
const READERS: usize = 2;

pub(super) type SharedFeed = Arc<Mutex<JsonFeed>>;
pub(super) type HttpRefusal = (StatusCode, String);

/// What is kept between the requests of programs that post: a feed for each target of JSON, and one table
/// for all of OTLP's services. A request is not a process, so nothing tells when such a target has ended,
/// and it is dropped once it has been idle. The server's thread leaves all reading to a few workers.
pub(in crate::server) struct Ingest {
    pub pids: Pids,
    /// By target, with when each last posted.
    pub(super) json_feeds: Mutex<HashMap<Target, (Instant, SharedFeed)>>,
    pub(super) services: Mutex<Services>,
    large_readers: Arc<Semaphore>,
    /// A WebSocket's messages are read one after another. If each small one waited for others'
    /// large ones, the socket would fall ever further behind, and miss its flushes.
    small_readers: Arc<Semaphore>,
    pub(super) has_read: Notify,
}

impl Ingest {
    pub fn new(collector: &Collector) -> Self {
        let pids = Pids::default();
        let services = Mutex::new(Services::new(collector.clone(), pids.clone()));
        Self {
            pids,
            json_feeds: Mutex::default(),
            services,
            large_readers: Arc::new(Semaphore::new(READERS)),
            small_readers: Arc::new(Semaphore::new(READERS)),
            has_read: Notify::new(),
        }
    }

    /// Ends every target that only posts, as if it had been idle for long.
    #[cfg(feature = "cli")]
    pub fn end_posting_targets(&self) {
        self.json_feeds.lock().clear();
        self.services.lock().end_idle(Duration::ZERO);
    }

    /// Ends the targets that are idle, and those whose tables are full, which then start afresh.
    /// Returns whether any is left.
    pub(super) fn tidy(&self) -> bool {
        let mut json_feeds = self.json_feeds.lock();
        json_feeds.retain(|_, (heard, feed)| {
            heard.elapsed() < IDLE && feed.try_lock().is_none_or(|feed| !feed.is_full())
        });
        let has_feeds = !json_feeds.is_empty();
        drop(json_feeds);
        self.services.lock().end_idle(IDLE) > 0 || has_feeds
    }

    /// Runs `work` on the message when it is its turn, off the server's thread.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        message: IncomingMessage,
        work: impl FnOnce(IncomingMessage) -> Result<T, HttpRefusal> + Send + 'static,
    ) -> Result<T, HttpRefusal> {
        self.has_read.notify_one();
        let readers = if message.is_large() { &self.large_readers } else { &self.small_readers };
        let turn = readers.clone().acquire_owned().await;
        // The work goes on if its client hangs up, and keeps its turn.
        let outcome = spawn_blocking(move || {
            let _turn = turn;
            work(message)
        })
        .await;
        outcome.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
    }
}

pub(super) fn bad_request(reason: impl ToString) -> HttpRefusal {
    (StatusCode::BAD_REQUEST, reason.to_string())
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::{
        bounded::Quota,
        server::incoming::{MessageCharge, MessageLimits, MessageMemory, SMALL_MESSAGE_BYTES},
    };

    fn message(len: usize) -> IncomingMessage {
        let memory = MessageMemory::new(len);
        let limits = MessageLimits { memory, max_bytes: Quota::default(), expansion: 1 };
        IncomingMessage::new(vec![0; len], MessageCharge::new(&limits))
    }

    #[tokio::test]
    async fn a_small_message_does_not_wait_for_large_ones() {
        let ingest = Ingest::new(&Collector::default());
        let large_turns = ingest.large_readers.acquire_many(READERS as u32).await.unwrap();
        let len = |message: IncomingMessage| Ok(message.bytes.len());

        let mut large = Box::pin(ingest.read(message(SMALL_MESSAGE_BYTES + 1), len));
        assert!((&mut large).now_or_never().is_none());
        assert_eq!(ingest.read(message(1), len).await, Ok(1));

        drop(large_turns);
        assert_eq!(large.await, Ok(SMALL_MESSAGE_BYTES + 1));
    }
}
