//! The WebSocket at `/events?target=NAME`, for programs that want to be told when to record.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    events,
    state::{HttpRefusal, SharedFeed},
};
use crate::{
    bounded::{DroppedInBackground, Quota},
    server::{
        Context, Peer,
        http::{self, Request, Response},
        incoming::IncomingMessage,
        websocket::{Outbox, SocketInbox},
    },
    sources::json_feed::{JsonFeed, JsonOrders},
};

#[derive(Deserialize)]
struct Flushed {
    flushed: u64,
}

pub(in crate::server) fn upgrade(request: Request, context: Arc<Context>) -> Response {
    let (sender, orders) = watch::channel(JsonOrders::default());
    let joined = events::target(&request).and_then(|name| {
        let feed = events::join(&name, Some(sender), &context)?;
        Ok(SocketProducer {
            name,
            feed: DroppedInBackground::new(feed),
            orders,
            peer: request.extensions().get().copied(),
            context: context.clone(),
        })
    });
    match joined {
        Ok(producer) => {
            let shutdown = context.is_shutting_down.subscribe();
            http::upgrade(request, shutdown, context.quotas.bodies.clone(), |inbox, outbox| {
                producer.serve(inbox, outbox)
            })
        }
        Err((status, reason)) => http::text(status, reason),
    }
}

struct SocketProducer {
    name: String,
    feed: DroppedInBackground<SharedFeed>,
    orders: watch::Receiver<JsonOrders>,
    peer: Option<Peer>,
    context: Arc<Context>,
}

impl SocketProducer {
    async fn serve(mut self, mut inbox: SocketInbox, outbox: Outbox) {
        let mut told = JsonOrders::default();
        loop {
            let replies = tokio::select! {
                Ok(()) = self.orders.changed() => {
                    commands(&mut told, self.orders.borrow_and_update().clone())
                }
                message = inbox.recv() => match message {
                    Some(Ok(received)) => self.read(received.message).await.into_iter().collect(),
                    Some(Err(fault)) => {
                        self.context.collector.note_unreadable(Some(&self.name), 1);
                        vec![json!({ "error": fault.to_string() })]
                    }
                    None => return,
                },
            };
            for reply in replies {
                outbox.send(reply.to_string()).await;
            }
        }
    }

    /// A message is answered only if something was wrong with it.
    async fn read(&self, message: IncomingMessage) -> Option<Value> {
        let feed = self.feed.get().clone();
        let (peer, context) = (self.peer, self.context.clone());
        let read = move |message: IncomingMessage| {
            context.note_post(peer);
            let max_bytes = &context.quotas.bodies.max_bytes;
            let mut feed = feed.lock();
            receive(&message.bytes, &mut feed, max_bytes).inspect_err(|_| feed.reject())
        };
        let reply = self.context.ingest.read(message, read).await;
        reply.unwrap_or_else(|(_, reason)| Some(json!({ "error": reason })))
    }
}

fn commands(told: &mut JsonOrders, orders: JsonOrders) -> Vec<Value> {
    let change = (orders.categories != told.categories).then(|| match &orders.categories {
        Some(it) => {
            json!({ "command": "start", "categories": it.included, "excluded": it.excluded })
        }
        None => json!({ "command": "stop" }),
    });
    let flush =
        (orders.flush != told.flush).then(|| json!({ "command": "flush", "id": orders.flush }));
    *told = orders;
    change.into_iter().chain(flush).collect()
}

fn receive(
    message: &[u8],
    feed: &mut JsonFeed,
    max_bytes: &Quota,
) -> Result<Option<Value>, HttpRefusal> {
    if message.starts_with(b"{")
        && let Ok(Flushed { flushed }) = serde_json::from_slice(message)
    {
        feed.note_flushed(flushed);
        return Ok(None);
    }
    let receipt = feed.read(events::open(message, max_bytes)?).map_err(events::unreadable)?;
    Ok((!receipt.tally.warnings.is_empty()).then(|| json!(receipt)))
}
