//! Tells whether a signal was sent to this process alone, or to its whole group.
//!
//! A command must get each signal once: from us in the first case, and by itself in the second. The
//! kernel does not say which it was. So an idle process waits in our group with its signals blocked,
//! and any that it is sent shows in `/proc` as pending. Moving the command to a group of its own would
//! take it out of reach of the terminal, and of a SIGKILL to ours.
#![allow(unsafe_code)]

use std::{
    io, mem,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    ptr, thread,
    time::Duration,
};

use rustix::process::{Pid, getpgid, getpgrp};

use crate::sources::{process_family, process_status};

/// `timeout` signals its child, and then the child's group.
const DELIVERY_TIME: Duration = Duration::from_millis(50);

/// Where there is no `cat`, every signal is taken to be ours alone.
pub(super) struct Witness(Option<Child>);

impl Witness {
    /// Start it before the sampler is told of this process, which would otherwise follow it.
    pub fn start() -> Self {
        let mut command = Command::new("cat");
        // It ends when its input does, and so when we do.
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(block_all_signals) };
        let child = command.spawn().ok();
        process_family::set_helper(child.as_ref().map(Child::id));
        Self(child)
    }

    /// Whether that process has had the signal too, which we have just been sent. It takes a moment.
    pub fn has_reached(&mut self, pid: Pid, signal: i32) -> bool {
        thread::sleep(DELIVERY_TIME);
        let status = self.0.as_ref().and_then(|child| process_status::read(child.id()));
        let was_sent_to_group = status.is_some_and(|it| it.shdpnd & (1 << (signal - 1)) != 0);
        if was_sent_to_group {
            // Nothing can clear a pending signal from outside.
            *self = Self::start();
        }
        was_sent_to_group && getpgid(Some(pid)) == Ok(getpgrp())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            // This closes its input first.
            _ = child.wait();
        }
    }
}

fn block_all_signals() -> io::Result<()> {
    // SAFETY: `sigfillset` initialises the set, which `sigprocmask` only reads.
    unsafe {
        let mut signals: libc::sigset_t = mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::sigprocmask(libc::SIG_BLOCK, &signals, ptr::null_mut());
    }
    Ok(())
}
