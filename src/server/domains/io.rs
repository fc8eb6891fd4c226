//! The `IO` domain: reads finished traces out of their temporary files.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Handler::{Later, Now},
    Method, Reply, done,
};
use crate::server::{connection::Call, error::Error, params};

pub(super) const METHODS: &[Method] =
    &[("IO.read", Later(|call| Box::pin(read(call)))), ("IO.close", Now(close))];

/// The default size of a read, as in Chromium, and here also the largest.
const MAX_READ_BYTES: u64 = 10 << 20;

pub(super) struct Stream {
    /// Text is ASCII, so a read may end anywhere.
    pub is_binary: bool,
    /// If the trace could not be written, reading says why.
    pub file: io::Result<File>,
}

impl Stream {
    fn read(&mut self, offset: Option<u64>, size: u64) -> Result<Value, String> {
        let file =
            self.file.as_mut().map_err(|error| format!("The trace was not saved: {error}"))?;
        let bytes = read_at(file, offset, size).map_err(|error| format!("Read failed: {error}"))?;
        // Never with data: Chromium does not, so some clients would drop it.
        let eof = bytes.is_empty();
        let data = match self.is_binary {
            true => BASE64_STANDARD.encode(bytes),
            false => String::from_utf8(bytes).map_err(|error| format!("Read failed: {error}"))?,
        };
        let mut result = json!({ "base64Encoded": self.is_binary, "eof": eof });
        result["data"] = data.into();
        Ok(result)
    }
}

/// An offset past the end reads nothing, and leaves the position alone.
fn read_at(file: &mut File, offset: Option<u64>, size: u64) -> io::Result<Vec<u8>> {
    let offset = offset.map_or_else(|| file.stream_position(), Ok)?;
    let size = size.min(file.metadata()?.len().saturating_sub(offset));
    let mut bytes = vec![0; size as usize];
    if size > 0 {
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes)?;
    }
    Ok(bytes)
}

/// One attachment's open streams, by handle.
#[derive(Clone, Default)]
pub(in crate::server) struct Streams(Arc<Mutex<HashMap<String, Stream>>>);

impl Streams {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Stream>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn insert(&self, handle: String, stream: Stream) {
        self.lock().insert(handle, stream);
    }

    fn remove(&self, handle: &str) -> Result<Stream, Error> {
        self.lock().remove(handle).ok_or_else(|| Error::invalid_params("Invalid stream handle"))
    }
}

async fn read(call: &mut Call<'_>) -> Reply {
    let handle: String = call.params.required("handle")?;
    let offset = call.params.optional::<i64>("offset")?.map(u64::try_from).transpose();
    let offset = offset.map_err(|_| params::unusable("params.offset", "it is negative"))?;
    let size = match call.params.optional::<i64>("size")? {
        Some(..=0) => return Err(Error::invalid_params("Invalid max read size")),
        size => size.map_or(MAX_READ_BYTES, |size| MAX_READ_BYTES.min(size as u64)),
    };
    let streams = call.attachment().streams.clone();
    let mut stream = streams.remove(&handle)?;
    tokio::task::spawn_blocking(move || {
        let result = stream.read(offset, size);
        streams.insert(handle, stream);
        result.map_err(Error::server)
    })
    .await?
}

fn close(call: &mut Call) -> Reply {
    let handle: String = call.params.required("handle")?;
    call.attachment().streams.remove(&handle)?;
    done()
}
