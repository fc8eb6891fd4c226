//! A failed command, with Chromium's codes.

use serde::Serialize;

use crate::bounded::Exceeded;

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Error {
    pub code: i32,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
}

impl Error {
    fn new(code: i32, message: impl Into<String>) -> Self {
        Self { code, message: shortened(message.into()), data: None }
    }

    pub fn parse(message: impl Into<String>) -> Self {
        Self::new(-32700, message)
    }

    pub fn invalid_request(message: &str) -> Self {
        Self::new(-32600, message)
    }

    /// Puppeteer forgives some missing methods, but only with this wording.
    pub fn method_not_found(method: &str) -> Self {
        Self::new(-32601, format!("'{method}' wasn't found"))
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(-32602, message)
    }

    pub fn server(cause: impl ToString) -> Self {
        Self::new(-32000, cause.to_string())
    }

    pub fn session_not_found() -> Self {
        Self::new(-32001, "Session with given id not found.")
    }

    pub fn with_data(self, data: impl Into<String>) -> Self {
        Self { data: Some(shortened(data.into())), ..self }
    }
}

/// An error may repeat what the client sent, which may be megabytes.
fn shortened(text: String) -> String {
    const MAX_BYTES: usize = 16 << 10;
    text[..text.floor_char_boundary(MAX_BYTES)].into()
}

impl From<Exceeded> for Error {
    fn from(exceeded: Exceeded) -> Self {
        Self::server(exceeded)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::server(format!("Internal error: {error}"))
    }
}
