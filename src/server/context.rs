//! One server's state, and the URLs that lead to it.

use std::{
    io, net,
    sync::{Arc, OnceLock},
};

use tokio::sync::watch;
use uuid::Uuid;

#[cfg(feature = "cli")]
use super::ingest::forwarder::Forwarder;
#[cfg(ingest)]
use super::{access::Peer, ingest::state::Ingest};
use super::{
    error, limits::ServerQuotas, options::Options, replay::Replay, source_offers::SourceOffers,
    token::Token,
};
use crate::{
    collector::{Collector, Membership, Target},
    recording::Recorder,
    sources::attach::{self, AttachRefusal, DebuggingAddress},
};

/// What all of one server's connections share.
///
/// It is never locked as a whole: each member is fixed, is set once, or has a lock of its own. So the
/// server's one thread can read it while a worker waits for the collector or for a disk.
pub(crate) struct Context {
    pub collector: Collector,
    pub recorder: Recorder,
    pub source_offers: SourceOffers,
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
    pub(super) ingest: Ingest,
    pub(super) quotas: ServerQuotas,
    address: net::SocketAddr,
    pub(super) options: Options,
    pub(super) token: Option<Token>,
    pub(super) browser_id: Uuid,
    /// Each WebSocket watches this for as long as it is open.
    pub(super) is_shutting_down: watch::Sender<bool>,
}

impl Context {
    /// Call it before a session starts that names the category of allocations.
    pub(super) fn prepare_heaps(&self) -> error::Result<()> {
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
        let quotas = ServerQuotas::new(&options.limits, &collector);
        Arc::new(Self {
            recorder: Recorder::new(
                collector.clone(),
                quotas.recordings.clone(),
                quotas.stream_disk_bytes.clone(),
            ),
            source_offers: SourceOffers::default(),
            replay: OnceLock::new(),
            #[cfg(feature = "cli")]
            descendants: OnceLock::new(),
            #[cfg(feature = "cli")]
            forwarder: OnceLock::new(),
            #[cfg(sampler)]
            heaps: OnceLock::new(),
            quotas,
            #[cfg(ingest)]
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
    pub(super) fn note_post(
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
    pub fn attach(
        &self,
        address: DebuggingAddress,
        target: &Target,
    ) -> Result<Membership, AttachRefusal> {
        if address.is_local() && address.port == self.address.port() {
            return Err(AttachRefusal::OwnPort(address));
        }
        Ok(attach::join(&self.collector, address, target))
    }
}
