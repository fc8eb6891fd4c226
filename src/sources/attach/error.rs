//! Why an upstream gave no trace, or not all of it. "It" is the upstream, which the caller names.

use std::io::{self, ErrorKind};

use crate::{cdp_client::CdpError, collector::RefusalKind};

#[derive(Debug, thiserror::Error)]
pub(crate) enum UpstreamError {
    #[error("it does not answer")]
    Silent,
    #[error(transparent)]
    Io(io::Error),
    #[error("its WebSocket did not open: {0}")]
    Handshake(#[source] CdpError),
    /// It has the upstream's own words.
    #[error("{0}")]
    Refused(String),
    #[error("the connection was lost ({0})")]
    Lost(#[source] CdpError),
    #[error("it did not deliver its events in time")]
    TooSlow,
    #[error("its own buffer was full")]
    BufferFull,
    #[error(transparent)]
    Unreadable(Box<dyn std::error::Error + Send + Sync>),
}

impl UpstreamError {
    pub(super) fn unreadable(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Unreadable(cause.into())
    }

    /// Chromium has one code for all its refusals, so only its words tell that it is tracing already.
    pub(super) fn refusal_kind(&self) -> RefusalKind {
        match self {
            Self::Refused(reason) if reason.contains("already") => RefusalKind::Busy,
            _ => RefusalKind::Unreachable,
        }
    }
}

impl From<io::Error> for UpstreamError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::Silent,
            _ => Self::Io(error),
        }
    }
}

impl From<CdpError> for UpstreamError {
    fn from(error: CdpError) -> Self {
        match error {
            CdpError::Refused { reason, .. } => Self::Refused(reason),
            CdpError::Unanswered(_) => Self::Silent,
            error => Self::Lost(error),
        }
    }
}
