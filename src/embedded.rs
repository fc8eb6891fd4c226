//! The server inside the traced program: it joins the probe, a collector and the CDP server.

use std::{
    fmt, io, mem,
    net::{SocketAddr, TcpListener, ToSocketAddrs},
    path::Path,
    process,
    sync::{Arc, Mutex, PoisonError},
    thread::{self, JoinHandle},
};

use tokio::sync::oneshot;

use crate::{
    bounded::Quota,
    collector::{Admission, Collector, Host, Source, Target},
    event::{
        clock,
        demand::Demand,
        memory_dump::{DumpReply, DumpRequest},
    },
    panel::SourceDirs,
    probe::{
        link, memory, panics,
        registry::{self, LinkState},
        segment::{Layout, Segment},
        thread::mark_as_server_thread,
    },
    server::{self, Access, Context, Limit, Limits, Options, Token},
    sources::{
        probe::{ProbeControl, ProbeSource, ThreadNumbering},
        system,
    },
};

/// Each is a file descriptor, and the program must be left some.
const MAX_CONNECTIONS: usize = 256;

/// Why [`serve`] could not start.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// The address could not be understood or resolved.
    #[error("cannot listen there ({0}); give an address such as \"127.0.0.1:9222\"")]
    InvalidAddress(io::Error),
    /// The address can be reached from other machines, and there is no token.
    #[error(
        "{0} is not a loopback address; use serve_with_token, or listen on 127.0.0.1 and reach it \
         through a tunnel"
    )]
    NotLoopback(SocketAddr),
    /// The token is empty, or has other characters than ASCII letters, digits and punctuation.
    #[error("a token must be ASCII, with no spaces, and not empty")]
    InvalidToken,
    /// Something else is listening on the port.
    #[error("port {0} is in use (Chrome's debugging port?); choose another, or 0 for any")]
    PortInUse(u16),
    /// The process has called [`connect`](crate::connect), and can feed only one collector.
    #[error(
        "this process has joined a daemon through connect(), and it feeds one collector; trace it there"
    )]
    Connected,
    /// The system refused a socket, a thread or memory.
    #[error("cannot start the tracing server: {0}")]
    System(io::Error),
}

/// The same as `Display`, because this is what `main() -> Result` and `unwrap` show.
impl fmt::Debug for ServeError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Lets Chrome DevTools and other CDP clients trace this process, until the [`Server`] is dropped.
///
/// The server has its own thread, so it works inside or outside an async runtime. The address
/// must be a loopback one, and on Linux only this process's user and root are let in. chrome://inspect watches port 9222, and port 0 picks a free one.
///
/// In a program that `cdp-trace record` or `cdp-trace serve` has launched, both servers can trace it.
/// If the port is taken then, as it may be by the launcher, a free one is used and named on stderr.
///
/// ```
/// let server = cdp_trace::serve("127.0.0.1:0")?;
/// println!("Open {} in Chrome and press Record", server.devtools_url());
/// # Ok::<(), cdp_trace::ServeError>(())
/// ```
pub fn serve(address: impl ToSocketAddrs) -> Result<Server, ServeError> {
    start(address, None)
}

/// Like [`serve`], but on any address, and only for clients that show `token`.
///
/// The server's URLs include it, so keep them out of logs. Nothing is encrypted.
///
/// ```
/// let server = cdp_trace::serve_with_token("127.0.0.1:0", "a-long-random-secret")?;
/// assert!(server.websocket_url().contains("a-long-random-secret"));
/// # Ok::<(), cdp_trace::ServeError>(())
/// ```
pub fn serve_with_token(address: impl ToSocketAddrs, token: &str) -> Result<Server, ServeError> {
    let token = token.parse().map_err(|_| ServeError::InvalidToken)?;
    start(address, Some(token))
}

fn start(address: impl ToSocketAddrs, token: Option<Token>) -> Result<Server, ServeError> {
    let address = resolve(address)?;
    if !address.ip().is_loopback() && token.is_none() {
        return Err(ServeError::NotLoopback(address));
    }
    let launcher = launcher();
    let listener = match bind(address) {
        Err(ServeError::PortInUse(taken)) if launcher.is_some() => {
            let listener = bind(SocketAddr::new(address.ip(), 0))?;
            let port = listener.local_addr().map_err(ServeError::System)?.port();
            link::complain(&format!("port {taken} is in use, so this program serves on {port}"));
            listener
        }
        bound => bound?,
    };
    Server::start(listener, process_collector(launcher)?, token).map_err(ServeError::System)
}

fn resolve(address: impl ToSocketAddrs) -> Result<SocketAddr, ServeError> {
    let mut addresses: Vec<_> =
        address.to_socket_addrs().map_err(ServeError::InvalidAddress)?.collect();
    // `localhost` may mean either family, and DevTools can connect only over IPv4.
    addresses.sort_by_key(SocketAddr::is_ipv6);
    let missing = || ServeError::InvalidAddress(io::ErrorKind::AddrNotAvailable.into());
    addresses.first().copied().ok_or_else(missing)
}

fn bind(address: SocketAddr) -> Result<TcpListener, ServeError> {
    TcpListener::bind(address).map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => ServeError::PortInUse(address.port()),
        _ => ServeError::System(error),
    })
}

struct OwnProbe;

impl ProbeControl for OwnProbe {
    fn configure(&mut self, demand: &Demand) {
        registry::configure(demand);
    }

    fn dump_memory(&mut self, request: DumpRequest, reply: DumpReply) {
        memory::request_dump(request, reply);
    }
}

/// The source of this process's events, if it feeds the daemon that launched it.
fn launcher() -> Option<Box<dyn Source>> {
    link::join_launcher_if_listening().then(|| Box::new(crate::sources::attach::launcher()) as _)
}

/// Makes this process's rings its own to read.
fn own_probe() -> Result<Box<dyn Source>, ServeError> {
    let mut registry = registry::lock();
    if matches!(registry.link_state, LinkState::Joined(_) | LinkState::Launched) {
        return Err(ServeError::Connected);
    }
    let segment =
        registry.attach(|| Segment::private(Layout::DEFAULT)).map_err(ServeError::System)?;
    registry.link_state = LinkState::Embedded;
    drop(registry);
    clock::init();
    panics::watch();
    Ok(Box::new(ProbeSource::new(segment, OwnProbe, Quota::default(), ThreadNumbering::default())))
}

/// A ring has one reader, so all of a process's servers share one collector.
fn process_collector(launcher: Option<Box<dyn Source>>) -> Result<Collector, ServeError> {
    /// With the pid of the process that made it.
    static COLLECTOR: Mutex<Option<(u32, Collector)>> = Mutex::new(None);
    let mut shared = COLLECTOR.lock().unwrap_or_else(PoisonError::into_inner);
    let pid = process::id();
    if let Some((_, collector)) = shared.as_ref().filter(|(owner, _)| *owner == pid) {
        return Ok(collector.clone());
    }
    let collector = Collector::new(Host {
        quotas: Limits::default().for_collector(),
        system_source: Some(system::embedded),
        dump_own_memory: launcher.is_some().then_some(memory::request_dump),
        dump_from_outside: None,
        log_failure: Some(link::complain),
    });
    let source = launcher.map_or_else(own_probe, Ok)?;
    let name = link::executable_name();
    // The process is a producer for as long as it runs.
    mem::forget(collector.join(Admission::default(), pid, &name, None, source));
    // In a forked child there is the parent's, whose threads are gone. It is best left alone.
    mem::forget(shared.replace((pid, collector.clone())));
    Ok(collector)
}

/// A running server. Dropping it finishes its recordings, closes its port and its connections,
/// and discards their traces.
#[must_use = "the server stops when it is dropped; keep it with `let _server = ...`"]
pub struct Server {
    context: Arc<Context>,
    pid: u32,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    fn start(
        listener: TcpListener,
        collector: Collector,
        token: Option<Token>,
    ) -> io::Result<Self> {
        let limits = Limits::default().with(Limit::Connections, MAX_CONNECTIONS);
        let options = Options { limits, ..Options::default() };
        let context = Context::new(collector, listener.local_addr()?, options, token);
        #[cfg(sampler)]
        context.heaps.get_or_init(|| own_heaps(&context.collector));
        let (stop, stopped) = oneshot::channel();
        let (report, started) = std::sync::mpsc::channel();
        let served = context.clone();
        // The runtime is built there too: dropping one inside the caller's would panic.
        let thread = thread::Builder::new().name("cdp-trace".into()).spawn(move || {
            mark_as_server_thread();
            crate::os::host::block_file_size_signal();
            if let Err(error) = run(listener, served, stopped, || _ = report.send(Ok(()))) {
                _ = report.send(Err(error));
            }
        })?;
        started.recv().map_err(io::Error::other)??;
        Ok(Self { context, pid: process::id(), running: Some((stop, thread)) })
    }

    /// The address that the server listens on.
    pub fn local_addr(&self) -> SocketAddr {
        self.context.address()
    }

    /// Has the files of recordings written inside `folder`, which is made when it is first needed.
    ///
    /// Without this the server writes no file for a client. `cdp-trace record --port` still works,
    /// because it writes the file itself.
    ///
    /// ```
    /// let server = cdp_trace::serve("127.0.0.1:0")?;
    /// server.set_output_dir("traces");
    /// # Ok::<(), cdp_trace::ServeError>(())
    /// ```
    pub fn set_output_dir(&self, folder: impl AsRef<Path>) {
        self.context.recorder.set_output_folder(folder.as_ref());
    }

    /// Lets clients read the source files that their traces name, if those lie inside `folder`.
    /// DevTools then opens a span's or a function's source, with the time spent on each line.
    ///
    /// Whoever can connect can make a trace name any file, so offer no folder that holds secrets.
    /// It fails if there is no such folder.
    ///
    /// ```
    /// let server = cdp_trace::serve("127.0.0.1:0")?;
    /// server.add_source_dir("src")?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn add_source_dir(&self, folder: impl AsRef<Path>) -> io::Result<()> {
        self.context.source_offers.offer_to_everyone(&SourceDirs::new([folder])?);
        Ok(())
    }

    /// The URL to paste into Chrome's address bar for the Performance panel.
    pub fn devtools_url(&self) -> String {
        server::devtools_url(&self.context.with_token(&self.context.local_host()), &Target::All)
    }

    /// The browser endpoint, for clients that want a `ws://` URL rather than an HTTP address.
    pub fn websocket_url(&self) -> String {
        server::browser_url(&self.context, &self.context.with_token(&self.context.local_host()))
    }
}

/// All the servers of a process share its collector, and so they share this too.
#[cfg(sampler)]
fn own_heaps(collector: &Collector) -> system::Heaps {
    static HEAPS: Mutex<Option<(u32, system::Heaps)>> = Mutex::new(None);
    let mut shared = HEAPS.lock().unwrap_or_else(PoisonError::into_inner);
    // In a forked child there is the parent's.
    mem::forget(shared.take_if(|(owner, _)| *owner != process::id()));
    shared
        .get_or_insert_with(|| (process::id(), system::Heaps::of_own_process(collector)))
        .1
        .clone()
}

fn run(
    listener: TcpListener,
    context: Arc<Context>,
    stopped: oneshot::Receiver<()>,
    on_ready: impl FnOnce(),
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_name("cdp-trace-work")
        .on_thread_start(mark_as_server_thread)
        .build()?;
    runtime.block_on(async {
        tokio::spawn(server::run(server::listen(listener)?, context.clone(), Access::Client));
        on_ready();
        _ = stopped.await;
        server::shut_down(&context).await;
        Ok(())
    })
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.pid != process::id() {
            // A forked child has neither the thread nor any business stopping it.
            mem::forget(self.running.take());
        } else if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
            self.context.collector.settle();
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Server").field("address", &self.local_addr()).finish()
    }
}
