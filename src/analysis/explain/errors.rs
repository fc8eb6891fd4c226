//! The latest `ERROR` events and failed OpenTelemetry spans, with the spans that they happened inside.

use serde::Serialize;

use super::brief::{BriefArgs, SpanBrief};
use crate::{
    analysis::select::Selected,
    model::is_failed_status,
    table::{Role, Row, Table},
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
    pub args: BriefArgs,
    pub pid: u32,
    pub at_ns: u64,
    /// From the outermost in.
    pub within: Vec<SpanBrief>,
}

impl LoggedErrors {
    pub(super) fn of(table: &Table, selected: &Selected) -> Self {
        let rows = table.rows().iter().enumerate();
        let errors = rows.filter(|&(index, row)| is_error(table, row) && selected.has(index));
        let count = errors.clone().count();
        let latest =
            errors.skip(count.saturating_sub(MAX_LISTED)).map(|(index, row)| LoggedError {
                name: table.name(row).into(),
                args: BriefArgs::of(table, index),
                pid: table.thread(row).pid,
                at_ns: row.start_ns,
                within: SpanBrief::of_ancestors(table, index),
            });
        Self { latest: latest.collect(), count: count as u64 }
    }
}

fn is_error(table: &Table, row: &Row) -> bool {
    table.site(row).role == Role::Error
        || table.is_threadless(row) && table.arguments(row).any(is_failed_status)
}
