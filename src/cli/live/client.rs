//! A client of the server's own protocol.

use std::{
    collections::VecDeque,
    error::Error,
    io::{ErrorKind, Read, Write},
    net::{Ipv4Addr, TcpStream},
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::Value;
use tokio_tungstenite::tungstenite;

use crate::{
    cdp_client::{CdpClient, CdpError, CdpMessage, WebSocketTransport},
    cli::Result,
    os::socket,
    server::{
        TOKEN_VARIABLE, Token,
        api::{
            Method,
            inventory::Attach,
            recording::{FileReport, RECORDING_FINISHED, SNAPSHOT_TAKEN},
        },
    },
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Finishing a large file may take any time.
const REPLY_TIMEOUT: Duration = Duration::MAX;

#[derive(clap::Args)]
pub(super) struct Endpoint {
    /// Use the server on this port of 127.0.0.1, such as an embedded one, not the daemon's socket
    #[arg(long)]
    pub port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
#[error("no daemon is listening at {}; start one with `cdp-trace serve`", .0.display())]
pub(super) struct NoDaemon(PathBuf);

impl Endpoint {
    pub fn connect(&self, socket: Option<PathBuf>) -> Result<ServerClient> {
        let Some(port) = self.port else {
            return ServerClient::local(&socket.unwrap_or_else(socket::per_user_path));
        };
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port));
        let stream =
            stream.map_err(|error| format!("cannot reach a server on port {port}: {error}"))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        let client = ServerClient::greet(stream.try_clone()?, &format!("port {port}"), false)?;
        stream.set_read_timeout(None)?;
        Ok(client)
    }
}

pub(in crate::cli) struct ServerClient {
    cdp: CdpClient<WebSocketTransport<Value>>,
    /// Whether it uses the daemon's local socket.
    pub is_local: bool,
    /// Those that have arrived, and have not been taken yet.
    pub events: VecDeque<RecordingEvent>,
}

pub(in crate::cli) enum RecordingEvent {
    RecordingFinished(FileReport),
    SnapshotTaken(FileReport),
}

impl ServerClient {
    pub fn local(path: &Path) -> Result<Self> {
        let place = path.display().to_string();
        let stream = socket::connect(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => NoDaemon(path.into()).into(),
            _ => Box::<dyn Error>::from(format!("cannot reach the daemon at {place}: {error}")),
        })?;
        stream.set_read_timeout(Some(HANDSHAKE_TIMEOUT))?;
        let client = Self::greet(stream.try_clone()?, &place, true)?;
        stream.set_read_timeout(None)?;
        Ok(client)
    }

    fn greet(stream: impl Read + Write + 'static, place: &str, is_local: bool) -> Result<Self> {
        let token = if is_local { String::new() } else { token_path() };
        let url = format!("ws://localhost{token}/devtools/page/all");
        // A summary may be larger than the usual limit.
        let opened = WebSocketTransport::open(&url, stream, None, |it| serde_json::from_slice(it));
        let reason = match opened.map(CdpClient::new) {
            Ok(cdp) => return Ok(Self { cdp, is_local, events: VecDeque::new() }),
            Err(CdpError::Unanswered(_)) => format!("the server at {place} is not answering"),
            Err(CdpError::WebSocket(tungstenite::Error::Http(reply))) if reply.status() == 401 => {
                format!("the server at {place} needs its token in {TOKEN_VARIABLE}")
            }
            Err(CdpError::WebSocket(tungstenite::Error::Http(reply)))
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
        let mut others = Vec::new();
        let reply = self.cdp.call(M::NAME, params, REPLY_TIMEOUT, |other| others.push(other));
        for message in others {
            self.keep_if_event(message)?;
        }
        parse(M::NAME, reply.map_err(describe)?)
    }

    /// Waits for a message, and adds it to the events if it is one.
    pub fn receive(&mut self) -> Result {
        let message = self.cdp.receive().map_err(describe)?;
        message.map_or(Ok(()), |message| self.keep_if_event(message))
    }

    fn keep_if_event(&mut self, CdpMessage { method, params, .. }: CdpMessage) -> Result {
        let event = match method.as_str() {
            RECORDING_FINISHED => RecordingEvent::RecordingFinished,
            SNAPSHOT_TAKEN => RecordingEvent::SnapshotTaken,
            _ => return Ok(()),
        };
        self.events.push_back(event(parse(&method, params)?));
        Ok(())
    }

    /// Makes targets of debugging ports and processes, and returns their names.
    pub fn attach_all(&mut self, urls: &[String], pids: &[u32]) -> Result<Vec<String>> {
        let by_url = urls.iter().map(|url| Attach { url: Some(url.clone()), pid: None });
        let by_pid = pids.iter().map(|&pid| Attach { url: None, pid: Some(pid.into()) });
        by_url.chain(by_pid).map(|attach| Ok(self.call(&attach)?.name)).collect()
    }
}

/// Our server's refusals are written for the user.
fn describe(error: CdpError) -> String {
    match error {
        CdpError::Refused { reason, .. } => reason,
        CdpError::HungUp => "the server has hung up".into(),
        error => format!("lost the server: {error}"),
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
