//! Where an upstream is, and how to open its WebSocket.

use std::{
    fmt,
    io::{Read, Write},
    time::Duration,
};

use super::{
    address::{CONNECT_TIMEOUT, DebuggingAddress},
    error::UpstreamError,
    payload::{self, TracingPayload},
};
use crate::{
    cdp_client::{CdpClient, WebSocketTransport},
    collector::Target,
    probe::link::{self, socket_path},
};

/// How long a read waits, once the socket is open.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Node sends all that it has buffered as one message.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

pub(super) type UpstreamClient = CdpClient<WebSocketTransport<TracingPayload>>;

#[derive(Clone)]
pub(super) enum UpstreamOrigin {
    DebuggingPort(DebuggingAddress),
    /// The daemon that launched this process, and reads its rings.
    Launcher,
}

impl fmt::Display for UpstreamOrigin {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::DebuggingPort(address) => address.fmt(out),
            Self::Launcher => out.write_str("the cdp-trace that launched this program"),
        }
    }
}

impl UpstreamOrigin {
    pub fn is_debugging_port(&self) -> bool {
        matches!(self, Self::DebuggingPort(_))
    }

    pub fn may_be_remote(&self) -> bool {
        matches!(self, Self::DebuggingPort(address) if !address.is_local())
    }

    pub fn open(&self) -> Result<UpstreamClient, UpstreamError> {
        match self {
            Self::DebuggingPort(address) => {
                let url = address.websocket_url()?;
                let stream = address.connect()?;
                let client = handshake(&url, stream.try_clone()?)?;
                stream.set_read_timeout(Some(POLL_INTERVAL))?;
                Ok(client)
            }
            Self::Launcher => {
                let target = Target::program(&link::target_name());
                let url = format!("ws://localhost/devtools/page/{}", target.page_id());
                let stream = crate::os::socket::connect(&socket_path::chosen())?;
                stream.set_read_timeout(Some(CONNECT_TIMEOUT))?;
                let client = handshake(&url, stream.try_clone()?)?;
                stream.set_read_timeout(Some(POLL_INTERVAL))?;
                Ok(client)
            }
        }
    }
}

fn handshake(
    url: &str,
    stream: impl Read + Write + 'static,
) -> Result<UpstreamClient, UpstreamError> {
    let opened = WebSocketTransport::open(url, stream, Some(MAX_MESSAGE_BYTES), payload::parse);
    opened.map(CdpClient::new).map_err(UpstreamError::Handshake)
}
