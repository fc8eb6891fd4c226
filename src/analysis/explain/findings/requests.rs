//! Sorts every row into a request, and every request into an operation.
//!
//! A request is a span that has no parent, or whose route or process is not its parent's. An operation is the
//! requests that have one name and one route, or one name and none.

use std::io;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;

use super::{Cases, median};
use crate::{
    analysis::select::{KeyValues, Selected},
    bounded::Column,
    table::Table,
};

/// Which requests are looked at.
#[derive(Clone, Copy)]
pub(in crate::analysis::explain) enum RequestScope<'a> {
    /// Those that are selected, and the selected samples that are in none.
    Selected(&'a Selected),
    /// These spans, and the requests inside them. Their indexes are in order.
    Inside(&'a [u32]),
}

pub(super) struct RequestIndex<'a> {
    pub table: &'a Table,
    pub routes: &'a KeyValues,
    /// The indexes of the requests that have children.
    pub parents: Column<u32>,
    /// For each operation, its requests and their durations.
    pub totals: Vec<Cases>,
    scope: RequestScope<'a>,
    memberships: Column<RequestAndOperation>,
}

/// Each is one more than an index. They are 0 for a row that is in no request, or in none that is looked at.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct RequestAndOperation {
    request: u32,
    operation: u32,
}

impl<'a> RequestIndex<'a> {
    pub fn of(
        table: &'a Table,
        routes: &'a KeyValues,
        scope: RequestScope<'a>,
    ) -> io::Result<Self> {
        let rows = table.rows();
        let mut memberships = Column::<RequestAndOperation>::zeroed(rows.len())?;
        let (mut parents, mut totals) = (Column::default(), Vec::<Cases>::new());
        let mut operation_by_key = HashMap::default();
        let is_work = |index: usize| !table.site(&rows[index]).role.is_surrounding();
        for index in table.parents_first() {
            let row = &rows[index];
            let inherited = row.parent().map(|parent| memberships[parent]).unwrap_or_default();
            let pid = table.thread(row).pid;
            let goes_on = |parent: usize| {
                routes.number(parent) == routes.number(index)
                    && table.thread(&rows[parent]).pid == pid
                    && (inherited.request != 0 || is_work(parent))
            };
            let is_own = || row.is_span() && is_work(index) && !row.parent().is_some_and(goes_on);
            let begins_request = match scope {
                RequestScope::Inside(spans) if inherited.request == 0 => {
                    spans.binary_search(&(index as u32)).is_ok()
                }
                RequestScope::Inside(_) => is_own(),
                RequestScope::Selected(selected) => is_own() && selected.has(index),
            };
            if begins_request {
                let key = (table.site(row).name_number, routes.number(index));
                let operation = *operation_by_key.entry(key).or_insert_with(|| {
                    totals.push(Cases::default());
                    totals.len()
                });
                totals[operation - 1].add(index, row.duration_ns);
                if row.has_children() {
                    parents.push(index as u32)?;
                }
                memberships[index] =
                    RequestAndOperation { request: index as u32 + 1, operation: operation as u32 };
            } else if inherited.request != 0 {
                memberships[index] = inherited;
            }
        }
        Ok(Self { table, routes, parents, totals, scope, memberships })
    }

    pub fn add_to_request(&mut self, sample: usize, request: usize) {
        self.memberships[sample] = self.memberships[request];
    }

    #[inline]
    pub fn request_of(&self, index: usize) -> Option<usize> {
        (self.memberships[index].request as usize).checked_sub(1)
    }

    /// Gives an index into the totals.
    #[inline]
    pub fn operation_of(&self, index: usize) -> Option<usize> {
        (self.memberships[index].operation as usize).checked_sub(1)
    }

    /// Whether its requests have a route, and not only a name.
    pub fn has_route(&self, operation: usize) -> bool {
        self.routes.number(self.totals[operation].worst_row) != 0
    }

    /// Whether a sample that is in no request is looked at.
    pub fn has_stray(&self, sample: usize) -> bool {
        matches!(self.scope, RequestScope::Selected(selected) if selected.has(sample))
    }

    /// The median of a figure over the other operations of the same role. Pages are set against pages.
    pub fn usual(&self, operation: usize, figure: impl Fn(usize) -> u64) -> Option<u64> {
        /// More would say nothing new, and take long.
        const MAX_OTHERS: usize = 1000;
        let kind_of = |operation: usize| {
            let request = &self.table.rows()[self.totals[operation].worst_row];
            (self.table.site(request).role, self.has_route(operation))
        };
        let others = (0..self.totals.len())
            .filter(|&it| it != operation && kind_of(it) == kind_of(operation));
        median(others.take(MAX_OTHERS).map(figure).collect())
    }
}
