//! A recording's file that is open for its client to read. Most have no name here, because that client
//! will keep them.

use std::{fs::File, io, path::Path};

use parking_lot::Mutex;

use super::error::{ErrorKind, Result};
use crate::{
    bounded::{Permit, Quota, SpillFile},
    formats::Output,
};

const PIECE_BYTES: u64 = 256 << 10;

pub(super) struct HeldFile {
    content: Mutex<HeldContent>,
    disk: Permit,
}

struct HeldContent {
    file: SpillFile,
    ending: Vec<u8>,
}

pub(crate) struct HeldPiece {
    pub bytes: Vec<u8>,
    /// If the piece is the last so far, this is what would make the file valid.
    pub ending: Option<Vec<u8>>,
}

impl HeldFile {
    pub fn create(disk_bytes: &Quota) -> Result<Self> {
        let file = SpillFile::create().map_err(|error| ErrorKind::RecordingStart.because(error))?;
        Ok(Self::new(file, disk_bytes))
    }

    /// A finished file that has a name. It takes no room of its own.
    pub fn of_finished(path: &Path, disk_bytes: &Quota) -> io::Result<Self> {
        Ok(Self::new(SpillFile::of(File::open(path)?)?, disk_bytes))
    }

    fn new(file: SpillFile, disk_bytes: &Quota) -> Self {
        let content = Mutex::new(HeldContent { file, ending: Vec::new() });
        Self { content, disk: disk_bytes.empty_permit() }
    }

    pub fn size(&self) -> u64 {
        self.content.lock().file.len()
    }

    /// It may be read while it is being written.
    pub fn read(&self, offset: u64) -> io::Result<HeldPiece> {
        let mut content = self.content.lock();
        let rest = content.file.len().saturating_sub(offset);
        let bytes = content.file.read(offset..offset + rest.min(PIECE_BYTES))?;
        Ok(HeldPiece { bytes, ending: (rest <= PIECE_BYTES).then(|| content.ending.clone()) })
    }
}

impl Output for &HeldFile {
    fn append(&mut self, bytes: &[u8], ending: &[u8]) -> io::Result<()> {
        self.disk.grow(bytes.len()).map_err(io::Error::other)?;
        let content = &mut *self.content.lock();
        content.file.append(bytes)?;
        ending.clone_into(&mut content.ending);
        Ok(())
    }
}
