//! The conventions of Windows's calls, as results and owned handles.

use std::{
    io,
    os::windows::io::{HandleOrNull, OwnedHandle},
};

use windows_sys::{
    Win32::{Foundation::HANDLE, System::Threading::OpenProcess},
    core::BOOL,
};

/// For a call that gives zero when it fails.
pub(super) fn check(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// For a call that gives null when it fails.
///
/// # Safety
///
/// The call must have just opened the handle.
pub(super) unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: The caller has said so.
    unsafe { HandleOrNull::from_raw_handle(handle) }
        .try_into()
        .map_err(|_| io::Error::last_os_error())
}

pub(super) fn open_process(pid: u32, access: u32) -> io::Result<OwnedHandle> {
    // SAFETY: It takes only integers, and opens a handle.
    unsafe { own(OpenProcess(access, 0, pid)) }
}

pub(super) fn is_code(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code.cast_signed())
}
