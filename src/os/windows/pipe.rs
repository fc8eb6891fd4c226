//! Each writer takes an instance of the pipe for itself, so some spare ones are kept waiting. No call waits, so that one
//! pass over the instances reads all that has been written.

use std::{
    fs::File,
    io,
    os::windows::{
        ffi::OsStrExt,
        io::{AsRawHandle, HandleOrInvalid, OwnedHandle},
    },
    path::{Path, PathBuf},
    ptr,
    time::Duration,
};

use windows_sys::Win32::{
    Foundation::{ERROR_NO_DATA, ERROR_PIPE_LISTENING},
    Storage::FileSystem::{PIPE_ACCESS_DUPLEX, ReadFile},
    System::Pipes::{
        CreateNamedPipeW, PIPE_NOWAIT, PIPE_REJECT_REMOTE_CLIENTS, PIPE_UNLIMITED_INSTANCES,
    },
};

use crate::os::{
    handles::{check, is_code},
    socket,
};

/// No two writers share an instance, so any size would do.
pub(crate) const ATOMIC_BYTES: usize = 4096;
const INSTANCE_BYTES: u32 = 1 << 20;
const SPARE_COUNT: usize = 32;
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub(crate) struct Reader {
    path: PathBuf,
    /// Each has the start of a line that it has not ended.
    instances: Vec<(OwnedHandle, Vec<u8>)>,
    buffer: Vec<u8>,
}

impl Reader {
    /// Only our own user can write to it.
    pub fn create(_folder: &Path, name: &str) -> io::Result<Self> {
        let path = format!("{}cdp-trace-{name}", socket::PIPE_FOLDER).into();
        let mut reader =
            Self { path, instances: Vec::new(), buffer: vec![0; INSTANCE_BYTES as usize] };
        reader.add_instances(SPARE_COUNT)?;
        Ok(reader)
    }

    fn add_instances(&mut self, count: usize) -> io::Result<()> {
        let name: Vec<_> = self.path.as_os_str().encode_wide().chain([0]).collect();
        let mode = PIPE_NOWAIT | PIPE_REJECT_REMOTE_CLIENTS;
        for _ in 0..count {
            // SAFETY: The name ends with a NUL, and it opens a handle.
            let instance = unsafe {
                HandleOrInvalid::from_raw_handle(CreateNamedPipeW(
                    name.as_ptr(),
                    PIPE_ACCESS_DUPLEX,
                    mode,
                    PIPE_UNLIMITED_INSTANCES,
                    0,
                    INSTANCE_BYTES,
                    0,
                    ptr::null(),
                ))
            };
            self.instances
                .push((instance.try_into().map_err(|_| io::Error::last_os_error())?, Vec::new()));
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn read_available(&mut self) -> Vec<u8> {
        let (mut lines, mut spare_count) = (Vec::new(), 0);
        self.instances.retain_mut(|(instance, unfinished)| {
            let (buffer, mut len) = (self.buffer.as_mut_ptr().cast(), 0);
            // SAFETY: The handle is open, and the buffer is so long.
            let read = unsafe {
                ReadFile(
                    instance.as_raw_handle(),
                    buffer,
                    INSTANCE_BYTES,
                    &mut len,
                    ptr::null_mut(),
                )
            };
            if let Err(error) = check(read) {
                let is_spare = is_code(&error, ERROR_PIPE_LISTENING);
                spare_count += usize::from(is_spare);
                return is_spare || is_code(&error, ERROR_NO_DATA);
            }
            unfinished.extend(&self.buffer[..len as usize]);
            let whole_len = memchr::memrchr(b'\n', unfinished).map_or(0, |index| index + 1);
            lines.extend(unfinished.drain(..whole_len));
            true
        });
        // The next pass tries again.
        _ = self.add_instances(SPARE_COUNT.saturating_sub(spare_count));
        lines
    }

    pub fn watch(&self) -> io::Result<Watch> {
        Ok(Watch)
    }
}

pub(crate) struct Watch;

impl Watch {
    pub async fn written(&self) -> io::Result<()> {
        tokio::time::sleep(POLL_INTERVAL).await;
        Ok(())
    }
}

pub(crate) fn open_for_writing(path: &Path) -> io::Result<File> {
    socket::open_pipe(path, File::options().write(true))
}
