//! The CDP server: HTTP discovery, WebSocket connections, and one file for each domain.

mod access;
mod attachment;
mod connection;
mod discovery;
mod domains;
mod error;
mod guards;
mod home_page;
mod http;
mod incoming;
mod ingest;
mod limits;
mod message;
mod pages;
mod params;
mod stream;
mod target_info;
mod task;
mod token;
mod websocket;

use std::{io, net, sync::Arc, time::Duration};

use tokio::{net::TcpListener, sync::watch, time::timeout};
use uuid::Uuid;

pub(crate) use self::{
    access::Access,
    discovery::{browser_url, devtools_url},
    limits::{Limit, Limits},
    token::Token,
};
#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) use self::{
    domains::recording::report_json,
    http::{HANDSHAKE_TIMEOUT, serve as serve_client},
    token::TOKEN_VARIABLE,
};
use self::{ingest::Ingest, limits::Quotas};
use crate::{
    collector::{Collector, Membership, SystemConfig, Target},
    recording::{Recorder, Report},
    sources::attach::{self, Address},
};

const PRODUCT: &str = concat!("cdp-trace/", env!("CARGO_PKG_VERSION"));
const PROTOCOL_VERSION: &str = "1.3";
/// Accepting fails when descriptors run out, and would fail again at once.
pub(crate) const ACCEPT_RETRY: Duration = Duration::from_millis(50);
/// At shutdown, the time for the last reports to be queued for their listeners.
const REPORT_DELAY: Duration = Duration::from_millis(100);
/// At shutdown, the time for peers to hear that the server is going.
const GOODBYE_TIMEOUT: Duration = Duration::from_millis(250);

/// What the server's owner decides for every trace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub start_timeout: Duration,
    pub flush_timeout: Duration,
    pub lossless: bool,
    pub sample_hz: u32,
    /// What those who connect to its port may do.
    pub tcp_access: Access,
    pub limits: Limits,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            start_timeout: Duration::from_secs(5),
            flush_timeout: Duration::from_secs(2),
            lossless: false,
            sample_hz: SystemConfig::DEFAULT_SAMPLE_HZ,
            tcp_access: Access::Client,
            limits: Limits::default(),
        }
    }
}

/// What all of one server's connections share.
pub(crate) struct Context {
    pub collector: Collector,
    pub recorder: Recorder,
    ingest: Ingest,
    quotas: Quotas,
    address: net::SocketAddr,
    options: Options,
    token: Option<Token>,
    browser_id: Uuid,
    /// Each WebSocket watches this for as long as it is open.
    is_shutting_down: watch::Sender<bool>,
}

impl Context {
    pub fn new(
        collector: Collector,
        address: net::SocketAddr,
        options: Options,
        token: Option<Token>,
    ) -> Arc<Self> {
        let browser_id = Uuid::new_v4();
        let quotas = Quotas::new(&options.limits, &collector);
        Arc::new(Self {
            recorder: Recorder::new(collector.clone(), quotas.recordings.clone()),
            quotas,
            ingest: Ingest::new(&collector),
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
        let ip = Some(self.address.ip()).filter(|ip| !ip.is_unspecified());
        let loopback = if self.address.is_ipv4() {
            net::Ipv4Addr::LOCALHOST.into()
        } else {
            net::Ipv6Addr::LOCALHOST.into()
        };
        net::SocketAddr::new(ip.unwrap_or(loopback), self.address.port()).to_string()
    }

    /// What to put in a URL in place of the host alone.
    pub fn with_token(&self, host: &str) -> String {
        format!("{host}{}", self.token.as_ref().map(Token::path).unwrap_or_default())
    }

    /// Makes a process a target until it ends, or the future is dropped.
    #[cfg(all(feature = "cli", target_os = "linux"))]
    pub fn watch(
        &self,
        pid: u32,
        name: Option<&str>,
    ) -> Result<(Target, impl Future<Output = ()> + use<>), String> {
        crate::sources::watched::join(&self.collector, pid, name)
    }

    #[cfg(not(all(feature = "cli", target_os = "linux")))]
    pub fn watch(
        &self,
        pid: u32,
        _: Option<&str>,
    ) -> Result<(Target, std::future::Pending<()>), String> {
        Err(format!("only the daemon can trace process {pid}"))
    }

    /// Makes a browser or Node a target, for as long as the membership is kept.
    pub fn attach(&self, address: Address, target: &Target) -> Result<Membership, String> {
        if address.is_local() && address.port == self.address.port() {
            return Err(format!("{address} is this server; give it another port with --port"));
        }
        Ok(attach::join(&self.collector, address, target))
    }
}

/// Finishes the recordings, tells their listeners, and closes every WebSocket.
pub(crate) async fn shut_down(context: &Context) -> Vec<Report> {
    let recorder = context.recorder.clone();
    let reports =
        tokio::task::spawn_blocking(move || recorder.shut_down()).await.unwrap_or_default();
    if !reports.is_empty() {
        tokio::time::sleep(REPORT_DELAY).await;
    }
    context.is_shutting_down.send_replace(true);
    _ = timeout(GOODBYE_TIMEOUT, context.is_shutting_down.closed()).await;
    reports
}

/// Hands a bound socket to the current runtime.
pub(crate) fn listen(listener: net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Serves until it is dropped. It expects a runtime with one thread.
pub(crate) async fn run(listener: TcpListener, context: Arc<Context>) {
    let mut tidying = std::pin::pin!(ingest::end_idle_targets(&context));
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((socket, _)) => {
                    _ = socket.set_nodelay(true);
                    // A client on another machine can vanish without a word.
                    #[cfg(unix)]
                    let _ = rustix::net::sockopt::set_socket_keepalive(&socket, true);
                    tokio::spawn(http::serve(socket, context.clone(), context.options.tcp_access));
                }
                Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
            },
            () = &mut tidying => {}
        }
    }
}

/// All that a start command's text goes through before anything is started.
#[cfg(any(test, fuzzing))]
pub(crate) fn parse_command(text: &str) {
    match message::Command::parse(text) {
        Ok(mut it) if it.method.starts_with('R') => {
            _ = domains::recording::request::read(&mut it.params, Options::default())
        }
        Ok(mut it) => _ = domains::tracing::Config::read(&mut it.params, Options::default()),
        Err(_) => {}
    }
}
