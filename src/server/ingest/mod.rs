//! The routes by which programs in other languages send their events.

mod body;
mod events;
#[cfg(feature = "cli")]
pub(super) mod forwarder;
pub(super) mod grpc;
mod otlp;
mod socket;
pub(super) mod state;

use std::{sync::Arc, time::Duration};

use hyper::{Method, header};
use tokio::task::spawn_blocking;

use self::otlp::Signal;
use super::{
    Context,
    http::{Request, Response},
};

const TIDY_INTERVAL: Duration = Duration::from_secs(60);

pub(super) enum Route {
    PostedEvents,
    EventSocket,
    OtlpOverHttp(Signal),
    OtlpOverGrpc,
}

impl Route {
    /// `path` is the request's, without the token. A request that brings no events has no route.
    pub fn of(request: &Request, path: &str) -> Option<Self> {
        let is_post = request.method() == Method::POST;
        let is_upgrade = request.headers().contains_key(header::UPGRADE);
        match path {
            _ if is_post && grpc::is_call(request) => Some(Self::OtlpOverGrpc),
            "/events" if is_post => Some(Self::PostedEvents),
            "/events" if is_upgrade => Some(Self::EventSocket),
            _ if is_post => Signal::at(path).map(Self::OtlpOverHttp),
            _ => None,
        }
    }

    pub async fn respond(self, request: Request, context: Arc<Context>) -> Response {
        match self {
            Self::PostedEvents => events::post(request, context).await,
            Self::EventSocket => socket::upgrade(request, context),
            Self::OtlpOverHttp(signal) => otlp::post(request, signal, context).await,
            Self::OtlpOverGrpc => grpc::call(request, context).await,
        }
    }
}

/// It never completes, and does not wake while no target posts.
pub(super) async fn end_idle_targets(context: Arc<Context>) {
    loop {
        context.ingest.has_read.notified().await;
        tokio::time::sleep(TIDY_INTERVAL).await;
        let shared = context.clone();
        if spawn_blocking(move || shared.ingest.tidy()).await.unwrap_or(true) {
            context.ingest.has_read.notify_one();
        }
    }
}
