//! Turns V8's samples of a JavaScript heap into allocations and frees.
//!
//! V8 tells only which of its samples have not been collected, so each poll is set against the last. Samples are
//! numbered, which shows how many came and went between two polls. Those are taken to be like the youngest
//! samples that were seen once and no more.

use std::{mem, ops::Range};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::ledger::{HeapId, Ledger};
use crate::{
    model::{
        Frame,
        allocation::{Allocation, Witness},
    },
    sources::system::linux::names::{Namer, Place},
};

/// As `start_v8_sampling.rs` has it.
const INTERVAL_BYTES: u64 = 16 << 10;
/// The samples that were never seen become at most so many allocations for each poll.
const MAX_STAND_INS: usize = 64;

/// What our script sends.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Poll {
    /// When the sampling began, and when this was taken.
    start_ns: u64,
    ns: u64,
    is_main_thread: bool,
    /// The program is about to exit, and its garbage has been collected.
    is_last: bool,
    /// Each node comes after its parent.
    nodes: Vec<Node>,
    samples: Vec<Sample>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    id: u64,
    parent: Option<u64>,
    function_name: String,
    url: String,
    /// These two count from 0.
    line_number: i64,
    column_number: i64,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sample {
    ordinal: u64,
    node_id: u64,
    /// The bytes that it stands for.
    size: u64,
}

pub(super) struct Isolate {
    heap: HeapId,
    pid: u32,
    is_main_thread: bool,
    last_ns: Option<u64>,
    last_ordinal: u64,
    live: HashSet<u64>,
    /// By node.
    stacks: HashMap<u64, u64>,
    unseen: Unseen,
}

/// The samples that came and went before the last poll.
#[derive(Default)]
struct Unseen {
    count: u64,
    time_ns: Range<u64>,
    /// The samples of that poll that no collection had passed over yet, each with its stack.
    youngest: Vec<(u64, u64)>,
    /// The stacks of the latest such samples that were then collected.
    garbage_stacks: Vec<u64>,
}

impl Isolate {
    pub fn new(heap: HeapId, pid: u32, ledger: &Mutex<Ledger>) -> Self {
        ledger.lock().add_heap(heap, pid);
        let (live, stacks, unseen) = Default::default();
        Self {
            heap,
            pid,
            is_main_thread: true,
            last_ns: None,
            last_ordinal: 0,
            live,
            stacks,
            unseen,
        }
    }

    pub fn update(&mut self, poll: Option<Poll>, namer: &mut Namer, ledger: &Mutex<Ledger>) {
        ledger.lock().processes.entry(self.pid).and_modify(|process| {
            process.signs.has_v8_samples |= poll.as_ref().is_some_and(|poll| poll.is_main_thread);
            process.signs.has_v8_failed |= poll.is_none();
        });
        let Some(mut poll) = poll else { return };
        self.is_main_thread = poll.is_main_thread;
        let since_ns = self.last_ns.replace(poll.ns).unwrap_or(poll.start_ns).min(poll.ns);
        let live: HashSet<_> = poll.samples.iter().map(|sample| sample.ordinal).collect();
        poll.samples.retain(|sample| sample.ordinal > self.last_ordinal);
        poll.samples.sort_unstable_by_key(|sample| sample.ordinal);
        self.name_stacks(&poll, namer, ledger);

        let mut ledger = ledger.lock();
        // A sample that has gone is freed when it was last seen, so that the sum at each poll is what V8 had.
        for &ordinal in mem::replace(&mut self.live, live).difference(&self.live) {
            ledger.free(self.heap, ordinal, since_ns + 1);
        }
        self.add_unseen(&mut ledger);
        let newest = poll.samples.last().map_or(self.last_ordinal, |sample| sample.ordinal);
        let new_count = newest - self.last_ordinal;
        for sample in &poll.samples {
            let share = (sample.ordinal - self.last_ordinal) as f64 / new_count as f64;
            let ns = since_ns + ((poll.ns - since_ns) as f64 * share) as u64;
            // V8 scales a small object up to about the interval, and does not say what its size was.
            let size = if sample.size > 2 * INTERVAL_BYTES { sample.size } else { 0 };
            let stack = self.stacks[&sample.node_id];
            let allocation =
                Allocation { bytes: sample.size, size, stack, life_ns: None, witness: Witness::V8 };
            ledger.allocate(self.heap, sample.ordinal, self.pid, ns, allocation);
        }

        let without_gap = poll.samples.iter().rev().zip((0..=newest).rev());
        let youngest = without_gap.take_while(|(sample, ordinal)| sample.ordinal == *ordinal);
        self.unseen.youngest =
            youngest.map(|(it, _)| (it.ordinal, self.stacks[&it.node_id])).collect();
        self.unseen.count = new_count.saturating_sub(poll.samples.len() as u64);
        self.unseen.time_ns = since_ns..poll.ns;
        self.last_ordinal = newest;
        if poll.is_last {
            self.add_unseen(&mut ledger);
            ledger.note_exit(self.pid, poll.ns);
        }
    }

    /// A worker's heap goes with it. The main thread's is live at the end, even if the program was killed.
    pub fn end(mut self, ledger: &Mutex<Ledger>) {
        let mut ledger = ledger.lock();
        self.add_unseen(&mut ledger);
        ledger.end_heap(self.heap, if self.is_main_thread { None } else { self.last_ns });
    }

    fn add_unseen(&mut self, ledger: &mut Ledger) {
        let Unseen { count, time_ns, youngest, garbage_stacks } = &mut self.unseen;
        youngest.retain(|(ordinal, _)| !self.live.contains(ordinal));
        if !youngest.is_empty() {
            let step = youngest.len().div_ceil(MAX_STAND_INS);
            *garbage_stacks = youngest.drain(..).step_by(step).map(|(_, stack)| stack).collect();
        }
        let bytes = mem::take(count).saturating_mul(INTERVAL_BYTES);
        if bytes == 0 {
            return;
        }
        let stand_in = || Frame::new(Frame::UNSAMPLED.into(), String::new(), 0, String::new());
        let stacks = match &garbage_stacks[..] {
            [] => vec![ledger.stack_id(&[stand_in()])],
            stacks => stacks.to_vec(),
        };
        let parts = stacks.len() as u64;
        for (stack, part) in stacks.into_iter().zip(0..) {
            let ns = time_ns.start + (time_ns.end - time_ns.start) / parts * part;
            let allocation = Allocation {
                bytes: bytes / parts,
                size: 0,
                stack,
                life_ns: Some(0),
                witness: Witness::V8,
            };
            ledger.allocate(self.heap, 0, self.pid, ns, allocation);
        }
    }

    /// Afterwards each of the poll's samples has a stack.
    fn name_stacks(&mut self, poll: &Poll, namer: &mut Namer, ledger: &Mutex<Ledger>) {
        let nodes: HashMap<_, _> = poll.nodes.iter().map(|node| (node.id, node)).collect();
        // V8 forgets a node that has no samples, and never uses its id again.
        self.stacks.retain(|id, _| nodes.contains_key(id));
        for sample in &poll.samples {
            self.stacks.entry(sample.node_id).or_insert_with(|| {
                let parent_of = |node: &&Node| nodes.get(&node.parent?).copied();
                let outwards =
                    std::iter::successors(nodes.get(&sample.node_id).copied(), parent_of);
                let calls = outwards.take(nodes.len()).filter(|node| node.parent.is_some());
                let frames = namer.frames_of_script(calls.map(Node::function_and_place));
                ledger.lock().stack_id(&frames)
            });
        }
    }
}

impl Node {
    fn function_and_place(&self) -> (&str, Place) {
        let from_one = |number: i64| u32::try_from(number + 1).unwrap_or(0);
        let file = match self.url.strip_prefix("file://") {
            Some(path) => percent_decode_str(path).decode_utf8_lossy().into(),
            None => self.url.clone(),
        };
        let name = if self.function_name.is_empty() { "(anonymous)" } else { &self.function_name };
        (
            name,
            Place {
                file,
                line: from_one(self.line_number),
                column: from_one(self.column_number),
                current_line: 0,
            },
        )
    }
}
