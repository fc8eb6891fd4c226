//! The folder of our scripts and their pipe, which must be there whenever a descendant starts Node.
//!
//! It is in `/dev/shm`, which a private `/tmp` does not hide and a command does not clean. Another user
//! may pass through it, since a descendant may become one, but cannot list it. It is removed once no
//! process has its name in its environment: at the end of the recording, or else by a later one.

use std::{
    env,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{self, Path, PathBuf},
    process,
};

use memchr::memmem;
use rustix::fs::{StatVfsMountFlags, statvfs};

use crate::sources::process_family;

const SHARED_MEMORY: &str = "/dev/shm";
const MAX_PARENT_BYTES: usize = 64;
const PREFIX: &str = "cdp-trace-scripts-";

pub(in crate::cli::live) struct ScriptFolder {
    path: PathBuf,
    /// It tells other recordings that this one is running, and may yet start a command.
    _lock: File,
}

impl ScriptFolder {
    pub fn create() -> io::Result<Self> {
        Self::create_in(SHARED_MEMORY.as_ref())
            .or_else(|_| Self::create_in(&path::absolute(env::temp_dir())?))
    }

    /// One from which programs and libraries may run, and whose path fits in a list and in a socket's address.
    /// In a container `/dev/shm` seldom allows the first.
    pub fn for_programs() -> io::Result<Self> {
        let is_fit = |parent: &PathBuf| {
            let text = parent
                .to_str()
                .filter(|it| it.len() <= MAX_PARENT_BYTES && !it.contains([' ', ':']));
            text.is_some()
                && statvfs(parent).is_ok_and(|it| !it.f_flag.contains(StatVfsMountFlags::NOEXEC))
        };
        let parents = [SHARED_MEMORY.into(), path::absolute(env::temp_dir())?, "/tmp".into()];
        let folder =
            parents.into_iter().filter(is_fit).find_map(|parent| Self::create_in(&parent).ok());
        folder.ok_or_else(|| {
            io::Error::other(
                "no temporary folder allows programs to run; set TMPDIR to one that does",
            )
        })
    }

    fn create_in(parent: &Path) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        let folder =
            builder.prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        // Only now does it have the mode of those that may be removed.
        lock.set_permissions(Permissions::from_mode(0o711))?;
        Ok(Self { path: folder.keep(), _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Any user may read it.
    pub fn add_file(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<PathBuf> {
        let path = self.path.join(name);
        fs::write(&path, content)?;
        fs::set_permissions(&path, Permissions::from_mode(0o644))?;
        Ok(path)
    }

    /// Its name says which [helper](crate::cli::live::helpers) this binary is to be.
    pub fn add_link_to_us(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.path.join(name);
        symlink(env::current_exe()?, &path)?;
        Ok(path)
    }
}

impl Drop for ScriptFolder {
    fn drop(&mut self) {
        let entries = self.path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
        let mut unused: Vec<_> =
            entries.map(|entry| entry.path()).filter(|it| is_abandoned(it)).collect();
        // We may be unable to read a descendant's environment.
        if process_family::with_descendants([process::id()]).len() == 1 {
            unused.push(self.path.clone());
        }
        for process in procfs::process::all_processes().into_iter().flatten().flatten() {
            let environment =
                fs::read(format!("/proc/{}/environ", process.pid)).unwrap_or_default();
            unused.retain(|path| {
                memmem::find(&environment, path.as_os_str().as_encoded_bytes()).is_none()
            });
        }
        for path in unused {
            _ = fs::remove_dir_all(path);
        }
    }
}

/// Whether it is such a folder of this user's, whose recording has ended.
fn is_abandoned(path: &Path) -> bool {
    let is_ours = |it: fs::Metadata| {
        it.is_dir() && it.mode() & 0o777 == 0o711 && it.uid() == rustix::process::geteuid().as_raw()
    };
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PREFIX.as_bytes()))
        && fs::symlink_metadata(path).is_ok_and(is_ours)
        && File::open(path).is_ok_and(|folder| folder.try_lock().is_ok())
}
