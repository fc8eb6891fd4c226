use std::{io, os::windows::io::AsRawHandle, path::PathBuf, process, ptr};

use windows_sys::{
    Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation},
    Win32::System::Threading::PROCESS_QUERY_LIMITED_INFORMATION,
};

pub(super) use crate::os::socket::connect_to_anyone as connect;
use crate::os::{handles::open_process, socket::PIPE_FOLDER};

pub(super) fn own_parent() -> Option<u32> {
    parent_of(process::id())
}

/// The documented way is a list of all processes, which every traced program would have to wait for.
pub(super) fn parent_of(pid: u32) -> Option<u32> {
    let process = open_process(pid, PROCESS_QUERY_LIMITED_INFORMATION).ok()?;
    // A `PROCESS_BASIC_INFORMATION`, whose last word is the parent.
    let mut words = [0_usize; 6];
    let (room, size) = (words.as_mut_ptr().cast(), size_of_val(&words) as u32);
    // SAFETY: The handle is open, and it writes no more than the size that it is given.
    let status = unsafe {
        NtQueryInformationProcess(
            process.as_raw_handle(),
            ProcessBasicInformation,
            room,
            size,
            ptr::null_mut(),
        )
    };
    (status == 0).then_some(words[5] as u32)
}

pub(in crate::os) fn address(launcher: u32) -> io::Result<PathBuf> {
    Ok(format!("{PIPE_FOLDER}cdp-trace-launcher-{launcher}").into())
}
