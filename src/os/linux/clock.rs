use std::{fs, time::Duration};

use rustix::time::{ClockId, clock_gettime};

/// The name that Chromium's traces give to the clock behind [`monotonic_ns`].
pub(crate) const DOMAIN: &str = "LINUX_CLOCK_MONOTONIC";

pub(crate) fn monotonic_ns() -> u64 {
    read_ns(ClockId::Monotonic)
}

/// Like [`monotonic_ns`], but it runs on while the machine sleeps.
pub(crate) fn boot_ns() -> u64 {
    read_ns(ClockId::Boottime)
}

/// How far Node's `process.hrtime` is ahead of [`monotonic_ns`].
pub(crate) fn node_lead_ns() -> u64 {
    0
}

pub(crate) fn thread_cpu_time() -> Duration {
    Duration::from_nanos(read_ns(ClockId::ThreadCPUTime))
}

/// Whether the cycle counter is steady and agrees between cores. The kernel tests that for its own
/// clock, so we follow its verdict.
pub(crate) fn trusts_cycle_counter() -> bool {
    const CLOCK_SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    fs::read_to_string(CLOCK_SOURCE).is_ok_and(|name| name.trim() == "tsc")
}

fn read_ns(clock: ClockId) -> u64 {
    let now = clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
