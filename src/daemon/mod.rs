//! The server in a process of its own: it joins a collector, the CDP server, and the Unix socket
//! that producers and the command line connect to.

mod port;
mod socket;

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::{
    io::Interest,
    net::{TcpListener, UnixStream},
};

use self::socket::Socket;
use crate::{
    collector::Collector,
    event::clock,
    probe::{
        link::{socket_path, wire},
        memory,
    },
    server::{self, Context, Options},
    sources::probe::remote,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error("port {0} is in use {1}; choose another with --port")]
    PortInUse(u16, String),
    #[error("cannot listen on port {0}: {1}")]
    Port(u16, io::Error),
    #[error("{0} is in use by {1}; use that daemon, or choose another socket with --socket")]
    SocketInUse(PathBuf, String),
    #[error("cannot listen at {0}: {1}; choose another path with --socket")]
    Socket(PathBuf, io::Error),
}

pub(crate) struct Daemon {
    pub context: Arc<Context>,
    collector: Collector,
    tcp: TcpListener,
    socket: Socket,
}

impl Daemon {
    /// Without a path it listens at the user's usual one. It must be called within a runtime.
    pub fn bind(port: u16, path: Option<PathBuf>, options: Options) -> Result<Self, StartError> {
        let socket = Socket::bind(path)?;
        let bind = || {
            let listener =
                std::net::TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
            Ok((listener.local_addr()?, server::listen(listener)?))
        };
        let (address, tcp) = bind().map_err(|error: io::Error| match error.kind() {
            io::ErrorKind::AddrInUse => StartError::PortInUse(port, port::holder(port)),
            _ => StartError::Port(port, error),
        })?;
        clock::init();
        let collector = Collector::standalone(memory::request_dump);
        Ok(Self {
            context: Context::new(collector.clone(), address, options),
            collector,
            tcp,
            socket,
        })
    }

    pub fn socket_path(&self) -> &Path {
        self.socket.path()
    }

    /// Serves until it is dropped, which removes the socket.
    pub async fn run(self) {
        let local = async {
            loop {
                match self.socket.accept().await {
                    Ok(stream) => drop(tokio::spawn(greet(
                        stream,
                        self.collector.clone(),
                        self.context.clone(),
                    ))),
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a producer");
                        tokio::time::sleep(server::ACCEPT_RETRY).await;
                    }
                }
            }
        };
        tokio::join!(server::run(self.tcp, self.context.clone()), local);
    }
}

/// The first byte tells a producer from a client.
async fn greet(stream: UnixStream, collector: Collector, context: Arc<Context>) {
    let Ok(peer) = stream.peer_cred() else { return };
    // A process in another pid namespace may have no pid here.
    let pid = peer.pid().unwrap_or(0).unsigned_abs();
    if !socket_path::is_trusted(peer.uid()) {
        return tracing::warn!(pid, uid = peer.uid(), "refused another user");
    }
    let mut first = [0];
    let peek = || Ok(rustix::net::recv(&stream, &mut first, rustix::net::RecvFlags::PEEK)?.1);
    match stream.async_io(Interest::READABLE, peek).await {
        Ok(1) if first[0] == wire::MAGIC[0] => {
            if let Err(error) = remote::serve(stream, pid, &collector).await {
                tracing::warn!(pid, "dropped a producer: {error}");
            }
        }
        Ok(1) => server::serve_client(stream, context).await,
        _ => {}
    }
}

/// `name (pid N)`
fn describe_process(pid: u32) -> String {
    let name =
        std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_else(|_| "a process".into());
    format!("{} (pid {pid})", name.trim_end().escape_debug())
}
