//! OTLP over HTTP, and what it shares with OTLP over gRPC.

use std::sync::Arc;

use hyper::{StatusCode, header};
use prost::Message;
use serde::Serialize;

use super::{
    body,
    state::{HttpRefusal, bad_request},
};
use crate::{
    import::{
        input,
        otlp::{Encoded, ExportResponse, RpcStatus},
    },
    server::{
        Context, Peer,
        http::{self, Request, Response},
        incoming::IncomingMessage,
    },
};

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";

/// The kinds of data that OpenTelemetry exports.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::server) enum Signal {
    Traces,
    Metrics,
    Logs,
}

/// How an export is wrapped in its request's body.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wrapping {
    Json,
    Protobuf,
    Grpc,
}

impl Signal {
    /// Traces also come to the root, since some gRPC exporters fail on an endpoint with a path.
    pub fn at(path: &str) -> Option<Self> {
        match path {
            "" | "/v1/traces" => Some(Self::Traces),
            "/v1/metrics" => Some(Self::Metrics),
            "/v1/logs" => Some(Self::Logs),
            _ => None,
        }
    }
}

pub(in crate::server) async fn post(
    request: Request,
    signal: Signal,
    context: Arc<Context>,
) -> Response {
    let content_type = http::header(&request, header::CONTENT_TYPE).unwrap_or_default();
    let content_type =
        content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let wrapping = match &*content_type {
        JSON => Wrapping::Json,
        PROTOBUF => Wrapping::Protobuf,
        _ => {
            context.collector.note_unreadable(None, u64::from(signal == Signal::Traces));
            let reason = format!("The Content-Type must be {PROTOBUF} or {JSON}");
            return http::text(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason);
        }
    };
    match export(request, signal, wrapping, &context).await {
        Ok(reply) => respond(StatusCode::OK, reply, wrapping),
        Err((status, message)) => respond(
            status,
            RpcStatus { code: super::grpc::code_for(status) as i32, message },
            wrapping,
        ),
    }
}

/// A request of spans that is refused is a loss in the running traces.
pub(super) async fn export(
    request: Request,
    signal: Signal,
    wrapping: Wrapping,
    context: &Arc<Context>,
) -> Result<ExportResponse, HttpRefusal> {
    let peer = request.extensions().get::<Peer>().copied();
    #[cfg(feature = "cli")]
    let headers = request.headers().clone();
    let received = body::receive(request, &context.quotas.bodies).await;
    // An SDK that has one endpoint sends it everything, and would log each refusal as an error.
    if let Some(notice) = unrecorded_notice(signal) {
        context.collector.notice(notice);
        return received.map(|_| ExportResponse::default());
    }
    // Only the command's spans were on their way to its endpoint.
    #[cfg(feature = "cli")]
    if let (Some(forwarder), Ok(message)) = (context.forwarder.get(), &received)
        && peer.is_some_and(|peer| peer.access == crate::server::Access::Producer)
    {
        forwarder.forward(headers, &message.bytes, wrapping == Wrapping::Grpc).await;
    }
    let shared = context.clone();
    let read = move |message| read_spans(message, wrapping, peer, &shared);
    let exported = async { context.ingest.read(received?, read).await }.await;
    exported.inspect_err(|_| context.collector.note_unreadable(None, 1))
}

fn unrecorded_notice(signal: Signal) -> Option<String> {
    let name = match signal {
        Signal::Traces => return None,
        Signal::Metrics => "metrics",
        Signal::Logs => "logs",
    };
    let variable = format!("OTEL_EXPORTER_OTLP_{}_ENDPOINT", name.to_ascii_uppercase());
    Some(format!("OpenTelemetry {name} came here, and were dropped. To keep them, set {variable}"))
}

fn read_spans(
    mut message: IncomingMessage,
    wrapping: Wrapping,
    #[cfg_attr(not(feature = "cli"), expect(unused_variables))] peer: Option<Peer>,
    context: &Context,
) -> Result<ExportResponse, HttpRefusal> {
    if wrapping == Wrapping::Grpc {
        super::grpc::remove_prefix(&mut message.bytes).map_err(bad_request)?;
    }
    if let Some(unpacked) = unpack(&message.bytes, context)? {
        message.bytes = unpacked;
    }
    let text = (wrapping == Wrapping::Json).then(|| String::from_utf8_lossy(&message.bytes));
    let request = text.as_deref().map_or(Encoded::Protobuf(&message.bytes), Encoded::Json);
    #[cfg(feature = "cli")]
    let sender_pid = Option::zip(context.descendants.get(), peer.and_then(|peer| peer.tcp))
        .and_then(|(descendants, tcp)| descendants.sender_pid(tcp.peer.port(), tcp.server.port()));
    #[cfg(not(feature = "cli"))]
    let sender_pid = None;
    let export = context.ingest.services.lock().export(request, sender_pid).map_err(bad_request)?;
    #[cfg(feature = "cli")]
    if let Some(descendants) = context.descendants.get()
        && let Some(tcp) = peer.and_then(|peer| peer.tcp)
        && let Some(ends) = export.ends
    {
        descendants.note_export(tcp.peer.port(), tcp.server.port(), ends);
    }
    Ok(export.response)
}

/// Gives nothing for a message that is not compressed, which saves a copy of it.
fn unpack(message: &[u8], context: &Context) -> Result<Option<Vec<u8>>, HttpRefusal> {
    let input = input::decompress(message)
        .map_err(|reason| bad_request(format!("The body cannot be decompressed: {reason}")))?;
    if !input.head.is_empty() && message.starts_with(&input.head) {
        return Ok(None);
    }
    let mut unpacked = Vec::new();
    body::unpack(input.bytes, &mut unpacked, &context.quotas.bodies.max_bytes)?;
    Ok(Some(unpacked))
}

fn respond(status: StatusCode, message: impl Message + Serialize, wrapping: Wrapping) -> Response {
    if wrapping == Wrapping::Json {
        http::response(status, JSON, serde_json::to_vec(&message).unwrap_or_default())
    } else {
        http::response(status, PROTOBUF, message.encode_to_vec())
    }
}
