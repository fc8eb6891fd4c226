//! Why a program died, and why its slowest spans were slow.

mod brief;
mod choice;
mod critical_path;
mod errors;
mod groups;
mod instance;
mod open_spans;
#[cfg(test)]
mod tests;
mod thread_time;

use serde::Serialize;

pub(crate) use self::{
    brief::{Args, SpanBrief},
    choice::Query,
    errors::LoggedErrors,
    groups::{Figures, Group},
    instance::Instance,
    open_spans::ExplainedCrash,
    thread_time::{ThreadTime, Wait},
};
use super::select::SelectError;
use crate::table::Table;

/// The instances share this many groups equally.
const MAX_GROUPS: usize = 40_000;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Explanation {
    pub crashes: Vec<ExplainedCrash>,
    pub unlisted_crashes: u64,
    #[serde(flatten)]
    pub errors: LoggedErrors,
    /// How many spans the slowest were chosen from.
    pub instance_count: u64,
    pub slowest: Vec<Instance>,
}

impl Explanation {
    /// Crashes are listed whatever the query is, since any of them may be why a span is missing.
    pub fn of(table: &Table, query: &Query) -> Result<Self, SelectError> {
        let choice = choice::choose(table, query)?;
        let max_groups = MAX_GROUPS / choice.slowest.len().max(1);
        let slowest = choice.slowest.iter().map(|slow| Instance::of(table, slow, max_groups));
        Ok(Self {
            crashes: open_spans::explain_crashes(table),
            unlisted_crashes: table.crashes.unlisted_count,
            errors: LoggedErrors::of(table, &query.selection.apply(table)?),
            instance_count: choice.instance_count,
            slowest: slowest.collect::<Result<_, _>>()?,
        })
    }
}
