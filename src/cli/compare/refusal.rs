//! The errors of `compare` that have an exit status of their own.

use crate::cli::{BAD_USAGE, Status, UNDECIDED};

#[derive(Debug, thiserror::Error)]
pub(super) enum CompareRefusal {
    #[error(
        "--runs {asked} can decide nothing: these gates take at least {needed} runs, and more gates take \
         more. Leave out --runs, or raise it"
    )]
    TooFewRounds { asked: usize, needed: usize },
    /// A process was killed, or left running, before it had sent its spans. It may have hung.
    #[error("UNDECIDED: {run} is incomplete, and may have hung. {reasons}")]
    KilledRun { run: String, reasons: String },
}

impl CompareRefusal {
    pub fn status(&self) -> Status {
        match self {
            Self::TooFewRounds { .. } => BAD_USAGE,
            Self::KilledRun { .. } => UNDECIDED,
        }
    }
}
