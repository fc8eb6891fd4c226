//! A client of the server's own protocol.

use std::{
    collections::VecDeque,
    io::{ErrorKind, Read, Write},
    net::{Ipv4Addr, TcpStream},
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::{Value, json};
use tungstenite::{HandshakeError, WebSocket};

use super::Result;
use crate::{
    probe::link::socket_path,
    server::{TOKEN_VARIABLE, Token},
};

/// For the handshake alone: finishing a large file may take any time.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(super) struct Endpoint {
    /// Use the server on this port of 127.0.0.1, such as an embedded one, not the daemon's socket
    #[arg(long)]
    pub port: Option<u16>,
}

impl Endpoint {
    pub fn connect(&self, socket: Option<PathBuf>) -> Result<Client> {
        let Some(port) = self.port else {
            return Client::local(&socket.unwrap_or_else(socket_path::per_user));
        };
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port));
        let stream =
            stream.map_err(|error| format!("cannot reach a server on port {port}: {error}"))?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let client = Client::greet(Box::new(stream.try_clone()?), &format!("port {port}"), false)?;
        stream.set_read_timeout(None)?;
        Ok(client)
    }
}

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub(super) struct Client {
    socket: WebSocket<Box<dyn Stream>>,
    is_local: bool,
    /// Those that arrived while a reply was awaited.
    pub events: VecDeque<Value>,
}

impl Client {
    pub fn local(path: &Path) -> Result<Self> {
        let at = path.display().to_string();
        let stream = socket_path::connect(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                format!("no daemon is listening at {at}; start one with `cdp-trace serve`")
            }
            _ => format!("cannot reach the daemon at {at}: {error}"),
        })?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let client = Self::greet(Box::new(stream.try_clone()?), &at, true)?;
        stream.set_read_timeout(None)?;
        Ok(client)
    }

    fn greet(stream: Box<dyn Stream>, at: &str, is_local: bool) -> Result<Self> {
        let token =
            std::env::var(TOKEN_VARIABLE).ok().and_then(|token| token.parse::<Token>().ok());
        let token = token.filter(|_| !is_local).as_ref().map(Token::path).unwrap_or_default();
        match tungstenite::client(format!("ws://localhost{token}/devtools/page/all"), stream) {
            Ok((socket, _)) => Ok(Self { socket, is_local, events: VecDeque::new() }),
            Err(HandshakeError::Interrupted(_)) => {
                Err(format!("the server at {at} is not answering").into())
            }
            Err(HandshakeError::Failure(tungstenite::Error::Http(reply)))
                if reply.status() == 401 =>
            {
                Err(format!("the server at {at} needs its token in {TOKEN_VARIABLE}").into())
            }
            Err(HandshakeError::Failure(tungstenite::Error::Http(reply)))
                if reply.status() == 503 =>
            {
                Err(String::from_utf8_lossy(reply.body().as_deref().unwrap_or_default()).into())
            }
            Err(error) => {
                Err(format!("what listens at {at} is not a cdp-trace server: {error}").into())
            }
        }
    }

    /// A path as the server should hear it. Over TCP it is relative to the server's output folder.
    pub fn path_for(&self, path: &Path) -> Result<String> {
        let path = if self.is_local { std::path::absolute(path)? } else { path.into() };
        Ok(path.to_str().ok_or_else(|| format!("{} is not valid UTF-8", path.display()))?.into())
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        let command = json!({ "id": 0, "method": method, "params": params });
        // If the server has gone, its last events may still be there to read.
        _ = self.socket.send(command.to_string().into());
        loop {
            let mut message = self.receive()?;
            if let Some(reason) = message["error"]["message"].as_str() {
                return Err(reason.into());
            } else if let Some(result) = message.get_mut("result") {
                return Ok(result.take());
            }
            self.events.push_back(message);
        }
    }

    pub fn receive(&mut self) -> Result<Value> {
        let message = self.socket.read().map_err(|error| format!("lost the server: {error}"))?;
        serde_json::from_slice(&message.into_data()).map_err(|_| "the server has hung up".into())
    }
}
