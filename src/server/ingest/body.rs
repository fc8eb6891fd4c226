//! A request's body, within a limit that also holds after decompression.

use std::{
    io::{self, Read},
    time::Duration,
};

use http_body_util::BodyExt;
use hyper::{
    StatusCode,
    body::{Body as _, Incoming},
    header,
};
use tokio::time::timeout;

use super::state::{HttpRefusal, bad_request};
use crate::{
    bounded::Quota,
    server::{
        http::{self, Request},
        incoming::{IncomingMessage, MessageCharge, MessageLimits, ReceiveError},
    },
};

/// Many clients read no reply until they have sent their whole body.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn receive(
    request: Request,
    limits: &MessageLimits,
) -> Result<IncomingMessage, HttpRefusal> {
    let encoding = http::header(&request, header::CONTENT_ENCODING).unwrap_or_default();
    if !["", "identity", "gzip", "x-gzip", "deflate", "zstd"]
        .contains(&&*encoding.to_ascii_lowercase())
    {
        let reason =
            format!("The encoding {encoding:?} is not supported; use gzip, deflate, zstd or none");
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
    }
    let mut body = request.into_body();
    let received = read(&mut body, limits).await;
    if received.is_err() {
        // This goes on while the refusal is sent, so that the connection is not reset under it.
        tokio::spawn(timeout(DISCARD_TIMEOUT, async move {
            while let Some(Ok(_)) = body.frame().await {}
        }));
    }
    received
}

async fn read(body: &mut Incoming, limits: &MessageLimits) -> Result<IncomingMessage, HttpRefusal> {
    let mut charge = MessageCharge::new(limits);
    let mut bytes = Vec::new();
    charge.expect(body.size_hint().lower()).map_err(refusal)?;
    charge.start_deadline();
    while let Some(frame) = charge.wait_for(body.frame()).await.map_err(refusal)? {
        if let Some(piece) = frame.map_err(bad_request)?.data_ref() {
            charge.add(piece.len()).await.map_err(refusal)?;
            bytes.extend_from_slice(piece);
        }
    }
    Ok(IncomingMessage::new(bytes, charge))
}

/// Copies a body out of its decoder, unless it is damaged or over the limit.
pub(super) fn unpack(
    decoder: impl Read,
    out: &mut impl io::Write,
    max_bytes: &Quota,
) -> Result<u64, HttpRefusal> {
    let len = io::copy(&mut decoder.take(max_bytes.max() as u64 + 1), out)
        .map_err(|error| bad_request(format!("The body cannot be decompressed: {error}")))?;
    max_bytes.check(len as usize).map_err(|exceeded| refusal(ReceiveError::TooLarge(exceeded)))?;
    Ok(len)
}

fn refusal(error: ReceiveError) -> HttpRefusal {
    let status = match error {
        ReceiveError::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
        ReceiveError::NoMemory => StatusCode::TOO_MANY_REQUESTS,
        ReceiveError::TooSlow => StatusCode::REQUEST_TIMEOUT,
    };
    (status, error.to_string())
}
