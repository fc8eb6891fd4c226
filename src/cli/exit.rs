//! How a command ends: with a status, or with an error for the user.

use super::streams::say;

pub(super) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub(super) type Status = u8;

pub(super) const BAD_USAGE: Status = 2;
/// A budget or a baseline failed, or a gated span is slower.
pub(super) const CHECK_FAILED: Status = 3;
/// `compare` could not decide.
pub(super) const UNDECIDED: Status = 4;

/// What a shell gives for a command that this signal has ended.
pub(super) fn status_of_signal(signal: i32) -> Status {
    crate::event::endings::SIGNAL_STATUS_BASE.saturating_add(signal as Status)
}

/// An error is printed, and is a failure.
pub(super) fn status_of(outcome: Result<Status>) -> Status {
    outcome.unwrap_or_else(|error| {
        say(format_args!("cdp-trace: {error}"));
        1
    })
}
