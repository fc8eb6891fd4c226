//! The thread that names the stacks of sampled blocks, and keeps the ledger.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::mpsc::{Receiver, Sender},
};

use foldhash::{HashMap, quality::FixedState};
use parking_lot::Mutex;

#[cfg(feature = "cli")]
use super::v8;
use super::{
    ledger::{HeapId, HeapLedger},
    visibility::Signs,
};
use crate::{
    event::clock,
    model::{
        Frame,
        allocation::{Allocation, AllocationWitness},
    },
    sources::system::linux::{
        code::CodeAddress,
        names::{JitMap, Namer},
        stack::SampledStack,
    },
};

const MAX_REMEMBERED_STACKS: usize = 1 << 20;
/// A stack ends with the function that called this module.
const COUNTING_ALLOCATOR: &str = "cdp_trace::probe::memory::counting_allocator::";
/// These are V8's collector, its compiler, and its answers to our polls. What they allocate is no doing of the
/// function that they interrupted.
const V8_HOUSEKEEPING: [&str; 7] = [
    "v8::internal::MemoryAllocator::",
    "v8::internal::Heap::CollectGarbage",
    "v8::internal::Compiler::",
    "v8_inspector::",
    "v8_crdtp::",
    "node::inspector::",
    "SamplingHeapProfiler",
];

pub(super) struct TrackedBlock {
    pub tid: u32,
    pub ns: u64,
    pub address: u64,
    pub size: u64,
    pub weight: u64,
    pub witness: AllocationWitness,
}

pub(super) enum News {
    Began {
        heap: HeapId,
        pid: u32,
        name: String,
        signs: Signs,
    },
    Signs(u32, Signs),
    Allocated(HeapId, TrackedBlock, SampledStack),
    Freed {
        heap: HeapId,
        address: u64,
        ns: u64,
    },
    Exiting {
        pid: u32,
        ns: u64,
    },
    Ended(HeapId),
    /// Its process has gone on to another program.
    Replaced(HeapId),
    Lost(u64),
    /// They are only to be dropped.
    CaughtUp(#[expect(dead_code)] Vec<Sender<()>>),
    /// Without a poll, V8 has refused to give one.
    #[cfg(feature = "cli")]
    V8 {
        heap: HeapId,
        pid: u32,
        poll: Option<Box<v8::Poll>>,
    },
    #[cfg(feature = "cli")]
    V8Gone(HeapId),
}

struct Tracker<'a> {
    ledger: &'a Mutex<HeapLedger>,
    namer: Namer,
    /// By a hash of the stack as it came. One of V8's housekeeping has no id.
    stack_ids: HashMap<u64, Option<u64>>,
    jit_maps: HashMap<HeapId, JitMap>,
    #[cfg(feature = "cli")]
    isolates: HashMap<HeapId, v8::Isolate>,
}

pub(super) fn run(news: &Receiver<News>, ledger: &Mutex<HeapLedger>) {
    let mut tracker = Tracker {
        ledger,
        namer: Namer::new(false),
        stack_ids: HashMap::default(),
        jit_maps: HashMap::default(),
        #[cfg(feature = "cli")]
        isolates: HashMap::default(),
    };
    for item in news {
        tracker.take(item);
    }
}

impl Tracker<'_> {
    fn take(&mut self, news: News) {
        let ledger = self.ledger;
        match news {
            News::Began { heap, pid, name, signs } => {
                ledger.lock().begin_program(heap, pid, &name, signs)
            }
            News::Signs(pid, signs) => {
                ledger.lock().processes.entry(pid).and_modify(|process| process.signs.add(signs));
            }
            News::Allocated(
                heap,
                TrackedBlock { tid, ns, address, size, weight, witness },
                stack,
            ) => {
                if let Some(stack) = self.stack_id(heap, &stack) {
                    let allocation = Allocation::live(weight, size, stack, witness);
                    ledger.lock().allocate(heap, address, tid, ns, allocation);
                }
            }
            News::Freed { heap, address, ns } => ledger.lock().free(heap, address, ns),
            News::Exiting { pid, ns } => ledger.lock().note_exit(pid, ns),
            News::Ended(heap) | News::Replaced(heap) => {
                self.jit_maps.remove(&heap);
                let freed_ns = matches!(news, News::Replaced(_)).then(clock::monotonic_ns);
                ledger.lock().end_heap(heap, freed_ns);
            }
            News::Lost(count) => {
                let lost_count = &mut ledger.lock().lost_count;
                *lost_count = lost_count.saturating_add(count);
            }
            News::CaughtUp(_) => {}
            #[cfg(feature = "cli")]
            News::V8 { heap, pid, poll } => {
                let isolate = self
                    .isolates
                    .entry(heap)
                    .or_insert_with(|| v8::Isolate::new(heap, pid, ledger));
                isolate.update(poll.map(|poll| *poll), &mut self.namer, ledger);
            }
            #[cfg(feature = "cli")]
            News::V8Gone(heap) => {
                if let Some(isolate) = self.isolates.remove(&heap) {
                    isolate.end(ledger);
                }
            }
        }
    }

    fn stack_id(&mut self, heap: HeapId, stack: &SampledStack) -> Option<u64> {
        let key = hash(heap, stack);
        if let Some(&id) = self.stack_ids.get(&key) {
            return id;
        }
        let mut jit_map = None;
        if stack.jit_addresses().next().is_some() {
            let pid = self.ledger.lock().pid_of(heap)?;
            let map = self.jit_maps.entry(heap).or_insert_with(|| JitMap::new(pid));
            map.refresh();
            jit_map = Some(&*map);
        }
        let is_housekeeping =
            |frame: &Frame| V8_HOUSEKEEPING.iter().any(|name| frame.function.contains(name));
        let frames = self.namer.frames_unless(stack, jit_map, is_housekeeping);
        let id = frames.map(|frames| {
            let ours = frames.iter().rposition(|frame| frame.function.contains(COUNTING_ALLOCATOR));
            self.ledger.lock().stack_id(&frames[ours.map_or(0, |depth| depth + 1)..])
        });
        if self.stack_ids.len() >= MAX_REMEMBERED_STACKS {
            self.stack_ids.clear();
        }
        self.stack_ids.insert(key, id);
        id
    }
}

/// A file's addresses mean the same in every program, unless it has been built again. A JIT's do not.
fn hash(heap: HeapId, stack: &SampledStack) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    for address in stack.native.iter() {
        match address {
            CodeAddress::Code(binary, address) => (binary.identity(), address).hash(&mut hasher),
            CodeAddress::Anonymous(address) => (heap, address).hash(&mut hasher),
            CodeAddress::Kernel | CodeAddress::Truncated => hasher.write_u8(0),
        }
    }
    for frame in stack.python.iter().flat_map(|frames| frames.iter()) {
        (&frame.function, &frame.file, frame.line, frame.current_line).hash(&mut hasher);
    }
    hasher.finish()
}
