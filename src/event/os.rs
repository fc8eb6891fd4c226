//! Everything that the probe asks of the operating system, and what stands in for it elsewhere.

/// `CLOCK_MONOTONIC` in nanoseconds.
#[cfg(unix)]
pub(crate) fn monotonic_ns() -> u64 {
    read_clock(rustix::time::ClockId::Monotonic)
}

#[cfg(unix)]
fn read_clock(clock: rustix::time::ClockId) -> u64 {
    let now = rustix::time::clock_gettime(clock);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// Nanoseconds from one second before the first call, because viewers ignore a time of zero.
#[cfg(not(unix))]
pub(crate) fn monotonic_ns() -> u64 {
    use std::{sync::LazyLock, time::Instant};
    static FIRST_CALL: LazyLock<Instant> = LazyLock::new(Instant::now);
    1_000_000_000 + FIRST_CALL.elapsed().as_nanos() as u64
}

/// The name that Chromium's traces give to the clock behind [`monotonic_ns`].
pub(crate) const CLOCK_DOMAIN: &str =
    if cfg!(target_os = "linux") { "LINUX_CLOCK_MONOTONIC" } else { "MONOTONIC" };

#[cfg(target_os = "linux")]
pub(crate) fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_nonzero().get().unsigned_abs()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn thread_id() -> u32 {
    use std::sync::atomic::{AtomicU32, Ordering};
    static NEXT: AtomicU32 = AtomicU32::new(1);
    thread_local!(static ID: u32 = NEXT.fetch_add(1, Ordering::Relaxed));
    ID.with(|id| *id)
}

/// Whether the cycle counter is steady and agrees between cores. Linux tests that for its own
/// clock, so we follow its verdict; other systems do not tell.
pub(crate) fn trusts_cycle_counter() -> bool {
    const CLOCK_SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    cfg!(target_os = "linux")
        && std::fs::read_to_string(CLOCK_SOURCE).is_ok_and(|name| name.trim() == "tsc")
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
        let monotonic_ns = monotonic_ns();
        #[cfg(target_os = "linux")]
        let boot_ns = read_clock(rustix::time::ClockId::Boottime);
        #[cfg(not(target_os = "linux"))]
        let boot_ns = monotonic_ns;
        let unix_ns = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Self { monotonic_ns, boot_ns, unix_ns }
    }
}

pub(crate) fn executable_name() -> String {
    let path = std::env::current_exe().unwrap_or_default();
    path.file_stem().map_or("program".into(), |stem| stem.to_string_lossy().into_owned())
}

/// Makes a write past `ulimit -f` fail, where it would otherwise kill the process. It holds for
/// the calling thread and those that it starts, so the program's own threads are left as they are.
#[allow(unsafe_code)]
pub(crate) fn block_file_size_signal() {
    // SAFETY: the set is plain data, and is initialised before it is read.
    #[cfg(unix)]
    unsafe {
        let mut signals = std::mem::zeroed();
        libc::sigemptyset(&mut signals);
        libc::sigaddset(&mut signals, libc::SIGXFSZ);
        libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
    }
}
