//! Temporary files that have no name, for what would take too much memory.

use std::{
    env,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    ops::Range,
};

/// Bytes that are appended at the end, and read anywhere.
pub(crate) struct SpillFile {
    file: File,
    len: u64,
}

impl SpillFile {
    pub fn create() -> io::Result<Self> {
        Ok(Self { file: create_unnamed()?, len: 0 })
    }

    /// Reads a file that exists already in the same way.
    pub fn of(file: File) -> io::Result<Self> {
        Ok(Self { len: file.metadata()?.len(), file })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.len))?;
        self.file.write_all(bytes).map_err(in_temporary_folder)?;
        self.len += bytes.len() as u64;
        Ok(())
    }

    pub fn read(&mut self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file.seek(SeekFrom::Start(range.start))?;
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

pub(super) fn create_unnamed() -> io::Result<File> {
    tempfile::tempfile().map_err(in_temporary_folder)
}

/// Adds what a user can do about a temporary file that has failed.
pub(super) fn in_temporary_folder(error: io::Error) -> io::Error {
    io::Error::other(format!(
        "cannot keep a trace in {}: {error}; set TMPDIR to a folder with room",
        env::temp_dir().display()
    ))
}
