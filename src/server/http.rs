//! Routes HTTP requests, and upgrades those for an endpoint to WebSockets.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http_body_util::Full;
use hyper::{
    Method, StatusCode,
    body::{Bytes, Incoming},
    header::{self, HeaderName, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tungstenite::handshake::server::create_response_with_body;

use super::{
    Context,
    access::{Access, Peer},
    connection,
    discovery::{self, BROWSER_PATH, PAGE_PATH},
    guards, home_page,
    incoming::MessageLimits,
    target_info::TargetInfo,
    token,
    websocket::{self, Inbox, Outbox},
};
use crate::{bounded::Permit, collector::Target};

pub(super) type Request = hyper::Request<Incoming>;
/// Whole bodies have a `Content-Length`, without which chrome://inspect lists nothing.
pub(super) type Response = hyper::Response<Full<Bytes>>;

pub(super) const JSON: &str = "application/json; charset=UTF-8";
const HTML: &str = "text/html; charset=UTF-8";
/// For a request's head, and for the next request's on a connection that is kept open.
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);
/// Each connection may keep a buffer of this size, and a request's head must fit in it.
const READ_BUFFER_BYTES: usize = 64 << 10;

pub(crate) async fn serve(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    context: Arc<Context>,
    peer: Peer,
) {
    let count = usize::from(!peer.access.is_trusted());
    let permit = context.quotas.connections.take(count).map(Arc::new);
    let service = service_fn(|mut request: Request| async {
        Ok::<_, Infallible>(match &permit {
            Ok(permit) => {
                request.extensions_mut().insert(permit.clone());
                respond(request, context.clone(), peer).await
            }
            Err(exceeded) => text(StatusCode::SERVICE_UNAVAILABLE, exceeded.to_string()),
        })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).keep_alive(permit.is_ok()).max_buf_size(READ_BUFFER_BYTES);
    http.header_read_timeout(if permit.is_ok() { HANDSHAKE_TIMEOUT } else { REFUSAL_TIMEOUT });
    _ = http.serve_connection(TokioIo::new(socket), service).with_upgrades().await;
}

async fn respond(request: Request, context: Arc<Context>, peer: Peer) -> Response {
    let host = header(&request, header::HOST).unwrap_or_else(|| context.local_host());
    if let Some(mut refusal) = guards::refusal(
        &request,
        &host,
        context.token.as_ref().filter(|_| !peer.access.is_trusted()),
    ) {
        // Or else it could keep its place among the connections.
        refusal.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        return refusal;
    }
    let host = context.with_token(&host);
    let is_reading = matches!(*request.method(), Method::GET | Method::HEAD);
    let is_upgrade = request.headers().contains_key(header::UPGRADE);
    let (path, is_post) = (token::split(request.uri().path()).1, request.method() == Method::POST);
    let path = path.strip_suffix('/').unwrap_or(path);
    let document = match path {
        #[cfg(ingest)]
        "/events" if is_post => return super::ingest::events::post(request, context).await,
        #[cfg(ingest)]
        "/events" if is_upgrade => return super::ingest::socket::upgrade(request, context),
        #[cfg(ingest)]
        "/v1/traces" if is_post => return super::ingest::otlp::post(request, context).await,
        "/events" | "/v1/traces" => return wrong_method(path, "POST"),
        _ if let Err(reason) = peer.access.check(Access::Client) => {
            return text(StatusCode::NOT_FOUND, reason);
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
            let (source_claim, path) = context.sources.claim(path);
            return match endpoint(path, &context) {
                Ok(target) => {
                    let limits = context.quotas.commands.clone();
                    upgrade(request, &context.clone(), limits, move |inbox, outbox| {
                        connection::run(inbox, outbox, target, context, peer, source_claim)
                    })
                }
                Err(reason) => text(StatusCode::NOT_FOUND, reason),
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

fn endpoint(path: &str, context: &Context) -> Result<TargetInfo, String> {
    if let Some(id) = path.strip_prefix(PAGE_PATH) {
        // A trace on one that has ended waits for the program to come back.
        let known = context
            .collector
            .directory()
            .targets()
            .into_iter()
            .chain(context.collector.directory().ended_targets());
        let page = known.map(TargetInfo::Page).find(|page| page.id() == id);
        page.ok_or_else(|| format!("No such target id: {id}"))
    } else if let Some(id) = path.strip_prefix(BROWSER_PATH) {
        let is_ours = id == context.browser_id.to_string();
        let reason = "No such browser id; /json/version gives the current one";
        is_ours.then_some(TargetInfo::Browser).ok_or_else(|| reason.into())
    } else if let Some(command) = path.strip_prefix("/json/") {
        Err(format!("Unknown command: {command}"))
    } else {
        Err("Not found; /json/list gives the endpoints".into())
    }
}

pub(super) fn upgrade<F: Future<Output = ()> + Send>(
    mut request: Request,
    context: &Context,
    limits: MessageLimits,
    handle: impl FnOnce(Inbox, Outbox) -> F + Send + 'static,
) -> Response {
    let response = match create_response_with_body(&request, Full::default) {
        Ok(response) => response,
        Err(error) => return text(StatusCode::BAD_REQUEST, error.to_string()),
    };
    let shutdown = context.is_shutting_down.subscribe();
    tokio::spawn(async move {
        let _permit = request.extensions_mut().remove::<Arc<Permit>>();
        if let Ok(stream) = hyper::upgrade::on(request).await {
            websocket::serve(TokioIo::new(stream), limits, shutdown, handle).await;
        }
    });
    response
}

pub(super) fn query(request: &Request, key: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(request.uri().query()?.as_bytes());
    pairs.find(|(name, _)| name == key).map(|(_, value)| value.into())
}

pub(super) fn header(request: &Request, name: HeaderName) -> Option<String> {
    Some(String::from_utf8_lossy(request.headers().get(name)?.as_bytes()).into_owned())
}

pub(super) fn text(status: StatusCode, body: impl Into<Bytes>) -> Response {
    response(status, "text/plain; charset=UTF-8", body)
}

pub(super) fn response(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    for (name, value) in [
        (header::CONTENT_TYPE, content_type),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
        ),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
