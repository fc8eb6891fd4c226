//! OTLP over gRPC. An export is one HTTP/2 request with one message, so it needs no gRPC library.

use std::sync::Arc;

use hyper::{
    HeaderMap, StatusCode,
    header::{self, HeaderName, HeaderValue},
};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use prost::Message;

use super::otlp::{self, Signal, Wrapping};
use crate::server::{
    Context,
    http::{self, Request, Response, Trailers},
};

const CONTENT_TYPE: &str = "application/grpc";
const METHOD_PREFIX: &str = "/opentelemetry.proto.collector.";
const ENCODINGS: [&str; 4] = ["identity", "gzip", "deflate", "zstd"];
/// A byte that says whether the message is compressed, and then its length.
const PREFIX_BYTES: usize = 5;
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

#[derive(Clone, Copy)]
pub(super) enum GrpcCode {
    Ok = 0,
    InvalidArgument = 3,
    DeadlineExceeded = 4,
    ResourceExhausted = 8,
    Unimplemented = 12,
    /// The client tries again.
    Unavailable = 14,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum FramingError {
    #[error("The body does not begin as a gRPC message does")]
    NoPrefix,
    #[error("The message promises {promised_len} bytes, and has {len}")]
    WrongLength { promised_len: usize, len: usize },
}

pub(in crate::server) fn is_call(request: &Request) -> bool {
    http::header(request, header::CONTENT_TYPE).is_some_and(|kind| kind.starts_with(CONTENT_TYPE))
}

pub(in crate::server) async fn call(request: Request, context: Arc<Context>) -> Response {
    let signal = match request.uri().path().split_once(METHOD_PREFIX).map(|(_, method)| method) {
        Some("trace.v1.TraceService/Export") => Signal::Traces,
        Some("metrics.v1.MetricsService/Export") => Signal::Metrics,
        Some("logs.v1.LogsService/Export") => Signal::Logs,
        _ => {
            return respond(
                GrpcCode::Unimplemented,
                "The only methods are OTLP's exports",
                Vec::new(),
            );
        }
    };
    let encoding = http::header(&request, HeaderName::from_static("grpc-encoding"));
    if let Some(encoding) = encoding.filter(|encoding| !ENCODINGS.contains(&encoding.as_str())) {
        context.collector.note_unreadable(None, u64::from(signal == Signal::Traces));
        let reason = format!("The encoding {encoding:?} is not one of {}", ENCODINGS.join(", "));
        return respond(GrpcCode::Unimplemented, &reason, Vec::new());
    }
    match otlp::export(request, signal, Wrapping::Grpc, &context).await {
        Ok(reply) => respond(GrpcCode::Ok, "", with_prefix(&reply.encode_to_vec())),
        Err((status, reason)) => respond(code_for(status), &reason, Vec::new()),
    }
}

/// Leaves only the message of a request's body. Its own first bytes show whether it is compressed.
pub(crate) fn remove_prefix(body: &mut Vec<u8>) -> Result<(), FramingError> {
    let Some((&[0 | 1, length @ ..], message)) = body.split_first_chunk::<PREFIX_BYTES>() else {
        return Err(FramingError::NoPrefix);
    };
    let promised_len = u32::from_be_bytes(length) as usize;
    if message.len() != promised_len {
        return Err(FramingError::WrongLength { promised_len, len: message.len() });
    }
    body.drain(..PREFIX_BYTES);
    Ok(())
}

fn with_prefix(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

pub(super) fn code_for(status: StatusCode) -> GrpcCode {
    match status {
        StatusCode::PAYLOAD_TOO_LARGE => GrpcCode::ResourceExhausted,
        StatusCode::TOO_MANY_REQUESTS => GrpcCode::Unavailable,
        StatusCode::REQUEST_TIMEOUT => GrpcCode::DeadlineExceeded,
        _ => GrpcCode::InvalidArgument,
    }
}

fn respond(code: GrpcCode, reason: &str, body: Vec<u8>) -> Response {
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from(code as u16));
    if let Ok(reason) = HeaderValue::try_from(utf8_percent_encode(reason, ESCAPED).to_string()) {
        trailers.insert("grpc-message", reason);
    }
    let mut response = http::response(StatusCode::OK, CONTENT_TYPE, body);
    response.extensions_mut().insert(Trailers(trailers));
    response
}
