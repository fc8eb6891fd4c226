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
const MAX_ANSWER_BYTES: u64 = 64 << 10;
/// On a busy machine, a large map takes seconds to write.
const TIMEOUT: Duration = Duration::from_secs(5);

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
    // JDK 25 sends the status before it writes the map, and ends its answer afterwards.
    io::copy(&mut stream.take(MAX_ANSWER_BYTES), &mut io::sink())?;
    if status == *SUCCESS { Ok(()) } else { Err(io::ErrorKind::Unsupported.into()) }
}

#[cfg(test)]
mod tests {
    use std::{os::unix::net::UnixListener, thread};

    use super::*;

    #[test]
    fn an_answer_is_read_to_its_end() {
        let folder = tempfile::tempdir().unwrap();
        let (socket, map) = (folder.path().join("socket"), folder.path().join("map"));
        let listener = UnixListener::bind(&socket).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                let (mut stream, _) = listener.accept().unwrap();
                stream.read_exact(&mut [0; REQUEST.len()]).unwrap();
                stream.write_all(SUCCESS).unwrap();
                thread::sleep(Duration::from_millis(50));
                std::fs::write(&map, "").unwrap();
            });
            write_map(&socket).unwrap();
            assert!(map.exists());
        });
    }
}
