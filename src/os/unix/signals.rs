use std::{
    io, mem, ptr,
    sync::{Arc, LazyLock},
};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
pub(crate) use signal_hook::iterator::Handle;

pub(crate) const TERMINATE: i32 = SIGTERM;
pub(crate) const KILL: i32 = libc::SIGKILL;
/// Besides [`stops`], a command is to get these.
pub(crate) const FOR_COMMAND: &[i32] = &[SIGQUIT, SIGUSR1, SIGUSR2];
/// The one that tells of a child's end, if there is one.
pub(crate) const CHILD_ENDED: Option<i32> = Some(libc::SIGCHLD);

/// Those that we were started ignoring, as under `nohup` or a script's `&`.
static IGNORED: LazyLock<Vec<i32>> = LazyLock::new(|| {
    let handled = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ];
    handled.into_iter().filter(|&signal| is_ignored(signal)).collect()
});

/// Call it before any handler is set.
pub(crate) fn init() {
    LazyLock::force(&IGNORED);
    // A write past `ulimit -f` then fails with an error. Unlike ignoring or blocking the signal,
    // handling it is not inherited by the commands that are run.
    _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
}

/// The signals that ask us to stop.
pub(crate) fn stops() -> Vec<i32> {
    let hangup = (!IGNORED.contains(&SIGHUP)).then_some(SIGHUP);
    [SIGINT, SIGTERM].into_iter().chain(hangup).collect()
}

pub(super) fn ignored_at_start() -> &'static [i32] {
    &IGNORED
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: All zeros is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// It has the signals that have come since it was made, and waits for the next one.
pub(crate) struct Signals(signal_hook::iterator::Signals);

impl Signals {
    pub fn listen(signals: &[i32]) -> io::Result<Self> {
        signal_hook::iterator::Signals::new(signals).map(Self)
    }

    /// Closing it ends the iterator.
    pub fn handle(&self) -> Handle {
        self.0.handle()
    }
}

impl Iterator for Signals {
    type Item = i32;

    fn next(&mut self) -> Option<i32> {
        self.0.forever().next()
    }
}

/// Reading a terminal from the background would suspend the job.
pub(crate) fn may_read_input() -> bool {
    !rustix::termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group != rustix::process::getpgrp())
}
