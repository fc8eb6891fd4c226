//! The folder of our scripts and their pipe, which must be there whenever a descendant starts Node.
//!
//! Another user may pass through it, since a descendant may become one, but cannot list it. It is removed once no
//! process has its name in its environment: at the end of the recording, or else by a later one.

use std::{
    env::{self, consts::EXE_SUFFIX},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use memchr::memmem;

use crate::{
    os::{files, process},
    sources::process_family,
};

const MAX_PARENT_BYTES: usize = if cfg!(windows) { 160 } else { 64 };
const PREFIX: &str = "cdp-trace-scripts-";
const LOCK_NAME: &str = "lock";

pub(in crate::cli::live) struct ScriptFolder {
    path: PathBuf,
    /// It tells other recordings that this one is running, and may yet start a command.
    lock: Option<File>,
}

impl ScriptFolder {
    pub fn create() -> io::Result<Self> {
        let mut failure = io::ErrorKind::NotFound.into();
        for parent in files::temporary_folders()? {
            match Self::create_in(&parent) {
                Ok(folder) => return Ok(folder),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// One from which programs and libraries may run, and whose path fits in a list and in a socket's address.
    /// In a container `/dev/shm` seldom allows the first.
    pub fn for_programs() -> io::Result<Self> {
        let fits = |text: &str| {
            text.len() <= MAX_PARENT_BYTES
                && !text.contains(' ')
                && !text.contains(files::LIST_SEPARATOR)
        };
        let is_fit =
            |parent: &PathBuf| parent.to_str().is_some_and(fits) && files::allows_programs(parent);
        let mut parents = files::temporary_folders()?.into_iter().filter(is_fit);
        parents.find_map(|parent| Self::create_in(&parent).ok()).ok_or_else(|| {
            let variable = if cfg!(windows) { "TMP" } else { "TMPDIR" };
            io::Error::other(format!("no temporary folder has a plain path and allows programs to run; set {variable} to one that does"))
        })
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        let folder = files::private_folders().prefix(PREFIX).tempdir_in(parent)?;
        // It gets its name only once it is locked, or else the folder could be taken for an abandoned one.
        let unnamed = tempfile::NamedTempFile::new_in(&folder)?;
        unnamed.as_file().lock()?;
        let lock = unnamed.persist(folder.path().join(LOCK_NAME))?;
        files::set_mode(folder.path(), 0o711)?;
        Ok(Self { path: folder.keep(), lock: Some(lock) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Any user may read it.
    pub fn add_file(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<PathBuf> {
        let path = self.path.join(name);
        fs::write(&path, content)?;
        files::set_mode(&path, 0o644)?;
        Ok(path)
    }

    /// Its name says which [helper](crate::cli::live::helpers) this binary is to be.
    pub fn add_link_to_us(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.path.join(format!("{name}{EXE_SUFFIX}"));
        files::link_program(&env::current_exe()?, &path)?;
        Ok(path)
    }
}

impl Drop for ScriptFolder {
    fn drop(&mut self) {
        let entries = self.path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
        let mut unused: Vec<_> =
            entries.map(|entry| entry.path()).filter(|it| is_abandoned(it)).collect();
        // We may be unable to read a descendant's environment.
        if process_family::with_descendants([std::process::id()]).len() == 1 {
            unused.push(self.path.clone());
        }
        for entry in process::environments().flatten() {
            // The rest of the path may be spelled in another way there.
            let is_named = |path: &PathBuf| {
                memmem::find(
                    entry.as_encoded_bytes(),
                    path.file_name().unwrap_or_default().as_encoded_bytes(),
                )
                .is_some()
            };
            unused.retain(|path| !is_named(path));
        }
        // Windows removes no folder that has an open file.
        drop(self.lock.take());
        for path in unused {
            _ = fs::remove_dir_all(path);
        }
    }
}

/// Whether it is such a folder of this user's, whose recording has ended.
fn is_abandoned(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
        && fs::symlink_metadata(path).is_ok_and(|it| it.is_dir() && files::is_ours(&it))
        && File::open(path.join(LOCK_NAME)).is_ok_and(|lock| lock.try_lock().is_ok())
}
