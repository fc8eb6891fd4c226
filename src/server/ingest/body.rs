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
    bounded::Quota,
    server::http::{self, Request},
};

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) async fn receive(request: Request, max_bytes: &Quota) -> Result<Bytes, Refusal> {
    let encoding = http::header(&request, header::CONTENT_ENCODING).unwrap_or_default();
    if !["", "identity", "gzip", "x-gzip"].contains(&&*encoding.to_ascii_lowercase()) {
        let reason = format!("The encoding {encoding:?} is not supported; use gzip, or none");
        return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
    } else if request.body().size_hint().lower() > max_bytes.max() as u64 {
        return Err(too_large(max_bytes));
    }
    match tokio::time::timeout(
        PATIENCE,
        Limited::new(request.into_body(), max_bytes.max()).collect(),
    )
    .await
    {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large(max_bytes)),
        Ok(Err(error)) => Err(bad_request(error)),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, format!("The body took over {PATIENCE:?}"))),
    }
}

pub(super) fn unpack(decoder: impl Read, max_bytes: &Quota) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let outcome = decoder.take(max_bytes.max() as u64 + 1).read_to_end(&mut bytes);
    outcome.map_err(|error| bad_request(format!("The body cannot be decompressed: {error}")))?;
    if bytes.len() > max_bytes.max() { Err(too_large(max_bytes)) } else { Ok(bytes) }
}

pub(super) fn too_large(max_bytes: &Quota) -> Refusal {
    (StatusCode::PAYLOAD_TOO_LARGE, max_bytes.exceeded().to_string())
}
