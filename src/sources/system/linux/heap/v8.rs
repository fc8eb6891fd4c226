//! Turns V8's samples of a JavaScript heap into allocations and frees.
//!
//! V8 tells only which of its samples have not been collected, so each poll is set against the last.

use std::mem;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use serde::Deserialize;

use super::{
    ledger::{HeapId, HeapLedger},
    v8_garbage::{Garbage, SeenSample, StandIn, of_busy_workers},
};
use crate::{
    event::heap_ring::V8_INTERVAL_BYTES,
    model::{
        Frame,
        allocation::{Allocation, AllocationWitness},
    },
    schema::json::{script_function, script_path},
    sources::system::linux::names::{Namer, SourcePosition},
};

/// The samples that were never seen become at most so many allocations for each poll.
const MAX_STAND_INS: usize = 64;
/// V8 collects its young objects before they have more samples than this.
const MAX_YOUNG_SAMPLES: u64 = (64 << 20) / V8_INTERVAL_BYTES;

/// What our script sends.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Poll {
    /// When the sampling began, and when this was taken.
    start_ns: u64,
    ns: u64,
    is_main_thread: bool,
    /// What this thread's collections had freed, just before.
    freed_bytes: u64,
    /// What all threads had allocated. Only the main thread's poll has it.
    allocated_bytes: u64,
    /// The program is about to exit, and we are about to collect its garbage.
    is_next_to_last: bool,
    /// That has been done.
    is_last: bool,
    /// Each node comes after its parent.
    nodes: Vec<ReportedNode>,
    samples: Vec<V8HeapSample>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReportedNode {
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
struct V8HeapSample {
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
    last_freed_bytes: u64,
    last_allocated_bytes: u64,
    /// Its share of its process's `polled_bytes`.
    polled_bytes: u64,
    /// The samples of the last poll, by their ordinals.
    live: HashMap<u64, SeenSample>,
    /// No collection had passed over this sample yet, nor over any later one.
    first_young_ordinal: u64,
    /// By node.
    stacks: HashMap<u64, u64>,
    garbage: Garbage,
}

impl Isolate {
    pub fn new(heap: HeapId, pid: u32, ledger: &Mutex<HeapLedger>) -> Self {
        ledger.lock().add_heap(heap, pid);
        Self {
            heap,
            pid,
            is_main_thread: true,
            last_ns: None,
            last_ordinal: 0,
            last_freed_bytes: 0,
            last_allocated_bytes: 0,
            polled_bytes: 0,
            live: HashMap::default(),
            first_young_ordinal: 0,
            stacks: HashMap::default(),
            garbage: Garbage::default(),
        }
    }

    pub fn update(&mut self, poll: Option<Poll>, namer: &mut Namer, ledger: &Mutex<HeapLedger>) {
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
        poll.samples.dedup_by_key(|sample| sample.ordinal);
        let stacks = self.name_stacks(&poll, namer, ledger);

        let mut ledger = ledger.lock();
        let mut dead = Vec::new();
        for (ordinal, sample) in self.live.extract_if(|ordinal, _| !live.contains(ordinal)) {
            let is_young = ordinal >= self.first_young_ordinal;
            // V8 may collect by itself between the script's end and our last collection, and then frees what the
            // script had kept.
            if poll.is_next_to_last && !is_young {
                ledger.note_left_over(self.heap, ordinal);
            }
            // It is freed when it was last seen, so that the sum at each poll is what V8 had.
            ledger.free(self.heap, ordinal, since_ns.saturating_add(1));
            dead.push((sample, is_young));
        }
        self.garbage.add_seen(&dead);
        // This is for the poll before, whose garbage has been seen to die only now.
        self.add_stand_ins(&mut ledger, false);
        (self.last_freed_bytes, self.last_allocated_bytes) =
            (poll.freed_bytes, poll.allocated_bytes);

        let newest = poll.samples.last().map_or(self.last_ordinal, |sample| sample.ordinal);
        let last_ordinal = self.last_ordinal;
        let time_of = |ordinal: u64| {
            let share = (ordinal - last_ordinal) as f64 / (newest - last_ordinal) as f64;
            since_ns.saturating_add(((poll.ns - since_ns) as f64 * share) as u64)
        };
        for (sample, stack) in poll.samples.iter().zip(stacks) {
            // V8 scales a small object up to about the interval, and does not say what its size was.
            let size = if sample.size > 2 * V8_INTERVAL_BYTES { sample.size } else { 0 };
            self.live.insert(sample.ordinal, SeenSample { stack, bytes: sample.size });
            let allocation = Allocation::live(sample.size, size, stack, AllocationWitness::V8);
            ledger.allocate(
                self.heap,
                sample.ordinal,
                self.pid,
                time_of(sample.ordinal),
                allocation,
            );
        }

        let latest = (newest.saturating_sub(MAX_YOUNG_SAMPLES)..=newest).rev();
        let without_gap = latest.take_while(|ordinal| live.contains(ordinal));
        self.first_young_ordinal = without_gap.last().unwrap_or(u64::MAX);
        for (end, count) in missing_runs(last_ordinal, &poll.samples) {
            self.garbage.add_unseen(time_of(end), count);
        }
        self.last_ordinal = newest;
        self.update_polled_bytes(&mut ledger);
        if poll.is_next_to_last {
            ledger.note_last_collection(self.pid);
        }
        if poll.is_last {
            self.add_stand_ins(&mut ledger, true);
            ledger.note_exit(self.pid, poll.ns);
        }
    }

    /// A worker's heap goes with it. The main thread's is live at the end, even if the program was killed.
    pub fn end(mut self, ledger: &Mutex<HeapLedger>) {
        let mut ledger = ledger.lock();
        self.add_stand_ins(&mut ledger, true);
        ledger.end_heap(self.heap, if self.is_main_thread { None } else { self.last_ns });
    }

    fn update_polled_bytes(&mut self, ledger: &mut HeapLedger) {
        let live_bytes = self.live.values().map(|sample| sample.bytes).fold(0, u64::saturating_add);
        let bytes = self.garbage.known_bytes(self.last_freed_bytes).saturating_add(live_bytes);
        let earlier_bytes = mem::replace(&mut self.polled_bytes, bytes);
        if let Some(process) = ledger.processes.get_mut(&self.pid) {
            process.polled_bytes =
                process.polled_bytes.saturating_sub(earlier_bytes).saturating_add(bytes);
        }
    }

    fn add_stand_ins(&mut self, ledger: &mut HeapLedger, is_end: bool) {
        let unsampled = || Frame::new(Frame::UNSAMPLED.into(), String::new(), 0, String::new());
        let ns = self.last_ns.unwrap_or(0);
        let mut stand_ins = self.garbage.take_stand_ins(self.last_freed_bytes, ns, is_end);
        if is_end && let Some(process) = ledger.processes.get(&self.pid) {
            let allocated_bytes = mem::take(&mut self.last_allocated_bytes);
            stand_ins.extend(of_busy_workers(allocated_bytes, process.polled_bytes, ns));
        }
        for StandIn { ns, bytes, stack } in stand_ins {
            let stack = stack.unwrap_or_else(|| ledger.stack_id(&[unsampled()]));
            let allocation = Allocation {
                life_ns: Some(0),
                ..Allocation::live(bytes, 0, stack, AllocationWitness::V8)
            };
            ledger.allocate(self.heap, 0, self.pid, ns, allocation);
        }
    }

    /// Gives the stack of each of the poll's samples.
    fn name_stacks(
        &mut self,
        poll: &Poll,
        namer: &mut Namer,
        ledger: &Mutex<HeapLedger>,
    ) -> Vec<u64> {
        let nodes: HashMap<_, _> = poll.nodes.iter().map(|node| (node.id, node)).collect();
        let stack_of = |sample: &V8HeapSample| {
            *self.stacks.entry(sample.node_id).or_insert_with(|| {
                let parent_of = |node: &&ReportedNode| nodes.get(&node.parent?).copied();
                let outwards =
                    std::iter::successors(nodes.get(&sample.node_id).copied(), parent_of);
                let calls = outwards.take(nodes.len()).filter(|node| node.parent.is_some());
                let frames = namer.frames_of_script(calls.map(ReportedNode::function_and_place));
                ledger.lock().stack_id(&frames)
            })
        };
        let stacks = poll.samples.iter().map(stack_of).collect();
        // V8 forgets a node that has no samples. And it lists the nodes before the samples, so a node that came
        // between the two is missing, and must be named by a later poll.
        self.stacks.retain(|id, _| nodes.contains_key(id));
        stacks
    }
}

/// Divides the ordinals that the sorted samples skip into equal runs, and gives each one's last and its length.
fn missing_runs(last_ordinal: u64, samples: &[V8HeapSample]) -> Vec<(u64, u64)> {
    let newest = samples.last().map_or(last_ordinal, |sample| sample.ordinal);
    let run_len = (newest - last_ordinal - samples.len() as u64).div_ceil(MAX_STAND_INS as u64);
    let mut runs = Vec::new();
    let mut passed = last_ordinal;
    for sample in samples {
        while passed + 1 < sample.ordinal {
            let begun_len = runs.pop_if(|(_, len)| *len < run_len).map_or(0, |(_, len)| len);
            let more = (run_len - begun_len).min(sample.ordinal - passed - 1);
            passed += more;
            runs.push((passed, begun_len + more));
        }
        passed = sample.ordinal;
    }
    runs
}

impl ReportedNode {
    fn function_and_place(&self) -> (&str, SourcePosition) {
        let from_one = |number: i64| u32::try_from(number + 1).unwrap_or(0);
        let file = script_path(&self.url).into();
        let name = script_function(&self.function_name);
        (
            name,
            SourcePosition {
                file,
                line: from_one(self.line_number),
                column: from_one(self.column_number),
                current_line: 0,
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::visibility::Signs, *};

    #[test]
    fn a_node_that_one_poll_lacked_gets_its_name_from_the_next() {
        let (ledger, heap, mut namer) =
            (Mutex::new(HeapLedger::default()), HeapId::next(), Namer::new(false));
        ledger.lock().begin_program(HeapId::next(), 1, "node", Signs::default());
        let mut isolate = Isolate::new(heap, 1, &ledger);
        let node = |id: u64, parent: Option<u64>, name: &str| json!({ "id": id, "parent": parent, "functionName": name, "url": "/a.js", "lineNumber": 0, "columnNumber": 0 });
        let nodes = [node(1, None, "(root)"), node(2, Some(1), "remember")];
        let samples = [1, 2].map(|ordinal| json!({ "ordinal": ordinal, "nodeId": 2, "size": 100 }));
        for count in [1, 2] {
            let poll = json!({
                "startNs": 0, "freedBytes": 0, "allocatedBytes": 0, "ns": count, "isMainThread": true, "isNextToLast": false, "isLast": false,
                "nodes": nodes[..count], "samples": samples[..count],
            });
            isolate.update(Some(serde_json::from_value(poll).unwrap()), &mut namer, &ledger);
        }
        let ledger = ledger.lock();
        let frame = &ledger.frames[&ledger.calls[&isolate.live[&2].stack].frame];
        assert_eq!(frame.named_function(), "remember");
    }

    #[test]
    fn old_blocks_that_v8_collects_just_before_the_exit_are_left_over() {
        let (heap, ledger) = (HeapId::next(), Mutex::new(HeapLedger::default()));
        ledger.lock().is_wanted = true;
        ledger.lock().begin_program(HeapId::next(), 1, "node", Signs::default());
        let (mut isolate, mut namer) = (Isolate::new(heap, 1, &ledger), Namer::new(false));
        // A collection has taken 3, so 1 and 2 have survived one, and 4 is young.
        for (ns, ordinals, is_next_to_last) in
            [(10, &[1, 2, 4][..], false), (20, &[1, 4], false), (30, &[], true)]
        {
            let sample = |ordinal| json!({ "ordinal": ordinal, "nodeId": 1, "size": ordinal });
            let poll = json!({
                "startNs": 0, "freedBytes": 0, "allocatedBytes": 0, "ns": ns, "isMainThread": true, "isNextToLast": is_next_to_last, "isLast": false,
                "nodes": [], "samples": ordinals.iter().map(sample).collect::<Vec<_>>(),
            });
            isolate.update(Some(serde_json::from_value(poll).unwrap()), &mut namer, &ledger);
        }
        let finished = &ledger.lock().finished;
        let mut left_over: Vec<_> =
            finished.iter().map(|it| (it.allocation.bytes, it.allocation.is_left_over)).collect();
        left_over.sort_unstable();
        assert_eq!(left_over, [(1, true), (2, false), (4, false)]);
    }
}
