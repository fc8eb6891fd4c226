//! Writing to stdout and stderr.

use std::{
    error::Error,
    fmt::Display,
    io::{self, Write},
};

use super::escape;

/// Prints a line on stderr in one write, safe for a terminal. It does not mind a closed pipe.
pub(super) fn say(line: impl Display) {
    _ = io::stderr().write_all((escape::text(&line.to_string()) + "\n").as_bytes());
}

/// Prints on stdout, and stops quietly if the reader has, as `head` does.
pub(super) fn print(text: &str) -> Result<(), Box<dyn Error>> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
