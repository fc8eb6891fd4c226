//! Chooses the blocks to sample.
//!
//! A thread counts down the bytes that it allocates. The block at which a count runs out is sampled, and stands
//! for all the bytes of that count, so the samples add up to what was allocated. Counts vary at random, or they
//! could keep step with a loop. A block of two intervals or more is always sampled, and stands for itself.
//!
//! The interval follows the program. Each sample lengthens it a little and time shortens it, so a program that
//! allocates little is seen almost exactly, and one that allocates much gives some 3,000 samples a second.

use core::{
    ffi::c_void,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use crate::{
    c,
    heap_ring::{Record, kind},
    native_stack, python, ring, sampled_blocks,
    thread::ThreadLocals,
};

const MIN_INTERVAL_BYTES: u64 = 2 << 10;
const MAX_INTERVAL_BYTES: u64 = 16 << 20;
/// Each sample adds one part in so many to the interval, which is also kept in such parts of a byte.
const PARTS: u64 = 2048;
const HALF_LIFE_NS: u64 = 500_000_000;
/// No run of allocations between a pause and its end comes near this.
const PAUSED: u64 = u64::MAX;

/// Threads race for these, and a lost update does no harm.
static INTERVAL_PARTS: AtomicU64 = AtomicU64::new(MIN_INTERVAL_BYTES * PARTS);
static LAST_SAMPLE_NS: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
pub fn allocating(size: usize, kind: u32, allocate: impl FnOnce() -> *mut c_void) -> *mut c_void {
    #[cold]
    #[inline(never)]
    fn and_sample(size: usize, kind: u32, allocate: impl FnOnce() -> *mut c_void) -> *mut c_void {
        let block = allocate();
        sample(block, size as u64, kind);
        block
    }
    let countdown = &ThreadLocals::current().countdown;
    match countdown.get().checked_sub(size as u64) {
        Some(rest) => {
            countdown.set(rest);
            allocate()
        }
        None => and_sample(size, kind, allocate),
    }
}

/// Call it before the block is freed, or its address could be reported as another thread's first.
#[inline(always)]
pub fn freeing(block: *mut c_void) {
    #[cold]
    #[inline(never)]
    extern "C" fn report(block: *mut c_void) {
        if sampled_blocks::remove(block) {
            python::note_exit_if_finalizing();
            ring::write_note(kind::FREE, block);
        }
    }
    if sampled_blocks::may_have(block) {
        report(block);
    }
}

/// For an allocator that may itself call `malloc`, and whose blocks must not count twice.
#[inline(always)]
pub fn pause() -> u64 {
    ThreadLocals::current().countdown.replace(PAUSED)
}

#[inline(always)]
pub fn resume(paused: u64, block: *mut c_void, size: usize, kind: u32) {
    ThreadLocals::current().countdown.set(paused);
    allocating(size, kind, || block);
}

/// Whether `action` allocates through this library.
pub fn notices(action: impl FnOnce()) -> bool {
    let paused = pause();
    action();
    ThreadLocals::current().countdown.replace(paused) != PAUSED
}

#[cold]
#[inline(never)]
fn sample(block: *mut c_void, size: u64, kind: u32) {
    let thread = ThreadLocals::current();
    // Before there is a ring, a sanitizer may be starting, and its versions of the C library's functions would crash.
    if block.is_null() || thread.is_busy.get() || !ring::is_mapped() {
        return;
    }
    let _errno = c::KeptErrno::now();
    thread.while_busy(|| {
        let ns = c::now_ns();
        let weight = weigh(thread, size, ns);
        if weight == 0 || !ring::can_see_blocks() {
            return;
        }
        sampled_blocks::add(block);
        let record = Record { kind, ns, address: block as u64, size, weight, ..Record::default() };
        if !python::write_if_running(record) {
            native_stack::write(record);
        }
    });
}

/// Gives the bytes that the block stands for, and begins the next count.
fn weigh(thread: &ThreadLocals, size: u64, ns: u64) -> u64 {
    let interval = next_interval(ns);
    if thread.gap.get() == 0 {
        // A new thread comes in anywhere in a count, or its first blocks would never be sampled.
        thread.random.set(ns ^ core::ptr::from_ref(thread) as u64);
        thread.interval.set(interval);
        thread.gap.set(interval);
        thread.countdown.set(random_below(thread, interval));
    }
    if size >= 2 * thread.interval.get() {
        return size;
    }
    let (mut countdown, mut weight) = (thread.countdown.get(), 0);
    while countdown < size {
        let gap = interval - interval / 4 + random_below(thread, interval / 2);
        weight += thread.gap.replace(gap);
        thread.interval.set(interval);
        countdown += gap;
    }
    thread.countdown.set(countdown - size);
    weight
}

fn next_interval(ns: u64) -> u64 {
    let elapsed_ns = ns.saturating_sub(LAST_SAMPLE_NS.swap(ns, Relaxed));
    let mut parts = INTERVAL_PARTS.load(Relaxed) >> (elapsed_ns / HALF_LIFE_NS).min(63);
    // Within one half-life a straight line is near enough.
    parts -= (u128::from(parts / 2) * u128::from(elapsed_ns % HALF_LIFE_NS)
        / u128::from(HALF_LIFE_NS)) as u64;
    parts = (parts + parts / PARTS).clamp(MIN_INTERVAL_BYTES * PARTS, MAX_INTERVAL_BYTES * PARTS);
    INTERVAL_PARTS.store(parts, Relaxed);
    parts / PARTS
}

/// By SplitMix64.
fn random_below(thread: &ThreadLocals, limit: u64) -> u64 {
    let mut bits = thread.random.get().wrapping_add(0x9e37_79b9_7f4a_7c15);
    thread.random.set(bits);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((u128::from(bits ^ bits >> 31) * u128::from(limit)) >> 64) as u64
}
