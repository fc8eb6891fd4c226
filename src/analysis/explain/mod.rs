//! Why a program died, what problems it has, and why its slowest spans were slow.

mod brief;
mod call;
mod choice;
mod critical_path;
mod errors;
mod findings;
mod function;
mod futures;
mod groups;
mod instance;
mod open_spans;
#[cfg(test)]
mod tests;
mod thread_time;

use serde::Serialize;

use self::findings::RequestScope;
pub(crate) use self::{
    brief::{BriefArgs, SpanBrief},
    choice::Query,
    errors::LoggedErrors,
    findings::{Example, Finding, HeldUp, Problem},
    function::{CallPlace, ExplainedFunction},
    futures::LongPolls,
    groups::{Group, GroupFigures},
    instance::Instance,
    open_spans::ExplainedCrash,
    thread_time::{TimeOnThreads, Wait},
};
use super::{
    own_code::OwnCode,
    select::{KeyValues, SelectError},
};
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
    pub findings: Vec<Finding>,
    /// Set if the selector names a sampled function, and no span.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<ExplainedFunction>,
    #[serde(skip)]
    pub has_samples: bool,
    #[serde(skip)]
    pub has_heaps: bool,
    /// How many spans the slowest were chosen from.
    pub instance_count: u64,
    pub slowest: Vec<Instance>,
}

impl Explanation {
    /// Crashes are listed whatever the query is, since any of them may be why a span is missing.
    pub fn of(table: &Table, query: &Query) -> Result<Self, SelectError> {
        let selector = query.selector.as_ref().map(|selector| selector.within(table));
        let conditions = selector.as_ref().map_or(&[][..], |selector| &selector.conditions);
        let selected = query.selection.and(conditions).apply(table)?;
        let routes = KeyValues::of_routes(table)?;
        let own_code = OwnCode::of(table, table.samples().filter(|&index| selected.has(index)));
        let mut instances = choice::find_instances(table, selector.as_ref(), &selected)?;
        let choice = choice::choose(table, &routes, &mut instances, query.top);
        let max_groups = MAX_GROUPS / choice.len().max(1);
        let slowest = choice.iter().map(|slow| Instance::of(table, &own_code, slow, max_groups));

        let mut scope = RequestScope::Selected(&selected);
        if selector.is_some() {
            instances.sort_unstable();
            scope = RequestScope::Inside(&instances);
        }
        let function = match &selector {
            Some(selector) if instances.is_empty() => {
                ExplainedFunction::of(table, &selector.name, &selected)
            }
            _ => None,
        };
        // The selector's conditions do not narrow the errors.
        let errors = match conditions {
            [] => LoggedErrors::of(table, &selected),
            _ => LoggedErrors::of(table, &query.selection.apply(table)?),
        };
        Ok(Self {
            findings: findings::find(table, &routes, &own_code, scope)?,
            function,
            has_samples: table.has_samples(),
            has_heaps: table.has_heaps(),
            crashes: open_spans::explain_crashes(table),
            unlisted_crashes: table.crashes.unlisted_count,
            errors,
            instance_count: instances.len() as u64,
            slowest: slowest.collect::<Result<_, _>>()?,
        })
    }
}
