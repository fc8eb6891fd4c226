//! The functions whose own time changed most. These figures describe, and give no verdict.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use super::{Runs, median};
use crate::analysis::summary::Summary;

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
