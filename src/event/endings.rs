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
