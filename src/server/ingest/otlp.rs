//! `POST /v1/traces`: OTLP over HTTP.

use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use hyper::{StatusCode, header};
use prost::Message;
use serde::Serialize;

use super::{Refusal, bad_request, body};
use crate::{
    import::otlp::{Encoded, ExportResponse, Failure},
    server::{
        Context,
        http::{self, Request, Response},
        incoming::IncomingMessage,
    },
};

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";
/// gRPC's code.
const INVALID_ARGUMENT: i32 = 3;

pub(in crate::server) async fn post(request: Request, context: Arc<Context>) -> Response {
    let content_type = http::header(&request, header::CONTENT_TYPE).unwrap_or_default();
    let content_type =
        content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    let is_json = content_type == JSON;
    if !is_json && content_type != PROTOBUF {
        let reason = format!("The Content-Type must be {PROTOBUF} or {JSON}; gRPC is not served");
        return http::text(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason);
    }
    match export(request, is_json, &context).await {
        Ok(reply) => respond(StatusCode::OK, reply, is_json),
        Err((status, message)) => {
            context.collector.note_unreadable(None, 1);
            respond(status, Failure { code: INVALID_ARGUMENT, message }, is_json)
        }
    }
}

async fn export(
    request: Request,
    is_json: bool,
    context: &Arc<Context>,
) -> Result<ExportResponse, Refusal> {
    let message = body::receive(request, &context.quotas.bodies).await?;
    let shared = context.clone();
    let read = move |mut message: IncomingMessage| {
        if message.bytes().starts_with(b"\x1f\x8b") {
            let mut unpacked = Vec::new();
            let decoder = MultiGzDecoder::new(message.bytes());
            body::unpack(decoder, &mut unpacked, &shared.quotas.bodies.max_bytes)?;
            *message.bytes_mut() = unpacked;
        }
        let text = is_json.then(|| String::from_utf8_lossy(message.bytes()));
        let request = text.as_deref().map_or(Encoded::Protobuf(message.bytes()), Encoded::Json);
        shared.ingest.services.lock().export(request).map_err(bad_request)
    };
    context.ingest.read(message, read).await
}

fn respond(status: StatusCode, message: impl Message + Serialize, is_json: bool) -> Response {
    if is_json {
        http::response(status, JSON, serde_json::to_vec(&message).unwrap_or_default())
    } else {
        http::response(status, PROTOBUF, message.encode_to_vec())
    }
}
