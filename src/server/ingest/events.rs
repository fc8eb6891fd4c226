//! `POST /events?target=NAME[&alert=NAME]`.

use std::{collections::hash_map::Entry, io, sync::Arc, time::Instant};

use hyper::StatusCode;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use super::{
    body,
    state::{HttpRefusal, SharedFeed, bad_request},
};
use crate::{
    bounded::Quota,
    collector::Target,
    import::{Bytes, ReadError, trace_event},
    server::{
        Context,
        http::{self, Request, Response},
        incoming::IncomingMessage,
    },
    sources::json_feed::{JsonFeed, JsonOrders, Receipt},
};

pub(in crate::server) async fn post(request: Request, context: Arc<Context>) -> Response {
    let named = target(&request).ok();
    let (status, reply) = match accept(request, &context).await {
        Ok(receipt) => (StatusCode::OK, json!(receipt)),
        Err((status, reason)) => {
            if let Some(name) = named {
                context.collector.note_unreadable(Some(&name), 1);
            }
            (status, json!({ "error": reason }))
        }
    };
    http::response(status, http::JSON, format!("{reply}\n"))
}

pub(super) fn target(request: &Request) -> Result<String, HttpRefusal> {
    let name = http::query(request, "target").filter(|name| !name.is_empty());
    name.ok_or_else(|| bad_request("Name the program: /events?target=NAME"))
}

async fn accept(request: Request, context: &Arc<Context>) -> Result<Receipt, HttpRefusal> {
    let target = target(&request);
    let alert = http::query(&request, "alert");
    let peer = request.extensions().get().copied();
    let message = body::receive(request, &context.quotas.bodies).await?;
    let target = target?;
    let shared = context.clone();
    let read = move |message: IncomingMessage| {
        shared.note_post(peer);
        let text = open(&message.bytes, &shared.quotas.bodies.max_bytes)?;
        let feed = feed_of(target, &shared)?;
        let mut feed = feed.lock();
        let mut receipt = feed.read(text).map_err(unreadable)?;
        receipt.recording |= alert.is_some_and(|name| feed.alert(&name));
        Ok(receipt)
    };
    context.ingest.read(message, read).await
}

/// Gives a message's text as a stream. A first pass checks all of it, so that a message which is
/// refused adds no events, and its text never has to be in memory.
pub(super) fn open<'a>(message: &'a [u8], max_bytes: &Quota) -> Result<Bytes<'a>, HttpRefusal> {
    let text = || trace_event::open(message).map_err(unreadable);
    let len = body::unpack(text()?, &mut io::sink(), max_bytes)?;
    if len == 0 { Ok(Box::new(&b"[]"[..])) } else { text() }
}

pub(super) fn unreadable(reason: ReadError) -> HttpRefusal {
    bad_request(format!("The body was not used: {reason}"))
}

fn feed_of(target: String, context: &Context) -> Result<SharedFeed, HttpRefusal> {
    let mut json_feeds = context.ingest.json_feeds.lock();
    let (heard, feed) = match json_feeds.entry(Target::program(&target)) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(room) => room.insert((Instant::now(), join(&target, None, context)?)),
    };
    *heard = Instant::now();
    Ok(feed.clone())
}

pub(super) fn join(
    target: &str,
    orders: Option<watch::Sender<JsonOrders>>,
    context: &Context,
) -> Result<SharedFeed, HttpRefusal> {
    let feed = JsonFeed::join(&context.collector, &context.ingest.pids, target, orders)
        .map_err(|exceeded| (StatusCode::TOO_MANY_REQUESTS, exceeded.to_string()))?;
    Ok(Arc::new(Mutex::new(feed)))
}
