//! The `IO` domain: reads traces out of their streams.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use base64::Engine;
use serde_json::json;

use super::{
    Handler::{Later, Now},
    Method, Reply, done,
};
use crate::server::{connection::Call, error::Error, stream::Stream};

pub(super) const METHODS: &[Method] =
    &[("IO.read", Later(|call| Box::pin(read(call)))), ("IO.close", Now(close))];

/// Larger reads are no faster, and take several times their size in memory on both sides.
const DEFAULT_READ_BYTES: u64 = 2 << 20;
const MAX_READ_BYTES: u64 = 10 << 20;

/// One attachment's open streams, by handle, each with where its next read begins.
#[derive(Default)]
pub(in crate::server) struct Streams(HashMap<String, (Stream, u64)>);

impl Streams {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns a handle that no other stream has, so that a foreign one is never mistaken.
    pub(super) fn open(&mut self, stream: Stream) -> String {
        static LAST: AtomicU64 = AtomicU64::new(0);
        let handle = (LAST.fetch_add(1, Relaxed) + 1).to_string();
        self.0.insert(handle.clone(), (stream, 0));
        handle
    }

    /// Waits until none of them holds a trace in memory.
    pub(super) async fn settle(&mut self) {
        for (stream, _) in self.0.values_mut() {
            _ = stream.grown_to(u64::MAX).await;
        }
    }
}

fn bad_handle() -> Error {
    Error::invalid_params("Invalid stream handle")
}

async fn read(call: &mut Call<'_>) -> Reply {
    let handle: String = call.params.required("handle")?;
    let offset: Option<u64> = call.params.optional("offset")?;
    let size = match call.params.optional::<i64>("size")? {
        Some(..=0) => return Err(Error::invalid_params("Invalid max read size")),
        size => size.map_or(DEFAULT_READ_BYTES, |size| MAX_READ_BYTES.min(size as u64)),
    };
    let (stream, position) = call.attachment().streams.0.get_mut(&handle).ok_or_else(bad_handle)?;
    let offset = offset.unwrap_or(*position);
    let bytes = stream.clone().read(offset, size).await?;
    let (len, data, is_base64) =
        match if stream.is_text { whole_characters(bytes) } else { Err(bytes) } {
            Ok(text) => (text.len(), text, false),
            Err(bytes) => (bytes.len(), base64_engine().encode(bytes), true),
        };
    // An offset past the end leaves the position alone.
    if len > 0 {
        *position = offset + len as u64;
    }
    // Never with data: Chromium does not, so some clients would drop it.
    let mut result = json!({ "base64Encoded": is_base64, "eof": len == 0 });
    result["data"] = data.into();
    Ok(result)
}

/// Leaves a character that the read cut short for the next one. If there is no whole character
/// to begin with, the bytes cannot be sent as text, and are given back.
fn whole_characters(bytes: Vec<u8>) -> Result<String, Vec<u8>> {
    String::from_utf8(bytes).or_else(|error| match error.utf8_error().valid_up_to() {
        0 => Err(error.into_bytes()),
        whole => Ok(String::from_utf8_lossy(&error.as_bytes()[..whole]).into_owned()),
    })
}

fn base64_engine() -> impl Engine {
    #[cfg(target_arch = "x86_64")]
    return base64::engine::Simd::standard(base64::engine::general_purpose::PAD);
    #[cfg(not(target_arch = "x86_64"))]
    base64::engine::general_purpose::STANDARD
}

fn close(call: &mut Call) -> Reply {
    let handle: String = call.params.required("handle")?;
    call.attachment().streams.0.remove(&handle).ok_or_else(bad_handle)?;
    done()
}
