//! The WebSocket at `/events?target=NAME`, for programs that want to be told when to record.

use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_tungstenite::tungstenite::{Bytes, Message};

use super::{Refusal, bad_request, body, events};
use crate::{
    server::{
        Context,
        http::{self, Request, Response, Socket},
    },
    sources::trace_event::{self, JsonFeed, Orders},
};

#[derive(Deserialize)]
struct Flushed {
    flushed: u64,
}

pub(in crate::server) fn upgrade(request: Request, context: Arc<Context>) -> Response {
    match events::target(&request) {
        Ok(target) => http::upgrade(request, |socket| serve(socket, target, context)),
        Err((status, reason)) => http::text(status, reason),
    }
}

async fn serve(mut socket: Socket, target: String, context: Arc<Context>) {
    let (sender, mut orders) = watch::channel(Orders::default());
    let feed = JsonFeed::join(&context.collector, &context.ingest.pids, &target, Some(sender));
    let (feed, mut told) = (Arc::new(Mutex::new(feed)), Orders::default());
    loop {
        let replies = tokio::select! {
            Ok(()) = orders.changed() => commands(&mut told, orders.borrow_and_update().clone()),
            message = socket.next() => match message {
                Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                    let feed = feed.clone();
                    let outcome = context.ingest.read(move || receive(message.into_data(), &mut feed.lock()));
                    Vec::from_iter(outcome.await.unwrap_or_else(|(_, reason)| Some(json!({ "error": reason }))))
                }
                Some(Ok(_)) => Vec::new(),
                Some(Err(error)) => {
                    let reply = json!({ "error": error.to_string() });
                    return drop(socket.send(reply.to_string().into()).await);
                }
                None => return,
            },
        };
        for reply in replies {
            // What it sent before it went is still to be read.
            _ = socket.send(reply.to_string().into()).await;
        }
    }
}

fn commands(told: &mut Orders, orders: Orders) -> Vec<Value> {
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

/// It is answered only if something was wrong with it.
fn receive(message: Bytes, feed: &mut JsonFeed) -> Result<Option<Value>, Refusal> {
    if message.starts_with(b"{")
        && let Ok(Flushed { flushed }) = serde_json::from_slice(&message)
    {
        feed.note_flushed(flushed);
        return Ok(None);
    }
    let text = body::unpack(trace_event::open(&message[..]).map_err(bad_request)?)?;
    let receipt = feed.read(&text[..]).map_err(bad_request)?;
    Ok((!receipt.tally.warnings.is_empty()).then(|| json!(receipt)))
}
