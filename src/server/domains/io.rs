//! The `IO` domain: reads finished traces out of their temporary files.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    string::FromUtf8Error,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::{
    Handler::{Later, Now},
    Method, Reply, done,
};
use crate::server::{connection::Call, error::Error};

pub(super) const METHODS: &[Method] =
    &[("IO.read", Later(|call| Box::pin(read(call)))), ("IO.close", Now(close))];

/// The default size of a read, as in Chromium, and here also the largest.
const MAX_READ_BYTES: u64 = 10 << 20;

pub(super) struct Stream {
    pub is_binary: bool,
    /// If the trace could not be written, reading says why.
    pub file: io::Result<File>,
    pub _permit: OwnedSemaphorePermit,
}

impl Stream {
    fn read(&mut self, offset: Option<u64>, size: u64) -> Result<Value, String> {
        let file =
            self.file.as_mut().map_err(|error| format!("The trace was not saved: {error}"))?;
        let read = read_at(file, offset, size).and_then(|bytes| match self.is_binary {
            true => Ok(Err(bytes)),
            false => whole_characters(bytes, file),
        });
        let (data, is_base64) = match read.map_err(|error| format!("Read failed: {error}"))? {
            Ok(text) => (text, false),
            Err(bytes) => (BASE64_STANDARD.encode(bytes), true),
        };
        // Never with data: Chromium does not, so some clients would drop it.
        let mut result = json!({ "base64Encoded": is_base64, "eof": data.is_empty() });
        result["data"] = data.into();
        Ok(result)
    }
}

/// Leaves a character that the read cut short for the next one. If there is no whole character
/// to begin with, the bytes cannot be sent as text, and are given back.
fn whole_characters(bytes: Vec<u8>, file: &mut File) -> io::Result<Result<String, Vec<u8>>> {
    let (whole, mut bytes) = match String::from_utf8(bytes) {
        Ok(text) => return Ok(Ok(text)),
        Err(error) => (error.utf8_error().valid_up_to(), error.into_bytes()),
    };
    if whole > 0 {
        file.seek_relative(-((bytes.len() - whole) as i64))?;
        bytes.truncate(whole);
    }
    Ok(String::from_utf8(bytes).map_err(FromUtf8Error::into_bytes))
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

    pub fn is_empty(&self) -> bool {
        self.lock().is_empty()
    }

    /// Returns a handle that no other stream has, so that a foreign one is never mistaken.
    pub(super) fn open(&self, stream: Stream) -> String {
        static LAST: AtomicU64 = AtomicU64::new(0);
        let handle = (LAST.fetch_add(1, Relaxed) + 1).to_string();
        self.insert(handle.clone(), stream);
        handle
    }

    fn insert(&self, handle: String, stream: Stream) {
        self.lock().insert(handle, stream);
    }

    fn remove(&self, handle: &str) -> Result<Stream, Error> {
        self.lock().remove(handle).ok_or_else(|| Error::invalid_params("Invalid stream handle"))
    }
}

async fn read(call: &mut Call<'_>) -> Reply {
    let handle: String = call.params.required("handle")?;
    let offset = call.params.optional("offset")?;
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
