//! The server in a process of its own: it joins a collector, the CDP server, and the local socket
//! that producers and the command line connect to.

mod callers;
mod holders;
mod launch;
mod otel_environment;

use std::{
    cell::Cell,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{self, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures_util::future::OptionFuture;
use tokio::net::TcpListener;

use self::callers::{Entrance, keep_accepting};
pub(crate) use self::launch::CommandSetup;
use crate::{
    bounded::FREED,
    collector::{Collector, Host},
    event::clock,
    os::{
        self, child,
        listener::{Claim, Listener},
        socket,
    },
    probe::memory,
    server::{self, Access, Context, Options, Token},
    sources::{descendants::Descendants, system, watched},
};

const HEAP_TRIM_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum DaemonStartError {
    #[error("port {0} is in use {1}; choose another with --port")]
    PortInUse(u16, String),
    #[error(
        "other machines can reach {0}, so it needs a token; set CDP_TRACE_TOKEN, or pass --token"
    )]
    NoToken(IpAddr),
    #[error("cannot listen on port {0}: {1}")]
    Port(u16, io::Error),
    #[error("{0} is in use by {1}; use that daemon, or choose another socket with --socket")]
    SocketInUse(PathBuf, String),
    #[error("cannot listen at {0}: {1}; choose another path with --socket")]
    Socket(PathBuf, io::Error),
}

/// A server's context and its two ways in: the TCP port, and the local socket for producers and the
/// command line. Both are bound before it serves, so its owner can give their addresses to a command
/// that connects at once.
pub(crate) struct Daemon {
    pub context: Arc<Context>,
    tcp: Cell<Option<TcpListener>>,
    tcp_access: Access,
    listener: Listener,
    socket_path: PathBuf,
}

pub(crate) struct Settings {
    pub address: SocketAddr,
    /// What its own user may do at that address.
    pub tcp_access: Access,
    pub token: Option<Token>,
    /// Without one it listens at the user's usual path.
    pub socket: Option<PathBuf>,
    pub output_folder: PathBuf,
    pub options: Options,
    pub log_failure: Option<fn(&str)>,
}

impl Daemon {
    /// It must be called within a runtime.
    pub fn bind(settings: Settings) -> Result<Self, DaemonStartError> {
        let Settings { address, tcp_access, token, socket, output_folder, options, log_failure } =
            settings;
        if token.is_none() && !address.ip().is_loopback() {
            return Err(DaemonStartError::NoToken(address.ip()));
        }
        child::raise_descriptor_limit();
        os::memory::keep_heap_compact();
        let (listener, socket_path) = bind_socket(socket)?;
        let (address, tcp) = bind_port(address)?;
        clock::init();
        let collector = Collector::new(Host {
            quotas: options.limits.for_collector(),
            system_source: Some(system::standalone),
            dump_own_memory: Some(memory::request_dump),
            dump_from_outside: Some(watched::dump_memory),
            log_failure,
        });
        let context = Context::new(collector, address, options, token);
        context.recorder.set_output_folder(&output_folder);
        Ok(Self { context, tcp: Cell::new(Some(tcp)), tcp_access, listener, socket_path })
    }

    pub fn socket_path(&self) -> &Path {
        &self.socket_path
    }

    /// Opens a loopback port that takes only events. It must be called within a runtime.
    pub fn open_command_port(&self) -> Result<SocketAddr, DaemonStartError> {
        let (address, listener) = bind_port((Ipv4Addr::LOCALHOST, 0).into())?;
        tokio::spawn(server::run(listener, self.context.clone(), Access::Producer));
        Ok(address)
    }

    /// Accepts connections for as long as it is polled. Dropping the daemon removes the socket.
    pub async fn run(&self) {
        let local = keep_accepting(&self.listener, Entrance::Usual, &self.context);
        let remote =
            self.tcp.take().map(|tcp| server::run(tcp, self.context.clone(), self.tcp_access));
        tokio::join!(OptionFuture::from(remote), local, keep_heap_trimmed());
    }
}

/// For a daemon that records only the commands that it launches. From now on the spans that they
/// fail to deliver are losses. It must be called within a runtime.
pub(crate) fn watch_descendants(context: &Arc<Context>) -> io::Result<Arc<Descendants>> {
    let descendants = Descendants::watch(&context.collector, context.address())?;
    _ = context.descendants.set(descendants.clone());
    Ok(descendants)
}

/// Lets in the descendants that have lost their environment. It must be called within a runtime.
pub(crate) fn listen_for_descendants(context: &Arc<Context>) -> io::Result<Arc<Listener>> {
    let listener = Arc::new(Listener::for_descendants()?);
    let (shared, context) = (listener.clone(), context.clone());
    tokio::spawn(async move { keep_accepting(&shared, Entrance::ForDescendants, &context).await });
    Ok(listener)
}

/// The C library keeps freed memory for later use, so the daemon would stay as large as the largest
/// trace that it has held.
async fn keep_heap_trimmed() {
    loop {
        FREED.notified().await;
        tokio::time::sleep(HEAP_TRIM_INTERVAL).await;
        _ = tokio::task::spawn_blocking(os::memory::trim_heap).await;
    }
}

fn bind_port(address: SocketAddr) -> Result<(SocketAddr, TcpListener), DaemonStartError> {
    let (listener, port) = (std::net::TcpListener::bind(address), address.port());
    listener.and_then(|listener| Ok((listener.local_addr()?, server::listen(listener)?))).map_err(
        |error| match error.kind() {
            io::ErrorKind::AddrInUse => DaemonStartError::PortInUse(port, holders::of_port(port)),
            _ => DaemonStartError::Port(port, error),
        },
    )
}

/// Gives the socket's absolute path too.
fn bind_socket(path: Option<PathBuf>) -> Result<(Listener, PathBuf), DaemonStartError> {
    let is_usual = path.is_none();
    let path = path.unwrap_or_else(socket::per_user_path);
    let bind = || Ok((Listener::claim(&path, is_usual)?, path::absolute(&path)?));
    match bind() {
        Ok((Claim::Won(listener), absolute)) => Ok((listener, absolute)),
        Ok((Claim::InUse(pid), _)) => Err(DaemonStartError::SocketInUse(
            path,
            pid.map_or("a daemon that is not answering".into(), holders::describe_process),
        )),
        Err(error) => Err(DaemonStartError::Socket(path, error)),
    }
}
