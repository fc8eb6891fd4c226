//! A baseline: how often each span ran in each test, to be checked in and held against later runs.
//!
//! Counts need one run and no quiet machine, where times need dozens of runs.

mod counts;
mod file;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::AddAssign,
};

use serde::Serialize;

use self::counts::TestRun;
pub(crate) use self::counts::{ALLOCATIONS_SUFFIX, Counts, NO_TEST};
use crate::model::page;

/// Bytes may rise by so many hundredths, as dates and ids make them do.
const BYTES_MARGIN_PERCENT: u64 = 3;

/// In a file, the totals stand under this title.
const ALL_TESTS: &str = "(all tests together)";

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Baseline {
    /// By title, and then by name. A name that a test lacks has a count of zero.
    pub tests: BTreeMap<String, BTreeMap<String, CountRange>>,
    /// For the names whose spans could not all be given a test. Their ranges alone would let one more through.
    totals: BTreeMap<String, CountRange>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct CountRange {
    pub least: u64,
    pub most: u64,
}

impl fmt::Display for CountRange {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { least, most } = self;
        if least == most { write!(out, "{least}") } else { write!(out, "{least}..{most}") }
    }
}

impl AddAssign for CountRange {
    fn add_assign(&mut self, other: Self) {
        self.least = self.least.saturating_add(other.least);
        self.most = self.most.saturating_add(other.most);
    }
}

impl CountRange {
    fn exactly(count: u64) -> Self {
        Self { least: count, most: count }
    }

    fn with_margin(self, name: &str) -> Self {
        let margin = if name == page::BYTES { self.most / 100 * BYTES_MARGIN_PERCENT } else { 0 };
        Self { least: self.least.saturating_sub(margin), most: self.most.saturating_add(margin) }
    }
}

/// How a run stands to a baseline.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Differences {
    /// How many tests are in both.
    pub judged_tests: usize,
    pub risen: Vec<Change>,
    pub fallen: Vec<Change>,
    pub new_tests: BTreeSet<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Change {
    /// With several, the figures are their sums: one of them changed, and the trace does not say which.
    pub tests: BTreeSet<String>,
    pub span: String,
    pub from: u64,
    pub to: u64,
}

/// The runs whose count of one name is in doubt.
#[derive(Default)]
struct Pool {
    /// Those whose count may be too high.
    suspects: BTreeSet<String>,
    allowed: u64,
    least: u64,
}

impl Baseline {
    pub fn differences(&self, counts: &Counts) -> Differences {
        let mut differences = Differences::default();
        let mut judged = BTreeSet::new();
        let mut pools = BTreeMap::<&str, Pool>::new();
        for run in &counts.runs {
            let kept = self.tests.get(&run.title);
            match kept {
                Some(_) => judged.insert(&run.title),
                None => differences.new_tests.insert(run.title.clone()),
            };
            let kept = kept.unwrap_or(&run.counts);
            for name in kept.keys().chain(run.counts.keys()).collect::<BTreeSet<_>>() {
                let [before, now] =
                    [kept, &run.counts].map(|counts| counts.get(name).copied().unwrap_or_default());
                let allowed = before.with_margin(name);
                let change = |from, to| Change {
                    tests: [run.title.clone()].into(),
                    span: name.clone(),
                    from,
                    to,
                };
                if now.least > allowed.most {
                    differences.risen.push(change(before.most, now.least));
                } else if now.most < allowed.least {
                    differences.fallen.push(change(before.least, now.most));
                }
                if now.least < now.most {
                    let pool = pools.entry(name).or_default();
                    pool.suspects.extend((now.most > allowed.most).then(|| run.title.clone()));
                    pool.allowed = pool.allowed.saturating_add(allowed.most);
                    pool.least += now.least;
                }
            }
        }
        for (name, Pool { suspects, allowed, least }) in pools {
            let total = least + counts.in_doubt.get(name).copied().unwrap_or(0);
            if total > allowed && !suspects.is_empty() {
                differences.risen.push(Change {
                    tests: suspects,
                    span: name.into(),
                    from: allowed,
                    to: total,
                });
            }
        }
        if counts.is_one_pass && differences.new_tests.is_empty() {
            let unexplained =
                |total: &Change| differences.risen.iter().all(|it| it.span != total.span);
            let totals: Vec<_> = self.risen_totals(counts).filter(unexplained).collect();
            differences.risen.extend(totals);
        }
        for changes in [&mut differences.risen, &mut differences.fallen] {
            changes.sort_by(|a, b| (&a.tests, &a.span, b.to).cmp(&(&b.tests, &b.span, a.to)));
            changes.dedup_by(|a, b| (&a.tests, &a.span) == (&b.tests, &b.span));
        }
        Differences { judged_tests: judged.len(), ..differences }
    }

    /// It names every test that may have had one more.
    fn risen_totals(&self, counts: &Counts) -> impl Iterator<Item = Change> {
        self.totals.iter().filter_map(|(name, total)| {
            let may_have_risen = |run: &&TestRun| {
                let before = self.tests.get(&run.title).and_then(|kept| kept.get(name));
                run.counts.get(name).is_some_and(|now| now.most > before.map_or(0, |it| it.least))
            };
            let tests = counts.runs.iter().filter(may_have_risen).map(|run| run.title.clone());
            let (from, to) = (total.most, counts.total(name));
            (to > from).then(|| Change { tests: tests.collect(), span: name.clone(), from, to })
        })
    }

    /// The tests that did not run stay as they are. So does a range that the new counts lie within, since it
    /// took several runs to learn.
    pub fn update(&mut self, counts: &Counts) {
        let mut by_title = BTreeMap::<_, Vec<_>>::new();
        for run in &counts.runs {
            by_title.entry(&run.title).or_default().push(&run.counts);
        }
        for (title, runs) in by_title {
            let old = self.tests.remove(title).unwrap_or_default();
            let names: BTreeSet<_> =
                runs.iter().flat_map(|counts| counts.keys()).chain(old.keys()).collect();
            let range_of = |name: &String| {
                let ranges =
                    runs.iter().map(|counts| counts.get(name).copied().unwrap_or_default());
                let new = ranges.reduce(|a, b| CountRange {
                    least: a.least.min(b.least),
                    most: a.most.max(b.most),
                })?;
                let holds_new = |old: &&CountRange| {
                    let allowed = old.with_margin(name);
                    allowed.least <= new.least && new.most <= allowed.most
                };
                let range = *old.get(name).filter(holds_new).unwrap_or(&new);
                (range.most > 0).then(|| (name.clone(), range))
            };
            self.tests.insert(title.clone(), names.into_iter().filter_map(range_of).collect());
        }
        let old_totals = std::mem::take(&mut self.totals);
        if counts.is_one_pass && counts.runs.len() == self.tests.len() {
            for name in counts.in_doubt.keys().chain(old_totals.keys()) {
                self.totals.insert(name.clone(), CountRange::exactly(counts.total(name)));
            }
            self.totals.retain(|_, total| total.most > 0);
        }
    }
}
