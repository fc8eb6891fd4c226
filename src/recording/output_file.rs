//! The file that a recording or a snapshot is written to, with a name or without.

use std::{io, path::PathBuf, sync::Arc};

use super::{
    destination::Destination,
    error::{ErrorKind, RecordingError, Result},
    held_file::HeldFile,
    trace_file::{FinishedFile, TraceFile},
};
use crate::{collector::catch_panic, formats::Output, model::Trace};

pub(super) enum OutputFile {
    Named(TraceFile),
    Held { id: u64, file: Arc<HeldFile>, destination: Destination },
}

impl OutputFile {
    pub fn partial_path(&self) -> Option<PathBuf> {
        if let Self::Named(file) = self { Some(file.partial_path.clone()) } else { None }
    }

    pub fn held_file_id(&self) -> Option<u64> {
        if let Self::Held { id, .. } = self { Some(*id) } else { None }
    }

    pub fn destination(&self) -> &Destination {
        match self {
            Self::Named(file) => &file.destination,
            Self::Held { destination, .. } => destination,
        }
    }

    /// Returns the last part, without its events. A panic is an error like any other.
    pub fn write(&mut self, mut parts: impl Iterator<Item = Trace>) -> io::Result<Trace> {
        let encoding = self.destination().encoding;
        let out: &mut dyn Output = match self {
            Self::Named(file) => file,
            Self::Held { file, .. } => &mut &**file,
        };
        catch_panic(|| encoding.write(&mut parts, out)).unwrap_or_else(|message| {
            Err(io::Error::other(format!("its thread failed, which is a bug: {message}")))
        })
    }

    pub fn finish(self, may_be_dropped: bool) -> Result<FinishedFile> {
        match self {
            Self::Named(file) => file.finish(may_be_dropped),
            Self::Held { file, .. } => Ok(FinishedFile { size: file.size(), earlier_file: None }),
        }
    }

    pub fn give_up(self, reason: &str) -> RecordingError {
        match self {
            Self::Named(file) => file.give_up(&reason),
            Self::Held { destination, .. } => ErrorKind::RecordingStop
                .because(format!("Cannot finish {}: {reason}", destination.path.display())),
        }
    }
}
