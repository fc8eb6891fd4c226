//! The daemon's Unix socket: the owner's alone, taken over if stale, and removed at the end.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use tokio::net::{UnixListener, UnixStream};

use super::StartError;
use crate::probe::link::socket_path;

pub(super) struct Socket {
    listener: UnixListener,
    path: PathBuf,
    inode: u64,
}

impl Socket {
    pub fn bind(path: Option<PathBuf>) -> Result<Self, StartError> {
        let is_usual = path.is_none();
        let path = path.unwrap_or_else(socket_path::per_user);
        let fail = |error| StartError::Socket(path.clone(), error);
        let absolute = std::path::absolute(&path).map_err(fail)?;
        let _turn = lock_folder(absolute.parent().unwrap_or(&absolute), is_usual).map_err(fail)?;
        if let Some(holder) = holder(&path).map_err(fail)? {
            return Err(StartError::SocketInUse(path, holder));
        }
        let listener = UnixListener::bind(&path).map_err(fail)?;
        // Until now others could connect, which is why each peer's user is checked as well.
        fs::set_permissions(&path, Permissions::from_mode(0o600)).map_err(fail)?;
        Ok(Self { listener, inode: fs::metadata(&path).map_err(fail)?.ino(), path: absolute })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub async fn accept(&self) -> io::Result<UnixStream> {
        Ok(self.listener.accept().await?.0)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // It may have been deleted, and another daemon's put in its place.
        if fs::metadata(&self.path).is_ok_and(|now| now.ino() == self.inode) {
            _ = fs::remove_file(&self.path);
        }
    }
}

/// Keeps two daemons that start together from both finding the socket stale.
fn lock_folder(folder: &Path, must_be_private: bool) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = fs::symlink_metadata(folder)?;
    let is_private =
        metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o077 == 0;
    if must_be_private && !is_private {
        return Err(io::Error::other("its folder is open to other users"));
    }
    // Without the sticky bit. Programs and the command line check who answers, and would refuse.
    if metadata.is_dir() && metadata.mode() & 0o1002 == 0o002 {
        tracing::warn!(
            "other users can remove the socket from {}; choose a folder of your own",
            folder.display()
        );
    }
    let lock = File::open(folder)?;
    lock.lock()?;
    Ok(lock)
}

/// Says who is listening at `path`. If nobody is, it removes the socket that they left.
fn holder(path: &Path) -> io::Result<Option<String>> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata if !metadata.as_ref().is_ok_and(|metadata| metadata.file_type().is_socket()) => {
            return Err(metadata
                .err()
                .unwrap_or_else(|| io::Error::other("something else is there")));
        }
        _ => {}
    }
    // Without blocking, which it would for a frozen daemon whose backlog is full.
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let probe = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    match rustix::net::connect(&probe, &SocketAddrUnix::new(path)?) {
        Ok(()) => {
            let pid = UnixStream::from_std(probe.into())?.peer_cred()?.pid().unwrap_or(0);
            Ok(Some(super::describe_process(pid.unsigned_abs())))
        }
        Err(rustix::io::Errno::AGAIN) => Ok(Some("a daemon that is not answering".into())),
        Err(rustix::io::Errno::CONNREFUSED) => fs::remove_file(path).map(|()| None),
        Err(error) => Err(error.into()),
    }
}
