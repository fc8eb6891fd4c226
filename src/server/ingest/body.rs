//! A request's body, within a limit that also holds after decompression.

use std::{io::Read, time::Duration};

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::{
    StatusCode,
    body::{Body as _, Bytes},
    header,
};

use super::{Refusal, bad_request};
use crate::{
    collector::{Limit, Limits},
    server::http::{self, Request},
};

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) async fn receive(request: Request, limits: &Limits) -> Result<Bytes, Refusal> {
    let max_bytes = limits.max(Limit::Body);
    let encoding = http::header(&request, header::CONTENT_ENCODING).unwrap_or_default();
    if !["", "identity", "gzip", "x-gzip"].contains(&&*encoding.to_ascii_lowercase()) {
        let reason = format!("The encoding {encoding:?} is not supported; use gzip, or none");
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
    } else if request.body().size_hint().lower() > max_bytes as u64 {
        return Err(too_large(limits));
    }
    match tokio::time::timeout(PATIENCE, Limited::new(request.into_body(), max_bytes).collect())
        .await
    {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(limits)),
        Ok(Err(error)) => Err(bad_request(error)),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, format!("The body took over {PATIENCE:?}"))),
    }
}

pub(super) fn unpack(decoder: impl Read, limits: &Limits) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let outcome = decoder.take(limits.max(Limit::Body) as u64 + 1).read_to_end(&mut bytes);
    outcome.map_err(|error| bad_request(format!("The body cannot be decompressed: {error}")))?;
    if bytes.len() > limits.max(Limit::Body) { Err(too_large(limits)) } else { Ok(bytes) }
}

pub(super) fn too_large(limits: &Limits) -> Refusal {
    (StatusCode::PAYLOAD_TOO_LARGE, limits.exceeded(Limit::Body).to_string())
}
