//! Passes a command's OpenTelemetry exports on to the endpoint that it would have sent them to.
//!
//! An SDK takes one endpoint from the environment, and we have taken that place. Each export goes on
//! as it came, with its headers and in its protocol. The SDK has its answer at once, so that a slow or
//! absent collector keeps no span from the trace. Trying again is therefore our job.

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{HeaderMap, Request, Uri, body::Bytes, header};
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tokio::{
    sync::{Semaphore, watch},
    time::timeout,
};

use crate::https;

const GRPC_METHOD: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
/// The exports that are on their way may take this much, each counted as at least one unit.
const UNIT_BYTES: usize = 128 << 10;
const UNITS: u32 = 256;
const MAX_REPLY_BYTES: usize = 1 << 20;
/// These two are about what the SDKs themselves allow.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_SECONDS: [u64; 5] = [1, 2, 4, 8, 16];
/// These belong to the connection that brought the export.
const OWN_HEADERS: [header::HeaderName; 5] = [
    header::HOST,
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::EXPECT,
];

/// Where a command would send its spans without us, by the protocol that its SDK uses.
#[derive(Debug, PartialEq)]
pub(crate) struct OwnEndpoint {
    pub http: Uri,
    pub grpc: Uri,
    /// A PEM file of the certificates to trust, in place of the system's.
    pub certificates: Option<PathBuf>,
}

type HttpClient = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

pub(crate) struct Forwarder {
    http: (HttpClient, Uri),
    grpc: (HttpClient, Uri),
    room: Arc<Semaphore>,
    /// The latest attempt failed.
    is_down: AtomicBool,
    is_finishing: watch::Sender<bool>,
    /// How many exports were given up, and why the last was.
    failures: Mutex<(u64, String)>,
}

struct ForwardingFailure {
    reason: String,
    is_passing: bool,
}

impl ForwardingFailure {
    fn passing(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), is_passing: true }
    }
}

impl Forwarder {
    pub fn new(endpoint: OwnEndpoint) -> io::Result<Self> {
        let connector = || https::connector(&endpoint.http, endpoint.certificates.as_deref());
        let mut client = Client::builder(TokioExecutor::new());
        let http_client = client.build(connector()?.enable_http1().build());
        let grpc_client = client.http2_only(true).build(connector()?.enable_http2().build());
        let mut grpc = endpoint.grpc.into_parts();
        grpc.path_and_query = GRPC_METHOD.parse().ok();
        Ok(Self {
            http: (http_client, endpoint.http),
            grpc: (grpc_client, Uri::from_parts(grpc).map_err(io::Error::other)?),
            room: Arc::new(Semaphore::new(UNITS as usize)),
            is_down: AtomicBool::new(false),
            is_finishing: watch::Sender::new(false),
            failures: Mutex::default(),
        })
    }

    /// It waits only for room, and only while the collector is taking exports.
    pub(super) async fn forward(
        self: &Arc<Self>,
        mut headers: HeaderMap,
        body: &[u8],
        is_grpc: bool,
    ) {
        let units = body.len().div_ceil(UNIT_BYTES).clamp(1, UNITS as usize) as u32;
        let patience = if self.is_down.load(Relaxed) { Duration::ZERO } else { ATTEMPT_TIMEOUT };
        let Ok(room) = timeout(patience, self.room.clone().acquire_many_owned(units)).await else {
            return self.give_up("too many were waiting for it".into());
        };
        for name in OWN_HEADERS {
            headers.remove(name);
        }
        let (forwarder, body) = (self.clone(), Bytes::copy_from_slice(body));
        tokio::spawn(async move {
            let _room = room;
            if let Err(failure) = forwarder.deliver(&headers, &body, is_grpc).await {
                forwarder.give_up(failure.reason);
            }
        });
    }

    /// Gives each export that is left one more attempt. Returns a warning if any has been given up.
    pub async fn finish(&self) -> Option<String> {
        self.is_finishing.send_replace(true);
        _ = self.room.acquire_many(UNITS).await;
        let (count, reason) = self.failures.lock().clone();
        let host = self.http.1.host().unwrap_or_default();
        (count > 0).then(|| {
            format!(
                "Exports that the command's own collector at {host} did not get: {count}. {reason}"
            )
        })
    }

    fn give_up(&self, reason: String) {
        let mut failures = self.failures.lock();
        *failures = (failures.0 + 1, format!("The last failed because {reason}"));
    }

    async fn deliver(
        &self,
        headers: &HeaderMap,
        body: &Bytes,
        is_grpc: bool,
    ) -> Result<(), ForwardingFailure> {
        let mut is_finishing = self.is_finishing.subscribe();
        let mut pauses = RETRY_SECONDS.into_iter().map(Duration::from_secs);
        loop {
            let attempt = timeout(ATTEMPT_TIMEOUT, self.send(headers, body, is_grpc)).await;
            let outcome =
                attempt.unwrap_or_else(|_| Err(ForwardingFailure::passing("it did not answer")));
            self.is_down.store(outcome.is_err(), Relaxed);
            let may_retry = outcome.as_ref().is_err_and(|failure| failure.is_passing);
            match pauses.next() {
                Some(pause) if may_retry && !*is_finishing.borrow_and_update() => {
                    _ = timeout(pause, is_finishing.changed()).await;
                }
                _ => return outcome,
            }
        }
    }

    async fn send(
        &self,
        headers: &HeaderMap,
        body: &Bytes,
        is_grpc: bool,
    ) -> Result<(), ForwardingFailure> {
        let (client, uri) = if is_grpc { &self.grpc } else { &self.http };
        let mut request =
            Request::post(uri).body(Full::new(body.clone())).map_err(ForwardingFailure::passing)?;
        request.headers_mut().clone_from(headers);
        if let Some(credentials) = basic_credentials(uri) {
            request.headers_mut().entry(header::AUTHORIZATION).or_insert(credentials);
        }
        let response = client.request(request).await.map_err(|error| {
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
            ForwardingFailure::passing(format!(
                "it could not be reached: {}",
                causes.last().unwrap_or(&error)
            ))
        })?;
        let (head, reply) = response.into_parts();
        let reply = Limited::new(reply, MAX_REPLY_BYTES)
            .collect()
            .await
            .map_err(ForwardingFailure::passing)?;
        let grpc_status = reply.trailers().unwrap_or(&head.headers).get("grpc-status");
        // OTLP's specification says which of these are worth another attempt.
        let (status, is_passing) = match grpc_status.and_then(|status| status.to_str().ok()) {
            None | Some("0") if head.status.is_success() => return Ok(()),
            Some(code) => (
                format!("gRPC's status {code}"),
                matches!(code, "1" | "4" | "8" | "10" | "11" | "14" | "15"),
            ),
            None => (head.status.to_string(), matches!(head.status.as_u16(), 429 | 502..=504)),
        };
        Err(ForwardingFailure { reason: format!("it answered with {status}"), is_passing })
    }
}

/// An SDK makes this header from its endpoint's user information, and our endpoint has none.
fn basic_credentials(uri: &Uri) -> Option<header::HeaderValue> {
    let (user_information, _) = uri.authority()?.as_str().rsplit_once('@')?;
    let decoded: Vec<u8> = percent_decode_str(user_information).collect();
    format!("Basic {}", BASE64_STANDARD.encode(decoded)).try_into().ok()
}
