//! Their sources are in `src/preload/`.

use std::{fs::File, os::fd::AsRawFd, process};

pub(crate) const DIVERT_BROWSERS: Option<&[u8]> =
    Some(include_bytes!(concat!(env!("OUT_DIR"), "/divert_browsers.so")));
pub(crate) const FOLLOW_HARNESS: Option<&[u8]> =
    Some(include_bytes!(concat!(env!("OUT_DIR"), "/follow_harness.so")));

/// The path by which one of them can open a file of ours that has no name.
pub(crate) fn path_of_open_file(file: &File) -> String {
    format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd())
}
