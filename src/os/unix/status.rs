use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

/// What the process gave to `exit`, unless a signal ended it.
pub(crate) fn code(status: ExitStatus) -> Option<u8> {
    status.code().map(|code| code as u8)
}

/// As Linux numbers it, since a trace has those numbers whichever system wrote it.
pub(crate) fn signal(status: ExitStatus) -> Option<u8> {
    Some(match status.signal()? {
        libc::SIGBUS => 7,
        libc::SIGUSR1 => 10,
        libc::SIGUSR2 => 12,
        libc::SIGSYS => 31,
        same_everywhere => same_everywhere as u8,
    })
}

/// Whether something other than the process itself ended it. Windows may be unable to tell.
pub(crate) fn was_killed(status: ExitStatus) -> Option<bool> {
    Some(status.signal().is_some())
}
