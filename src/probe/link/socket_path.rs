//! Where the daemon listens.
#![allow(unsafe_code)]

use std::{
    env, io,
    os::{
        fd::AsRawFd,
        unix::{fs::MetadataExt, net::UnixStream},
    },
    path::{Path, PathBuf},
};

pub(crate) const SOCKET_VARIABLE: &str = "CDP_TRACE_SOCKET";

pub(crate) fn from_environment() -> Option<PathBuf> {
    env::var_os(SOCKET_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The socket that a program joins.
pub(crate) fn chosen() -> PathBuf {
    from_environment().unwrap_or_else(per_user)
}

/// In a folder that is the user's alone. It ignores `TMPDIR`, which differs between programs.
pub(crate) fn per_user() -> PathBuf {
    let runtime =
        env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = runtime.map(|runtime| runtime.join("cdp-trace"));
    let uid = rustix::process::geteuid().as_raw();
    folder.unwrap_or_else(|| format!("/tmp/cdp-trace-{uid}").into()).join("socket")
}

/// Whether to trust the other end of the socket: root can read our memory anyway.
pub(crate) fn is_trusted(uid: u32) -> bool {
    uid == 0 || uid == rustix::process::geteuid().as_raw()
}

/// Connects, unless another user has taken the path, as anyone could in `/tmp`. Root may join a
/// user's daemon, by naming a socket in a folder of that user's.
pub(crate) fn connect(path: &Path) -> io::Result<UnixStream> {
    let socket = UnixStream::connect(path)?;
    let uid = peer(&socket)?.uid;
    let is_at_home = || path.with_file_name(".").metadata().is_ok_and(|folder| folder.uid() == uid);
    if is_trusted(uid) || rustix::process::geteuid().is_root() && path != per_user() && is_at_home()
    {
        return Ok(socket);
    }
    Err(of_another_user(uid))
}

pub(super) fn of_another_user(uid: u32) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, format!("it belongs to another user, {uid}"))
}

/// From inside a container the daemon's pid reads as 0, which rustix's `UCred` cannot hold.
pub(super) fn peer(socket: &UnixStream) -> io::Result<libc::ucred> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let fd = socket.as_raw_fd();
    // SAFETY: the option's value is a `ucred`, and `len` is the size of `peer`.
    let status = unsafe {
        libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut len)
    };
    if status == 0 { Ok(peer) } else { Err(io::Error::last_os_error()) }
}
