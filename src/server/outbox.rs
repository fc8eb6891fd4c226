//! The queue of messages to one client, and the tasks that feed it.

use std::time::Duration;

use futures_util::{Sink, SinkExt};
use tokio::{
    sync::mpsc,
    task::{self, JoinHandle},
    time,
};
use tokio_tungstenite::tungstenite::Message;

/// Short, so that a client which stops reading holds up its own senders and little memory.
const CAPACITY: usize = 4;

#[derive(Clone)]
pub(super) struct Outbox(mpsc::Sender<String>);

impl Outbox {
    /// The future writes to `socket`, and closes it once every copy of the outbox has gone.
    pub fn new(mut socket: impl Sink<Message> + Unpin) -> (Self, impl Future<Output = ()>) {
        let (sender, mut receiver) = mpsc::channel::<String>(CAPACITY);
        let writer = async move {
            while let Some(text) = receiver.recv().await {
                let fed = socket.feed(Message::text(text)).await;
                if fed.is_err() || receiver.is_empty() && socket.flush().await.is_err() {
                    return;
                }
            }
            _ = socket.close().await;
        };
        (Self(sender), writer)
    }

    /// If the client has gone, its connection is about to be dropped with all that sends here.
    pub async fn send(&self, message: String) {
        _ = self.0.send(message).await;
    }
}

/// A task that stops when this is dropped, and sends nothing after that.
pub(super) struct Task(JoinHandle<()>);

impl Task {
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

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
