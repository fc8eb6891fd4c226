//! A trace in an unlinked file, which can be read while it is still being written.

use std::{io, iter, ops::Range, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    sync::watch,
    task::{JoinHandle, spawn_blocking},
};

use super::{
    Context,
    error::{Error, Result},
};
use crate::{
    bounded::{Permit, SpillFile},
    formats::{Encoding, Output},
    model::Trace,
};

/// A stream with its file, but no trace yet.
pub(super) struct PendingStream {
    pub encoding: Encoding,
    spill: Arc<Spill>,
}

struct Spill {
    /// A read that nobody waits for any more may keep this a moment, but not the permits.
    file: Arc<Mutex<SpillFile>>,
    disk: Permit,
    _permit: Permit,
}

#[derive(Default)]
struct WriteProgress {
    len: u64,
    outcome: Option<io::Result<()>>,
}

/// When it is dropped, the writing stops.
pub(super) struct TraceStream {
    pub is_text: bool,
    spill: Arc<Spill>,
    progress: watch::Receiver<WriteProgress>,
}

impl PendingStream {
    pub fn new(encoding: Encoding, context: &Context) -> Result<Self> {
        let (_permit, disk) =
            (context.quotas.streams.take(1)?, context.quotas.stream_disk_bytes.take(0)?);
        let file = SpillFile::create().map_err(|error| {
            Error::server(format!("A stream needs a file, unlike ReportEvents: {error}"))
        })?;
        let file = Arc::new(Mutex::new(file));
        Ok(Self { encoding, spill: Arc::new(Spill { file, disk, _permit }) })
    }

    /// Starts writing, on a thread of its own.
    pub fn fill(self, trace: Trace) -> TraceStream {
        let (sender, progress) = watch::channel(WriteProgress::default());
        let mut writer = SpillWriter { spill: self.spill.clone(), progress: sender };
        spawn_blocking(move || {
            let outcome = self.encoding.write(&mut iter::once(trace), &mut writer);
            let SpillWriter { spill, progress } = writer;
            drop(spill);
            progress.send_modify(|progress| progress.outcome = Some(outcome.map(drop)));
        });
        TraceStream { is_text: self.encoding.is_text(), spill: self.spill, progress }
    }
}

struct SpillWriter {
    spill: Arc<Spill>,
    progress: watch::Sender<WriteProgress>,
}

impl Output for SpillWriter {
    fn append(&mut self, bytes: &[u8], _: &[u8]) -> io::Result<()> {
        if self.progress.is_closed() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        self.spill.disk.grow(bytes.len()).map_err(io::Error::other)?;
        self.spill.file.lock().append(bytes)?;
        self.progress.send_modify(|progress| progress.len += bytes.len() as u64);
        Ok(())
    }
}

impl TraceStream {
    /// Waits until it is this long or complete, and returns its length.
    pub async fn grown_to(&mut self, len: u64) -> Result<u64> {
        let progress = self
            .progress
            .wait_for(|progress| progress.len >= len || progress.outcome.is_some())
            .await;
        match progress.as_deref() {
            Ok(WriteProgress { outcome: Some(Err(error)), .. }) => {
                Err(Error::server(format!("The trace was not saved: {error}")))
            }
            Ok(progress) => Ok(progress.len),
            Err(_) => Err(Error::server("The trace was not saved: its writer has failed")),
        }
    }

    /// How much has been written so far.
    pub fn len(&self) -> u64 {
        self.progress.borrow().len
    }

    /// Starts to read bytes that have been written, and to `convert` them, on another thread.
    pub fn read<T: Send + 'static>(
        &self,
        range: Range<u64>,
        convert: impl FnOnce(Vec<u8>) -> T + Send + 'static,
    ) -> JoinHandle<io::Result<T>> {
        let file = self.spill.file.clone();
        spawn_blocking(move || {
            let bytes = file.lock().read(range)?;
            Ok(convert(bytes))
        })
    }
}
