//! The summary that a client has asked for with its recording.
//!
//! A summary needs a row for every span, and a streaming recording has no end to those. So the rows
//! count against the server's memory for events, and the summary is given up when they have no room.
//! The file is not affected.

use crate::{
    analysis::{
        select::SelectError,
        summary::{Question, Summary},
    },
    bounded::{Exceeded, Permit, Quota},
    model::{Trace, add_notice},
    table::TableBuilder,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum SummaryError {
    #[error(
        "The recording is too large for the server to summarise, so run `cdp-trace summary` on its file. {0}"
    )]
    TooLarge(#[from] Exceeded),
    #[error(transparent)]
    Select(#[from] SelectError),
}

/// The table so far with the memory that it holds, or why it was given up.
pub(super) struct PendingSummary(Result<(TableBuilder, Permit), Exceeded>);

impl PendingSummary {
    pub fn new(event_bytes: &Quota) -> Self {
        // A share leaves a part of the quota to the buffers, however large the table grows.
        Self(Ok((TableBuilder::default(), event_bytes.share().empty_permit())))
    }

    pub fn add(&mut self, part: &Trace) {
        if let Ok((table, memory)) = &mut self.0
            && let Err(exceeded) = table.add_within(part, memory)
        {
            self.0 = Err(exceeded);
        }
    }

    /// Linking a page's requests to their backend may give more notices.
    pub fn finish(self, notices: &mut Vec<String>) -> Result<Summary, SummaryError> {
        let (table, _memory) = self.0?;
        let table = table.finish().map_err(SelectError::from)?;
        for notice in &table.trace.notices {
            add_notice(notices, notice);
        }
        Ok(Summary::of(&table, &Question::default())?)
    }
}
