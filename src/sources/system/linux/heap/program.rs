//! One program that a process runs, from its start or its fork until its exit or its `exec`.

use std::{
    sync::{Arc, mpsc::Sender},
    time::{Duration, Instant},
};

use super::{
    ledger::HeapId,
    ring::{Garbled, HeapRing},
    tracker::{News, TrackedBlock},
    visibility::Signs,
};
use crate::{
    event::{
        clock,
        heap_ring::{MAX_STACK_BYTES, PythonFrame, Record, kind},
    },
    model::allocation::AllocationWitness,
    os,
    sources::system::linux::{
        code::{AddressSpace, CodeAddress, StackWalker},
        proc,
        record::{KernelSample, Mapping},
        stack::{SampledPythonFrame, SampledStack},
    },
};

/// Where a look at the mappings did not make a stack whole, the next waits this long.
const FRUITLESS_LOOK_PAUSE_NS: u64 = 100_000_000;
/// Most programs that are replaced by another are so within this time, and are watched for that more closely.
const YOUTH: Duration = Duration::from_millis(500);
const END_CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct HeapProgram {
    pub pid: u32,
    heap: HeapId,
    ring: HeapRing,
    code: ProgramCode,
    /// The facts that the tracker has been told.
    facts: Option<u32>,
    started: Instant,
    next_end_check: Instant,
}

struct ProgramCode {
    pid: u32,
    space: AddressSpace,
    mappings: Vec<Mapping>,
    /// A stack from before this time is no reason to read the mappings again.
    fresh_until_ns: u64,
    /// It is set until the tracker has been told of the mappings.
    is_new: bool,
}

impl HeapProgram {
    /// Call it while the process waits, so that even the shortest has its mappings read.
    pub fn new(pid: u32, ring: HeapRing, news: &Sender<News>) -> Self {
        let heap = HeapId::next();
        let mut code = ProgramCode {
            pid,
            space: AddressSpace::default(),
            mappings: Vec::new(),
            fresh_until_ns: 0,
            is_new: true,
        };
        code.read_mappings(None);
        let name = os::process::name(pid).unwrap_or_default();
        _ = news.send(News::Began { heap, pid, name, signs: Signs::of_executable(pid) });
        let now = Instant::now();
        Self { pid, heap, ring, code, facts: None, started: now, next_end_check: now }
    }

    /// Returns whether it had anything, or nothing once it is over.
    pub fn read(
        &mut self,
        stacks: &mut StackWalker,
        is_thorough: bool,
        news: &Sender<News>,
    ) -> Option<bool> {
        let now = Instant::now();
        let is_due = is_thorough || now >= self.next_end_check || now < self.started + YOUTH;
        if is_due {
            self.next_end_check = now + END_CHECK_INTERVAL;
        }
        let is_over = is_due && !self.ring.has_writer();
        let (heap, pid, code) = (self.heap, self.pid, &mut self.code);
        // They are sent together, or each would wake the tracker.
        let mut items = Vec::new();
        let outcome = self.ring.read(is_over, |record, bytes| {
            let block = |stack, witness| {
                let Record { tid, ns, address, size, weight, .. } = *record;
                News::Allocated(
                    heap,
                    TrackedBlock { tid, ns, address, size, weight, witness },
                    stack,
                )
            };
            let item = match record.kind {
                kind::NATIVE_BLOCK => {
                    block(code.unwind(record, bytes, stacks), AllocationWitness::Hook)
                }
                kind::COUNTED_BLOCK => {
                    block(code.unwind(record, bytes, stacks), AllocationWitness::CountingAllocator)
                }
                kind::PYTHON_BLOCK => block(python_stack(&bytes), AllocationWitness::Hook),
                kind::FREE => News::Freed { heap, address: record.address, ns: record.ns },
                kind::EXIT => News::Exiting { pid, ns: record.ns },
                _ => return code.read_mappings(None),
            };
            items.push(item);
        });
        _ = items.into_iter().try_for_each(|item| news.send(item).map_err(drop));
        let facts = self.ring.facts();
        if self.facts.replace(facts) != Some(facts) || std::mem::take(&mut self.code.is_new) {
            _ = news.send(News::Signs(pid, Signs::of_running(facts, &self.code.mappings)));
        }
        let lost_count = self.ring.take_dropped_count() + u64::from(outcome.is_err());
        if lost_count > 0 {
            _ = news.send(News::Lost(lost_count));
        }
        match outcome {
            Ok(had_records) if !is_over => return Some(had_records),
            Ok(_) if proc::is_main_thread_alive(pid) => _ = news.send(News::Replaced(heap)),
            Ok(_) | Err(Garbled) => _ = news.send(News::Ended(heap)),
        }
        None
    }
}

impl ProgramCode {
    /// `own_code` is an address of our library's, which tells whether the process still runs this program.
    fn read_mappings(&mut self, own_code: Option<u64>) {
        self.fresh_until_ns = clock::monotonic_ns();
        let mappings = proc::code_mappings(self.pid);
        let has = |address| mappings.iter().any(|it| (it.start..it.end).contains(&address));
        if mappings.is_empty() || !own_code.is_none_or(has) {
            return;
        }
        let place = |mapping: &Mapping| (mapping.start, mapping.end, mapping.inode);
        for mapping in &mappings {
            if self.mappings.binary_search_by_key(&place(mapping), place).is_err() {
                self.is_new |= mapping.inode != 0;
                self.space.add(mapping.clone());
            }
        }
        self.mappings = mappings;
    }

    fn unwind(
        &mut self,
        record: &Record,
        stack: Vec<u8>,
        stacks: &mut StackWalker,
    ) -> SampledStack {
        let [.., program_counter] = record.registers;
        let is_cut = stack.len() == MAX_STACK_BYTES;
        let sample = KernelSample::of_copied_stack(record.registers, stack);
        let mut frames = stacks.unwind(&sample, self.pid, &mut self.space);
        // It may have run into a library that was loaded since the last look.
        let is_truncated =
            |frames: &[CodeAddress]| matches!(frames.last(), Some(CodeAddress::Truncated));
        if is_truncated(&frames) && record.ns > self.fresh_until_ns {
            self.read_mappings(Some(program_counter));
            let earlier_len = frames.len();
            frames = stacks.unwind(&sample, self.pid, &mut self.space);
            if frames.len() == earlier_len {
                // A new library must not stay unknown for long, unless the stack's depth explains it all.
                self.fresh_until_ns += FRUITLESS_LOOK_PAUSE_NS / if is_cut { 1 } else { 10 };
            }
        }
        if let Some(CodeAddress::Code(ours, _)) = frames.first().cloned() {
            frames.retain(
                |frame| !matches!(frame, CodeAddress::Code(binary, _) if Arc::ptr_eq(binary, &ours)),
            );
        }
        SampledStack { native: frames.into(), ..SampledStack::default() }
    }
}

fn python_stack(bytes: &[u8]) -> SampledStack {
    let mut words = bytes.as_chunks().0.iter().map(|word| u32::from_ne_bytes(*word));
    let next_frame = || {
        let PythonFrame { line, current_line, function_len, file_len } = PythonFrame {
            line: words.next()?,
            current_line: words.next()?,
            function_len: words.next()?,
            file_len: words.next()?,
        };
        let [function, file] = [function_len, file_len].map(|len| {
            let points = words.by_ref().take(len as usize);
            points
                .map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect()
        });
        Some(SampledPythonFrame { function, file, line, current_line })
    };
    let mut frames: Vec<_> = std::iter::from_fn(next_frame).collect();
    // Python 3.12 has a shim wherever C has called it. Text that was executed, as by `dataclasses` or a `.pth`
    // file, counts for its caller, unless it is the program itself.
    frames.retain(|frame| frame.file != "<shim>");
    if frames.last().is_some_and(|outermost| outermost.file != "<string>") {
        frames.retain(|frame| frame.file != "<string>" || !frame.function.starts_with(['<', '_']));
    }
    SampledStack { python: Some(frames.into()), ..SampledStack::default() }
}
