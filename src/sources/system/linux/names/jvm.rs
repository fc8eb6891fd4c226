//! Asks a JVM to write its map, as `jcmd PID Compiler.perfmap` does. It writes none by itself while
//! it runs.

use std::{
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    path::Path,
    time::Duration,
};

/// The protocol's version, the operation, and its three arguments.
const REQUEST: &[u8] = b"1\0jcmd\0Compiler.perfmap\0\0\0";
const SUCCESS: &[u8; 2] = b"0\n";
const TIMEOUT: Duration = Duration::from_secs(2);

pub(super) fn socket_name(pid: u32) -> String {
    format!(".java_pid{pid}")
}

/// It fails at once for a process that is no JVM, or that does not listen. `jcmd` would then send it
/// SIGQUIT, which ends any program that does not expect it.
pub(super) fn write_map(socket: &Path) -> io::Result<()> {
    let mut stream = UnixStream::connect(socket)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(REQUEST)?;
    let mut status = [0; SUCCESS.len()];
    stream.read_exact(&mut status)?;
    if status == *SUCCESS { Ok(()) } else { Err(io::ErrorKind::Unsupported.into()) }
}
