//! Why an input, or one event of it, cannot be read.

use std::{borrow::Cow, io};

/// Why an input gives no events. Its message follows the input's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("cannot use a temporary file: {0}")]
    TemporaryFile(io::Error),
    #[error("it is compressed too many times over")]
    TooManyLayers,
    #[error("it is empty")]
    Empty,
    #[error(
        "it looks like UTF-32, or UTF-16 without a byte order mark. Convert it to UTF-8, for \
         instance with iconv"
    )]
    WideText,
    #[error("it is not a trace that can be read: it looks like {0}")]
    LooksLike(String),
    #[error("it is several traces end to end, whose times have different origins; {MERGE_ADVICE}")]
    SeveralTimeOrigins,
    #[error("it is a V8 CPU profile whose \"samples\" and \"timeDeltas\" differ in number")]
    UnevenProfile,
    #[error(
        "it is not a trace that can be read: it begins as a V8 CPU profile does, but has no \"samples\""
    )]
    NoSamples,
    /// What all of its events need was left out, such as their thread.
    #[error(transparent)]
    Rejected(#[from] Rejection),
}

pub(super) const MERGE_ADVICE: &str =
    "to merge separate runs, give each file to `cdp-trace convert`";

/// Why an event was left out. It is only counted and shown, so it has no kinds.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Rejection(Cow<'static, str>);

impl From<&'static str> for Rejection {
    fn from(reason: &'static str) -> Self {
        Self(reason.into())
    }
}

impl From<String> for Rejection {
    fn from(reason: String) -> Self {
        Self(reason.into())
    }
}
