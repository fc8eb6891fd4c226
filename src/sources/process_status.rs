//! Reads `/proc/PID/status`, whatever bytes the process's name holds.

use std::fs;

use procfs::{FromRead, process::Status};

/// Returns `None` if there is no such process or thread.
///
/// Take the name from `stat` instead: `procfs` ends this one at its first colon.
pub(crate) fn read(pid: u32) -> Option<Status> {
    let bytes = fs::read(format!("/proc/{pid}/status")).ok()?;
    // `procfs` refuses the whole file unless it is UTF-8, and the kernel cuts a name at 15 bytes,
    // even inside a character.
    Status::from_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
}
