//! What became of an input's events.

use std::fmt::Display;

use serde::Serialize;

const MAX_WARNINGS: usize = 20;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Tally {
    pub accepted: u64,
    pub rejected: u64,
    /// The first few.
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub more_warnings: u64,
    /// Whether it says itself that events were lost before it was written.
    #[serde(skip)]
    pub admits_losses: bool,
}

impl Tally {
    /// Offsets count in the text, once it is decompressed and is UTF-8.
    pub(super) fn warn(&mut self, offset: u64, text: impl Display) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(format!("byte {offset}: {text}"));
        } else {
            self.more_warnings += 1;
        }
    }

    pub(super) fn reject(&mut self, offset: u64, reason: impl Display) {
        self.rejected += 1;
        self.warn(offset, format_args!("left out an event: {reason}"));
    }
}
