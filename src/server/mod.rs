//! The CDP server: HTTP discovery, WebSocket connections, and one file for each domain.

mod access;
pub(crate) mod api;
mod attachment;
mod connection;
mod discovery;
mod domains;
mod error;
mod guards;
mod home_page;
mod http;
mod incoming;
#[cfg(ingest)]
mod ingest;
mod limits;
mod message;
mod pages;
mod params;
mod replay;
mod source_offers;
mod stream;
mod target_info;
mod task;
mod token;
mod transport;
mod websocket;

use std::{
    io, net,
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use tokio::{net::TcpListener, sync::watch, time::timeout};
use uuid::Uuid;

use self::{
    access::TcpEnds, api::inventory::PanelUrl, limits::Quotas, source_offers::SourceOffers,
};
pub(crate) use self::{
    access::{Access, Peer},
    discovery::{browser_url, devtools_url},
    limits::{Limit, Limits},
    replay::Replay,
    source_offers::PrivateOffer,
    token::Token,
};
#[cfg(feature = "cli")]
pub(crate) use self::{
    domains::recording::reply::file_report,
    ingest::forwarder::{Forwarder, OwnEndpoint},
    params::Choice,
    token::TOKEN_VARIABLE,
    transport::{HANDSHAKE_TIMEOUT, serve as serve_client},
};
use crate::{
    collector::{Collector, Membership, SystemConfig, Target},
    panel::SourceDirs,
    recording::{Recorder, Report},
    sources::attach::{self, Address, AttachError},
};

const PRODUCT: &str = concat!("cdp-trace/", env!("CARGO_PKG_VERSION"));
const PROTOCOL_VERSION: &str = "1.3";
/// Accepting fails when descriptors run out, and would fail again at once.
pub(crate) const ACCEPT_RETRY: Duration = Duration::from_millis(50);
/// At shutdown, the time for the last reports to be queued for their listeners.
const REPORT_DELAY: Duration = Duration::from_millis(100);
/// At shutdown, the time for a client to read a file that is held for it.
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// At shutdown, the time for peers to hear that the server is going.
const GOODBYE_TIMEOUT: Duration = Duration::from_millis(250);

/// What the server's owner decides for every trace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub start_timeout: Duration,
    pub flush_timeout: Duration,
    pub lossless: bool,
    pub sample_hz: u32,
    pub all_frames: bool,
    pub keeps_secrets: bool,
    /// Its descendants are a command's processes, which may send events as any user.
    pub has_command: bool,
    pub limits: Limits,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            start_timeout: Duration::from_secs(5),
            flush_timeout: Duration::from_secs(2),
            lossless: false,
            sample_hz: SystemConfig::DEFAULT_SAMPLE_HZ,
            all_frames: false,
            keeps_secrets: false,
            has_command: false,
            limits: Limits::default(),
        }
    }
}

/// What all of one server's connections share.
pub(crate) struct Context {
    pub collector: Collector,
    pub recorder: Recorder,
    pub sources: SourceOffers,
    pub replay: OnceLock<Arc<Replay>>,
    /// It is set in a server that records only the commands that it launches.
    #[cfg(feature = "cli")]
    pub descendants: OnceLock<Arc<crate::sources::descendants::Descendants>>,
    /// It is set if the command has an endpoint of its own for its spans.
    #[cfg(feature = "cli")]
    pub forwarder: OnceLock<Arc<Forwarder>>,
    /// It is set in an embedded server, and for a command under `--memory`.
    #[cfg(sampler)]
    pub heaps: OnceLock<crate::sources::system::Heaps>,
    #[cfg(ingest)]
    ingest: ingest::Ingest,
    quotas: Quotas,
    address: net::SocketAddr,
    options: Options,
    token: Option<Token>,
    browser_id: Uuid,
    /// Each WebSocket watches this for as long as it is open.
    is_shutting_down: watch::Sender<bool>,
}

impl Context {
    /// Call it before a session starts that names the category of allocations.
    fn prepare_heaps(&self) -> error::Result<()> {
        let refusal = |reason: &dyn std::fmt::Display| {
            error::Error::server(format!("Allocations cannot be sampled: {reason}"))
        };
        #[cfg(sampler)]
        if let Some(heaps) = self.heaps.get() {
            return heaps.prepare().map_err(|error| refusal(&error));
        }
        Err(refusal(&cfg_select! {
            sampler => "a program must be started for that, as by `cdp-trace serve --memory -- COMMAND`",
            _ => crate::sources::system::NO_SAMPLER,
        }))
    }

    pub fn new(
        collector: Collector,
        address: net::SocketAddr,
        options: Options,
        token: Option<Token>,
    ) -> Arc<Self> {
        let browser_id = Uuid::new_v4();
        let quotas = Quotas::new(&options.limits, &collector);
        Arc::new(Self {
            recorder: Recorder::new(
                collector.clone(),
                quotas.recordings.clone(),
                quotas.stream_disk_bytes.clone(),
            ),
            sources: SourceOffers::default(),
            replay: OnceLock::new(),
            #[cfg(feature = "cli")]
            descendants: OnceLock::new(),
            #[cfg(feature = "cli")]
            forwarder: OnceLock::new(),
            #[cfg(sampler)]
            heaps: OnceLock::new(),
            quotas,
            #[cfg(ingest)]
            ingest: ingest::Ingest::new(&collector),
            collector,
            address,
            options,
            token,
            browser_id,
            is_shutting_down: watch::Sender::new(false),
        })
    }

    pub fn address(&self) -> net::SocketAddr {
        self.address
    }

    /// Where a client on this machine finds the server, without the token.
    pub fn local_host(&self) -> String {
        self.local_address().to_string()
    }

    pub fn local_address(&self) -> net::SocketAddr {
        let ip = Some(self.address.ip()).filter(|ip| !ip.is_unspecified());
        let loopback = if self.address.is_ipv4() {
            net::Ipv4Addr::LOCALHOST.into()
        } else {
            net::Ipv6Addr::LOCALHOST.into()
        };
        net::SocketAddr::new(ip.unwrap_or(loopback), self.address.port())
    }

    /// What to put in a URL in place of the host alone.
    pub fn with_token(&self, host: &str) -> String {
        format!("{host}{}", self.token.as_ref().map(Token::path).unwrap_or_default())
    }

    /// A URL of the Performance panel at which these folders' sources are shown too, for as long as
    /// the offer is kept.
    pub fn private_panel(&self, target: &Target, folders: SourceDirs) -> (PanelUrl, PrivateOffer) {
        let offer = self.sources.offer_privately(folders);
        let host = self.local_host();
        let url = devtools_url(&(self.with_token(&host) + &offer.path), target);
        (PanelUrl { url, public_url: devtools_url(&host, target), host }, offer)
    }

    /// Makes a process a target until it ends, or the future is dropped. `pid` is as the process
    /// `asker` knows it, which may be in another PID namespace.
    #[cfg(feature = "cli")]
    pub fn watch(
        &self,
        pid: u32,
        asker: Option<u32>,
        name: Option<&str>,
    ) -> io::Result<(Target, impl Future<Output = ()> + use<>)> {
        crate::sources::watched::join(&self.collector, pid, asker, name).map_err(io::Error::other)
    }

    #[cfg(not(feature = "cli"))]
    pub fn watch(
        &self,
        pid: u32,
        _: Option<u32>,
        _: Option<&str>,
    ) -> io::Result<(Target, std::future::Pending<()>)> {
        Err(io::Error::other(format!("only the daemon can trace process {pid}")))
    }

    /// Tells whoever watches the command's processes that this peer sends Trace Event JSON.
    #[cfg(ingest)]
    fn note_post(
        &self,
        #[cfg_attr(not(feature = "cli"), expect(unused_variables))] peer: Option<Peer>,
    ) {
        #[cfg(feature = "cli")]
        if let Some(descendants) = self.descendants.get()
            && let Some(tcp) = peer.and_then(|peer| peer.tcp)
        {
            descendants.note_post(tcp.peer.port(), tcp.server.port());
        }
    }

    /// The pids that other tools' events are using.
    #[cfg(feature = "cli")]
    pub fn imported_pids(&self) -> crate::import::Pids {
        self.ingest.pids.clone()
    }

    /// Nothing tells when a program that only posts has ended, so its open spans stay open until this.
    #[cfg(feature = "cli")]
    pub fn end_posting_targets(&self) {
        self.ingest.end_posting_targets();
    }

    /// Makes a browser or Node a target, for as long as the membership is kept.
    pub fn attach(&self, address: Address, target: &Target) -> Result<Membership, AttachError> {
        if address.is_local() && address.port == self.address.port() {
            return Err(AttachError::OwnPort(address));
        }
        Ok(attach::join(&self.collector, address, target))
    }
}

/// Finishes the recordings, tells their listeners, and closes every WebSocket.
pub(crate) async fn shut_down(context: &Context) -> Vec<Report> {
    let recorder = context.recorder.clone();
    let max_timeout = context.options.flush_timeout;
    let finished = tokio::task::spawn_blocking(move || recorder.shut_down(max_timeout));
    let reports = finished.await.unwrap_or_default();
    let deadline = Instant::now() + FETCH_TIMEOUT;
    let mut must_wait = !reports.is_empty();
    while must_wait {
        tokio::time::sleep(REPORT_DELAY).await;
        let has_clients = context.is_shutting_down.receiver_count() > 0;
        must_wait =
            has_clients && context.recorder.holds_any_of(&reports) && Instant::now() < deadline;
    }
    context.is_shutting_down.send_replace(true);
    _ = timeout(GOODBYE_TIMEOUT, context.is_shutting_down.closed()).await;
    reports
}

/// The runtime with one thread that [`run`] expects.
#[cfg(feature = "cli")]
pub(crate) fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

/// Hands a bound socket to the current runtime.
pub(crate) fn listen(listener: net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Serves until it is dropped. It expects a runtime with one thread. `offered` is what the server's
/// own user may do at this port.
pub(crate) async fn run(listener: TcpListener, context: Arc<Context>, offered: Access) {
    #[cfg(ingest)]
    let _tidying = task::Task::spawn(ingest::end_idle_targets(context.clone()));
    loop {
        let Ok((socket, peer)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        let Ok(server) = socket.local_addr() else { continue };
        _ = socket.set_nodelay(true);
        // A client on another machine can vanish without a word.
        _ = socket2::SockRef::from(&socket).set_keepalive(true);
        let context = context.clone();
        tokio::spawn(async move {
            let peer = Peer::of_tcp(TcpEnds { peer, server }, offered, &context).await;
            transport::serve(socket, context, peer).await;
        });
    }
}

#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub(crate) use self::ingest::grpc::remove_prefix as remove_grpc_prefix;

/// All that a start command's text goes through before anything is started.
#[cfg(any(test, fuzzing))]
pub(crate) fn parse_command(text: &str) {
    let Ok(mut command) = message::Command::parse(text) else { return };
    if !command.method.starts_with('R') {
        _ = domains::tracing::Config::read(&mut command.params, Options::default());
    } else if let Ok(params) = command.params.take_all() {
        _ = domains::recording::request::read(
            params,
            Access::Client,
            Options::default(),
            Default::default(),
        );
    }
}
