//! Reads HTTP requests and makes responses, among them the upgrade to a WebSocket.

use std::sync::Arc;

use http_body_util::Full;
use hyper::{
    HeaderMap, StatusCode,
    body::{Bytes, Incoming},
    header::{self, HeaderName, HeaderValue},
};
use hyper_util::rt::TokioIo;
use tokio::sync::watch;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use super::{
    incoming::MessageLimits,
    websocket::{self, Outbox, SocketInbox},
};
use crate::bounded::Permit;

pub(super) type Request = hyper::Request<Incoming>;
/// Whole bodies have a `Content-Length`, without which chrome://inspect lists nothing.
pub(super) type Response = hyper::Response<Full<Bytes>>;

pub(super) const JSON: &str = "application/json; charset=UTF-8";

/// As an extension of a response, these follow its body.
#[derive(Clone)]
pub(super) struct Trailers(pub HeaderMap);

pub(super) fn upgrade<F: Future<Output = ()> + Send>(
    mut request: Request,
    shutdown: watch::Receiver<bool>,
    limits: MessageLimits,
    handle: impl FnOnce(SocketInbox, Outbox) -> F + Send + 'static,
) -> Response {
    let response = match create_response_with_body(&request, Full::default) {
        Ok(response) => response,
        Err(error) => return text(StatusCode::BAD_REQUEST, error.to_string()),
    };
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
