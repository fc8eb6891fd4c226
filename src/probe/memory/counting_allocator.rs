//! An allocator that knows how much it has handed out.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicIsize, Ordering::Relaxed},
};

use super::{heap_hooks, span_counts};
use crate::{event::memory_dump::Allocator, probe::thread::is_server_thread};

/// Wraps the global allocator, so that cdp-trace can see the Rust heap whichever allocator that is.
///
/// Memory dumps show its live bytes and allocations, as `rust_heap`. Under `--memory`, and in the
/// Memory panel of an embedded server, its allocations are sampled and each span's are counted.
/// Otherwise it costs two atomic additions for each call.
///
/// ```
/// use std::alloc::System;
///
/// #[global_allocator]
/// static ALLOCATOR: cdp_trace::CountingAllocator = cdp_trace::CountingAllocator::new(System);
/// # fn main() {}
/// ```
#[derive(Debug)]
pub struct CountingAllocator<A = System>(A);

impl<A> CountingAllocator<A> {
    /// Counts what `inner` allocates.
    pub const fn new(inner: A) -> Self {
        Self(inner)
    }
}

/// Threads count apart, so that they do not fight for a cache line. One may free what another
/// allocated, so only the sum means anything.
#[repr(align(128))]
struct Shard {
    bytes: AtomicIsize,
    objects: AtomicIsize,
}

const SHARD_BITS: u32 = 6;
static SHARDS: [Shard; 1 << SHARD_BITS] =
    [const { Shard { bytes: AtomicIsize::new(0), objects: AtomicIsize::new(0) } }; _];

#[inline]
fn count(bytes: isize, objects: isize) {
    // The stack's address tells threads apart. Thread-local storage might itself allocate.
    let stack = (&raw const bytes).addr() as u64 >> 20;
    let shard = &SHARDS[(stack.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SHARD_BITS)) as usize];
    shard.bytes.fetch_add(bytes, Relaxed);
    shard.objects.fetch_add(objects, Relaxed);
}

/// `bytes` and `objects` are what the heap grows by if the block is granted.
#[inline(always)]
fn allocating(
    size: usize,
    bytes: isize,
    objects: isize,
    allocate: impl FnOnce() -> *mut u8,
) -> *mut u8 {
    let block = match heap_hooks::get() {
        // The server must never wait for itself to read a sample.
        Some(hooks) if !is_server_thread() => {
            let paused = (hooks.pause)();
            let block = allocate();
            (hooks.resume)(paused, block.cast(), size);
            block
        }
        _ => allocate(),
    };
    if !block.is_null() {
        count(bytes, objects);
        span_counts::add(size);
    }
    block
}

#[inline(always)]
fn freeing(block: *mut u8) {
    if let Some(hooks) = heap_hooks::get() {
        (hooks.freeing)(block.cast());
    }
}

/// `None` unless the program uses a [`CountingAllocator`].
pub(super) fn usage() -> Option<Allocator> {
    let sum = |counter: fn(&Shard) -> &AtomicIsize| {
        let counts = SHARDS.iter().map(|shard| counter(shard).load(Relaxed));
        counts.fold(0, isize::wrapping_add).max(0) as u64
    };
    let (bytes, objects) = (sum(|shard| &shard.bytes), sum(|shard| &shard.objects));
    (objects > 0).then(|| Allocator { name: "rust_heap".into(), bytes, objects: Some(objects) })
}

// SAFETY: every call goes to `A` unchanged, and counting neither allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for CountingAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the ones that `A` needs.
        allocating(layout.size(), layout.size() as isize, 1, || unsafe { self.0.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        allocating(layout.size(), layout.size() as isize, 1, || unsafe {
            self.0.alloc_zeroed(layout)
        })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let growth = size as isize - layout.size() as isize;
        freeing(block);
        // SAFETY: as above.
        allocating(size, growth, 0, || unsafe { self.0.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize), -1);
        freeing(block);
        // SAFETY: as above.
        unsafe { self.0.dealloc(block, layout) }
    }
}
