//! How a descendant of `cdp-trace record` reaches it without the socket's path.
//!
//! The descendant may have lost its environment, become another user, or had the socket deleted. So the launcher
//! also listens at an [address of its own](ancestor_socket).

use std::{
    io::{self, Read},
    time::Duration,
};

use crate::os::{
    ancestor_socket,
    socket::{self, Stream},
};

/// A launcher sets this to the path of its socket. If the usual variable differs, it is the user's.
pub(crate) const LAUNCHER_VARIABLE: &str = "CDP_TRACE_LAUNCHER";
/// In place of a greeting, this says that spans will be made which the launcher cannot have.
pub(crate) const ABSENCE: u8 = 1;
const ABSENCE_TIMEOUT: Duration = Duration::from_secs(1);

/// A program that `sudo` has raised does not show its spans to the user who started it.
pub(super) fn connect(launcher: u32) -> io::Result<Stream> {
    let stream = ancestor_socket::connect(launcher)?;
    match socket::check_peer(&stream) {
        Ok(()) => Ok(stream),
        Err(error) => send_absence(stream).and(Err(error)),
    }
}

/// Tells the launcher above this process, if there is one, that its trace will lack spans.
pub(crate) fn report_absence() {
    if let Some(Ok(stream)) = ancestor_socket::find().map(ancestor_socket::connect) {
        _ = send_absence(stream);
    }
}

/// The launcher hangs up once it has taken note.
fn send_absence(mut stream: Stream) -> io::Result<()> {
    socket::send(&stream, &[ABSENCE], None)?;
    stream.set_read_timeout(Some(ABSENCE_TIMEOUT))?;
    stream.read(&mut [0]).map(drop)
}
