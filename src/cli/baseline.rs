//! `--baseline` and `--update-baseline`.

use std::{
    io,
    path::{Path, PathBuf},
};

use clap::Args;
use serde::Serialize;

use super::{Result, masking::Maskable, replacement, units};
use crate::{
    analysis::baseline::{ALLOCATIONS_SUFFIX, Baseline, Change, Counts, Differences, NO_TEST},
    import::edited_file,
    model::page,
    secrets::Mask,
    short_list::short_list,
    table::Table,
};

const SHOWN_CHANGES: usize = 50;

#[derive(Args, Default)]
pub(super) struct BaselineArguments {
    /// Fail if a span ran more often in a test than this file says, or the test's pages fetched more
    #[arg(long = "baseline", value_name = "FILE", conflicts_with_all = ["conditions", "from", "to"])]
    pub path: Option<PathBuf>,
    /// Write this run's counts to that file instead
    #[arg(long, requires = "path")]
    update_baseline: bool,
}

#[derive(Serialize)]
pub(super) struct BaselineVerdict {
    pub passed: bool,
    #[serde(flatten)]
    differences: Option<Differences>,
    /// The first says whether it passed.
    pub lines: Vec<String>,
}

impl BaselineArguments {
    /// Finds mistakes before the run.
    pub fn check(&self) -> Result {
        self.path.as_ref().map(|path| self.read(path)).transpose().map(drop)
    }

    fn read(&self, path: &Path) -> Result<Baseline> {
        let name = path.display();
        let text = match edited_file::read(path) {
            Ok(text) => text,
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(format!("cannot read {name}: {error}").into());
            }
            Err(_) if !self.update_baseline => {
                return Err(
                    format!("there is no baseline {name}; --update-baseline writes one").into()
                );
            }
            Err(_) if !folder_of(path).is_dir() => {
                return Err(format!("cannot write {name}: its folder does not exist").into());
            }
            Err(_) => String::new(),
        };
        if self.update_baseline && text.trim().is_empty() {
            return Ok(Baseline::default());
        }
        Ok(text.parse().map_err(|error| format!("cannot use {name}: {error}"))?)
    }

    /// It also updates the file, if that was asked for.
    pub fn judge(&self, table: &Table, mask: &Mask) -> Result<Option<BaselineVerdict>> {
        let Some(path) = &self.path else { return Ok(None) };
        let (mut baseline, mut counts) = (self.read(path)?, Counts::of(table));
        counts.mask(mask);
        let name = path.display();
        if let Some(reason) = why_not_shown(table, &baseline, &counts, self.update_baseline) {
            let outcome = if self.update_baseline {
                "was NOT updated"
            } else {
                "FAILED: it could not be shown"
            };
            let lines = vec![format!("Baseline {name} {outcome}, since {reason}")];
            return Ok(Some(BaselineVerdict { passed: false, differences: None, lines }));
        }
        let differences = baseline.differences(&counts);
        let passed = self.update_baseline || differences.risen.is_empty();
        let mut lines = Vec::new();
        if self.update_baseline {
            let idle_count = baseline.tests.len() - differences.judged_tests;
            baseline.update(&counts);
            replacement::write(path, baseline.to_string().as_bytes())
                .map_err(|error| format!("cannot write {name}: {error}"))?;
            lines.push(format!(
                "Wrote the baseline {name}: {}",
                tests(baseline.tests.len(), &counts)
            ));
            lines.extend((idle_count > 0).then(|| format!("Tests that did not run, and were kept: {idle_count}. To drop them, delete the file first")));
        } else if passed {
            lines.push(format!(
                "Baseline {name} passed: no count rose in {}",
                tests(differences.judged_tests, &counts)
            ));
        } else {
            lines.push(format!("Baseline {name} FAILED:"));
        }
        let risen = differences.risen.iter();
        lines.extend(
            risen.clone().take(SHOWN_CHANGES).map(|change| format!("  {}", describe(change))),
        );
        lines.extend(
            (risen.len() > SHOWN_CHANGES)
                .then(|| format!("  and {} more", risen.len() - SHOWN_CHANGES)),
        );
        let is_of_allocations = |name: &String| name.ends_with(ALLOCATIONS_SUFFIX);
        if risen.clone().any(|change| is_of_allocations(&change.span))
            && !baseline.tests.values().flat_map(|counts| counts.keys()).any(is_of_allocations)
        {
            lines.push(
                "The file has no allocations at all, so it may have been written without --memory"
                    .into(),
            );
        }
        if !passed {
            lines.push("If that is meant, run the same command with --update-baseline, and check the file in".into());
        }
        lines.extend(self.remarks(&differences, &counts));
        Ok(Some(BaselineVerdict { passed, differences: Some(differences), lines }))
    }

    fn remarks(&self, differences: &Differences, counts: &Counts) -> Vec<String> {
        let mut lists = vec![
            ("Tests that did not pass, and are left out", short_list(&counts.unpassed)),
            (
                "Spans that no test caused, and that are left out",
                short_list(counts.of_no_test.keys()),
            ),
        ];
        if self.update_baseline {
            let what = "Spans whose test is unknown, so that their counts are ranges; run one test at a time for exact ones";
            lists.push((what, short_list(counts.in_doubt.keys())));
        } else {
            lists.push((
                "New tests, which --update-baseline adds",
                short_list(&differences.new_tests),
            ));
            lists.push((
                "Lower counts, which --update-baseline keeps",
                short_list(differences.fallen.iter().map(describe)),
            ));
        }
        lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(what, list)| format!("{what}: {list}"))
            .collect()
    }
}

/// Counts of zero would pass, so a run that cannot have seen the spans must not be judged.
fn why_not_shown(
    table: &Table,
    baseline: &Baseline,
    counts: &Counts,
    is_update: bool,
) -> Option<&'static str> {
    let kept_names = || {
        counts
            .runs
            .iter()
            .filter_map(|run| baseline.tests.get(&run.title))
            .flat_map(|kept| kept.iter())
    };
    let is_lacking = |is_of_kind: fn(&String) -> bool| {
        let mut names =
            counts.runs.iter().flat_map(|run| run.counts.keys()).chain(counts.of_no_test.keys());
        !is_update
            && kept_names().any(|(name, range)| range.least > 0 && is_of_kind(name))
            && !names.any(is_of_kind)
    };
    let has_tests = baseline.tests.keys().any(|title| title != NO_TEST);
    let has_no_counts = counts.runs.iter().all(|run| run.counts.is_empty());
    Some(if !table.trace.is_complete() {
        "the trace has losses. Remove the cause of each, and record again"
    } else if !table.has_tests() && has_tests {
        "the file has tests, and the trace has none. A command that sets PYTHONPATH or NODE_OPTIONS must add to what they hold"
    } else if table.has_tests() && !has_tests && !baseline.tests.is_empty() && !is_update {
        "the trace has tests, and the file has none. Update the baseline"
    } else if counts.runs.is_empty() {
        "no test passed"
    } else if !is_update && !counts.runs.iter().any(|run| baseline.tests.contains_key(&run.title)) {
        "none of the tests that ran is in the file. If they are new or renamed, update the baseline"
    } else if !table.has_tests() && has_no_counts {
        "the trace has no tests and no spans"
    } else if table.has_only_tests()
        && has_no_counts
        && baseline.tests.values().all(|kept| kept.is_empty())
    {
        "the trace has tests, but no span of the program, so there is nothing to count. See that it sends its spans: one that uses only OpenTelemetry's API needs an SDK, as `opentelemetry-instrument pytest` gives it"
    } else if is_lacking(|name| name == page::REQUEST) {
        "these tests had pages, and the trace has none. Record them with --browsers"
    } else if !is_update
        && kept_names().any(|(name, _)| name.ends_with(ALLOCATIONS_SUFFIX))
        && !table.heaps().any(|heap| heap.sight.is_counted)
    {
        "the file has counts of allocations, and the trace has none. Record with --memory, or update the baseline"
    } else if is_lacking(|name| !name.starts_with("page.")) {
        "these tests had spans, and the trace has none. See that the program is traced, or update the baseline"
    } else {
        return None;
    })
}

fn tests(count: usize, counts: &Counts) -> String {
    match count {
        _ if counts.runs.iter().all(|run| run.title == NO_TEST) => "a run without tests".into(),
        _ => units::counted(count as u64, "test"),
    }
}

fn describe(Change { tests, span, from, to }: &Change) -> String {
    let [from_text, to_text] = [from, to]
        .map(|&count| if span == page::BYTES { units::size(count) } else { count.to_string() });
    let change =
        format!("{span} {} from {from_text} to {to_text}", if to > from { "rose" } else { "fell" });
    match tests.first() {
        Some(title) if tests.len() == 1 => format!("{title}: {change}"),
        _ => {
            format!("One of {}, which ran at the same time: together, {change}", short_list(tests))
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
