//! The server in a process of its own: it joins a collector, the CDP server, and the Unix socket
//! that producers and the command line connect to.

mod launch;
mod launcher_socket;
mod otel_environment;
mod port;
mod socket;

use std::{
    cell::Cell,
    collections::BTreeSet,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::{
    io::Interest,
    net::{TcpListener, UnixStream},
};

pub(crate) use self::launch::CommandSetup;
use self::socket::Socket;
use crate::{
    bounded::FREED,
    collector::{Collector, Host},
    event::clock,
    probe::{
        link::{socket_path, wire},
        memory,
    },
    server::{self, Access, Context, Options, Peer, Token},
    sources::{descendants::Descendants, pid_namespace, probe::remote, system, watched},
};

const HEAP_TRIM_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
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

pub(crate) struct Daemon {
    pub context: Arc<Context>,
    tcp: Cell<Option<TcpListener>>,
    tcp_access: Access,
    socket: Socket,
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
    pub fn bind(settings: Settings) -> Result<Self, StartError> {
        let Settings { address, tcp_access, token, socket, output_folder, options, log_failure } =
            settings;
        if token.is_none() && !address.ip().is_loopback() {
            return Err(StartError::NoToken(address.ip()));
        }
        launch::raise_descriptor_limit();
        memory::keep_heap_compact();
        let socket = Socket::bind(socket)?;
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
        Ok(Self { context, tcp: Cell::new(Some(tcp)), tcp_access, socket })
    }

    pub fn socket_path(&self) -> &Path {
        self.socket.path()
    }

    /// Opens a loopback port that takes only events. It must be called within a runtime.
    pub fn open_command_port(&self) -> Result<SocketAddr, StartError> {
        let (address, listener) = bind_port((Ipv4Addr::LOCALHOST, 0).into())?;
        tokio::spawn(server::run(listener, self.context.clone(), Access::Producer));
        Ok(address)
    }

    /// Accepts connections for as long as it is polled. Dropping the daemon removes the socket.
    pub async fn run(&self) {
        let local = async {
            loop {
                match self.socket.accept().await {
                    Ok(stream) => drop(tokio::spawn(greet(stream, self.context.clone()))),
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a producer");
                        tokio::time::sleep(server::ACCEPT_RETRY).await;
                    }
                }
            }
        };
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
    if let Err(error) = launcher_socket::listen(context.clone()) {
        tracing::warn!(%error, "a process that loses its environment will be unable to join");
    }
    Ok(descendants)
}

/// The C library keeps freed memory for later use, so the daemon would stay as large as the largest
/// trace that it has held.
async fn keep_heap_trimmed() {
    loop {
        FREED.notified().await;
        tokio::time::sleep(HEAP_TRIM_INTERVAL).await;
        _ = tokio::task::spawn_blocking(memory::trim_heap).await;
    }
}

fn bind_port(address: SocketAddr) -> Result<(SocketAddr, TcpListener), StartError> {
    let (listener, port) = (std::net::TcpListener::bind(address), address.port());
    listener.and_then(|listener| Ok((listener.local_addr()?, server::listen(listener)?))).map_err(
        |error| match error.kind() {
            io::ErrorKind::AddrInUse => StartError::PortInUse(port, port::holder(port)),
            _ => StartError::Port(port, error),
        },
    )
}

/// A producer that is turned away comes back twice a second, and need not be logged each time.
fn warn_once(pid: u32, message: String) {
    static SAID: Mutex<BTreeSet<(u32, String)>> = Mutex::new(BTreeSet::new());
    let mut said = SAID.lock();
    if said.len() > 1000 {
        said.clear();
    }
    if said.insert((pid, message.clone())) {
        tracing::warn!(pid, "{message}");
    }
}

/// The first byte tells a producer from a client.
async fn greet(stream: UnixStream, context: Arc<Context>) {
    let Ok(peer) = stream.peer_cred() else { return };
    // A process in another pid namespace may have no pid here.
    let pid = peer.pid().unwrap_or(0).unsigned_abs();
    if !socket_path::is_trusted(peer.uid()) {
        return warn_once(pid, format!("refused another user, {}", peer.uid()));
    }
    match first_byte(&stream).await {
        Some(byte) if byte == wire::MAGIC[0] => serve_producer(stream, pid, &context).await,
        Some(_) => {
            let peer = Peer { access: Access::Owner, pid: Some(pid), tcp: None };
            server::serve_client(stream, context, peer).await;
        }
        None => {}
    }
}

/// The byte stays in the stream.
async fn first_byte(stream: &UnixStream) -> Option<u8> {
    let mut first = [0];
    let peek = || Ok(rustix::net::recv(stream, &mut first, rustix::net::RecvFlags::PEEK)?.1);
    let peeked =
        tokio::time::timeout(server::HANDSHAKE_TIMEOUT, stream.async_io(Interest::READABLE, peek));
    matches!(peeked.await, Ok(Ok(1))).then_some(first[0])
}

async fn serve_producer(stream: UnixStream, pid: u32, context: &Context) {
    let traced_pid = if pid == 0 { pid_namespace::made_up_pid() } else { pid };
    let descendants = context.descendants.get();
    if let Some(descendants) = descendants {
        descendants.note_probe_joined(traced_pid);
    }
    let outcome = remote::serve(stream, traced_pid, &context.collector).await;
    if let Err(error) = &outcome {
        warn_once(pid, format!("dropped a producer: {error}"));
    }
    if let Some(descendants) = descendants {
        let ending = outcome.inspect_err(|error| {
            descendants.note_not_joined(format!("Process {traced_pid} could not join: {error}"));
        });
        descendants.note_probe_left(traced_pid, ending.unwrap_or_default());
    }
}

/// `name (pid N)`
fn describe_process(pid: u32) -> String {
    if pid == 0 {
        return "a process in another PID namespace".into();
    }
    let stat = procfs::process::Process::new(pid.cast_signed()).and_then(|process| process.stat());
    let name = stat.map_or("a process".into(), |stat| stat.comm);
    format!("{} (pid {pid})", name.escape_debug())
}
