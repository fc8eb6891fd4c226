use std::{
    env,
    io::{self, IoSlice},
    mem::MaybeUninit,
    os::{
        fd::{AsRawFd, BorrowedFd},
        unix::fs::MetadataExt,
    },
    path::{Path, PathBuf},
};

pub(crate) use std::os::unix::net::UnixStream as Stream;

use rustix::{
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags},
    process::geteuid,
};

use super::shared_memory::Memory;

/// macOS has room for no more, and Linux for little more.
pub(crate) const MAX_PATH_BYTES: usize = 103;

/// SIGPIPE would kill a program that has not ignored it. On macOS the standard library has seen to that already.
const WITHOUT_SIGPIPE: SendFlags = cfg_select! {
    target_vendor = "apple" => SendFlags::empty(),
    _ => SendFlags::NOSIGNAL,
};

/// In a folder that is the user's alone. It ignores `TMPDIR`, which differs between programs.
pub(crate) fn per_user_path() -> PathBuf {
    let runtime =
        env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = runtime.map(|runtime| runtime.join("cdp-trace"));
    let uid = geteuid().as_raw();
    folder.unwrap_or_else(|| format!("/tmp/cdp-trace-{uid}").into()).join("socket")
}

/// Connects, unless another user has taken the path, as anyone could in `/tmp`. Root may join a
/// user's daemon, by naming a socket in a folder of that user's.
pub(crate) fn connect(path: &Path) -> io::Result<Stream> {
    let socket = Stream::connect(path)?;
    let uid = peer_user(&socket)?;
    let is_at_home = || path.with_file_name(".").metadata().is_ok_and(|folder| folder.uid() == uid);
    if !(geteuid().is_root() && path != per_user_path() && is_at_home()) {
        check_peer(&socket)?;
    }
    Ok(socket)
}

/// It fails unless the other end is our own user's or root's.
pub(crate) fn check_peer(socket: &Stream) -> io::Result<()> {
    match peer_user(socket)? {
        uid if is_trusted(uid) => Ok(()),
        uid => Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!("it belongs to another user, {uid}"),
        )),
    }
}

/// Root can read our memory anyway.
pub(super) fn is_trusted(uid: u32) -> bool {
    uid == 0 || uid == geteuid().as_raw()
}

/// The memory goes with the first byte.
pub(crate) fn send(socket: &Stream, bytes: &[u8], memory: Option<&Memory>) -> io::Result<()> {
    send_with_descriptor(socket, bytes, memory.and_then(Memory::descriptor))
}

pub(crate) fn send_with_descriptor(
    socket: &Stream,
    mut bytes: &[u8],
    descriptor: Option<BorrowedFd>,
) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if descriptor.is_some() {
        control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    }
    while !bytes.is_empty() {
        let send =
            || rustix::net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, WITHOUT_SIGPIPE);
        bytes = &bytes[rustix::io::retry_on_intr(send)?..];
        control.clear();
    }
    Ok(())
}

cfg_select! {
    any(target_os = "linux", target_os = "android") => {
        fn peer_user(socket: &Stream) -> io::Result<u32> {
            Ok(peer_credentials(socket)?.uid)
        }

        pub(super) fn peer_pid(socket: &Stream) -> io::Result<u32> {
            Ok(peer_credentials(socket)?.pid.cast_unsigned())
        }

        /// From inside a container the daemon's pid reads as 0, which rustix's `UCred` cannot hold.
        fn peer_credentials(socket: &Stream) -> io::Result<libc::ucred> {
            let nobody = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
            // SAFETY: It has only integers.
            unsafe { read_option(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, nobody) }
        }
    }
    _ => {
        fn peer_user(socket: &Stream) -> io::Result<u32> {
            let (mut uid, mut gid) = (0, 0);
            // SAFETY: It writes two integers.
            match unsafe { libc::getpeereid(socket.as_raw_fd(), &mut uid, &mut gid) } {
                0 => Ok(uid),
                _ => Err(io::Error::last_os_error()),
            }
        }

        pub(super) fn peer_pid(socket: &Stream) -> io::Result<u32> {
            cfg_select! {
                // SAFETY: It is an integer.
                target_vendor = "apple" => unsafe { read_option(socket, libc::SOL_LOCAL, libc::LOCAL_PEERPID, 0) },
                _ => socket.peer_addr().and(Err(io::ErrorKind::Unsupported.into())),
            }
        }
    }
}

/// # Safety
///
/// Any bytes must be a valid `T`.
unsafe fn read_option<T>(socket: &Stream, level: i32, name: i32, mut value: T) -> io::Result<T> {
    let mut len = size_of::<T>() as libc::socklen_t;
    // SAFETY: It writes no more than the size that it is given.
    match unsafe {
        libc::getsockopt(socket.as_raw_fd(), level, name, (&raw mut value).cast(), &mut len)
    } {
        0 => Ok(value),
        _ => Err(io::Error::last_os_error()),
    }
}
