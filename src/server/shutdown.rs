//! Ends a server without losing a recording.

use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::context::Context;
use crate::recording::RecordingReport;

/// The time for the last reports to be queued for their listeners.
const REPORT_DELAY: Duration = Duration::from_millis(100);
/// The time for a client to read a file that is held for it.
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// The time for peers to hear that the server is going.
const GOODBYE_TIMEOUT: Duration = Duration::from_millis(250);

/// Finishes the recordings, tells their listeners, and closes every WebSocket.
pub(crate) async fn shut_down(context: &Context) -> Vec<RecordingReport> {
    let recorder = context.recorder.clone();
    let max_timeout = context.options.flush_timeout;
    let finished = tokio::task::spawn_blocking(move || recorder.shut_down(max_timeout));
    let reports = finished.await.unwrap_or_default();
    let deadline = Instant::now() + FETCH_TIMEOUT;
    let mut must_wait = !reports.is_empty();
    while must_wait {
        tokio::time::sleep(REPORT_DELAY).await;
        let has_clients = context.is_shutting_down.receiver_count() > 0;
        must_wait =
            has_clients && context.recorder.holds_any_of(&reports) && Instant::now() < deadline;
    }
    context.is_shutting_down.send_replace(true);
    _ = timeout(GOODBYE_TIMEOUT, context.is_shutting_down.closed()).await;
    reports
}
