//! The CDP server: HTTP discovery, WebSocket connections, and one file for each domain.

mod attachment;
mod connection;
mod discovery;
mod domains;
mod error;
mod guards;
mod http;
mod message;
mod outbox;
mod pages;
mod params;
mod stream;
mod target_info;

use std::{io, net, sync::Arc, time::Duration};

use tokio::{net::TcpListener, sync::Semaphore};
use uuid::Uuid;

pub(crate) use self::{
    discovery::{browser_url, devtools_url},
    domains::recording::report_json,
    http::serve as serve_client,
};
use crate::{
    collector::Collector,
    recording::{Reach, Recorder, Report},
};

const PRODUCT: &str = concat!("cdp-trace/", env!("CARGO_PKG_VERSION"));
const PROTOCOL_VERSION: &str = "1.3";
/// Each is a file descriptor, and an embedded server must leave its program some.
const MAX_STREAMS: usize = 128;
/// Accepting fails when descriptors run out, and would fail again at once.
pub(crate) const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// What the server's owner decides for every trace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub start_timeout: Duration,
    pub flush_timeout: Duration,
    pub lossless: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            start_timeout: Duration::from_secs(5),
            flush_timeout: Duration::from_secs(2),
            lossless: false,
        }
    }
}

/// What all of one server's connections share.
pub(crate) struct Context {
    collector: Collector,
    pub recorder: Recorder,
    address: net::SocketAddr,
    options: Options,
    stream_permits: Arc<Semaphore>,
    browser_id: Uuid,
}

impl Context {
    pub fn new(collector: Collector, address: net::SocketAddr, options: Options) -> Arc<Self> {
        let browser_id = Uuid::new_v4();
        Arc::new(Self {
            recorder: Recorder::new(collector.clone()),
            collector,
            address,
            options,
            stream_permits: Arc::new(Semaphore::new(MAX_STREAMS)),
            browser_id,
        })
    }

    pub fn address(&self) -> net::SocketAddr {
        self.address
    }
}

/// Finishes the recordings, and gives their listeners a moment to hear of it.
pub(crate) async fn shut_down(context: &Context) -> Vec<Report> {
    let recorder = context.recorder.clone();
    let reports =
        tokio::task::spawn_blocking(move || recorder.shut_down()).await.unwrap_or_default();
    if !reports.is_empty() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    reports
}

/// Hands a bound socket to the current runtime.
pub(crate) fn listen(listener: net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Serves until it is dropped. It expects a runtime with one thread.
pub(crate) async fn run(listener: TcpListener, context: Arc<Context>) {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                _ = socket.set_nodelay(true);
                tokio::spawn(http::serve(socket, context.clone(), Reach::OutputFolder));
            }
            Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
        }
    }
}
