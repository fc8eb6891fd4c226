//! A client of the daemon's own protocol, over its Unix socket.

use std::{io::ErrorKind, os::unix::net::UnixStream, path::PathBuf, time::Duration};

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, HandshakeError, WebSocket};

use super::Result;
use crate::probe::link::socket_path;

const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Client(WebSocket<UnixStream>);

impl Client {
    pub fn connect(path: Option<PathBuf>) -> Result<Self> {
        let path = path.unwrap_or_else(socket_path::per_user);
        let at = path.display();
        let stream = UnixStream::connect(&path).map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => {
                format!("no daemon is listening at {at}; start one with `cdp-trace serve`")
            }
            _ => format!("cannot reach the daemon at {at}: {error}"),
        })?;
        stream.set_read_timeout(Some(PATIENCE))?;
        match tungstenite::client("ws://localhost/devtools/page/all", stream) {
            Ok((socket, _)) => Ok(Self(socket)),
            Err(HandshakeError::Interrupted(_)) => {
                Err(format!("the daemon at {at} is not answering").into())
            }
            Err(error) => {
                Err(format!("what listens at {at} is not a cdp-trace daemon: {error}").into())
            }
        }
    }

    pub fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        let lost = |error| format!("lost the daemon: {error}");
        let command = json!({ "id": 0, "method": method, "params": params });
        self.0.send(command.to_string().into()).map_err(lost)?;
        loop {
            let mut message: Value =
                serde_json::from_slice(&self.0.read().map_err(lost)?.into_data())?;
            if let Some(reason) = message["error"]["message"].as_str() {
                return Err(reason.into());
            } else if let Some(result) = message.get_mut("result") {
                return Ok(result.take());
            }
        }
    }
}
