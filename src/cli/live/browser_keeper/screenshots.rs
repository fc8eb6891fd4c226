//! Takes pictures of every page as it changes. A trace of the whole browser has none, whatever its categories are.

use std::{sync::Arc, time::UNIX_EPOCH};

use serde_json::json;
use tokio::sync::broadcast::error::RecvError;

use super::session::KeeperSession;
use crate::{event::clock, sources::browsers::reports::KeeperReport};

/// As in the panel's own recordings.
const MAX_PIXELS: u32 = 500;
const JPEG_QUALITY: u32 = 50;

pub(super) async fn take(session: Arc<KeeperSession>, report: impl Fn(&KeeperReport)) {
    let mut events = session.events();
    let pages = json!({ "autoAttach": true, "waitForDebuggerOnStart": false, "flatten": true, "filter": [{ "type": "page" }] });
    _ = session.call("Target.setAutoAttach", pages).await;
    loop {
        let event = match events.recv().await {
            Ok(event) => event,
            Err(RecvError::Lagged(_)) => continue,
            Err(RecvError::Closed) => return,
        };
        let params = &event.params;
        if event.method == "Target.attachedToTarget" {
            let page = params["sessionId"].as_str().map(String::from);
            let format = json!({ "format": "jpeg", "quality": JPEG_QUALITY, "maxWidth": MAX_PIXELS, "maxHeight": MAX_PIXELS });
            session.send(page, "Page.startScreencast", format);
        } else if event.method == "Page.screencastFrame" {
            let frame = json!({ "sessionId": params["sessionId"] });
            session.send(event.session_id.clone(), "Page.screencastFrameAck", frame);
            let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
            let age = now - params["metadata"]["timestamp"].as_f64().unwrap_or(now);
            let ns = clock::monotonic_ns().saturating_sub((age * 1e9) as u64);
            report(&KeeperReport::Screenshot {
                ns,
                picture: params["data"].as_str().unwrap_or_default().into(),
            });
        }
    }
}
