//! The addresses of the sampled blocks that are still live.
//!
//! Every `free` asks, so the first answer comes from a byte that counts the blocks of a few places, and is
//! nearly always zero. Only otherwise is a bucket searched. If a bucket is full, that count sticks at its highest
//! value, and from then on every such `free` is reported. The reader ignores those that it does not know.

use core::{
    ffi::c_void,
    sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed},
};

const HASH_BITS: u32 = 18;
const BUCKET_SLOTS: usize = 8;
const STUCK: u8 = u8::MAX;

#[repr(align(64))]
struct CountsByHash([AtomicU8; 1 << HASH_BITS]);

static COUNTS: CountsByHash = CountsByHash([const { AtomicU8::new(0) }; _]);
static BUCKETS: [[AtomicUsize; BUCKET_SLOTS]; (1 << HASH_BITS) / BUCKET_SLOTS] =
    [const { [const { AtomicUsize::new(0) }; _] }; _];

#[inline(always)]
fn hash(number: usize) -> usize {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - HASH_BITS)
}

/// The counts of one page of the heap share a line of the cache, so a `free` seldom waits for memory.
#[inline(always)]
fn count_of(block: *mut c_void) -> &'static AtomicU8 {
    &COUNTS.0[hash(block.addr() / 4096) ^ (block.addr() / 64 % 64)]
}

#[inline(always)]
pub fn may_have(block: *mut c_void) -> bool {
    count_of(block).load(Relaxed) != 0
}

pub fn add(block: *mut c_void) {
    if replace(block, 0, block.addr()) {
        change_count(block, 1);
    } else {
        count_of(block).store(STUCK, Relaxed);
    }
}

/// Returns whether the block may have been sampled.
pub fn remove(block: *mut c_void) -> bool {
    if block.is_null() {
        return false;
    }
    let was_there = replace(block, block.addr(), 0);
    if was_there {
        change_count(block, -1);
    }
    was_there || count_of(block).load(Relaxed) == STUCK
}

fn replace(block: *mut c_void, old: usize, new: usize) -> bool {
    let mut slots =
        BUCKETS[hash(block.addr()) / BUCKET_SLOTS].iter().filter(|slot| slot.load(Relaxed) == old);
    slots.any(|slot| slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok())
}

fn change_count(block: *mut c_void, change: i8) {
    let changed = |count: u8| (count != STUCK).then(|| count.wrapping_add_signed(change));
    _ = count_of(block).fetch_update(Relaxed, Relaxed, changed);
}
