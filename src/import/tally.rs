//! What became of an input's events.

use std::fmt::Display;

use serde::Serialize;

use super::Rejection;

const MAX_WARNINGS: usize = 20;

/// Offsets count bytes once the input is decompressed and, if it is text, is UTF-8.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Tally {
    pub accepted: u64,
    pub rejected: u64,
    /// The first few.
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub more_warnings: u64,
    /// Where the input breaks off, if it does.
    #[serde(skip)]
    pub cut_offset: Option<u64>,
    /// Where the first event that was left out begins.
    #[serde(skip)]
    pub first_rejected_offset: Option<u64>,
}

impl Tally {
    pub(super) fn warn(&mut self, offset: u64, text: impl Display) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(format!("byte {offset}: {text}"));
        } else {
            self.more_warnings += 1;
        }
    }

    #[inline]
    pub(super) fn count(&mut self, offset: u64, outcome: Result<(), Rejection>) {
        match outcome {
            Ok(()) => self.accepted += 1,
            Err(reason) => self.reject(offset, reason),
        }
    }

    pub(super) fn reject(&mut self, offset: u64, reason: impl Display) {
        self.rejected += 1;
        self.first_rejected_offset.get_or_insert(offset);
        self.warn(offset, format_args!("left out an event: {reason}"));
    }

    /// Nothing from this offset on can be read.
    pub(super) fn cut(&mut self, offset: u64, reason: impl Display) {
        self.cut_offset.get_or_insert(offset);
        self.warn(offset, format_args!("the rest cannot be read: {reason}"));
    }

    /// Warns, once, of the first character that stands for bytes which were not valid text.
    pub(super) fn warn_of_bad_text(&mut self, offset: u64) {
        const TEXT: &str = "bytes that are not valid text have become U+FFFD. If the input is in \
                            another encoding, convert it to UTF-8, for instance with iconv";
        if !self.warnings.iter().any(|warning| warning.ends_with(TEXT)) && self.more_warnings == 0 {
            self.warn(offset, TEXT);
        }
    }
}
