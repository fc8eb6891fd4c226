//! A kernel queue for each process. It tells the status of any process that we could kill.

use std::{
    io,
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::ExitStatus,
    ptr,
    sync::OnceLock,
};

use tokio::io::{Interest, unix::AsyncFd};

pub(crate) struct ExitWatch {
    queue: OwnedFd,
    /// The queue gives its event only once.
    status: OnceLock<ExitStatus>,
}

impl ExitWatch {
    pub fn open(pid: u32) -> Option<Self> {
        // SAFETY: It takes no argument, and the descriptor that it returns is ours alone.
        let queue = unsafe {
            Some(libc::kqueue()).filter(|&fd| fd >= 0).map(|fd| OwnedFd::from_raw_fd(fd))
        }?;
        let wanted = libc::kevent {
            ident: pid as usize,
            flags: libc::EV_ADD,
            fflags: libc::NOTE_EXIT | libc::NOTE_EXITSTATUS,
            ..EVENT
        };
        // SAFETY: It reads one event, and is given room for none.
        let result =
            unsafe { libc::kevent(queue.as_raw_fd(), &wanted, 1, ptr::null_mut(), 0, ptr::null()) };
        (result == 0).then(|| Self { queue, status: OnceLock::new() })
    }

    pub fn status(&self) -> Option<ExitStatus> {
        let (mut event, at_once) = (EVENT, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: It writes at most one event.
        if unsafe { libc::kevent(self.queue.as_raw_fd(), ptr::null(), 0, &mut event, 1, &at_once) }
            == 1
        {
            _ = self.status.set(ExitStatus::from_raw(event.data as i32));
        }
        self.status.get().copied()
    }

    pub async fn ended(&self) -> io::Result<()> {
        // SAFETY: The descriptor is borrowed, and so stays open.
        let queue =
            unsafe { AsyncFd::register_with_interest(self.queue.as_fd(), Interest::READABLE) }?;
        queue.readable().await.map(drop)
    }
}

const EVENT: libc::kevent = libc::kevent {
    ident: 0,
    filter: libc::EVFILT_PROC,
    flags: 0,
    fflags: 0,
    data: 0,
    udata: ptr::null_mut(),
};
