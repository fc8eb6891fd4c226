//! A command must get each signal once: from us if it was sent to this process alone, and by itself if it was sent to
//! our whole group. The kernel does not say which it was. So an idle process waits in our group, and shows what it has
//! been sent. Moving the command to a group of its own would take it out of reach of the terminal, and of a SIGKILL to ours.

use std::{
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use rustix::process::{Pid, getpgid, getpgrp};

/// `timeout` signals its child, and then the child's group.
const DELIVERY_TIME: Duration = Duration::from_millis(50);

/// Where there is no `cat`, every signal is taken to be ours alone.
pub(crate) struct Witness(Option<Child>);

impl Witness {
    /// Start it before the sampler is told of this process, which would otherwise follow it.
    pub fn start() -> Self {
        let mut command = Command::new("cat");
        // It ends when its input does, and so when we do.
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let child = spawn(&mut command).ok();
        crate::os::process::set_witness(child.as_ref().map(Child::id));
        Self(child)
    }

    /// Whether that process has had the signal too, which we have just been sent. It takes a moment.
    pub fn has_reached(&mut self, pid: u32, signal: i32) -> bool {
        thread::sleep(DELIVERY_TIME);
        let was_sent_to_group = self.0.as_mut().is_some_and(|child| has_had(child, signal));
        if was_sent_to_group {
            // Nothing can make it forget the signal.
            *self = Self::start();
        }
        was_sent_to_group
            && Pid::from_raw(pid.cast_signed())
                .is_some_and(|pid| getpgid(Some(pid)) == Ok(getpgrp()))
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

cfg_select! {
    // Its signals are blocked, and show in `/proc` as pending.
    linux_back_end => {
        fn spawn(command: &mut Command) -> std::io::Result<Child> {
            let block_all = || {
                // SAFETY: `sigfillset` initialises the set, which `sigprocmask` only reads.
                unsafe {
                    let mut signals = std::mem::zeroed();
                    libc::sigfillset(&mut signals);
                    libc::sigprocmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
                }
                Ok(())
            };
            // SAFETY: The closure makes one system call, and neither allocates nor locks.
            unsafe { std::os::unix::process::CommandExt::pre_exec(command, block_all) }.spawn()
        }

        fn has_had(child: &mut Child, signal: i32) -> bool {
            crate::os::process::status(child.id()).is_some_and(|status| status.shdpnd & (1 << (signal - 1)) != 0)
        }
    }
    // It dies of the signal.
    _ => {
        fn spawn(command: &mut Command) -> std::io::Result<Child> {
            use rustix::process::{Resource, Rlimit, setrlimit};
            let dump_no_core = || Ok(setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?);
            // SAFETY: The closure makes one system call, and neither allocates nor locks.
            unsafe { std::os::unix::process::CommandExt::pre_exec(command, dump_no_core) }.spawn()
        }

        fn has_had(child: &mut Child, signal: i32) -> bool {
            use std::os::unix::process::ExitStatusExt;
            matches!(child.try_wait(), Ok(Some(status)) if status.signal() == Some(signal))
        }
    }
}
