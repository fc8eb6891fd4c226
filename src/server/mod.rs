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
mod params;
mod target_info;

use std::{io, net, sync::Arc, time::Duration};

use tokio::net::TcpListener;
use uuid::Uuid;

pub(crate) use self::discovery::{browser_url, devtools_url};
use crate::collector::Collector;

const PRODUCT: &str = concat!("cdp-trace/", env!("CARGO_PKG_VERSION"));
const PROTOCOL_VERSION: &str = "1.3";
/// Accepting fails when descriptors run out, and would fail again at once.
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// What all of one server's connections share.
pub(crate) struct Context {
    collector: Collector,
    address: net::SocketAddr,
    browser_id: Uuid,
}

impl Context {
    pub fn new(collector: Collector, address: net::SocketAddr) -> Arc<Self> {
        let browser_id = Uuid::new_v4();
        Arc::new(Self { collector, address, browser_id })
    }

    pub fn address(&self) -> net::SocketAddr {
        self.address
    }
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
            Ok((socket, _)) => drop(tokio::spawn(http::serve(socket, context.clone()))),
            Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
        }
    }
}
