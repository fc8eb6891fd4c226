//! How a program finds a launcher among its ancestors, without being told a path.
//!
//! A launcher listens at an address that has its pid, and a program tries those of its ancestors. The kernel vouches
//! for the pid at each end.

#[cfg_attr(unix, path = "unix/ancestor_socket.rs")]
#[cfg_attr(windows, path = "windows/ancestor_socket.rs")]
mod system;

use std::{io, iter};

pub(in crate::os) use self::system::address;
use super::socket::{self, Stream};

/// Where pids are used again, a walk through the parents may go in a circle.
const MAX_ANCESTORS: usize = 256;

/// The pid of the nearest ancestor that is a launcher.
pub(crate) fn find() -> Option<u32> {
    let ancestors = iter::successors(system::own_parent(), |&pid| system::parent_of(pid));
    ancestors.take(MAX_ANCESTORS).take_while(|&pid| pid != 0).find(|&pid| connect(pid).is_ok())
}

/// The launcher may be any user's.
pub(crate) fn connect(launcher: u32) -> io::Result<Stream> {
    let stream = system::connect(&address(launcher)?)?;
    if socket::peer_pid(&stream)? != launcher {
        return Err(io::ErrorKind::ConnectionRefused.into());
    }
    Ok(stream)
}
