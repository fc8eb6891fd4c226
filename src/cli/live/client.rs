//! A client of the server's own protocol.

use std::{
    collections::VecDeque,
    io::{ErrorKind, Read, Write},
    net::{Ipv4Addr, TcpStream},
    path::{Path, PathBuf},
    time::Duration,
};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{
    self, HandshakeError, Message, WebSocket, protocol::WebSocketConfig,
};

use crate::{
    cli::Result,
    os::socket,
    server::{
        TOKEN_VARIABLE, Token,
        api::{
            Method,
            recording::{FileReport, RECORDING_FINISHED, SNAPSHOT_TAKEN},
        },
    },
};

/// Replies have no timeout, since finishing a large file may take any time.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(super) struct Endpoint {
    /// Use the server on this port of 127.0.0.1, such as an embedded one, not the daemon's socket
    #[arg(long)]
    pub port: Option<u16>,
}

impl Endpoint {
    pub fn connect(&self, socket: Option<PathBuf>) -> Result<Client> {
        let Some(port) = self.port else {
            return Client::local(&socket.unwrap_or_else(socket::per_user_path));
        };
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port));
        let stream =
            stream.map_err(|error| format!("cannot reach a server on port {port}: {error}"))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        let client = Client::greet(Box::new(stream.try_clone()?), &format!("port {port}"), false)?;
        stream.set_read_timeout(None)?;
        Ok(client)
    }
}

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub(super) struct Client {
    socket: WebSocket<Box<dyn Stream>>,
    /// Whether it uses the daemon's local socket.
    pub is_local: bool,
    /// Those that have arrived, and have not been taken yet.
    pub events: VecDeque<Event>,
}

pub(super) enum Event {
    RecordingFinished(FileReport),
    SnapshotTaken(FileReport),
}

/// A reply or an event.
#[derive(Deserialize)]
struct Incoming {
    result: Option<Value>,
    error: Option<ErrorReply>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
}

#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{message}")]
struct ErrorReply {
    message: String,
}

impl Client {
    pub fn local(path: &Path) -> Result<Self> {
        let place = path.display().to_string();
        let stream = socket::connect(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                format!("no daemon is listening at {place}; start one with `cdp-trace serve`")
            }
            _ => format!("cannot reach the daemon at {place}: {error}"),
        })?;
        stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        let client = Self::greet(Box::new(stream.try_clone()?), &place, true)?;
        stream.set_read_timeout(None)?;
        Ok(client)
    }

    fn greet(stream: Box<dyn Stream>, place: &str, is_local: bool) -> Result<Self> {
        let token = if is_local { String::new() } else { token_path() };
        let url = format!("ws://localhost{token}/devtools/page/all");
        // A summary may be larger than the usual limit.
        let config = WebSocketConfig::default().max_frame_size(None).max_message_size(None);
        let reason = match tungstenite::client::client_with_config(url, stream, Some(config)) {
            Ok((socket, _)) => return Ok(Self { socket, is_local, events: VecDeque::new() }),
            Err(HandshakeError::Interrupted(_)) => {
                format!("the server at {place} is not answering")
            }
            Err(HandshakeError::Failure(tungstenite::Error::Http(reply)))
                if reply.status() == 401 =>
            {
                format!("the server at {place} needs its token in {TOKEN_VARIABLE}")
            }
            Err(HandshakeError::Failure(tungstenite::Error::Http(reply)))
                if matches!(reply.status().as_u16(), 403 | 503) =>
            {
                String::from_utf8_lossy(reply.body().as_deref().unwrap_or_default()).into()
            }
            Err(error) => format!("what listens at {place} is not a cdp-trace server: {error}"),
        };
        Err(reason.into())
    }

    /// A path as the server should hear it. Over TCP it is relative to the server's output folder.
    pub fn path_for(&self, path: &Path) -> Result<String> {
        let path = if self.is_local { std::path::absolute(path)? } else { path.into() };
        Ok(path.to_str().ok_or_else(|| format!("{} is not valid UTF-8", path.display()))?.into())
    }

    pub fn call<M: Method>(&mut self, params: &M) -> Result<M::Reply> {
        let command = json!({ "id": 0, "method": M::NAME, "params": params });
        // If the server has gone, its last events may still be there to read.
        _ = self.socket.send(command.to_string().into());
        loop {
            if let Some(result) = self.receive()? {
                return parse(M::NAME, result);
            }
        }
    }

    /// Waits for a message. It gives a reply's result, and adds an event to the others.
    pub fn receive(&mut self) -> Result<Option<Value>> {
        let message =
            match self.socket.read().map_err(|error| format!("lost the server: {error}"))? {
                Message::Text(text) => text,
                Message::Close(_) => return Err("the server has hung up".into()),
                _ => return Ok(None),
            };
        let Incoming { result, error, method, params } = serde_json::from_str(&message)?;
        match (error, method.as_deref()) {
            (Some(error), _) => return Err(error.into()),
            (_, Some(name @ RECORDING_FINISHED)) => {
                self.events.push_back(Event::RecordingFinished(parse(name, params)?))
            }
            (_, Some(name @ SNAPSHOT_TAKEN)) => {
                self.events.push_back(Event::SnapshotTaken(parse(name, params)?))
            }
            _ => {}
        }
        Ok(result)
    }
}

/// What goes after the port in a URL, if the user has set a token.
pub(super) fn token_path() -> String {
    let token = std::env::var(TOKEN_VARIABLE).ok().and_then(|token| token.parse::<Token>().ok());
    token.as_ref().map(Token::path).unwrap_or_default()
}

fn parse<T: serde::de::DeserializeOwned>(method: &str, value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|error| {
        format!("cannot understand what the server sent for {method}: {error}").into()
    })
}
