//! The functions that took the most time, by their stack samples.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::{
    analysis::select::By,
    model::{Frame, FrameId, Role, Sample, SampleState},
};

/// A function with less of the CPU time than this is listed after the callers and the waiters.
const MIN_NOTABLE_PERCENT: f64 = 1.0;
const MIN_CALLER_PERCENT: f64 = 5.0;
/// A wait that is this many times shorter than the longest is not worth a row.
const MAX_WAIT_RATIO: u64 = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FunctionRow {
    pub name: String,
    #[serde(default, skip_serializing_if = "By::is_empty")]
    pub by: By,
    /// Its file and line, or else its binary.
    pub location: String,
    pub self_samples: u64,
    pub total_samples: u64,
    pub self_percent: f64,
    pub total_percent: f64,
    /// Its time on a CPU, without and with the functions that it called.
    #[serde(default)]
    pub self_ns: u64,
    #[serde(default)]
    pub total_ns: u64,
    /// The time that threads were blocked with it on their stack.
    #[serde(default)]
    pub waiting_ns: u64,
}

#[derive(Clone, Default)]
struct Tally {
    row: FunctionRow,
    is_own: bool,
    /// The waits in which it was the innermost of the program's own functions. An idle thread of a
    /// runtime's pool has no such function.
    own_waiting_ns: u64,
    /// The last sample that counted it. Recursion would count it again.
    last_sample_number: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Functions {
    tallies: Vec<Tally>,
    by_frame: HashMap<FrameId, usize>,
    /// By name and location. Frames from two sources may be one function.
    by_text: HashMap<(String, String), usize>,
    sample_number: u64,
    running_ns: u64,
}

/// How many functions to list for each reason. One function may be listed for several.
#[derive(Clone, Copy)]
pub(crate) struct Listing {
    /// By their self time.
    pub hottest: usize,
    /// The program's own, by their total.
    pub callers: usize,
    /// The program's own, by the time that they waited.
    pub waiters: usize,
}

impl Functions {
    pub fn add(&mut self, sample: &Sample) {
        if sample.state == SampleState::Preempted {
            return;
        }
        let count = u64::from(sample.weight.count);
        self.sample_number += 1;
        if sample.state == SampleState::Running {
            self.running_ns = self.running_ns.saturating_add(sample.weight.ns);
        }
        let mut has_passed_own = false;
        for (depth, frame) in sample.frames.iter().enumerate() {
            let index = self.tally_index(frame);
            let Tally { row, is_own, own_waiting_ns, last_sample_number } =
                &mut self.tallies[index];
            if std::mem::replace(last_sample_number, self.sample_number) == self.sample_number {
                continue;
            }
            if sample.state == SampleState::Waiting {
                row.waiting_ns = row.waiting_ns.saturating_add(sample.weight.ns);
                if *is_own && !has_passed_own {
                    *own_waiting_ns = own_waiting_ns.saturating_add(sample.weight.ns);
                    has_passed_own = true;
                }
                continue;
            }
            row.total_samples += count;
            row.total_ns = row.total_ns.saturating_add(sample.weight.ns);
            if depth == 0 {
                row.self_samples += count;
                row.self_ns = row.self_ns.saturating_add(sample.weight.ns);
            }
        }
    }

    fn tally_index(&mut self, frame: &Frame) -> usize {
        *self.by_frame.entry(frame.id).or_insert_with(|| {
            let text = (frame.function.clone(), frame.location());
            *self.by_text.entry(text).or_insert_with_key(|(name, location)| {
                let name = name.clone();
                let location = location.clone();
                let row = FunctionRow { name, location, ..FunctionRow::default() };
                self.tallies.push(Tally {
                    row,
                    is_own: frame.role() == Role::Own,
                    ..Tally::default()
                });
                self.tallies.len() - 1
            })
        })
    }

    /// The hottest comes first, but those that were seldom sampled follow the callers and waiters.
    pub fn into_listed_rows(self, listing: Listing) -> Vec<FunctionRow> {
        let tallies = self.into_tallies();
        let highest = |count: usize, score: &dyn Fn(&Tally) -> u64| {
            let mut indexes: Vec<_> =
                (0..tallies.len()).filter(|&at| score(&tallies[at]) > 0).collect();
            indexes.sort_by_key(|&at| Reverse(score(&tallies[at])));
            indexes.truncate(count);
            indexes
        };
        let hottest = highest(listing.hottest, &|tally| tally.row.self_ns);
        let callers = highest(listing.callers, &|tally| {
            let is_caller = tally.is_own && tally.row.total_percent >= MIN_CALLER_PERCENT;
            if is_caller { tally.row.total_ns } else { 0 }
        });
        let mut waiters = highest(listing.waiters, &|tally| tally.own_waiting_ns);
        let longest_wait_ns = waiters.first().map_or(0, |&at| tallies[at].own_waiting_ns);
        waiters.retain(|&at| tallies[at].own_waiting_ns >= longest_wait_ns / MAX_WAIT_RATIO);
        let spare_count = listing.hottest - hottest.len();
        let others = highest(spare_count, &|tally| {
            if tally.row.self_ns == 0 { tally.row.total_ns } else { 0 }
        });

        let notable_count =
            hottest.partition_point(|&at| tallies[at].row.self_percent >= MIN_NOTABLE_PERCENT);
        let (notable, rare) = hottest.split_at(notable_count);
        let mut rows: Vec<_> = tallies.into_iter().map(|tally| Some(tally.row)).collect();
        let order = [notable, &waiters, &callers, rare, &others].concat();
        order.into_iter().filter_map(|at| rows[at].take()).collect()
    }

    fn into_tallies(self) -> Vec<Tally> {
        let Self { mut tallies, running_ns, .. } = self;
        let heat = |row: &FunctionRow| Reverse((row.self_ns, row.total_ns, row.waiting_ns));
        tallies.sort_by(|Tally { row: a, .. }, Tally { row: b, .. }| {
            (heat(a), &a.name, &a.location).cmp(&(heat(b), &b.name, &b.location))
        });
        let percent = |ns| (ns as f64 * 1000.0 / running_ns.max(1) as f64).round() / 10.0;
        for Tally { row, .. } in &mut tallies {
            row.self_percent = percent(row.self_ns);
            row.total_percent = percent(row.total_ns);
        }
        tallies
    }
}
