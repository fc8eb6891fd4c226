//! ffx's `RecordingError`, with a sentence for people.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ErrorKind {
    TargetProxyOpen,
    RecordingStart,
    RecordingAlreadyStarted,
    RecordingStop,
    DuplicateTraceFile,
    NoSuchTraceFile,
    NoSuchTarget,
    DisconnectedTarget,
}

impl ErrorKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::TargetProxyOpen => "TARGET_PROXY_OPEN",
            Self::RecordingStart => "RECORDING_START",
            Self::RecordingAlreadyStarted => "RECORDING_ALREADY_STARTED",
            Self::RecordingStop => "RECORDING_STOP",
            Self::DuplicateTraceFile => "DUPLICATE_TRACE_FILE",
            Self::NoSuchTraceFile => "NO_SUCH_TRACE_FILE",
            Self::NoSuchTarget => "NO_SUCH_TARGET",
            Self::DisconnectedTarget => "DISCONNECTED_TARGET",
        }
    }

    pub(super) fn because(self, message: impl ToString) -> RecordingError {
        RecordingError { kind: self, message: message.to_string() }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct RecordingError {
    pub kind: ErrorKind,
    pub message: String,
}

pub(super) type Result<T> = std::result::Result<T, RecordingError>;
