//! The functions whose own time or memory changed most. These figures describe, and give no verdict.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use super::runs::{Runs, median};
use crate::analysis::summary::{FunctionBytes, FunctionRow, Summary};

const LISTED_FUNCTIONS: usize = 10;
/// A change that is this many times smaller than the largest is taken for noise.
const NOISE_RATIO: u64 = 10;

/// Each time is the median of the runs.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FunctionChange {
    pub name: String,
    pub base_self_ns: u64,
    pub head_self_ns: u64,
}

pub(super) fn most_changed(runs: &Runs) -> Vec<FunctionChange> {
    let base = median_self_times(&runs.base);
    let head = median_self_times(&runs.head);
    // If only one side was sampled, every function would seem new or gone.
    if base.is_empty() || head.is_empty() {
        return Vec::new();
    }
    let names = base.keys().chain(head.keys().filter(|name| !base.contains_key(*name)));
    let mut changes: Vec<_> = names
        .map(|&name| FunctionChange {
            name: name.into(),
            base_self_ns: base.get(name).copied().unwrap_or(0),
            head_self_ns: head.get(name).copied().unwrap_or(0),
        })
        .collect();
    let size_ns = |change: &FunctionChange| change.base_self_ns.abs_diff(change.head_self_ns);
    let largest_ns = changes.iter().map(size_ns).max().unwrap_or(0);
    changes.retain(|change| size_ns(change) > largest_ns / NOISE_RATIO);
    changes.sort_by_key(|change| Reverse(size_ns(change)));
    changes.truncate(LISTED_FUNCTIONS);
    changes
}

fn median_self_times(runs: &[Summary]) -> BTreeMap<&str, u64> {
    let mut by_run = BTreeMap::<&str, Vec<f64>>::new();
    for (index, run) in runs.iter().enumerate() {
        for function in &run.function_times {
            let self_times = by_run.entry(&function.name).or_insert_with(|| vec![0.0; runs.len()]);
            self_times[index] += function.self_ns as f64;
        }
    }
    by_run.into_iter().map(|(name, times)| (name, median(times).unwrap_or(0.0) as u64)).collect()
}

/// Each size is the median of the runs.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AllocatorChange {
    pub name: String,
    /// In head, if it is there.
    pub file: String,
    pub line: u32,
    pub base: FunctionBytes,
    pub head: FunctionBytes,
}

/// The own functions with a size that changed by more than their sampling would explain.
pub(super) fn most_changed_allocators(runs: &Runs) -> Vec<AllocatorChange> {
    const MIN_CHANGE_BYTES: u64 = 100_000;
    let mut by_name = BTreeMap::<&str, (&FunctionRow, [Vec<FunctionBytes>; 2])>::new();
    for (side, side_runs) in runs.sides().into_iter().enumerate() {
        for (index, run) in side_runs.iter().enumerate() {
            for row in run.functions.iter().filter(|row| row.own && !row.lines.is_empty()) {
                let empty = || runs.sides().map(|side| vec![FunctionBytes::default(); side.len()]);
                let (latest, sides) = by_name.entry(&row.name).or_insert_with(|| (row, empty()));
                *latest = row;
                sides[side][index].add(row.bytes.unwrap_or_default());
            }
        }
    }
    let sizes = |it: FunctionBytes| [it.allocated_bytes, it.live_bytes, it.peak_bytes];
    let medians = |by_run: Vec<FunctionBytes>| {
        let [allocated_bytes, live_bytes, peak_bytes] = [0, 1, 2].map(|place| {
            median(by_run.iter().map(|&it| sizes(it)[place] as f64).collect()).unwrap_or(0.0) as u64
        });
        FunctionBytes { allocated_bytes, live_bytes, peak_bytes }
    };
    let change_bytes = |change: &AllocatorChange| {
        let pairs = sizes(change.base).into_iter().zip(sizes(change.head));
        let clear =
            pairs.filter(|&(base, head)| base.abs_diff(head) > base.max(head) / NOISE_RATIO);
        clear.map(|(base, head)| base.abs_diff(head)).max().unwrap_or(0)
    };
    let mut changes: Vec<_> = by_name
        .into_values()
        .map(|(row, sides)| {
            let [base, head] = sides.map(medians);
            AllocatorChange {
                name: row.name.clone(),
                file: row.file.clone(),
                line: row.line,
                base,
                head,
            }
        })
        .filter(|change| {
            runs.all().all(|run| run.has_heaps) && change_bytes(change) >= MIN_CHANGE_BYTES
        })
        .collect();
    changes.sort_by_key(|change| Reverse(change_bytes(change)));
    changes.truncate(LISTED_FUNCTIONS);
    changes
}
