//! Counts what each run of each test did.
//!
//! Where several tests may have caused a span, each of them gets a range. Identical requests mostly do identical
//! work, and then it does not matter whose each was: the counts are exact.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use foldhash::HashMap;

use super::CountRange;
use crate::{
    analysis::select::without_ids,
    model::{OTEL_CATEGORY, page, suite},
    table::{Role, Row, RowKind, SharedSpan, Table, WalkStep, http_keys::PATH_KEYS},
};

/// It stands for all that ran, in a trace without tests.
pub(crate) const NO_TEST: &str = "(no test)";

/// After a span's name, it stands for the blocks that those spans allocated outside their children.
pub(crate) const ALLOCATIONS_SUFFIX: &str = " (allocations)";

/// By the name of a span, or that with [`ALLOCATIONS_SUFFIX`], or [`page::BYTES`].
type CountsByName = BTreeMap<String, u64>;

pub(crate) struct Counts {
    pub runs: Vec<TestRun>,
    /// By name, how many spans could not be given to a run. It has no zeros.
    pub in_doubt: CountsByName,
    /// The spans that no test caused.
    pub of_no_test: CountsByName,
    /// The titles of the tests that never passed.
    pub unpassed: BTreeSet<String>,
    /// No test failed or ran twice.
    pub is_one_pass: bool,
}

/// One run of a test that passed.
pub(crate) struct TestRun {
    pub title: String,
    pub counts: BTreeMap<String, CountRange>,
}

impl Counts {
    pub fn of(table: &Table) -> Self {
        let mut counts = Self {
            runs: Vec::new(),
            in_doubt: CountsByName::new(),
            of_no_test: CountsByName::new(),
            unpassed: BTreeSet::new(),
            is_one_pass: true,
        };
        if !table.has_tests() {
            let mut of_files = vec![CountsByName::new(); table.inputs.len()];
            for root in table.roots() {
                add_tree(table, root, &mut of_files[table.thread(&table.rows()[root]).input]);
            }
            counts.runs = of_files.into_iter().map(|tally| TestRun::new(NO_TEST, tally)).collect();
            return counts;
        }

        let mut runs_by_test = HashMap::default();
        for (index, row) in
            table.rows().iter().enumerate().filter(|(_, row)| table.site(row).role == Role::Test)
        {
            let text = |key| table.argument(row, key).and_then(|value| value.as_str());
            let title = text(suite::TEST).unwrap_or(NO_TEST);
            if text(suite::STATUS_KEY).is_none_or(|status| status == suite::PASSED) {
                runs_by_test.insert(index, counts.runs.len());
                counts.runs.push(TestRun::new(title, tally_of(table, index)));
            } else {
                counts.unpassed.insert(title.into());
                counts.is_one_pass &= text(suite::STATUS_KEY) == Some(suite::SKIPPED);
            }
        }
        let passed: BTreeSet<_> = counts.runs.iter().map(|run| &run.title).collect();
        counts.unpassed.retain(|title| !passed.contains(title));
        counts.is_one_pass &= passed.len() == counts.runs.len();
        let run_of = |claimant: usize| {
            let mut outwards = [claimant].into_iter().chain(table.ancestors(claimant));
            outwards.find_map(|index| runs_by_test.get(&index).copied())
        };
        for rivals in groups_of_rivals(&table.shared_spans) {
            counts.share_out(table, &rivals, &run_of);
        }
        let doubted: BTreeSet<_> = table.shared_spans.iter().map(|shared| shared.span).collect();
        for root in table.roots().filter(|root| !doubted.contains(root)) {
            if table.site(&table.rows()[root]).role != Role::Test {
                add_tree(table, root, &mut counts.of_no_test);
            }
        }
        counts
    }

    /// It is exact, even where each test's share is not.
    pub fn total(&self, name: &str) -> u64 {
        let least = self.runs.iter().filter_map(|run| run.counts.get(name)).map(|it| it.least);
        least.chain(self.in_doubt.get(name).copied()).fold(0, u64::saturating_add)
    }

    fn share_out(
        &mut self,
        table: &Table,
        rivals: &[&SharedSpan],
        run_of: &impl Fn(usize) -> Option<usize>,
    ) {
        let tallies: Vec<_> = rivals.iter().map(|shared| tally_of(table, shared.span)).collect();
        let mut claims = BTreeMap::<usize, Vec<&CountsByName>>::new();
        for (span, tally) in rivals.iter().zip(&tallies) {
            for &claimant in &span.claimants {
                claims.entry(claimant).or_default().push(tally);
            }
        }
        let is_client_request =
            |&claimant: &usize| table.site(&table.rows()[claimant]).role.is_client_request();
        let has_one_span_each =
            claims.len() == rivals.len() && claims.keys().all(is_client_request);
        let names: BTreeSet<_> = tallies.iter().flat_map(CountsByName::keys).collect();
        for name in names {
            let count_in = |tally: &CountsByName| tally.get(name).copied().unwrap_or(0);
            let share = |claimed: &Vec<&CountsByName>| {
                let possible = claimed.iter().map(|tally| count_in(tally));
                match has_one_span_each {
                    true => CountRange {
                        least: possible.clone().min().unwrap_or(0),
                        most: possible.max().unwrap_or(0),
                    },
                    false => CountRange { least: 0, most: possible.sum() },
                }
            };
            let shared: u64 = claims.values().map(|claimed| share(claimed).least).sum();
            let unshared = tallies.iter().map(count_in).sum::<u64>().saturating_sub(shared);
            for (&claimant, claimed) in &claims {
                let (Some(run), CountRange { least, most }) = (run_of(claimant), share(claimed))
                else {
                    continue;
                };
                *self.runs[run].counts.entry(name.clone()).or_default() +=
                    CountRange { least, most: most.min(least + unshared) };
            }
            if unshared > 0 {
                *self.in_doubt.entry(name.clone()).or_default() += unshared;
            }
        }
    }
}

impl TestRun {
    fn new(title: &str, tally: CountsByName) -> Self {
        let exact = |(name, count)| (name, CountRange::exactly(count));
        Self { title: title.into(), counts: tally.into_iter().map(exact).collect() }
    }
}

/// Shared spans are rivals if they share a claimant, directly or through others.
fn groups_of_rivals(shared_spans: &[SharedSpan]) -> Vec<Vec<&SharedSpan>> {
    let mut by_claimant = HashMap::<usize, Vec<usize>>::default();
    for (index, span) in shared_spans.iter().enumerate() {
        for &claimant in &span.claimants {
            by_claimant.entry(claimant).or_default().push(index);
        }
    }
    let mut is_grouped = vec![false; shared_spans.len()];
    let mut groups = Vec::new();
    for first in 0..shared_spans.len() {
        let (mut group, mut pending) = (Vec::new(), vec![first]);
        while let Some(index) = pending.pop() {
            if !std::mem::replace(&mut is_grouped[index], true) {
                group.push(&shared_spans[index]);
                pending.extend(
                    shared_spans[index]
                        .claimants
                        .iter()
                        .filter_map(|it| by_claimant.remove(it))
                        .flatten(),
                );
            }
        }
        groups.extend((!group.is_empty()).then_some(group));
    }
    groups
}

fn tally_of(table: &Table, root: usize) -> CountsByName {
    let mut tally = CountsByName::new();
    add_tree(table, root, &mut tally);
    tally
}

fn add_tree(table: &Table, root: usize, tally: &mut CountsByName) {
    let mut add = |name: Cow<str>, count: u64| match tally.get_mut(&*name) {
        Some(sum) => *sum = sum.saturating_add(count),
        None => _ = tally.insert(name.into(), count),
    };
    let mut walk = table.walk(root);
    while let Some(step) = walk.next() {
        let WalkStep::Enter(index) = step else { continue };
        let row = &table.rows()[index];
        let (site, name) = (table.site(row), table.name(row));
        match site.role {
            _ if row.kind == RowKind::ALLOCATION_COUNT
                && let Some(span) = table.parent_in_program(row) =>
            {
                let name = without_ids(table.name(&table.rows()[span]));
                add(format!("{name}{ALLOCATIONS_SUFFIX}").into(), table.allocation_count(row)[0]);
            }
            _ if !row.is_span() => {}
            _ if is_by_browser(table, row) => walk.skip_children(),
            Role::Test if index != root => walk.skip_children(),
            Role::Program if table.thread(row).is_in_browser => {}
            Role::Program if site.category == OTEL_CATEGORY && opens_connection(name) => {}
            // A name such as `GET /users/7` may have another id in each run.
            Role::Program | Role::PageUserTiming => {
                add(if name.contains('/') { without_ids(name) } else { name.into() }, 1)
            }
            Role::PageRequest => {
                add(page::REQUEST.into(), 1);
                add(
                    page::BYTES.into(),
                    table.argument(row, page::BYTES_KEY).and_then(|it| it.as_u64()).unwrap_or(0),
                );
            }
            _ => {}
        }
    }
}

/// OpenTelemetry has such a span only when a pool lacks a connection, which depends on the test before.
pub(super) fn opens_connection(name: &str) -> bool {
    name == "dns.lookup" || name.rsplit(['.', '-']).next() == Some("connect")
}

/// Whether it is a request that a browser made for itself, or the answer to one for an icon.
fn is_by_browser(table: &Table, row: &Row) -> bool {
    table.arguments(row).any(|(key, value)| {
        key == page::BY_BROWSER_KEY
            || PATH_KEYS.contains(&key)
                && value.as_str().is_some_and(|path| path.contains("/favicon."))
    })
}
