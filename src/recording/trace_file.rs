//! A file that is valid after every write, and gets its name only when it is whole.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use super::{
    destination::Destination,
    error::{ErrorKind, Result},
};
use crate::formats::Output;

pub(crate) struct TraceFile {
    pub destination: Destination,
    pub partial_path: PathBuf,
    /// It is locked, which tells other processes that the destination is taken.
    file: File,
    /// Where the next bytes go: over the ending, which is there for the time being.
    len: u64,
    ending: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct FinishedFile {
    pub size: u64,
    pub earlier_file: Option<EarlierFile>,
}

/// What became of a file that had the name already.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum EarlierFile {
    Replaced,
    /// The new trace was dropped instead.
    Kept,
}

enum Claim {
    Won(File),
    /// It may be all that a crash left, so it is kept.
    Abandoned,
    BeingWritten,
}

impl TraceFile {
    pub fn create(destination: Destination) -> Result<Self> {
        let shown_path = destination.path.display().to_string();
        let cannot = |error| {
            ErrorKind::RecordingStart.because(format!("Cannot create {shown_path}: {error}"))
        };
        destination.check_has_no_links().map_err(cannot)?;
        let new_folder =
            destination.folder_to_make().filter(|folder| !folder.exists()).map(Path::to_owned);
        new_folder.iter().try_for_each(fs::create_dir_all).map_err(cannot)?;
        let mut number = 1;
        loop {
            let label = if number == 1 { "partial".into() } else { format!("partial-{number}") };
            let partial_path = destination.labelled(&label).path;
            match claim(&partial_path) {
                Ok(Claim::Won(file)) => {
                    return Ok(Self {
                        destination,
                        partial_path,
                        file,
                        len: 0,
                        ending: Vec::new(),
                    });
                }
                Ok(Claim::Abandoned) => number += 1,
                Ok(Claim::BeingWritten) => {
                    let message =
                        format!("Another cdp-trace is writing {shown_path}; choose another file");
                    return Err(ErrorKind::DuplicateTraceFile.because(message));
                }
                Err(error) => {
                    _ = new_folder.map(fs::remove_dir);
                    return Err(cannot(error));
                }
            }
        }
    }

    /// How much has been appended.
    #[cfg(daemon)]
    pub fn size(&self) -> u64 {
        self.len
    }

    /// Gives the file its name. If `may_replace` is false and a file has that name, this one is
    /// removed instead.
    pub fn finish(self, may_replace: bool) -> std::result::Result<FinishedFile, String> {
        let has_earlier = self.destination.path.exists();
        let (earlier_file, outcome) = if has_earlier && !may_replace {
            (EarlierFile::Kept, fs::remove_file(&self.partial_path))
        } else {
            (EarlierFile::Replaced, self.rename())
        };
        match outcome {
            Ok(()) => Ok(FinishedFile {
                size: self.len,
                earlier_file: has_earlier.then_some(earlier_file),
            }),
            Err(error) => Err(self.give_up(&error)),
        }
    }

    fn rename(&self) -> io::Result<()> {
        self.file.set_len(self.len)?;
        self.file.sync_all()?;
        fs::rename(&self.partial_path, &self.destination.path)
    }

    /// Leaves what has been written, and says where it is.
    pub fn give_up(self, reason: &dyn std::fmt::Display) -> String {
        let mut message = format!("Cannot finish {}: {reason}", self.destination.path.display());
        if self.len == 0 {
            _ = fs::remove_file(&self.partial_path);
        } else if self.partial_path.exists() {
            message += &format!(". What was written is in {}", self.partial_path.display());
        }
        message
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.len))?;
        self.file.write_all(bytes)
    }
}

/// The lock alone decides between two processes that start together: a partial file that is empty
/// belongs to whichever locks it first, not to the one that created it.
fn claim(path: &Path) -> io::Result<Claim> {
    let file = match File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            // A link could lead out of the output folder.
            let is_plain = fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_file());
            match is_plain.then(|| File::options().write(true).open(path)) {
                Some(Ok(file)) => file,
                _ => return Ok(Claim::Abandoned),
            }
        }
        created => created?,
    };
    // A file system without locks gives another error, and cannot tell.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Ok(Claim::BeingWritten);
    }
    Ok(if file.metadata()?.len() == 0 { Claim::Won(file) } else { Claim::Abandoned })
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
