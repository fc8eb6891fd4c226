use std::{
    io, mem,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::ExitStatus,
};

use procfs::process::Process;
use rustix::process::{Pid, PidfdFlags};
use tokio::io::{Interest, unix::AsyncFd};

use crate::os::process;

/// Once this is open, the process's status can be had even after it has been reaped.
pub(crate) struct ExitWatch {
    pid: u32,
    pidfd: OwnedFd,
}

impl ExitWatch {
    pub fn open(pid: u32) -> Option<Self> {
        let pidfd =
            rustix::process::pidfd_open(Pid::from_raw(pid.cast_signed())?, PidfdFlags::NONBLOCK);
        Some(Self { pid, pidfd: pidfd.ok()? })
    }

    /// It gives nothing while the process runs, or if the kernel does not tell.
    pub fn status(&self) -> Option<ExitStatus> {
        // In this order, one of the two knows however quickly the parent reaps it.
        status_of_zombie(self.pid)
            .or_else(|| status_of_reaped(&self.pidfd))
            .map(ExitStatus::from_raw)
    }

    /// Waits until the process has ended.
    pub async fn ended(&self) -> io::Result<()> {
        // SAFETY: The descriptor is borrowed, and so stays open.
        let pidfd =
            unsafe { AsyncFd::register_with_interest(self.pidfd.as_fd(), Interest::READABLE) }?;
        pidfd.readable().await.map(drop)
    }
}

fn status_of_zombie(pid: u32) -> Option<i32> {
    process::check_visible().ok()?;
    let stat = Process::new(pid.cast_signed()).ok()?.stat().ok()?;
    // The kernel shows a `wchan` of 0, and a status of 0, to those who may not see the real ones.
    let is_shown = stat.wchan != 0 || stat.exit_code != Some(0);
    if stat.state == 'Z' && is_shown { stat.exit_code } else { None }
}

/// It needs Linux 6.15.
fn status_of_reaped(pidfd: &impl AsRawFd) -> Option<i32> {
    let exit_bit = u64::from(libc::PIDFD_INFO_EXIT);
    // SAFETY: the structure has only integers.
    let mut info: libc::pidfd_info = unsafe { mem::zeroed() };
    info.mask = exit_bit;
    // SAFETY: the request states the size of the structure that it is given.
    let result = unsafe { libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info) };
    (result == 0 && info.mask & exit_bit != 0).then_some(info.exit_code)
}
