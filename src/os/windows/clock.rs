use std::{sync::LazyLock, time::Duration};

use windows_sys::Win32::{
    Foundation::FILETIME,
    System::{
        Performance::{QueryPerformanceCounter, QueryPerformanceFrequency},
        Threading::{GetCurrentThread, GetThreadTimes},
    },
};

pub(crate) const DOMAIN: &str = "WIN_QPC";

static COUNTS_PER_SECOND: LazyLock<u64> = LazyLock::new(|| {
    let mut frequency = 0;
    // SAFETY: It writes one integer.
    unsafe { QueryPerformanceFrequency(&mut frequency) };
    frequency.max(1).cast_unsigned()
});

/// The standard library's `Instant` has this counter too, but does not tell its value.
pub(crate) fn monotonic_ns() -> u64 {
    let mut count = 0;
    // SAFETY: It writes one integer.
    unsafe { QueryPerformanceCounter(&mut count) };
    let (count, frequency) = (count.cast_unsigned(), *COUNTS_PER_SECOND);
    count / frequency * 1_000_000_000 + count % frequency * 1_000_000_000 / frequency
}

/// The counter runs on while the machine sleeps.
pub(crate) fn boot_ns() -> u64 {
    monotonic_ns()
}

pub(crate) fn node_lead_ns() -> u64 {
    0
}

pub(crate) fn thread_cpu_time() -> Duration {
    let [mut created, mut exited, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: It writes four times, and the handle is always valid.
    unsafe {
        GetThreadTimes(GetCurrentThread(), &mut created, &mut exited, &mut kernel, &mut user)
    };
    let ns = |time: FILETIME| {
        (u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)) * 100
    };
    Duration::from_nanos(ns(kernel) + ns(user))
}

/// The system does not tell whether it is steady.
pub(crate) fn trusts_cycle_counter() -> bool {
    false
}
