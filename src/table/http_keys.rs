//! Reads from a span's name and arguments which HTTP request it makes or serves.

use std::{borrow::Cow, sync::LazyLock};

use percent_encoding::percent_decode_str;

use crate::{
    model::{OTEL_KIND_KEY, OTEL_TRACE_ID_KEY, OtelIds, SpanId, Value, hash, page},
    secrets::{Mask, REDACTED},
};

/// The names that OpenTelemetry, old and new, and tower-http give these arguments.
pub(crate) const METHOD_KEYS: [&str; 3] = ["http.request.method", "http.method", "method"];
pub(crate) const PATH_KEYS: [&str; 7] =
    ["url.path", "http.target", "url.full", "http.url", "uri", "url", "path"];
const PORT_KEYS: [&str; 5] = [
    page::CLIENT_PORT_KEY,
    "network.peer.port",
    "client.port",
    "net.peer.port",
    "net.sock.peer.port",
];
const TRACEPARENT_KEYS: [&str; 2] = ["traceparent", "http.request.header.traceparent"];
const METHODS: [&str; 7] = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"];
/// A URL inside a query is encoded twice, and one inside that a third time.
const MAX_DECODINGS: usize = 4;

/// Their hashes, as [`HttpKeys`] has them.
pub(super) type MethodAndPath = (Option<u64>, Option<u64>);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct HttpKeys {
    /// These three are hashes, of the masked text, since a page's request has no other. A query is
    /// set only if there is one.
    pub(super) method: Option<u64>,
    pub(super) path: Option<u64>,
    pub(super) query: Option<u64>,
    /// The program has hidden its query's values in a way of its own, so they agree with any.
    is_query_hidden: bool,
    /// For a page's request: how long after its start it went out, and its response began to come.
    pub(super) sent_after_ns: u64,
    pub(super) answered_after_ns: Option<u64>,
    /// The span that the `traceparent` header names.
    pub(super) traceparent: Option<SpanId>,
    /// The port of the connection at its client.
    pub(super) client_port: Option<u64>,
    /// It says that it serves a request, and does not merely have a path.
    pub(super) is_served: bool,
    /// A hash of OpenTelemetry's trace id.
    pub(super) otel_trace: Option<u64>,
}

impl HttpKeys {
    /// The method and the path are in the arguments, or else in a name such as `GET /cart`.
    pub fn of<'a>(name: &'a str, fields: impl Iterator<Item = (&'a str, Value<'a>)>) -> Self {
        let named = method_and_url_in(name);
        let mut method = named.map(|(method, _)| method);
        let mut keys = Self::default();
        if let Some((_, url)) = named {
            keys.path = path_of(&comparable(url)).map(hash);
        }
        for (key, value) in fields {
            match (key, value.as_str()) {
                (page::SENT_KEY, _) => keys.sent_after_ns = milliseconds_as_ns(value).unwrap_or(0),
                (page::FIRST_BYTE_KEY, _) => keys.answered_after_ns = milliseconds_as_ns(value),
                ("url.query", Some(text)) => {
                    let url = format!("?{}", text.trim_start_matches('?'));
                    keys.query = query_of(&comparable(&url)).and_then(hash_of_query);
                    keys.is_query_hidden |= is_hidden(text);
                }
                (OTEL_KIND_KEY, Some("client" | "producer")) => return Self::default(),
                (OTEL_KIND_KEY, Some("server")) | ("http.route" | "route", _) => {
                    keys.is_served = true
                }
                (_, text) if PORT_KEYS.contains(&key) => {
                    keys.client_port =
                        value.as_u64().or_else(|| text?.parse().ok()).or(keys.client_port);
                }
                (OTEL_TRACE_ID_KEY, Some(id)) => keys.otel_trace = Some(hash(id)),
                (_, Some(text)) if METHOD_KEYS.contains(&key) => method = Some(text),
                (_, Some(text)) if PATH_KEYS.contains(&key) => {
                    let url = comparable(text);
                    keys.path = path_of(&url).map(hash).or(keys.path);
                    keys.query = query_of(&url).and_then(hash_of_query).or(keys.query);
                    keys.is_query_hidden |= is_hidden(text);
                }
                (_, Some(text)) if TRACEPARENT_KEYS.contains(&key) => {
                    keys.traceparent = OtelIds::of_traceparent(text).map(OtelIds::span_id);
                }
                _ => {}
            }
        }
        keys.is_served |= method.is_some() && keys.path.is_some();
        keys.method = method.map(|method| hash(method.to_ascii_uppercase()));
        keys
    }

    pub(super) fn method_and_path(&self) -> MethodAndPath {
        (self.method, self.path)
    }

    /// Whether a span with these keys may have served that request. It need name only its path.
    pub(super) fn may_have_served(&self, request: &Self) -> bool {
        self.path == request.path
            && (self.method.is_none() || self.method == request.method)
            && (self.query.is_none() || self.is_query_hidden || self.query == request.query)
    }
}

/// Takes a name such as `GET /cart`.
pub(crate) fn method_and_url_in(name: &str) -> Option<(&str, &str)> {
    name.split_once(' ').filter(|(method, url)| METHODS.contains(method) && url.starts_with('/'))
}

/// Some servers, such as Python's ASGI, report a URL decoded, and others as it came. Decoding until
/// nothing changes gives both the same text. It is taken apart only then, so that a `?` or a `#`
/// that was encoded cuts both at the same place.
fn comparable(url: &str) -> Cow<'_, str> {
    static MASK: LazyLock<Mask> = LazyLock::new(|| Mask::new(false));
    let mut url = MASK.text(url);
    for _ in 0..MAX_DECODINGS {
        match percent_decode_str(&url).decode_utf8_lossy() {
            Cow::Borrowed(_) => break,
            Cow::Owned(shorter) => url = Cow::Owned(shorter),
        }
    }
    url
}

/// OpenTelemetry writes `REDACTED` for the values of secrets, and ASP.NET Core writes `Redacted` for
/// every value.
fn is_hidden(url: &str) -> bool {
    url.contains(REDACTED) || url.contains("=Redacted")
}

fn hash_of_query(query: &str) -> Option<u64> {
    (!query.is_empty()).then(|| hash(query.replace('+', " ")))
}

/// Takes a whole URL, or one that begins with its path.
pub(crate) fn path_of(url: &str) -> Option<&str> {
    let url = url.split(['?', '#']).next()?;
    if url.starts_with('/') {
        return Some(url);
    }
    let (_, host_and_path) = url.split_once("://")?;
    Some(host_and_path.find('/').map_or("/", |start| &host_and_path[start..]))
}

fn query_of(url: &str) -> Option<&str> {
    Some(url.split('#').next()?.split_once('?')?.1)
}

fn milliseconds_as_ns(value: Value) -> Option<u64> {
    match value {
        Value::Float(milliseconds) => Some((milliseconds * 1e6) as u64),
        whole => whole.as_u64()?.checked_mul(1_000_000),
    }
}
