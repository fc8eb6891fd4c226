use std::{mem, time::Duration};

use libc::clockid_t;

cfg_select! {
    // Its `CLOCK_MONOTONIC` has only microseconds, and is not the clock of Chromium or Python.
    target_vendor = "apple" => {
        pub(crate) const DOMAIN: &str = "MAC_MACH_ABSOLUTE_TIME";
        const AWAKE: clockid_t = libc::CLOCK_UPTIME_RAW;
        const AWAKE_OR_ASLEEP: clockid_t = libc::CLOCK_MONOTONIC_RAW;
    }
    _ => {
        pub(crate) const DOMAIN: &str = "LINUX_CLOCK_MONOTONIC";
        const AWAKE: clockid_t = libc::CLOCK_MONOTONIC;
        const AWAKE_OR_ASLEEP: clockid_t = libc::CLOCK_MONOTONIC;
    }
}

pub(crate) fn monotonic_ns() -> u64 {
    read_ns(AWAKE)
}

pub(crate) fn boot_ns() -> u64 {
    read_ns(AWAKE_OR_ASLEEP)
}

/// On macOS, Node's clock has counted the time that the machine has slept.
pub(crate) fn node_lead_ns() -> u64 {
    boot_ns().saturating_sub(monotonic_ns())
}

pub(crate) fn thread_cpu_time() -> Duration {
    Duration::from_nanos(read_ns(libc::CLOCK_THREAD_CPUTIME_ID))
}

/// The system does not tell whether it is steady.
pub(crate) fn trusts_cycle_counter() -> bool {
    false
}

fn read_ns(clock: clockid_t) -> u64 {
    // SAFETY: The structure has only integers, and the call writes one such.
    let now = unsafe {
        let mut now: libc::timespec = mem::zeroed();
        libc::clock_gettime(clock, &mut now);
        now
    };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
