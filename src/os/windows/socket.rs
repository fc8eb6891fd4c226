//! The socket is a named pipe. A path that is not a pipe's name stands for one, and no file is made there.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io::{self, Read, Write},
    os::windows::{ffi::OsStrExt, fs::OpenOptionsExt, io::AsRawHandle},
    path::{self, Path, PathBuf},
    process, ptr,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use windows_sys::{
    Win32::{
        Foundation::{
            ERROR_BROKEN_PIPE, ERROR_IO_PENDING, ERROR_OPERATION_ABORTED, ERROR_PIPE_BUSY,
            ERROR_PIPE_NOT_CONNECTED, HANDLE, WAIT_OBJECT_0,
        },
        Security::{EqualSid, GetTokenInformation, TOKEN_QUERY, TOKEN_USER, TokenUser},
        Storage::FileSystem::{FILE_FLAG_OVERLAPPED, ReadFile, SECURITY_IDENTIFICATION, WriteFile},
        System::{
            IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED},
            Pipes::{GetNamedPipeServerProcessId, WaitNamedPipeW},
            Threading::{
                CreateEventW, INFINITE, OpenProcessToken, PROCESS_QUERY_LIMITED_INFORMATION,
                WaitForSingleObject,
            },
        },
    },
    core::BOOL,
};

use super::{
    handles::{check, is_code, open_process, own},
    shared_memory::Memory,
};

pub(super) const PIPE_FOLDER: &str = r"\\.\pipe\";
/// A pipe's whole name may have 256 characters.
pub(crate) const MAX_PATH_BYTES: usize = 230;
/// How long to wait for a server whose every instance of a pipe is taken.
const BUSY_TIMEOUT_MS: u32 = 5000;

pub(crate) fn per_user_path() -> PathBuf {
    let mut path = OsString::from(format!("{PIPE_FOLDER}cdp-trace-"));
    path.extend(env::var_os("USERNAME"));
    path.into()
}

pub(super) fn pipe_name(path: &Path) -> io::Result<PathBuf> {
    if path.as_os_str().as_encoded_bytes().starts_with(PIPE_FOLDER.as_bytes()) {
        return Ok(path.into());
    }
    let flat = path::absolute(path)?.to_string_lossy().replace(['\\', ':'], "_");
    Ok(format!("{PIPE_FOLDER}cdp-trace-{flat}").into())
}

/// Connects, unless another user has taken the name.
pub(crate) fn connect(path: &Path) -> io::Result<Stream> {
    let socket = connect_to_anyone(path)?;
    check_peer(&socket)?;
    Ok(socket)
}

pub(in crate::os) fn connect_to_anyone(path: &Path) -> io::Result<Stream> {
    let mut options = File::options();
    options.read(true).write(true).custom_flags(FILE_FLAG_OVERLAPPED);
    let pipe = open_pipe(&pipe_name(path)?, &mut options)?;
    Ok(Stream { pipe, read_timeout_ms: Arc::new(INFINITE.into()) })
}

pub(super) fn peer_pid(socket: &Stream) -> io::Result<u32> {
    let mut pid = 0;
    // SAFETY: The handle is open, and it writes one integer.
    check(unsafe { GetNamedPipeServerProcessId(socket.pipe.as_raw_handle(), &mut pid) })?;
    Ok(pid)
}

pub(super) fn open_pipe(name: &Path, options: &mut std::fs::OpenOptions) -> io::Result<File> {
    let wide_name: Vec<_> = name.as_os_str().encode_wide().chain([0]).collect();
    loop {
        // By default the server could act as our user.
        match options.security_qos_flags(SECURITY_IDENTIFICATION).open(name) {
            Err(error) if is_code(&error, ERROR_PIPE_BUSY) => {
                // SAFETY: The name ends with a NUL.
                check(unsafe { WaitNamedPipeW(wide_name.as_ptr(), BUSY_TIMEOUT_MS) })?;
            }
            opened => return opened,
        }
    }
}

pub(crate) fn check_peer(socket: &Stream) -> io::Result<()> {
    if is_of_own_user(peer_pid(socket)?) {
        return Ok(());
    }
    Err(io::Error::new(io::ErrorKind::PermissionDenied, "it belongs to another user"))
}

pub(super) fn is_of_own_user(pid: u32) -> bool {
    /// A `TOKEN_USER`, and room for the longest identifier, to which that points.
    #[repr(C)]
    #[derive(Default)]
    struct User(TOKEN_USER, [u32; 17]);

    let user_of = |pid| -> io::Result<Box<User>> {
        let process = open_process(pid, PROCESS_QUERY_LIMITED_INFORMATION)?;
        let (mut token, mut user, mut len) = (ptr::null_mut(), Box::<User>::default(), 0);
        // SAFETY: The first call opens a handle, and the last writes no more than the size that it is given.
        unsafe {
            check(OpenProcessToken(process.as_raw_handle(), TOKEN_QUERY, &mut token))?;
            let (token, room) = (own(token)?, (&raw mut *user).cast());
            check(GetTokenInformation(
                token.as_raw_handle(),
                TokenUser,
                room,
                size_of::<User>() as u32,
                &mut len,
            ))?;
        }
        Ok(user)
    };
    let (Ok(theirs), Ok(ours)) = (user_of(pid), user_of(process::id())) else { return false };
    // SAFETY: Each identifier lies in its box.
    unsafe { EqualSid(theirs.0.User.Sid, ours.0.User.Sid) != 0 }
}

/// The number of the memory's handle goes before the bytes, and the daemon fetches the handle itself.
pub(crate) fn send(mut socket: &Stream, bytes: &[u8], memory: Option<&Memory>) -> io::Result<()> {
    if let Some(memory) = memory {
        socket.write_all(&(memory.section().as_raw_handle().addr() as u64).to_le_bytes())?;
    }
    socket.write_all(bytes)
}

/// Its calls are overlapped. On a plain handle a write would wait for another thread's read, and no read could time out.
pub(crate) struct Stream {
    pipe: File,
    read_timeout_ms: Arc<AtomicU32>,
}

impl Stream {
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { pipe: self.pipe.try_clone()?, read_timeout_ms: self.read_timeout_ms.clone() })
    }

    /// As for a Unix socket, it holds for the clones too.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        let ms = timeout.and_then(|timeout| timeout.as_millis().try_into().ok());
        self.read_timeout_ms.store(ms.unwrap_or(INFINITE), Relaxed);
        Ok(())
    }

    /// `begin` begins a read or a write, which is over when this returns.
    fn transfer(
        &self,
        timeout_ms: u32,
        begin: impl FnOnce(HANDLE, &mut OVERLAPPED) -> BOOL,
    ) -> io::Result<usize> {
        // SAFETY: The pointers may be null, and it opens a handle.
        let event = unsafe { own(CreateEventW(ptr::null(), 1, 0, ptr::null())) }?;
        let mut call = OVERLAPPED { hEvent: event.as_raw_handle(), ..OVERLAPPED::default() };
        let (pipe, mut count) = (self.pipe.as_raw_handle(), 0);
        match check(begin(pipe, &mut call)) {
            Err(error) if !is_code(&error, ERROR_IO_PENDING) => return Err(error),
            _ => {}
        }
        // SAFETY: The handles are open, and the last call waits until the system has let go of `call` and the buffer.
        unsafe {
            if WaitForSingleObject(event.as_raw_handle(), timeout_ms) != WAIT_OBJECT_0 {
                CancelIoEx(pipe, &call);
            }
            check(GetOverlappedResult(pipe, &call, &mut count, 1))?;
        }
        Ok(count as usize)
    }
}

impl Read for &Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().try_into().unwrap_or(u32::MAX);
        let read = self.transfer(self.read_timeout_ms.load(Relaxed), |pipe, call| {
            // SAFETY: The buffer is so long, and outlives the call.
            unsafe { ReadFile(pipe, buffer.as_mut_ptr().cast(), len, ptr::null_mut(), call) }
        });
        match read {
            Err(error)
                if is_code(&error, ERROR_BROKEN_PIPE)
                    || is_code(&error, ERROR_PIPE_NOT_CONNECTED) =>
            {
                Ok(0)
            }
            Err(error) if is_code(&error, ERROR_OPERATION_ABORTED) => {
                Err(io::ErrorKind::WouldBlock.into())
            }
            read => read,
        }
    }
}

impl Write for &Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = bytes.len().try_into().unwrap_or(u32::MAX);
        self.transfer(INFINITE, |pipe, call| {
            // SAFETY: The bytes are so many, and outlive the call.
            unsafe { WriteFile(pipe, bytes.as_ptr().cast(), len, ptr::null_mut(), call) }
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
