//! The `IO` domain: reads traces out of their streams.

use std::{
    collections::HashMap,
    io,
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use base64::Engine;
use tokio::task::JoinHandle;

use super::{
    Handler::{Encoded, Now},
    MethodEntry, Reply, done,
};
use crate::{
    bounded::{Permit, Quota},
    server::{
        access::Access::Client,
        connection::MethodCall,
        error::{Error, Result},
        stream::TraceStream,
        websocket::Outgoing,
    },
};

pub(super) const METHODS: &[MethodEntry] =
    &[("IO.read", Client, Encoded(|call| Box::pin(read(call)))), ("IO.close", Client, Now(close))];

/// Larger reads are no faster, and take several times their size in memory on both sides.
const DEFAULT_READ_BYTES: u64 = 1 << 20;
const MAX_READ_BYTES: u64 = 10 << 20;
/// A read gives no more than this while the memory for large replies is in use.
const SMALL_READ_BYTES: u64 = 64 << 10;
/// A piece is in memory as bytes and as escaped text.
const PIECE_EXPANSION: usize = 3;

/// One attachment's open streams, by handle.
#[derive(Default)]
pub(in crate::server) struct Streams(HashMap<String, StreamReader>);

impl Streams {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns a handle that no other stream has, so that a foreign one is never mistaken.
    pub(super) fn open(&mut self, stream: TraceStream) -> String {
        static LAST: AtomicU64 = AtomicU64::new(0);
        let handle = (LAST.fetch_add(1, Relaxed) + 1).to_string();
        self.0.insert(handle.clone(), StreamReader { stream, position: 0, ahead: None });
        handle
    }

    /// Waits until none of them holds a trace in memory.
    pub(super) async fn settle(&mut self) {
        for reader in self.0.values_mut() {
            _ = reader.stream.grown_to(u64::MAX).await;
        }
    }
}

struct StreamReader {
    stream: TraceStream,
    /// Where the next read begins.
    position: u64,
    /// The likely next piece, which is made ready while the client parses the last.
    ahead: Option<PendingPiece>,
}

struct PendingPiece {
    range: Range<u64>,
    piece: JoinHandle<io::Result<StreamPiece>>,
    memory: Option<Permit>,
}

impl StreamReader {
    async fn read(&mut self, offset: u64, size: u64, reply_bytes: &Quota) -> Result<Outgoing> {
        let end = offset.saturating_add(size);
        let len = self.stream.grown_to(end).await?;
        let range = offset.min(len)..end.min(len);
        let guessed = self.ahead.take().filter(|ahead| ahead.range == range);
        let PendingPiece { piece, memory, .. } =
            guessed.unwrap_or_else(|| self.prepare(range, reply_bytes));
        let piece = piece.await?.map_err(|error| Error::server(format!("Read failed: {error}")))?;
        // An offset past the end leaves the position alone.
        if piece.len > 0 {
            self.position = offset + piece.len;
        }
        let next = self.position..self.position + size;
        if size <= DEFAULT_READ_BYTES && next.end <= self.stream.len() {
            self.ahead = Some(self.prepare(next, reply_bytes));
        }
        Ok(Outgoing { text: piece.result, _memory: memory })
    }

    /// The piece may be shorter than `range`.
    fn prepare(&self, range: Range<u64>, reply_bytes: &Quota) -> PendingPiece {
        let memory = reply_bytes.take((range.end - range.start) as usize * PIECE_EXPANSION).ok();
        let end = if memory.is_some() {
            range.end
        } else {
            range.end.min(range.start + SMALL_READ_BYTES)
        };
        let convert = if self.stream.is_text { StreamPiece::text } else { StreamPiece::binary };
        PendingPiece { piece: self.stream.read(range.start..end, convert), range, memory }
    }
}

struct StreamPiece {
    /// How many of the stream's bytes it holds.
    len: u64,
    /// `IO.read`'s result, as JSON.
    result: String,
}

impl StreamPiece {
    /// Leaves a character that the read cut short for the next one. If there is no whole
    /// character to begin with, the bytes cannot be sent as text.
    fn text(bytes: Vec<u8>) -> Self {
        let text =
            str::from_utf8(&bytes).or_else(|error| str::from_utf8(&bytes[..error.valid_up_to()]));
        match text {
            Ok(text) if !text.is_empty() || bytes.is_empty() => {
                Self::new(text.len(), false, |json| {
                    serde_json::to_writer(json, text).expect("memory takes any text");
                })
            }
            _ => Self::binary(bytes),
        }
    }

    fn binary(bytes: Vec<u8>) -> Self {
        Self::new(bytes.len(), true, |json| {
            let data = json.len() + 1..json.len() + 1 + bytes.len().div_ceil(3) * 4;
            json.resize(data.end + 1, b'"');
            base64_engine().encode_slice(&bytes, &mut json[data]).expect("that is its length");
        })
    }

    fn new(len: usize, is_base64: bool, write_data: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut json = Vec::with_capacity(len * 3 / 2);
        // Never `eof` with data: Chromium does not send that, so some clients would drop it.
        json.extend(format!(r#"{{"base64Encoded":{is_base64},"eof":{},"data":"#, len == 0).bytes());
        write_data(&mut json);
        json.push(b'}');
        Self { len: len as u64, result: String::from_utf8(json).expect("JSON is text") }
    }
}

fn bad_handle() -> Error {
    Error::invalid_params("Invalid stream handle")
}

async fn read(call: &mut MethodCall<'_>) -> Result<Outgoing> {
    let handle: String = call.params.required("handle")?;
    let offset: Option<u64> = call.params.optional("offset")?;
    let size = match call.params.optional::<i64>("size")? {
        Some(..=0) => return Err(Error::invalid_params("Invalid max read size")),
        size => size.map_or(DEFAULT_READ_BYTES, |size| MAX_READ_BYTES.min(size as u64)),
    };
    let reply_bytes = call.connection.context.quotas.reply_bytes.clone();
    let reader = call.attachment().streams.0.get_mut(&handle).ok_or_else(bad_handle)?;
    reader.read(offset.unwrap_or(reader.position), size, &reply_bytes).await
}

fn base64_engine() -> impl Engine {
    #[cfg(target_arch = "x86_64")]
    return base64::engine::Simd::standard(base64::engine::general_purpose::PAD);
    #[cfg(not(target_arch = "x86_64"))]
    base64::engine::general_purpose::STANDARD
}

fn close(call: &mut MethodCall) -> Reply {
    let handle: String = call.params.required("handle")?;
    call.attachment().streams.0.remove(&handle).ok_or_else(bad_handle)?;
    done()
}
