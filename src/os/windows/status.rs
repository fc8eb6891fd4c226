//! A process that an exception has ended has that exception's number for its status. Traces, and scripts that are
//! meant for any system, get the signal that stands for it.

use std::process::ExitStatus;

const FIRST_EXCEPTION: u32 = 0xC000_0000;

/// One that does not fit must not pass for a success.
pub(crate) fn code(status: ExitStatus) -> Option<u8> {
    signal(status)
        .is_none()
        .then(|| status.code().and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX))
}

pub(crate) fn signal(status: ExitStatus) -> Option<u8> {
    const SIGINT: u8 = 2;
    const SIGILL: u8 = 4;
    const SIGABRT: u8 = 6;
    const SIGFPE: u8 = 8;
    const SIGSEGV: u8 = 11;

    match status.code()?.cast_unsigned().checked_sub(FIRST_EXCEPTION)? {
        // Ctrl-C.
        0x13A => Some(SIGINT),
        // An access violation, or a stack overflow.
        0x05 | 0xFD => Some(SIGSEGV),
        // An illegal instruction, or a privileged one.
        0x1D | 0x96 => Some(SIGILL),
        // The errors of arithmetic.
        0x8D..=0x95 => Some(SIGFPE),
        // Among these is the fast failure by which Rust and C abort.
        ..=0xFFFF => Some(SIGABRT),
        // Such as `exit(-1)`.
        _ => None,
    }
}

/// Whoever kills a process chooses its status, which is then like that of any failure.
pub(crate) fn was_killed(status: ExitStatus) -> Option<bool> {
    match signal(status) {
        Some(_) => Some(true),
        None => status.success().then_some(false),
    }
}
