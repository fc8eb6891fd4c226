//! The instants that tell of a panic, and of a process's end. Their category is `__metadata`.

/// The probe writes it on the thread that panics.
pub(crate) const PANIC: &str = "panic";
pub(crate) const MESSAGE: &str = "message";
pub(crate) const LOCATION: &str = "location";

/// The collector adds it on the main thread.
pub(crate) const PROCESS_ENDED: &str = "process_ended";
pub(crate) const CRASHED: &str = "crashed";
pub(crate) const EXIT_STATUS: &str = "exit_status";
pub(crate) const SIGNAL: &str = "signal";

/// What Rust exits with when the main thread panics.
pub(crate) const PANIC_STATUS: u8 = 101;
/// A shell adds this to the number of the signal that killed a command.
pub(crate) const SIGNAL_STATUS_BASE: u8 = 128;

/// SIGHUP, SIGINT and SIGTERM ask a process to stop, so dying of one is no crash. A trace has Linux's
/// numbers, whichever system reads it.
pub(crate) fn was_stopped(signal: Option<u8>, exit_status: Option<u8>) -> bool {
    // A shell, a JVM and many handlers pass the signal on as an exit status.
    let passed_on = exit_status.and_then(|status| status.checked_sub(SIGNAL_STATUS_BASE));
    matches!(signal.or(passed_on), Some(1 | 2 | 15))
}
