//! Waits for a process to end, whether or not it is our child, and asks the kernel how it did.
#![allow(unsafe_code)]

use std::{
    mem,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::ExitStatus,
};

use procfs::process::Process;
use rustix::process::{Pid, PidfdFlags};
#[cfg(feature = "cli")]
use tokio::net::unix::pipe;

use super::proc_mount;

#[cfg(daemon)]
#[derive(Clone, Copy)]
pub(crate) struct Reaped {
    pub pid: u32,
    pub status: ExitStatus,
    /// The most resident memory that it had, or any descendant that was waited for.
    pub peak_bytes: u64,
}

/// Takes any one child that has ended. It does not wait.
#[cfg(daemon)]
pub(crate) fn reap_child() -> std::io::Result<Option<Reaped>> {
    // SAFETY: the structure has only integers.
    let (mut status, mut usage) = (0, unsafe { mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are to values that outlive the call.
    match unsafe { libc::wait4(-1, &mut status, libc::WNOHANG, &mut usage) } {
        ..0 => Err(std::io::Error::last_os_error()),
        0 => Ok(None),
        pid => Ok(Some(Reaped {
            pid: pid.cast_unsigned(),
            status: ExitStatus::from_raw(status),
            peak_bytes: usage.ru_maxrss as u64 * 1024,
        })),
    }
}

/// Once this is open, the process's status can be had even after it has been reaped.
pub(super) fn open(pid: u32) -> Option<OwnedFd> {
    rustix::process::pidfd_open(Pid::from_raw(pid.cast_signed())?, PidfdFlags::NONBLOCK).ok()
}

/// It gives nothing while the process runs, or if the kernel does not tell.
pub(super) fn status(pid: u32, pidfd: &impl AsRawFd) -> Option<ExitStatus> {
    // In this order, one of the two knows however quickly the parent reaps it.
    status_of_zombie(pid).or_else(|| status_of_reaped(pidfd)).map(ExitStatus::from_raw)
}

/// The future never ends if the process cannot be watched. It gives the status if the kernel
/// tells it.
#[cfg(feature = "cli")]
pub(super) fn wait(pid: u32) -> impl Future<Output = Option<ExitStatus>> {
    let pidfd = open(pid);
    async move {
        // To tokio, anything that becomes readable can pass for a pipe.
        let pidfd = pidfd.and_then(|pidfd| pipe::Receiver::from_owned_fd_unchecked(pidfd).ok());
        let Some(pidfd) = pidfd else { return std::future::pending().await };
        _ = pidfd.readable().await;
        status(pid, &pidfd)
    }
}

fn status_of_zombie(pid: u32) -> Option<i32> {
    proc_mount::check().ok()?;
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
