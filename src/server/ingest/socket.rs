//! The WebSocket at `/events?target=NAME`, for programs that want to be told when to record.

use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_tungstenite::tungstenite::{Bytes, Error, Message};

use super::{Refusal, SharedFeed, bad_request, body, events};
use crate::{
    bounded::Quota,
    import::trace_event,
    server::{
        Context,
        http::{self, Request, Response, Socket},
    },
    sources::script::{JsonFeed, Orders},
};

#[derive(Deserialize)]
struct Flushed {
    flushed: u64,
}

pub(in crate::server) fn upgrade(request: Request, context: Arc<Context>) -> Response {
    let (sender, orders) = watch::channel(Orders::default());
    match events::target(&request).and_then(|target| events::join(&target, Some(sender), &context))
    {
        Ok(feed) => http::upgrade(request, context.quotas.body_bytes.max(), |socket| {
            serve(socket, feed, orders, context)
        }),
        Err((status, reason)) => http::text(status, reason),
    }
}

async fn serve(
    mut socket: Socket,
    feed: SharedFeed,
    mut orders: watch::Receiver<Orders>,
    context: Arc<Context>,
) {
    let mut told = Orders::default();
    loop {
        let replies = tokio::select! {
            Ok(()) = orders.changed() => commands(&mut told, orders.borrow_and_update().clone()),
            message = socket.next() => match message {
                Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                    let (feed, max_bytes) = (feed.clone(), context.quotas.body_bytes.clone());
                    let read = move || {
                        let mut feed = feed.lock();
                        receive(message.into_data(), &mut feed, &max_bytes).inspect_err(|_| feed.reject())
                    };
                    let reply = context.ingest.read(read).await;
                    Vec::from_iter(reply.unwrap_or_else(|refusal| Some(error(refusal))))
                }
                Some(Ok(_)) => Vec::new(),
                Some(Err(Error::Capacity(_))) => {
                    let reply = error(body::too_large(&context.quotas.body_bytes));
                    return drop(socket.send(reply.to_string().into()).await);
                }
                Some(Err(_)) | None => return,
            },
        };
        for reply in replies {
            // What it sent before it went is still to be read.
            _ = socket.send(reply.to_string().into()).await;
        }
    }
}

fn error((_, reason): Refusal) -> Value {
    json!({ "error": reason })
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
fn receive(
    message: Bytes,
    feed: &mut JsonFeed,
    max_bytes: &Quota,
) -> Result<Option<Value>, Refusal> {
    if message.starts_with(b"{")
        && let Ok(Flushed { flushed }) = serde_json::from_slice(&message)
    {
        feed.note_flushed(flushed);
        return Ok(None);
    }
    let text = body::unpack(trace_event::open(&message[..]).map_err(bad_request)?, max_bytes)?;
    let receipt = feed.read(&text[..]).map_err(bad_request)?;
    Ok((!receipt.tally.warnings.is_empty()).then(|| json!(receipt)))
}
