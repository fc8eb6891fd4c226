//! Starts a browser with a debugging pipe, and ends it, on Windows.
#![allow(unsafe_code)]

use std::{
    ffi::OsStr,
    io::{self, PipeReader, PipeWriter},
    os::windows::io::AsRawHandle,
    process::{Child, Command, ExitStatus, Stdio},
};

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};

/// `configure` adds the flags and the like. The browser reads `commands`, and writes `replies`.
pub(super) fn spawn(
    program: &OsStr,
    commands: PipeReader,
    replies: PipeWriter,
    configure: impl FnOnce(&mut Command),
) -> io::Result<Child> {
    let mut command = Command::new(program);
    configure(command.stdin(Stdio::null()).stdout(Stdio::null()));
    let pipes = format!("{},{}", pass_on(&commands)?, pass_on(&replies)?);
    command.arg(format!("--remote-debugging-io-pipes={pipes}")).spawn()
}

/// Lets a child inherit the handle. Gives the number by which both processes then know it.
fn pass_on(pipe: &impl AsRawHandle) -> io::Result<usize> {
    let handle = pipe.as_raw_handle();
    // SAFETY: the handle is open, since its owner is borrowed.
    match unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(handle.addr()),
    }
}

pub(super) fn exit_status(browser: &mut Child) -> io::Result<Option<ExitStatus>> {
    browser.try_wait()
}

pub(super) fn describe(status: ExitStatus) -> String {
    status.to_string()
}

/// Its helper processes end with it.
pub(super) fn kill(browser: &mut Child) {
    _ = browser.kill();
}
