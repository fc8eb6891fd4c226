//! The least that any tracer must do: check a flag, read the cycle counter twice, and store the
//! results in a thread-local ring that nobody reads.
#![allow(unsafe_code)]

use std::{
    cell::Cell,
    hint::black_box,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

/// One round fits a thread's ring, so a stalled collector cannot make spans look cheap.
pub const SPANS: u64 = 20_000;

#[inline(always)]
pub fn repeat(mut body: impl FnMut(u64)) {
    for n in 0..SPANS {
        body(black_box(n));
    }
}

static ON: AtomicBool = AtomicBool::new(false);
static OFF: AtomicBool = AtomicBool::new(false);

/// Sets the flags where the compiler cannot see it.
pub fn init() {
    ON.store(black_box(true), Relaxed);
    OFF.store(black_box(false), Relaxed);
}

pub fn flag_check() {
    repeat(|_| {
        if OFF.load(Relaxed) {
            stamp(1);
        }
    });
}

pub fn floor() {
    repeat(|_| {
        if ON.load(Relaxed) {
            stamp(1);
            stamp(2);
        }
    });
}

#[inline(always)]
fn stamp(kind: u64) {
    const RECORDS: usize = 1 << 16;
    thread_local! {
        static HEAD: Cell<usize> = const { Cell::new(0) };
        static RING: &'static [Cell<[u64; 2]>] = vec![Cell::new([0; 2]); RECORDS].leak();
    }
    let head = HEAD.replace(HEAD.get() + 1);
    RING.with(|ring| ring[head % RECORDS].set([kind, cycles()]));
}

#[cfg(target_arch = "x86_64")]
fn cycles() -> u64 {
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(not(target_arch = "x86_64"))]
fn cycles() -> u64 {
    static START: std::sync::LazyLock<std::time::Instant> =
        std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed().as_nanos() as u64
}
