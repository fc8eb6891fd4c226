//! Only Linux has addresses that are no files. Here a program needs the launcher's variables.

use std::io;

use super::socket::Stream;

pub(crate) fn find() -> Option<u32> {
    None
}

pub(crate) fn connect(_: u32) -> io::Result<Stream> {
    Err(io::ErrorKind::NotFound.into())
}
