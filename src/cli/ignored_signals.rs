//! The signals that we were started ignoring, as under `nohup` or a script's `&`.
//!
//! A command would have ignored them too. It does not inherit that once we have a handler.
#![allow(unsafe_code)]

use std::{mem, ptr, sync::LazyLock};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};

static IGNORED: LazyLock<Vec<i32>> = LazyLock::new(|| {
    let handled = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ];
    handled.into_iter().filter(|&signal| is_ignored(signal)).collect()
});

/// Call it before any handler is set.
pub(super) fn remember() {
    LazyLock::force(&IGNORED);
}

pub(super) fn ignores_hangup() -> bool {
    IGNORED.contains(&SIGHUP)
}

#[cfg(daemon)]
pub(super) fn pass_to(command: &mut std::process::Command) {
    use std::os::unix::process::CommandExt;

    let signals = IGNORED.as_slice();
    // SAFETY: the closure makes only system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(move || {
            for &signal in signals {
                libc::signal(signal, libc::SIG_IGN);
            }
            Ok(())
        })
    };
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
