use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, ErrorKind, IoSliceMut},
    mem::MaybeUninit,
    os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt},
    path::{self, Path, PathBuf},
};

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketAddrUnix, SocketType,
};
pub(crate) use tokio::net::UnixStream as Connection;
use tokio::{io::Interest, net::UnixListener};

use crate::os::{ancestor_socket, shared_memory::Handle, socket};

/// A program that we start must not get a producer's memory. macOS has no way to ask for that at once.
const NOT_INHERITED: RecvFlags = cfg_select! {
    target_vendor = "apple" => RecvFlags::empty(),
    _ => RecvFlags::CMSG_CLOEXEC,
};

/// It must be made within a runtime. Dropping it removes its file.
pub(crate) struct Listener {
    listener: UnixListener,
    /// Its absolute path, and its inode.
    file: Option<(PathBuf, u64)>,
}

/// Who is at the other end of a connection.
pub(crate) struct Caller {
    /// It is 0 for a process that has no pid in our namespace.
    pub pid: u32,
    /// The user, unless that is our own or root.
    pub stranger: Option<String>,
}

/// What came of trying for a path that another daemon may have.
pub(crate) enum Claim {
    Won(Listener),
    /// It has the daemon's pid, if that answers.
    InUse(Option<u32>),
}

impl Listener {
    /// Only its owner can connect.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let listener = UnixListener::bind(path)?;
        // Until now others could connect, which is why each caller's user is checked as well.
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(Self { listener, file: Some((path::absolute(path)?, fs::metadata(path)?.ino())) })
    }

    /// Like [`Self::bind`], but it makes the folder, and takes the place of a socket that was left behind.
    pub fn claim(path: &Path, must_be_private: bool) -> io::Result<Claim> {
        let absolute = path::absolute(path)?;
        let _turn = lock_folder(absolute.parent().unwrap_or(&absolute), must_be_private)?;
        match fs::symlink_metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Self::bind(path).map(Claim::Won);
            }
            Err(error) => return Err(error),
            Ok(metadata) if metadata.file_type().is_socket() => {}
            Ok(_) => return Err(io::Error::other("something else is there")),
        }
        // Without blocking, which it would for a frozen daemon whose backlog is full.
        let probe = socket::Stream::from(rustix::net::socket(
            AddressFamily::UNIX,
            SocketType::STREAM,
            None,
        )?);
        probe.set_nonblocking(true)?;
        match rustix::net::connect(&probe, &SocketAddrUnix::new(path)?) {
            Ok(()) => Ok(Claim::InUse(Some(caller(&Connection::from_std(probe)?)?.pid))),
            Err(rustix::io::Errno::AGAIN) => Ok(Claim::InUse(None)),
            Err(rustix::io::Errno::CONNREFUSED) => {
                fs::remove_file(path)?;
                Self::bind(path).map(Claim::Won)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Where [`ancestor_socket`] leads our descendants. Anyone can connect.
    pub fn for_descendants() -> io::Result<Self> {
        let address = ancestor_socket::address(std::process::id())?;
        cfg_select! {
            linux_back_end => {{
                use rustix::net::SocketFlags;
                let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
                let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
                rustix::net::bind(&socket, &address)?;
                rustix::net::listen(&socket, libc::SOMAXCONN)?;
                Ok(Self { listener: UnixListener::from_std(socket.into())?, file: None })
            }}
            _ => {{
                // A launcher that had our pid may have been killed.
                _ = fs::remove_file(&address);
                let listener = Self::bind(&address)?;
                fs::set_permissions(&address, Permissions::from_mode(0o666))?;
                Ok(listener)
            }}
        }
    }

    /// Nobody else can connect then. It is for a listener that lives until the process exits.
    pub fn remove_file(&self) {
        // It may have been deleted, and another daemon's put in its place.
        if let Some((path, inode)) = &self.file
            && fs::metadata(path).is_ok_and(|now| now.ino() == *inode)
        {
            _ = fs::remove_file(path);
        }
    }

    pub async fn accept(&self) -> io::Result<Connection> {
        Ok(self.listener.accept().await?.0)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.remove_file();
    }
}

/// Keeps two daemons that start together from both finding the socket stale.
fn lock_folder(folder: &Path, must_be_private: bool) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = fs::symlink_metadata(folder)?;
    let is_private =
        metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o077 == 0;
    if must_be_private && !is_private {
        return Err(io::Error::other("its folder is open to other users"));
    }
    // Without the sticky bit. Programs and the command line check who answers, and would refuse.
    if metadata.is_dir() && metadata.mode() & 0o1002 == 0o002 {
        tracing::warn!(
            "other users can remove the socket from {}; choose a folder of your own",
            folder.display()
        );
    }
    let lock = File::open(folder)?;
    lock.lock()?;
    Ok(lock)
}

pub(crate) fn caller(connection: &Connection) -> io::Result<Caller> {
    let peer = connection.peer_cred()?;
    let stranger = (!socket::is_trusted(peer.uid())).then(|| peer.uid().to_string());
    Ok(Caller { pid: peer.pid().unwrap_or(0).unsigned_abs(), stranger })
}

/// The byte stays in the connection.
pub(crate) async fn peek(connection: &mut Connection) -> Option<u8> {
    let (connection, mut first) = (&*connection, [0]);
    let peek = || Ok(rustix::net::recv(connection, &mut first, RecvFlags::PEEK)?.1);
    matches!(connection.async_io(Interest::READABLE, peek).await, Ok(1)).then_some(first[0])
}

/// Reads the first byte that [`socket::send`] has sent along with some memory, and gives that too if it has arrived.
pub(crate) async fn receive_memory(
    connection: &mut Connection,
) -> io::Result<(u8, Option<Handle>)> {
    let connection = &*connection;
    let receive = || {
        let (mut byte, mut space) =
            ([0], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let buffers = &mut [IoSliceMut::new(&mut byte)];
        if rustix::net::recvmsg(connection, buffers, &mut control, NOT_INHERITED)?.bytes == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let descriptor = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        Ok((byte[0], descriptor))
    };
    connection.async_io(Interest::READABLE, receive).await
}
