//! Windows has nothing like `LD_PRELOAD`, and macOS drops its own such variable whenever a shell runs.

use std::fs::File;

pub(crate) const DIVERT_BROWSERS: Option<&[u8]> = None;
pub(crate) const FOLLOW_HARNESS: Option<&[u8]> = None;

pub(crate) fn path_of_open_file(_: &File) -> String {
    "none".into()
}
