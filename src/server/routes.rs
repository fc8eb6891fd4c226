//! Decides what answers an HTTP request.

use std::sync::Arc;

use hyper::{
    Method, StatusCode,
    header::{self, HeaderValue},
};

#[cfg(ingest)]
use super::ingest;
use super::{
    access::{Access, Peer},
    connection,
    context::Context,
    discovery::{self, BROWSER_PATH, PAGE_PATH},
    guards, home_page,
    http::{JSON, Request, Response, header, response, text, upgrade},
    target_info::TargetInfo,
    token,
};
use crate::collector::Target;

const HTML: &str = "text/html; charset=UTF-8";
const NO_INGEST: &str = "This server takes no events from other programs. Send them to \
                         `cdp-trace serve`, or build it with cdp-trace's feature `server`";

pub(super) async fn respond(request: Request, context: Arc<Context>, peer: Peer) -> Response {
    // HTTP/2 has the host in its URI.
    let authority = || request.uri().authority().map(ToString::to_string);
    let host = header(&request, header::HOST).or_else(authority);
    let host = host.unwrap_or_else(|| context.local_host());
    let token = if peer.access.needs_token() { context.token.as_ref() } else { None };
    let refusal = match peer.access.check(Access::Producer) {
        Err(reason) => Some(text(StatusCode::FORBIDDEN, reason.to_string())),
        Ok(()) => guards::refusal(&request, &host, token),
    };
    if let Some(mut refusal) = refusal {
        // The connection is closed after a refusal, so the client must not use it again.
        refusal.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        return refusal;
    }
    let host = context.with_token(&host);
    let is_reading = matches!(*request.method(), Method::GET | Method::HEAD);
    let (_, path) = token::split(request.uri().path());
    let path = path.strip_suffix('/').unwrap_or(path);
    #[cfg(ingest)]
    if let Some(route) = ingest::Route::of(&request, path) {
        return route.respond(request, context).await;
    }
    let document = match path {
        "/events" | "/v1/traces" if cfg!(ingest) => return wrong_method(path, "POST"),
        "/events" | "/v1/traces" => return text(StatusCode::NOT_FOUND, NO_INGEST),
        _ if let Err(reason) = peer.access.check(Access::Client) => {
            return text(StatusCode::NOT_FOUND, reason.to_string());
        }
        "/json" | "/json/list" => discovery::list(&context, &host).to_string(),
        "/json/version" => discovery::version(&context, &host).to_string(),
        "/json/protocol" => discovery::SCHEMA.to_owned(),
        // Some clients trace only a tab that they have opened. Each gets `all`, and nothing changes.
        "/json/new" => {
            return response(
                StatusCode::OK,
                JSON,
                discovery::entry(&host, &Target::All).to_string(),
            );
        }
        _ if path.starts_with("/json/activate/") => {
            return text(StatusCode::OK, "Target activated");
        }
        _ if path.starts_with("/json/close/") => return text(StatusCode::OK, "Target is closing"),
        "" if is_reading => {
            return response(StatusCode::OK, HTML, home_page::render(&context, &host));
        }
        _ => {
            let (source_claim, path) = context.source_offers.claim(path);
            return match endpoint(path, &context) {
                Ok(target) => {
                    let limits = context.quotas.commands.clone();
                    let shutdown = context.is_shutting_down.subscribe();
                    upgrade(request, shutdown, limits, move |inbox, outbox| {
                        connection::run(inbox, outbox, target, context, peer, source_claim)
                    })
                }
                Err(reason) => text(StatusCode::NOT_FOUND, reason.to_string()),
            };
        }
    };
    if is_reading {
        response(StatusCode::OK, JSON, document)
    } else {
        wrong_method(path, "GET, HEAD")
    }
}

fn wrong_method(path: &str, allowed: &'static str) -> Response {
    let usual = allowed.split(',').next().unwrap_or(allowed);
    let mut response = text(StatusCode::METHOD_NOT_ALLOWED, format!("Use {usual} for {path}"));
    response.headers_mut().insert(header::ALLOW, HeaderValue::from_static(allowed));
    response
}

#[derive(Debug, thiserror::Error)]
enum NoEndpoint {
    #[error("No such target id: {0}")]
    Target(String),
    #[error("No such browser id; /json/version gives the current one")]
    Browser,
    #[error("Unknown command: {0}")]
    Command(String),
    #[error("Not found; /json/list gives the endpoints")]
    Path,
}

fn endpoint(path: &str, context: &Context) -> Result<TargetInfo, NoEndpoint> {
    if let Some(id) = path.strip_prefix(PAGE_PATH) {
        // A trace on one that has ended waits for the program to come back.
        let known = context
            .collector
            .directory()
            .targets()
            .into_iter()
            .chain(context.collector.directory().ended_targets());
        let page = known.map(TargetInfo::Page).find(|page| page.id() == id);
        page.ok_or_else(|| NoEndpoint::Target(id.into()))
    } else if let Some(id) = path.strip_prefix(BROWSER_PATH) {
        let is_ours = id == context.browser_id.to_string();
        is_ours.then_some(TargetInfo::Browser).ok_or(NoEndpoint::Browser)
    } else if let Some(command) = path.strip_prefix("/json/") {
        Err(NoEndpoint::Command(command.into()))
    } else {
        Err(NoEndpoint::Path)
    }
}
