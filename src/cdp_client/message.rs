//! Commands, replies and events, apart from how they travel.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite;

/// "It" is the other end, which the caller names.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CdpError {
    #[error("it refused {method}: {reason}")]
    Refused { method: &'static str, reason: String },
    #[error("it did not answer {0}")]
    Unanswered(&'static str),
    #[error("it has hung up")]
    HungUp,
    /// The transport's owner no longer wants an answer.
    #[error("the call was cancelled")]
    Cancelled,
    #[error("it sent something that is not CDP: {0}")]
    NotCdp(#[from] serde_json::Error),
    #[error(transparent)]
    WebSocket(#[from] tungstenite::Error),
}

/// A command has an id and a method, a reply only the id, and an event only the method.
///
/// A client that gets large messages chooses a `Body` with only the members that it reads, since a
/// [`Value`] takes many times the memory of its text.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CdpMessage<Body = Value> {
    pub id: Option<i64>,
    pub session_id: Option<String>,
    pub method: String,
    pub params: Body,
    pub result: Body,
    pub error: Option<ErrorReply>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ErrorReply {
    message: String,
}

impl<Body> CdpMessage<Body> {
    /// A server that cannot parse a command does not learn its id, and replies without one.
    pub fn answers(&self, id: i64) -> bool {
        self.id.map_or(self.error.is_some(), |own| own == id)
    }

    /// For a reply to `method`.
    pub fn into_result(self, method: &'static str) -> Result<Body, CdpError> {
        match self.error {
            Some(error) => Err(CdpError::Refused { method, reason: error.message }),
            None => Ok(self.result),
        }
    }
}

/// Gives each command of a connection an id of its own.
#[derive(Default)]
pub(crate) struct CallNumbers {
    last_id: i64,
}

impl CallNumbers {
    /// Returns the command's id and its text.
    pub fn command(
        &mut self,
        session_id: Option<&str>,
        method: &str,
        params: impl Serialize,
    ) -> (i64, String) {
        self.last_id += 1;
        let mut command = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session_id) = session_id {
            command["sessionId"] = session_id.into();
        }
        (self.last_id, command.to_string())
    }
}
