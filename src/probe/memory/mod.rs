//! Memory dumps of this process, and the counting of its allocations.

mod counting_allocator;
pub(crate) mod heap_hooks;
mod provider;
pub(super) mod span_counts;

use std::{
    sync::{
        Mutex, MutexGuard, PoisonError,
        mpsc::{self, SyncSender},
    },
    thread,
};

pub use self::{
    counting_allocator::CountingAllocator,
    provider::{MemoryProvider, MemoryRegistration, register_memory_provider},
};
use super::thread::mark_as_server_thread;
use crate::{
    event::memory_dump::{Allocator, DumpLevel, DumpReply, DumpRequest, MemoryDump},
    os,
};

/// Enough for every session to wait its turn. More means that a provider is stuck.
const MAX_WAITING: usize = 32;

type DumpQueue = Option<SyncSender<(DumpRequest, DumpReply)>>;

fn queue() -> MutexGuard<'static, DumpQueue> {
    static QUEUE: Mutex<DumpQueue> = Mutex::new(None);
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// This module's locks, to hold across a fork.
pub(super) struct DumpLocks {
    queue: MutexGuard<'static, DumpQueue>,
    _providers: MutexGuard<'static, provider::Providers>,
}

impl DumpLocks {
    pub fn take() -> Self {
        Self { queue: queue(), _providers: provider::providers() }
    }

    /// A forked child lacks the thread.
    pub fn forget_worker(&mut self) {
        std::mem::forget(self.queue.take());
    }
}

/// Takes a dump on a thread kept for the purpose, because providers are the program's own code
/// and may take any time.
pub(crate) fn request_dump(request: DumpRequest, reply: DumpReply) {
    let mut queue = queue();
    if queue.is_none() {
        let (sender, requests) = mpsc::sync_channel::<(DumpRequest, DumpReply)>(MAX_WAITING);
        let worker = thread::Builder::new().name("cdp-trace-dump".into()).spawn(move || {
            mark_as_server_thread();
            for (request, reply) in requests {
                reply(dump(request));
            }
        });
        *queue = worker.is_ok().then_some(sender);
    }
    if let Some(queue) = &*queue {
        _ = queue.try_send((request, reply));
    }
}

fn dump(request: DumpRequest) -> MemoryDump {
    let (mut allocators, mut problems) = (Vec::new(), Vec::new());
    if request.deterministic {
        provider::release_all(&mut problems);
        os::memory::trim_heap();
    }
    if request.level >= DumpLevel::Light {
        let malloc = os::memory::malloc_bytes().map(|bytes| Allocator {
            name: "malloc".into(),
            bytes,
            objects: None,
        });
        allocators.extend(counting_allocator::usage().into_iter().chain(malloc));
        provider::measure_all(&mut allocators, &mut problems);
    }
    let mut dump = ask_system("self", std::process::id(), request);
    dump.allocators = allocators;
    dump.problems.splice(..0, problems);
    dump
}

/// What the system tells of another process, which is all but its allocators.
pub(crate) fn dump_from_outside(pid: u32, request: DumpRequest) -> MemoryDump {
    ask_system(&pid.to_string(), pid, request)
}

fn ask_system(process: &str, pid: u32, request: DumpRequest) -> MemoryDump {
    let (mut regions, mut problems) = (Vec::new(), Vec::new());
    let mut report = |part, error| problems.push(format!("Memory dumps lack {part}: {error}"));
    let totals =
        os::memory::totals(process).map_err(|error| report("the process's totals", error)).ok();
    if request.level >= DumpLevel::Detailed {
        let found = os::memory::regions(process).map_err(|error| report("the memory map", error));
        regions = found.unwrap_or_default();
    }
    MemoryDump { request, pid, totals, allocators: Vec::new(), regions, problems }
}
