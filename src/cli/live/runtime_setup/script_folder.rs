//! The folder of our scripts and their pipe, which must be there whenever a descendant starts Node.
//!
//! It is in `/dev/shm`, which a private `/tmp` does not hide and a command does not clean. Another user
//! may pass through it, since a descendant may become one, but cannot list it. It is removed once no
//! process has its name in its environment: at the end of the recording, or else by a later one.

use std::{
    env,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{self, Path, PathBuf},
    process,
};

use memchr::memmem;

use crate::sources::process_family;

const SHARED_MEMORY: &str = "/dev/shm";
const PREFIX: &str = "cdp-trace-scripts-";

pub(super) struct ScriptFolder {
    path: PathBuf,
    /// It tells other recordings that this one is running, and may yet start a command.
    _lock: File,
}

impl ScriptFolder {
    pub fn create() -> io::Result<Self> {
        let create_in = |parent: &Path| {
            let mut builder = tempfile::Builder::new();
            builder.prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
        };
        let folder = create_in(SHARED_MEMORY.as_ref())
            .or_else(|_| create_in(&path::absolute(env::temp_dir())?))?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        // Only now does it have the mode of those that may be removed.
        lock.set_permissions(Permissions::from_mode(0o711))?;
        Ok(Self { path: folder.keep(), _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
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
