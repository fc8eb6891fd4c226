//! A file that is valid after every write, and gets its name only when it is whole.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Seek, SeekFrom, Write},
    path::PathBuf,
};

use super::destination::Destination;
use crate::{
    formats::Output,
    model::{Parts, Trace},
};

pub(crate) struct TraceFile {
    pub destination: Destination,
    pub partial_path: PathBuf,
    file: File,
    /// Where the next bytes go: over the ending, which is there for the time being.
    len: u64,
    ending: Vec<u8>,
}

impl TraceFile {
    /// A partial file that is there already may be all that a crash left, so it is kept.
    pub fn create(destination: Destination) -> Result<Self, String> {
        let describe = |error| format!("Cannot create {}: {error}", destination.path.display());
        let new_folder = destination.folder_to_make.clone().filter(|folder| !folder.exists());
        new_folder.iter().try_for_each(fs::create_dir_all).map_err(describe)?;
        let mut number = 1;
        loop {
            let label = if number == 1 { "partial".into() } else { format!("partial-{number}") };
            let partial_path = destination.labelled(&label).path;
            match File::create_new(&partial_path) {
                Ok(file) => {
                    return Ok(Self {
                        destination,
                        partial_path,
                        file,
                        len: 0,
                        ending: Vec::new(),
                    });
                }
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                Err(error) => {
                    _ = new_folder.map(fs::remove_dir);
                    return Err(describe(error));
                }
            }
        }
    }

    /// Writes the whole trace. Returns the file's size, and the last part without its events.
    pub fn write(mut self, parts: Parts) -> Result<(u64, Trace), String> {
        let encoding = self.destination.encoding;
        let written = encoding.write(parts, &mut self).and_then(|last| {
            self.file.sync_all()?;
            fs::rename(&self.partial_path, &self.destination.path)?;
            Ok((self.len, last))
        });
        written.map_err(|error| {
            let mut message = format!("Cannot finish {}: {error}", self.destination.path.display());
            if self.len == 0 {
                _ = fs::remove_file(&self.partial_path);
            } else if self.partial_path.exists() {
                message += &format!(". What was written is in {}", self.partial_path.display());
            }
            message
        })
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.len))?;
        self.file.write_all(bytes)
    }
}

impl Output for TraceFile {
    fn append(&mut self, bytes: &[u8], ending: &[u8]) -> io::Result<()> {
        // In one write, so that a kill has the least chance to fall between them.
        if let Err(error) = self.put(&[bytes, ending].concat()) {
            // The old ending had its room on the disk, so it fits even if that is full.
            let ending = self.ending.clone();
            _ = self.file.set_len(self.len + ending.len() as u64).and_then(|()| self.put(&ending));
            return Err(error);
        }
        self.len += bytes.len() as u64;
        ending.clone_into(&mut self.ending);
        Ok(())
    }
}
