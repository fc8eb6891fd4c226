//! Where an upstream is, and how to open its WebSocket.

use std::{
    fmt,
    io::{self, ErrorKind, Read, Write},
    time::Duration,
};

use tokio_tungstenite::tungstenite::{self, WebSocket, protocol::WebSocketConfig};

use super::address::Address;
use crate::{
    collector::Target,
    probe::link::{self, socket_path},
};

/// How long a read waits, once the socket is open.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Node sends all that it has buffered as one message.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

pub(super) trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub(super) type Socket = WebSocket<Box<dyn Stream>>;

#[derive(Clone)]
pub(super) enum Origin {
    DebuggingPort(Address),
    /// The daemon that launched this process, and reads its rings.
    Launcher,
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::DebuggingPort(address) => address.fmt(out),
            Self::Launcher => out.write_str("the cdp-trace that launched this program"),
        }
    }
}

impl Origin {
    pub fn is_debugging_port(&self) -> bool {
        matches!(self, Self::DebuggingPort(_))
    }

    pub fn may_be_remote(&self) -> bool {
        matches!(self, Self::DebuggingPort(address) if !address.is_local())
    }

    pub fn open(&self) -> Result<Socket, String> {
        match self {
            Self::DebuggingPort(address) => {
                let url = address.websocket_url().map_err(describe)?;
                let stream = address.connect().map_err(describe)?;
                let socket = handshake(&url, stream.try_clone().map_err(describe)?)?;
                stream.set_read_timeout(Some(POLL_INTERVAL)).map_err(describe)?;
                Ok(socket)
            }
            Self::Launcher => {
                let target = Target::program(&link::target_name());
                let url = format!("ws://localhost/devtools/page/{}", target.page_id());
                let stream =
                    crate::os::socket::connect(&socket_path::chosen()).map_err(describe)?;
                stream.set_read_timeout(Some(super::address::CONNECT_TIMEOUT)).map_err(describe)?;
                let socket = handshake(&url, stream.try_clone().map_err(describe)?)?;
                stream.set_read_timeout(Some(POLL_INTERVAL)).map_err(describe)?;
                Ok(socket)
            }
        }
    }
}

fn handshake(url: &str, stream: impl Stream + 'static) -> Result<Socket, String> {
    let max_bytes = Some(MAX_MESSAGE_BYTES);
    let config = WebSocketConfig::default().max_message_size(max_bytes).max_frame_size(max_bytes);
    let stream: Box<dyn Stream> = Box::new(stream);
    let opened = tungstenite::client::client_with_config(url, stream, Some(config));
    opened.map(|(socket, _)| socket).map_err(|error| format!("its WebSocket did not open: {error}"))
}

fn describe(error: io::Error) -> String {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => "it does not answer".into(),
        _ => error.to_string(),
    }
}
