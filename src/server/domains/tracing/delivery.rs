//! Gets a finished trace to its client, as events or as a stream.
//!
//! Encoding runs on a thread of its own. It waits for a slow client and stops for one that has
//! gone, and either way holds up nobody else.

use std::{
    fs::File,
    io::{self, Seek, Write},
    iter,
    sync::{Arc, Weak},
};

use serde_json::json;
use tokio::{
    sync::{OwnedSemaphorePermit, mpsc},
    task::spawn_blocking,
};

use super::start_params::{Compression, StreamFormat};
use crate::{
    collector::Trace,
    formats::{
        self, Encoding, Format,
        json::{self, Flavor},
    },
    server::{
        Context, MAX_STREAMS,
        connection::Call,
        domains::io::Stream,
        error::{Error, Result},
        message::{self, AttachmentId},
        outbox::{Outbox, Task},
        params::Choice,
    },
};

pub(super) enum Output {
    Events(Flavor),
    Stream(Encoding),
}

pub(super) enum Delivery {
    Events(Flavor),
    Stream(PendingStream),
}

impl Delivery {
    /// Creates a stream's file now, while a failure still costs the client nothing.
    pub fn prepare(output: Output, context: &Context) -> Result<Self> {
        match output {
            Output::Events(flavor) => Ok(Self::Events(flavor)),
            Output::Stream(encoding) => PendingStream::new(encoding, context).map(Self::Stream),
        }
    }

    pub fn spawn(self, call: &mut Call, trace: Trace) -> Task {
        let (outbox, to) = (call.connection.outbox.clone(), call.attachment_id.clone());
        let (streams, replied) = (call.attachment().streams.clone(), call.replied());
        Task::spawn(async move {
            replied.await;
            let has_losses = trace.has_losses();
            let complete = match self {
                Self::Events(flavor) => {
                    let is_whole = send_events(trace, flavor, &outbox, &to).await;
                    json!({ "dataLossOccurred": has_losses || !is_whole })
                }
                Self::Stream(pending) => {
                    let Encoding { format, gzip } = pending.encoding;
                    let format = if format == Format::Proto {
                        StreamFormat::Proto
                    } else {
                        StreamFormat::Json
                    };
                    let compression = if gzip { Compression::Gzip } else { Compression::None };
                    let stream = pending.fill(trace).await;
                    json!({
                        "dataLossOccurred": has_losses || stream.file.is_err(),
                        "stream": streams.open(stream),
                        "traceFormat": format.name(),
                        "streamCompression": compression.name(),
                    })
                }
            };
            outbox.send(message::event(&to, "Tracing.tracingComplete", complete)).await;
        })
    }
}

pub(super) struct PendingStream {
    encoding: Encoding,
    file: File,
    permit: OwnedSemaphorePermit,
}

impl PendingStream {
    pub fn new(encoding: Encoding, context: &Context) -> Result<Self> {
        let permit = context.stream_permits.clone().try_acquire_owned().map_err(|_| {
            Error::server(format!(
                "{MAX_STREAMS} streams are open, which is the limit; IO.close some"
            ))
        })?;
        Ok(Self { encoding, file: unlinked_file()?, permit })
    }

    pub async fn fill(self, trace: Trace) -> Stream {
        let interest = Arc::new(());
        let mut out = WhileWanted { file: self.file, interest: Arc::downgrade(&interest) };
        let encoder = spawn_blocking(move || {
            self.encoding.write(&mut iter::once(trace), &mut out)?;
            out.file.rewind()?;
            Ok(out.file)
        });
        let file = encoder.await.unwrap_or_else(|error| Err(error.into()));
        Stream { is_binary: !self.encoding.is_text(), file, _permit: self.permit }
    }
}

fn unlinked_file() -> Result<File> {
    tempfile::tempfile().map_err(|error| {
        let folder = std::env::temp_dir();
        Error::server(format!(
            "Cannot create a file for the stream in {}: {error}. \
             Point TMPDIR at a writable folder, or use ReportEvents.",
            folder.display()
        ))
    })
}

/// Returns whether every event was sent.
async fn send_events(trace: Trace, flavor: Flavor, outbox: &Outbox, to: &AttachmentId) -> bool {
    let (sender, mut batches) = mpsc::channel(2);
    let to = to.clone();
    let encoder = spawn_blocking(move || {
        json::write_batches(&mut iter::once(trace), flavor, |batch| {
            let batch = str::from_utf8(batch).map_err(io::Error::other)?;
            sender.blocking_send(message::data_collected(&to, batch)).map_err(io::Error::other)
        })
    });
    while let Some(batch) = batches.recv().await {
        outbox.send(batch).await;
    }
    matches!(encoder.await, Ok(Ok(_)))
}

/// Fails once nobody waits for the file, because a blocking task cannot be cancelled.
struct WhileWanted {
    file: File,
    interest: Weak<()>,
}

impl formats::Output for WhileWanted {
    fn append(&mut self, bytes: &[u8], _: &[u8]) -> io::Result<()> {
        self.interest.upgrade().ok_or(io::ErrorKind::BrokenPipe)?;
        self.file.write_all(bytes)
    }
}
