//! How a descendant of `cdp-trace record` finds it without the socket's path.
//!
//! The descendant may have lost its environment, become another user, or had the socket deleted. So
//! the launcher also listens at an abstract address that has its pid, and a program tries those of
//! its ancestors. The kernel vouches for the pid at each end.

use std::{
    fs,
    io::{self, Read},
    iter,
    os::unix::{net::UnixStream, process::parent_id},
    time::Duration,
};

use rustix::net::{AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use super::socket_path;

/// A launcher sets this to the path of its socket. If the usual variable differs, it is the user's.
pub(crate) const LAUNCHER_VARIABLE: &str = "CDP_TRACE_LAUNCHER";
/// In place of a greeting, this says that spans will be made which the launcher cannot have.
pub(crate) const ABSENCE: u8 = 1;
const ABSENCE_TIMEOUT: Duration = Duration::from_secs(1);

/// The address has the PID namespace too, since containers may share a network.
pub(crate) fn name(launcher: u32) -> String {
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    format!("cdp-trace/{}/{launcher}", namespace.display())
}

/// The pid of the nearest ancestor that is a launcher.
pub(super) fn find() -> Option<u32> {
    let ancestors = iter::successors(Some(parent_id()), |&pid| parent_of(pid));
    ancestors.take_while(|&pid| pid != 0).find(|&pid| reach(pid).is_ok())
}

fn parent_of(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The state and the parent follow the name, which may hold anything.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()
}

/// Gives the connection, and the launcher's user.
fn reach(launcher: u32) -> io::Result<(UnixStream, u32)> {
    // Anyone can take an abstract address, and must not be able to make us wait.
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::net::connect(&socket, &SocketAddrUnix::new_abstract_name(name(launcher).as_bytes())?)?;
    let socket = UnixStream::from(socket);
    socket.set_nonblocking(false)?;
    let peer = socket_path::peer(&socket)?;
    if peer.pid.cast_unsigned() != launcher {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok((socket, peer.uid))
}

/// A program that `sudo` has raised does not show its spans to the user who started it.
pub(super) fn connect(launcher: u32) -> io::Result<UnixStream> {
    let (socket, uid) = reach(launcher)?;
    if socket_path::is_trusted(uid) {
        return Ok(socket);
    }
    send_absence(socket)?;
    Err(socket_path::of_another_user(uid))
}

/// Tells the launcher above this process, if there is one, that its trace will lack spans.
#[cfg(feature = "embedded")]
pub(crate) fn report_absence() {
    if let Some(Ok((socket, _))) = find().map(reach) {
        _ = send_absence(socket);
    }
}

/// The launcher hangs up once it has taken note.
fn send_absence(mut socket: UnixStream) -> io::Result<()> {
    rustix::net::send(&socket, &[ABSENCE], SendFlags::NOSIGNAL)?;
    socket.set_read_timeout(Some(ABSENCE_TIMEOUT))?;
    socket.read(&mut [0]).map(drop)
}
