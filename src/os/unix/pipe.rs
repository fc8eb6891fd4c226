//! A FIFO, which all writers share.

use std::{
    ffi::CString,
    fs::File,
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags};
use tokio::io::{Interest, unix::AsyncFd};

use crate::os::files;

/// The kernel does not mix a write of up to this size with another process's. POSIX promises no more than macOS gives.
pub(crate) const ATOMIC_BYTES: usize = if cfg!(linux_back_end) { 4096 } else { 512 };
/// This is the most that a user may ask of Linux by default. It lets a burst in without any wait.
const PIPE_BYTES: usize = 1 << 20;

pub(crate) struct Reader {
    path: PathBuf,
    pipe: File,
    buffer: Vec<u8>,
}

impl Reader {
    /// Any user who knows the name can write to it.
    pub fn create(folder: &Path, name: &str) -> io::Result<Self> {
        let path = folder.join(name);
        let c_path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: The path ends with a NUL.
        if unsafe { libc::mkfifo(c_path.as_ptr(), 0o600) } != 0 {
            return Err(io::Error::last_os_error());
        }
        files::set_mode(&path, 0o622)?;
        // With a writer of our own, the pipe does not end each time that a program closes it.
        let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let pipe = File::from(rustix::fs::open(&path, flags, Mode::empty())?);
        #[cfg(linux_back_end)]
        let _ = rustix::pipe::fcntl_setpipe_size(&pipe, PIPE_BYTES);
        Ok(Self { path, pipe, buffer: vec![0; PIPE_BYTES] })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// All that has been written, which is whole lines. It does not wait.
    pub fn read_available(&mut self) -> Vec<u8> {
        let len = self.pipe.read(&mut self.buffer).unwrap_or(0);
        self.buffer[..len].into()
    }

    /// It must be called within a runtime.
    pub fn watch(&self) -> io::Result<Watch> {
        // SAFETY: It owns the file, which therefore stays open.
        Ok(Watch(unsafe {
            AsyncFd::register_with_interest(self.pipe.try_clone()?, Interest::READABLE)
        }?))
    }
}

pub(crate) struct Watch(AsyncFd<File>);

impl Watch {
    /// Waits until there may be more to read.
    pub async fn written(&self) -> io::Result<()> {
        self.0.readable().await?.clear_ready();
        Ok(())
    }
}

/// Writes then wait for room.
pub(crate) fn open_for_writing(path: &Path) -> io::Result<File> {
    // Opening it would wait for ever if it had no reader.
    let pipe =
        rustix::fs::open(path, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    rustix::fs::fcntl_setfl(&pipe, OFlags::WRONLY)?;
    Ok(pipe.into())
}
