//! A file that is valid after every write, and gets its name only when it is whole.

use std::{
    fs::{self, File, Metadata, TryLockError},
    io::{self, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use super::{
    destination::Destination,
    earlier_file,
    error::{ErrorKind, RecordingError, Result},
};
use crate::{formats::Output, os::files};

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
    /// It has the [name of the previous trace](Destination::previous) now.
    Renamed,
}

enum PartialFileClaim {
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
        earlier_file::check_may_replace(&destination.path).map_err(cannot)?;
        let new_folder =
            destination.folder_to_make().filter(|folder| !folder.exists()).map(Path::to_owned);
        new_folder.iter().try_for_each(fs::create_dir_all).map_err(cannot)?;
        let claimed = claim_beside(&destination).and_then(|claimed| {
            let Some((partial_path, file)) = claimed else { return Ok(None) };
            check_has_room(&file).inspect_err(|_| _ = fs::remove_file(&partial_path))?;
            Ok(Some((partial_path, file)))
        });
        match claimed {
            Ok(Some((partial_path, file))) => {
                Ok(Self { destination, partial_path, file, len: 0, ending: Vec::new() })
            }
            Ok(None) => {
                let message =
                    format!("Another cdp-trace is writing {shown_path}; choose another file");
                Err(ErrorKind::DuplicateTraceFile.because(message))
            }
            Err(error) => {
                _ = new_folder.map(fs::remove_dir);
                Err(cannot(error))
            }
        }
    }

    /// How much has been appended.
    pub fn size(&self) -> u64 {
        self.len
    }

    /// Gives the file its name. With `may_be_dropped` it is removed instead, if it would replace another trace.
    pub fn finish(mut self, may_be_dropped: bool) -> Result<FinishedFile> {
        match self.take_name(may_be_dropped) {
            Ok(earlier_file) => Ok(FinishedFile { size: self.len, earlier_file }),
            Err(error) => Err(self.give_up(&error)),
        }
    }

    fn take_name(&mut self, may_be_dropped: bool) -> io::Result<Option<EarlierFile>> {
        self.file.set_len(self.len)?;
        self.restore_if_removed()?;
        let path = &self.destination.path;
        // The command may have written a file of that name meanwhile.
        earlier_file::check_may_replace(path)?;
        let has_earlier = earlier_file::has_content(path);
        if has_earlier && may_be_dropped {
            fs::remove_file(&self.partial_path)?;
            return Ok(Some(EarlierFile::Kept));
        }
        self.file.sync_all()?;
        let mut earlier_file = has_earlier.then_some(EarlierFile::Replaced);
        if has_earlier && self.destination.keeps_previous {
            let previous = Destination::previous(path);
            earlier_file::check_may_replace(&previous)
                .map_err(|error| io::Error::other(format!("{}: {error}", previous.display())))?;
            fs::rename(path, previous)?;
            earlier_file = Some(EarlierFile::Renamed);
        }
        fs::rename(&self.partial_path, path)?;
        Ok(earlier_file)
    }

    /// A command such as `git clean` may remove the file, and its folder too. We still have it open.
    fn restore_if_removed(&mut self) -> io::Result<()> {
        if files::is_same_file(&self.file, &self.partial_path) {
            return Ok(());
        }
        self.destination.check_has_no_links()?;
        self.partial_path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let (partial_path, mut file) = claim_beside(&self.destination)?
            .ok_or_else(|| io::Error::other("another cdp-trace has begun to write it"))?;
        file.set_permissions(self.file.metadata()?.permissions())?;
        self.file.rewind()?;
        io::copy(&mut self.file, &mut file)?;
        (self.partial_path, self.file) = (partial_path, file);
        Ok(())
    }

    /// Leaves what has been written, and says where it is.
    pub fn give_up(mut self, reason: &dyn std::fmt::Display) -> RecordingError {
        _ = self.restore_if_removed();
        let mut message = format!("Cannot finish {}: {reason}", self.destination.path.display());
        if self.len == 0 {
            _ = fs::remove_file(&self.partial_path);
        } else if self.partial_path.exists() {
            message += &format!(". What was written is in {}", self.partial_path.display());
        }
        ErrorKind::RecordingStop.because(message)
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.len))?;
        self.file.write_all(bytes)
    }
}

/// Makes a partial file for the destination. It gives nothing if another process is writing one.
fn claim_beside(destination: &Destination) -> io::Result<Option<(PathBuf, File)>> {
    let earlier = fs::metadata(&destination.path).ok();
    let mut number = 1;
    loop {
        let label = if number == 1 { "partial".into() } else { format!("partial-{number}") };
        let partial_path = destination.labelled(&label).path;
        match claim(&partial_path, earlier.as_ref())? {
            PartialFileClaim::Won(file) => return Ok(Some((partial_path, file))),
            PartialFileClaim::Abandoned => number += 1,
            PartialFileClaim::BeingWritten => return Ok(None),
        }
    }
}

/// Creating a file succeeds even on a full disk, and a buffer is written only when its recording ends.
fn check_has_room(mut file: &File) -> io::Result<()> {
    let written = file.write_all(&[0; 4096]);
    file.set_len(0).and(written)
}

/// The file is as private as the `earlier` one that it is to replace, from its first moment.
///
/// The lock alone decides between two processes that start together: a partial file that is empty
/// belongs to whichever locks it first, not to the one that created it.
fn claim(path: &Path, earlier: Option<&Metadata>) -> io::Result<PartialFileClaim> {
    let mut options = File::options();
    options.read(true).write(true);
    if let Some(earlier) = earlier {
        files::inherit_mode(&mut options, earlier);
    }
    let file = match options.clone().create_new(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            // A link could lead out of the output folder.
            let is_plain = fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_file());
            match is_plain.then(|| options.open(path)) {
                Some(Ok(file)) => file,
                _ => return Ok(PartialFileClaim::Abandoned),
            }
        }
        created => created?,
    };
    // A file system without locks gives another error, and cannot tell.
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Ok(PartialFileClaim::BeingWritten);
    }
    if file.metadata()?.len() > 0 {
        return Ok(PartialFileClaim::Abandoned);
    }
    if let Some(earlier) = earlier {
        // Some file systems have neither owners nor modes.
        _ = files::inherit_owner(&file, earlier);
        _ = file.set_permissions(earlier.permissions());
    }
    Ok(PartialFileClaim::Won(file))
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
