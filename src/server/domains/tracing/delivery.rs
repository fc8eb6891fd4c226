//! Gets a finished trace to its client, as events or as a stream.
//!
//! Encoding runs on a thread of its own. It waits for a slow client and stops for one that has
//! gone, and either way holds up nobody else.

use std::{
    fs::File,
    io::{self, Seek, Write},
    sync::{Arc, Weak},
};

use flate2::write::GzEncoder;
use serde_json::json;
use tokio::{sync::mpsc, task::spawn_blocking};

use super::start_params::{Compression, StreamFormat};
use crate::{
    collector::Trace,
    formats::json::{self, Flavor},
    server::{
        connection::Call,
        domains::io::Stream,
        error::{Error, Result},
        message::{self, AttachmentId},
        outbox::{Outbox, Task},
        params::Choice,
    },
};

pub(super) struct Output {
    pub flavor: Flavor,
    /// Without one, the trace is sent as events.
    pub stream: Option<Compression>,
}

pub(super) struct Delivery {
    flavor: Flavor,
    stream: Option<(Compression, File)>,
}

impl Delivery {
    /// Creates a stream's file now, while a failure still costs the client nothing.
    pub fn prepare(Output { flavor, stream }: Output) -> Result<Self> {
        let stream = stream.map(|compression| Ok::<_, Error>((compression, unlinked_file()?)));
        Ok(Self { flavor, stream: stream.transpose()? })
    }

    pub fn spawn(self, call: &mut Call, trace: Trace) -> Task {
        let (outbox, to) = (call.connection.outbox.clone(), call.attachment_id.clone());
        let (context, streams) =
            (call.connection.context.clone(), call.attachment().streams.clone());
        let replied = call.replied();
        Task::spawn(async move {
            replied.await;
            let has_losses = trace.has_losses();
            let complete = match self.stream {
                None => {
                    let is_whole = send_events(trace, self.flavor, &outbox, &to).await;
                    json!({ "dataLossOccurred": has_losses || !is_whole })
                }
                Some((compression, file)) => {
                    let file = save(trace, self.flavor, compression, file).await;
                    let (handle, is_whole) = (context.new_stream_handle(), file.is_ok());
                    let is_binary = compression != Compression::None;
                    streams.insert(handle.clone(), Stream { is_binary, file });
                    json!({
                        "dataLossOccurred": has_losses || !is_whole,
                        "stream": handle,
                        "traceFormat": StreamFormat::Json.name(),
                        "streamCompression": compression.name(),
                    })
                }
            };
            outbox.send(message::event(&to, "Tracing.tracingComplete", complete)).await;
        })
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
        json::write_batches(&trace, flavor, |batch| {
            let batch = str::from_utf8(batch).map_err(io::Error::other)?;
            sender.blocking_send(message::data_collected(&to, batch)).map_err(io::Error::other)
        })
    });
    while let Some(batch) = batches.recv().await {
        outbox.send(batch).await;
    }
    matches!(encoder.await, Ok(Ok(())))
}

async fn save(
    trace: Trace,
    flavor: Flavor,
    compression: Compression,
    file: File,
) -> io::Result<File> {
    let interest = Arc::new(());
    let mut out = WhileWanted { file, interest: Arc::downgrade(&interest) };
    spawn_blocking(move || {
        match compression {
            Compression::None => json::write_document(&trace, flavor, &mut out)?,
            Compression::Gzip => {
                let mut gzip = GzEncoder::new(&mut out, flate2::Compression::fast());
                json::write_document(&trace, flavor, &mut gzip)?;
                gzip.finish()?;
            }
        }
        out.file.rewind()?;
        Ok(out.file)
    })
    .await?
}

/// Fails once nobody waits for the file, because a blocking task cannot be cancelled.
struct WhileWanted {
    file: File,
    interest: Weak<()>,
}

impl Write for WhileWanted {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.interest.upgrade().ok_or(io::ErrorKind::BrokenPipe)?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
