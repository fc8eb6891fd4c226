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

/// A name that the kernel has cut is completed from the executable's. So is that which Node gives its main thread.
#[cfg(any(daemon, sampler))]
pub(crate) fn name(pid: u32) -> Option<String> {
    const KERNEL_NAME_BYTES: usize = 15;
    let process = procfs::process::Process::new(pid.cast_signed()).ok()?;
    let name = process.stat().ok()?.comm;
    let Ok(executable) = process.exe() else { return Some(name) };
    let file_name = executable.file_name().unwrap_or_default().as_encoded_bytes();
    let is_cut = file_name
        .get(..KERNEL_NAME_BYTES)
        .is_some_and(|start| String::from_utf8_lossy(start) == name);
    let is_of_thread = name.ends_with("MainThread");
    Some(if is_cut || is_of_thread { String::from_utf8_lossy(file_name).into() } else { name })
}
