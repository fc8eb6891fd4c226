//! The probe's clock: the cycle counter where it can be trusted, else the system's monotonic clock.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::os;
pub(crate) use crate::os::clock::monotonic_ns;

static USE_CYCLE_COUNTER: AtomicBool = AtomicBool::new(false);

/// Chooses what a tick is. Call it before the first call site is switched on.
pub(crate) fn init() {
    use_cycle_counter(cfg!(target_arch = "x86_64") && os::clock::trusts_cycle_counter());
}

/// Adopts the choice of the process that will read the ticks.
pub(crate) fn use_cycle_counter(on: bool) {
    USE_CYCLE_COUNTER.store(on, Relaxed);
}

pub(crate) fn uses_cycle_counter() -> bool {
    USE_CYCLE_COUNTER.load(Relaxed)
}

/// The time, as cheaply as it can be had. The processor may read it a little early.
#[inline]
pub(crate) fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    if USE_CYCLE_COUNTER.load(Relaxed) {
        // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
        return unsafe { std::arch::x86_64::_rdtsc() };
    }
    monotonic_ns()
}

/// Like [`ticks`], but never earlier than something this thread has learnt from another.
#[inline]
pub(crate) fn ordered_ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE2 is part of x86-64, and a fence touches no memory.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
    ticks()
}

/// One moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClockPair {
    pub ticks: u64,
    pub ns: u64,
}

impl ClockPair {
    /// Takes the tightest of a few readings, since any one of them may be interrupted.
    pub fn now() -> Self {
        let read = || {
            let (before, ns, after) = (ordered_ticks(), monotonic_ns(), ordered_ticks());
            let spread = after.wrapping_sub(before);
            (spread, Self { ticks: before.wrapping_add(spread / 2), ns })
        };
        let tighter = |a: (u64, Self), b: (u64, Self)| if a.0 < b.0 { a } else { b };
        tighter(tighter(read(), read()), read()).1
    }
}

/// One moment on the system's clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClockSnapshot {
    pub monotonic_ns: u64,
    /// Like the monotonic clock, but it runs on while the machine sleeps.
    pub boot_ns: u64,
    pub unix_ns: u64,
}

impl ClockSnapshot {
    pub fn now() -> Self {
        let (monotonic_ns, boot_ns) = (monotonic_ns(), os::clock::boot_ns());
        let unix_ns = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Self { monotonic_ns, boot_ns, unix_ns }
    }
}
