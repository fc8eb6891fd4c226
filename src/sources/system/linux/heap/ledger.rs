//! The sampled blocks that are live, those that are on their way to the sessions, and the stacks of both.

use std::{
    collections::hash_map::Entry,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use foldhash::HashMap;

use super::visibility::Signs;
use crate::model::{
    Frame, Process, Thread, ThreadId,
    allocation::{self, Allocation, AllocationCall},
};

/// Beyond this, a new stack keeps only its innermost frames, and beyond twice this none.
const MAX_CALLS: usize = 1 << 18;
const FRAMES_WHEN_FULL: usize = 3;
/// A process that starts a thread for each request would otherwise keep them all.
const MAX_THREADS: usize = 4096;

/// A program's `malloc`, or one of V8's isolates.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct HeapId(u64);

impl HeapId {
    pub fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

#[derive(Clone)]
pub(super) struct Sampled {
    pub thread: Arc<Thread>,
    pub ns: u64,
    pub allocation: Allocation,
}

#[derive(Default)]
pub(super) struct HeapLedger {
    /// While no session wants them, finished blocks and ended processes are forgotten.
    pub is_wanted: bool,
    pub finished: Vec<Sampled>,
    pub lost_count: u64,
    pub frames: HashMap<u64, Arc<Frame>>,
    pub calls: HashMap<u64, AllocationCall>,
    pub processes: HashMap<u32, SampledProcess>,
    heaps: HashMap<HeapId, LiveBlocks>,
}

pub(super) struct SampledProcess {
    pub process: Arc<Process>,
    pub signs: Signs,
    /// That of its latest program, unless it has gone on to one without our library.
    pub heap: Option<HeapId>,
    /// How much the polls of V8 show that all its threads have allocated.
    pub polled_bytes: u64,
    has_ended: bool,
    /// What it frees after this time was live at its end.
    exit_ns: Option<u64>,
    is_in_last_collection: bool,
    threads: HashMap<u32, Arc<Thread>>,
}

struct LiveBlocks {
    pid: u32,
    by_key: HashMap<u64, Sampled>,
}

impl HeapLedger {
    pub fn begin_program(&mut self, heap: HeapId, pid: u32, name: &str, signs: Signs) {
        let (process, threads) = (Process::new(pid, name), HashMap::default());
        let sampled = SampledProcess {
            process,
            signs,
            heap: Some(heap),
            polled_bytes: 0,
            has_ended: false,
            exit_ns: None,
            is_in_last_collection: false,
            threads,
        };
        self.processes.insert(pid, sampled);
        self.add_heap(heap, pid);
    }

    pub fn add_heap(&mut self, heap: HeapId, pid: u32) {
        self.heaps.insert(heap, LiveBlocks { pid, by_key: HashMap::default() });
    }

    pub fn pid_of(&self, heap: HeapId) -> Option<u32> {
        Some(self.heaps.get(&heap)?.pid)
    }

    /// The innermost frame comes first.
    pub fn stack_id(&mut self, frames: &[Arc<Frame>]) -> u64 {
        let stand_in = |name: &str| Frame::new(name.into(), String::new(), 0, String::new());
        let kept_count = match self.calls.len() / MAX_CALLS {
            0 => frames.len(),
            1 => frames.len().min(FRAMES_WHEN_FULL),
            _ => 0,
        };
        let outermost =
            (kept_count < frames.len() || frames.is_empty()).then(|| stand_in(Frame::TRUNCATED));
        let mut caller = None;
        for frame in outermost.iter().chain(frames[..kept_count].iter().rev()) {
            let call = AllocationCall { caller, frame: allocation::frame_id(frame) };
            if let Entry::Vacant(room) = self.calls.entry(call.id()) {
                room.insert(call);
                self.frames.entry(call.frame).or_insert_with(|| frame.clone());
            }
            caller = Some(call.id());
        }
        caller.unwrap_or_default()
    }

    /// `key` is the block's address, or V8's number for it. One that already has its life is not kept.
    pub fn allocate(&mut self, heap: HeapId, key: u64, tid: u32, ns: u64, allocation: Allocation) {
        let Some(process) = self.pid_of(heap).and_then(|pid| self.processes.get_mut(&pid)) else {
            return;
        };
        if process.threads.len() >= MAX_THREADS {
            process.threads.clear();
        }
        let new_thread = || Thread::of(&process.process, ThreadId::Number(tid), "");
        let thread = process.threads.entry(tid).or_insert_with(new_thread).clone();
        let sampled = Sampled { thread, ns, allocation };
        if allocation.life_ns.is_some() {
            return self.finish(sampled, None);
        }
        let earlier = self.heaps.get_mut(&heap).and_then(|live| live.by_key.insert(key, sampled));
        if let Some(earlier) = earlier {
            self.finish(earlier, Some(ns));
        }
    }

    pub fn free(&mut self, heap: HeapId, key: u64, ns: u64) {
        let Some(live) = self.heaps.get_mut(&heap) else { return };
        let Some(mut sampled) = live.by_key.remove(&key) else { return };
        let process = self.processes.get(&live.pid);
        sampled.allocation.is_left_over |= process.is_some_and(|it| it.is_in_last_collection);
        let exit_ns = process.and_then(|process| process.exit_ns);
        let was_live_at_exit = exit_ns.is_some_and(|exit_ns| (sampled.ns..ns).contains(&exit_ns));
        self.finish(sampled, (!was_live_at_exit).then_some(ns));
    }

    #[cfg(feature = "cli")]
    pub fn note_last_collection(&mut self, pid: u32) {
        self.processes.entry(pid).and_modify(|process| process.is_in_last_collection = true);
    }

    /// Call it before the block is freed.
    #[cfg(feature = "cli")]
    pub fn note_left_over(&mut self, heap: HeapId, key: u64) {
        if let Some(sampled) = self.heaps.get_mut(&heap).and_then(|live| live.by_key.get_mut(&key))
        {
            sampled.allocation.is_left_over = true;
        }
    }

    pub fn note_exit(&mut self, pid: u32, ns: u64) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.exit_ns.get_or_insert(ns);
        }
    }

    /// Its blocks were freed at that time, or else stay live.
    pub fn end_heap(&mut self, heap: HeapId, freed_ns: Option<u64>) {
        let Some(LiveBlocks { pid, by_key }) = self.heaps.remove(&heap) else { return };
        for sampled in by_key.into_values() {
            self.finish(sampled, freed_ns);
        }
        if let Some(process) = self.processes.get_mut(&pid).filter(|it| it.heap == Some(heap)) {
            process.has_ended = true;
            process.heap.take_if(|_| freed_ns.is_some());
            if !self.is_wanted {
                self.processes.remove(&pid);
            }
        }
    }

    pub fn live(&self) -> impl Iterator<Item = &Sampled> {
        self.heaps.values().flat_map(|live| live.by_key.values())
    }

    /// For when the last session has ended.
    pub fn forget_past(&mut self) {
        self.is_wanted = false;
        self.finished = Vec::new();
        self.processes.retain(|_, process| !process.has_ended);
    }

    /// For when frees go unseen for a while.
    pub fn forget_live(&mut self) {
        for live in self.heaps.values_mut() {
            live.by_key = HashMap::default();
        }
    }

    fn finish(&mut self, mut sampled: Sampled, freed_ns: Option<u64>) {
        let life_ns = freed_ns.map(|ns| ns.saturating_sub(sampled.ns));
        sampled.allocation.life_ns = sampled.allocation.life_ns.or(life_ns);
        if self.is_wanted {
            self.finished.push(sampled);
        }
    }
}
