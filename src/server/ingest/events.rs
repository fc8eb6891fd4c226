//! `POST /events?target=NAME[&alert=NAME]`.

use std::{collections::hash_map::Entry, sync::Arc, time::Instant};

use hyper::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Refusal, SharedFeed, bad_request, body};
use crate::{
    import::trace_event,
    server::{
        Context,
        http::{self, Request, Response},
    },
    sources::script::{JsonFeed, Orders},
};

pub(in crate::server) async fn post(request: Request, context: Arc<Context>) -> Response {
    let named = target(&request).ok();
    let (status, reply) = match accept(request, &context).await {
        Ok(receipt) => (StatusCode::OK, receipt),
        Err((status, reason)) => {
            named.iter().for_each(|name| context.collector.note_unreadable(Some(name)));
            (status, json!({ "error": reason }))
        }
    };
    http::response(status, http::JSON, format!("{reply}\n"))
}

pub(super) fn target(request: &Request) -> Result<String, Refusal> {
    let name = http::query(request, "target").filter(|name| !name.is_empty());
    name.ok_or_else(|| bad_request("Name the program: /events?target=NAME"))
}

async fn accept(request: Request, context: &Arc<Context>) -> Result<Value, Refusal> {
    let (target, alert) = (target(&request), http::query(&request, "alert"));
    let (body, target, shared) =
        (body::receive(request, &context.quotas.body_bytes).await?, target?, context.clone());
    let read = move || {
        let text = body::unpack(
            trace_event::open(&body[..]).map_err(unreadable)?,
            &shared.quotas.body_bytes,
        )?;
        let feed = feed_of(target, &shared)?;
        let mut feed = feed.lock();
        let mut receipt =
            feed.read(if text.is_empty() { b"[]" } else { &text[..] }).map_err(unreadable)?;
        receipt.recording |= alert.is_some_and(|name| feed.alert(&name));
        Ok(json!(receipt))
    };
    context.ingest.read(read).await
}

fn unreadable(reason: String) -> Refusal {
    bad_request(format!("The body was not used: {reason}"))
}

fn feed_of(target: String, context: &Context) -> Result<SharedFeed, Refusal> {
    let mut scripts = context.ingest.scripts.lock();
    let (heard, feed) = match scripts.entry(target) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(room) => {
            let feed = join(room.key(), None, context)?;
            room.insert((Instant::now(), feed))
        }
    };
    *heard = Instant::now();
    Ok(feed.clone())
}

pub(super) fn join(
    target: &str,
    orders: Option<watch::Sender<Orders>>,
    context: &Context,
) -> Result<SharedFeed, Refusal> {
    let feed = JsonFeed::join(&context.collector, &context.ingest.pids, target, orders);
    Ok(Arc::new(Mutex::new(feed.map_err(|it| (StatusCode::TOO_MANY_REQUESTS, it.to_string()))?)))
}
