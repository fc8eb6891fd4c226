//! Makes up for V8's samples that came and went between two polls.
//!
//! Samples are numbered, which shows how many those were. Each stood for the interval between samples at least,
//! and they are taken to be like the samples that were seen, and then died young. A large object's sample stands for
//! more than the interval. So whatever else the collections have freed is given to the large ones among the seen.

use foldhash::HashMap;

use crate::event::heap_ring::V8_INTERVAL_BYTES;

/// Fewer than this are too few to stand for others.
const MIN_SEEN: usize = 128;
const MIN_SEEN_LARGE: usize = 8;
const MAX_SEEN: usize = 512;
const LARGE_BYTES: u64 = V8_INTERVAL_BYTES + V8_INTERVAL_BYTES / 8;
/// The samples and the collections differ by chance, and by what was allocated before the sampling began.
const NOISE_BYTES: u64 = 2_000_000;
const NOISE_DIVISOR: u64 = 20;

#[derive(Clone, Copy)]
pub(super) struct SeenSample {
    pub stack: u64,
    /// The bytes that it stands for.
    pub bytes: u64,
}

/// It takes the place of samples that were never seen.
pub(super) struct StandIn {
    pub ns: u64,
    pub bytes: u64,
    /// There is none if too little garbage has been seen.
    pub stack: Option<u64>,
}

#[derive(Default)]
pub(super) struct Garbage {
    /// The latest samples that died young, and the latest large ones among them.
    seen: Vec<SeenSample>,
    seen_large: Vec<SeenSample>,
    /// Each has a time, and a number of samples that have no stand-in yet.
    unseen: Vec<(u64, u64)>,
    /// When the latest of such samples were taken.
    unseen_times_ns: Vec<u64>,
    /// What all the samples that have died stand for, with their stand-ins.
    explained_bytes: u64,
    has_had_surplus: bool,
}

impl Garbage {
    /// Each comes with whether it was young. A stack that has lost more old samples than young ones has let go of
    /// something that it had built up.
    pub fn add_seen(&mut self, dead: &[(SeenSample, bool)]) {
        let mut young_leads = HashMap::<u64, i64>::default();
        for &(sample, is_young) in dead {
            self.explained_bytes = self.explained_bytes.saturating_add(sample.bytes);
            *young_leads.entry(sample.stack).or_default() += if is_young { 1 } else { -1 };
        }
        for &(sample, is_young) in dead {
            if is_young && young_leads[&sample.stack] > 0 {
                self.seen.push(sample);
                self.seen_large.extend((sample.bytes > LARGE_BYTES).then_some(sample));
            }
        }
        keep_latest(&mut self.seen);
        keep_latest(&mut self.seen_large);
    }

    pub fn add_unseen(&mut self, ns: u64, count: u64) {
        self.unseen.push((ns, count));
        self.unseen_times_ns.push(ns);
        keep_latest(&mut self.unseen_times_ns);
        self.explained_bytes =
            self.explained_bytes.saturating_add(count.saturating_mul(V8_INTERVAL_BYTES));
    }

    /// What it has made up for, or will, if the collections have freed so much.
    pub fn known_bytes(&self, freed_bytes: u64) -> u64 {
        self.explained_bytes.max(freed_bytes)
    }

    /// `freed_bytes` is what all collections had freed by `ns`. Until the end, stand-ins wait for enough garbage to be seen.
    pub fn take_stand_ins(&mut self, freed_bytes: u64, ns: u64, is_end: bool) -> Vec<StandIn> {
        let mut stand_ins = self.take_intervals(is_end);
        stand_ins.extend(self.take_surplus(freed_bytes, ns, is_end));
        stand_ins
    }

    fn take_intervals(&mut self, is_end: bool) -> Vec<StandIn> {
        let Self { unseen, seen, .. } = self;
        let knows_enough = seen.len() >= MIN_SEEN;
        if !knows_enough && !is_end {
            return Vec::new();
        }
        let part_count = unseen.len();
        let stand_in = |(part, (ns, count)): (usize, (u64, u64))| StandIn {
            ns,
            bytes: count.saturating_mul(V8_INTERVAL_BYTES),
            stack: knows_enough.then(|| seen[part * seen.len() / part_count].stack),
        };
        unseen.drain(..).enumerate().map(stand_in).collect()
    }

    fn take_surplus(&mut self, freed_bytes: u64, ns: u64, is_end: bool) -> Vec<StandIn> {
        let surplus_bytes = freed_bytes.saturating_sub(self.explained_bytes);
        let chance_bytes =
            if self.has_had_surplus { 0 } else { self.explained_bytes / NOISE_DIVISOR };
        let knows_enough = self.seen_large.len() >= MIN_SEEN_LARGE;
        if surplus_bytes <= NOISE_BYTES + chance_bytes || !knows_enough && !is_end {
            return Vec::new();
        }
        (self.explained_bytes, self.has_had_surplus) = (freed_bytes, true);

        // Each large sample gets a share for what it has beyond the interval.
        let mut sum = 0_u128;
        let share_ends: Vec<_> = self
            .seen_large
            .iter()
            .map(|sample| {
                sum += u128::from(sample.bytes - V8_INTERVAL_BYTES);
                sum
            })
            .collect();
        let part_count = part_count(surplus_bytes);
        let times_ns = std::mem::take(&mut self.unseen_times_ns);
        let stand_in = |part: u64| {
            let point = sum * u128::from(2 * part + 1) / u128::from(2 * part_count);
            let owner = share_ends.partition_point(|&end| end <= point);
            StandIn {
                ns: times_ns
                    .get(part as usize * times_ns.len() / part_count as usize)
                    .copied()
                    .unwrap_or(ns),
                bytes: surplus_bytes / part_count,
                stack: knows_enough.then(|| self.seen_large[owner].stack),
            }
        };
        (0..part_count).map(stand_in).collect()
    }
}

/// For what a process's workers allocated after they were last polled. `known_bytes` is what all its polls have told.
pub(super) fn of_busy_workers(allocated_bytes: u64, known_bytes: u64, ns: u64) -> Vec<StandIn> {
    let bytes = allocated_bytes.saturating_sub(known_bytes);
    if bytes <= NOISE_BYTES + known_bytes / NOISE_DIVISOR {
        return Vec::new();
    }
    let part_count = part_count(bytes);
    (0..part_count).map(|_| StandIn { ns, bytes: bytes / part_count, stack: None }).collect()
}

/// Each stand-in is an event, but a large one makes every estimate of its heap less sure.
fn part_count(bytes: u64) -> u64 {
    (bytes / 250_000).clamp(32, 256)
}

fn keep_latest<T>(items: &mut Vec<T>) {
    items.drain(..items.len().saturating_sub(MAX_SEEN));
}
