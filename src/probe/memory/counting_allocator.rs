//! An allocator that knows how much it has handed out.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::atomic::{AtomicIsize, Ordering::Relaxed},
};

use crate::event::memory_dump::Allocator;

/// Wraps the global allocator, so that memory dumps show the live bytes and allocations of the
/// Rust heap, as `rust_heap`. It costs two atomic additions for each call.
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

#[inline]
fn count_if_granted(block: *mut u8, bytes: isize, objects: isize) -> *mut u8 {
    if !block.is_null() {
        count(bytes, objects);
    }
    block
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
        count_if_granted(unsafe { self.0.alloc(layout) }, layout.size() as isize, 1)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        count_if_granted(unsafe { self.0.alloc_zeroed(layout) }, layout.size() as isize, 1)
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let growth = size as isize - layout.size() as isize;
        // SAFETY: as above.
        count_if_granted(unsafe { self.0.realloc(block, layout, size) }, growth, 0)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize), -1);
        // SAFETY: as above.
        unsafe { self.0.dealloc(block, layout) }
    }
}
