//! The latest `ERROR` events, with the spans that they happened inside.

use serde::Serialize;

use super::brief::{Args, SpanBrief};
use crate::{
    analysis::select::Selected,
    table::{Role, Table},
};

const MAX_LISTED: usize = 100;

#[derive(Debug, Default, Serialize)]
pub(crate) struct LoggedErrors {
    /// In order of time.
    #[serde(rename = "errors")]
    pub latest: Vec<LoggedError>,
    #[serde(rename = "errorCount")]
    pub count: u64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LoggedError {
    pub name: String,
    pub args: Args,
    pub pid: u32,
    pub at_ns: u64,
    /// From the outermost in.
    pub within: Vec<SpanBrief>,
}

impl LoggedErrors {
    pub(super) fn of(table: &Table, selected: &Selected) -> Self {
        let rows = table.rows().iter().enumerate();
        let errors =
            rows.filter(|&(index, row)| table.site(row).role == Role::Error && selected.has(index));
        let count = errors.clone().count();
        let latest =
            errors.skip(count.saturating_sub(MAX_LISTED)).map(|(index, row)| LoggedError {
                name: table.name(row).into(),
                args: Args::of(table, index),
                pid: table.thread(row).pid,
                at_ns: row.start_ns,
                within: SpanBrief::of_ancestors(table, index),
            });
        Self { latest: latest.collect(), count: count as u64 }
    }
}
