//! A launcher listens at an abstract address that has its pid, and a program tries those of its ancestors. The kernel
//! vouches for the pid at each end.

use std::{fs, io, iter, os::unix::process::parent_id};

use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::socket::{self, Stream};

/// The address has the PID namespace too, since containers may share a network.
pub(super) fn address(launcher: u32) -> io::Result<SocketAddrUnix> {
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    let name = format!("cdp-trace/{}/{launcher}", namespace.display());
    Ok(SocketAddrUnix::new_abstract_name(name.as_bytes())?)
}

/// The pid of the nearest ancestor that is a launcher.
pub(crate) fn find() -> Option<u32> {
    let ancestors = iter::successors(Some(parent_id()), |&pid| parent_of(pid));
    ancestors.take_while(|&pid| pid != 0).find(|&pid| connect(pid).is_ok())
}

fn parent_of(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The state and the parent follow the name, which may hold anything.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()
}

/// The launcher may be any user's.
pub(crate) fn connect(launcher: u32) -> io::Result<Stream> {
    // Anyone can take an abstract address, and must not be able to make us wait.
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    rustix::net::connect(&socket, &address(launcher)?)?;
    let socket = Stream::from(socket);
    socket.set_nonblocking(false)?;
    if socket::peer_credentials(&socket)?.pid.cast_unsigned() != launcher {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok(socket)
}
