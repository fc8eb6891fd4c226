//! A named pipe has an instance for each connection. By default only its owner, administrators and the system can
//! write to one, and tokio turns other machines away.

use std::{
    io, mem,
    os::windows::io::AsRawHandle,
    path::{Path, PathBuf},
    ptr,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::windows::named_pipe::{NamedPipeServer, ServerOptions},
    sync::Mutex,
};
use windows_sys::Win32::{
    Foundation::{DUPLICATE_SAME_ACCESS, DuplicateHandle},
    System::{
        Pipes::GetNamedPipeClientProcessId,
        Threading::{GetCurrentProcess, PROCESS_DUP_HANDLE},
    },
};

use crate::os::{
    ancestor_socket,
    handles::{check, open_process, own},
    shared_memory::Handle,
    socket,
};

/// The buffer makes it possible to peek.
pub(crate) type Connection = BufReader<NamedPipeServer>;

pub(crate) struct Listener {
    name: PathBuf,
    /// The instance that the next client gets.
    waiting: Mutex<NamedPipeServer>,
}

pub(crate) struct Caller {
    pub pid: u32,
    pub stranger: Option<String>,
}

pub(crate) enum Claim {
    Won(Listener),
    InUse(Option<u32>),
}

impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let name = socket::pipe_name(path)?;
        let first = ServerOptions::new().first_pipe_instance(true).create(&name)?;
        Ok(Self { name, waiting: Mutex::new(first) })
    }

    /// A pipe goes with its process, so none is ever left behind.
    pub fn claim(path: &Path, _must_be_private: bool) -> io::Result<Claim> {
        match socket::connect(path) {
            Ok(stream) => Ok(Claim::InUse(socket::peer_pid(&stream).ok())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Self::bind(path).map(Claim::Won)
            }
            Err(error) => Err(error),
        }
    }

    pub fn for_descendants() -> io::Result<Self> {
        Self::bind(&ancestor_socket::address(std::process::id())?)
    }

    pub fn remove_file(&self) {}

    pub async fn accept(&self) -> io::Result<Connection> {
        let mut waiting = self.waiting.lock().await;
        // Even if that fails, the instance has been used up.
        let outcome = waiting.connect().await;
        let connected = mem::replace(&mut *waiting, ServerOptions::new().create(&self.name)?);
        outcome.map(|()| BufReader::new(connected))
    }
}

pub(crate) fn caller(connection: &Connection) -> io::Result<Caller> {
    let mut pid = 0;
    // SAFETY: The handle is open, and it writes one integer.
    check(unsafe { GetNamedPipeClientProcessId(connection.get_ref().as_raw_handle(), &mut pid) })?;
    let stranger = (!socket::is_of_own_user(pid)).then(|| format!("that of process {pid}"));
    Ok(Caller { pid, stranger })
}

pub(crate) async fn peek(connection: &mut Connection) -> Option<u8> {
    connection.fill_buf().await.ok()?.first().copied()
}

pub(crate) async fn receive_memory(
    connection: &mut Connection,
) -> io::Result<(u8, Option<Handle>)> {
    let number = connection.read_u64_le().await?;
    let handle = fetch_handle(caller(connection)?.pid, number).ok();
    Ok((connection.read_u8().await?, handle))
}

fn fetch_handle(pid: u32, number: u64) -> io::Result<Handle> {
    let process = open_process(pid, PROCESS_DUP_HANDLE)?;
    let (theirs, mut ours) = (ptr::without_provenance_mut(number as usize), ptr::null_mut());
    // SAFETY: The system checks the other process's handle, and opens one for us.
    unsafe {
        check(DuplicateHandle(
            process.as_raw_handle(),
            theirs,
            GetCurrentProcess(),
            &mut ours,
            0,
            0,
            DUPLICATE_SAME_ACCESS,
        ))?;
        own(ours)
    }
}
