//! A recording's file that is open for its client to read. Most have no name here, because that client
//! will keep them.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

use parking_lot::Mutex;

use super::error::{ErrorKind, Result};
use crate::{
    bounded::{Permit, Quota},
    formats::Output,
};

const PIECE_BYTES: u64 = 256 << 10;

pub(super) struct HeldFile {
    content: Mutex<HeldContent>,
    disk: Permit,
}

struct HeldContent {
    file: File,
    len: u64,
    ending: Vec<u8>,
}

pub(crate) struct HeldPiece {
    pub bytes: Vec<u8>,
    /// If the piece is the last so far, this is what would make the file valid.
    pub ending: Option<Vec<u8>>,
}

impl HeldFile {
    pub fn create(disk_bytes: &Quota) -> Result<Self> {
        let file = tempfile::tempfile().map_err(|error| {
            let folder = std::env::temp_dir();
            ErrorKind::RecordingStart
                .because(format!("Cannot create a file in {}: {error}", folder.display()))
        })?;
        let content = Mutex::new(HeldContent { file, len: 0, ending: Vec::new() });
        Ok(Self { content, disk: disk_bytes.empty_permit() })
    }

    /// A finished file that has a name. It takes no room of its own.
    pub fn of_finished(path: &Path, disk_bytes: &Quota) -> io::Result<Self> {
        let file = File::open(path)?;
        let content =
            Mutex::new(HeldContent { len: file.metadata()?.len(), file, ending: Vec::new() });
        Ok(Self { content, disk: disk_bytes.empty_permit() })
    }

    pub fn size(&self) -> u64 {
        self.content.lock().len
    }

    /// It may be read while it is being written.
    pub fn read(&self, offset: u64) -> io::Result<HeldPiece> {
        let mut content = self.content.lock();
        let rest = content.len.saturating_sub(offset);
        let mut bytes = vec![0; rest.min(PIECE_BYTES) as usize];
        content.file.seek(SeekFrom::Start(offset))?;
        content.file.read_exact(&mut bytes)?;
        Ok(HeldPiece { bytes, ending: (rest <= PIECE_BYTES).then(|| content.ending.clone()) })
    }
}

impl Output for &HeldFile {
    fn append(&mut self, bytes: &[u8], ending: &[u8]) -> io::Result<()> {
        self.disk.grow(bytes.len()).map_err(io::Error::other)?;
        let content = &mut *self.content.lock();
        content.file.seek(SeekFrom::Start(content.len))?;
        content.file.write_all(bytes)?;
        content.len += bytes.len() as u64;
        ending.clone_into(&mut content.ending);
        Ok(())
    }
}
