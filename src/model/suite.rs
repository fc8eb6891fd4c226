//! The events that stand for a test suite, and that say what each test caused.
//!
//! They are in a made-up process, so each names the real one in its arguments. Nothing else is marked when it is
//! recorded: a span is given its test when the trace is read.

use super::PROCESSES_PID;

pub(crate) const PID: u32 = PROCESSES_PID + 1;
pub(crate) const CATEGORY: &str = "test";

/// The name of a test's span, and the argument that has its full title.
pub(crate) const TEST: &str = "test";
pub(crate) const STATUS_KEY: &str = "status";
pub(crate) const PASSED: &str = "passed";
pub(crate) const SKIPPED: &str = "skipped";
/// An HTTP request that a test makes itself. It lasts until its answer begins.
pub(crate) const REQUEST: &str = "test.request";

/// Two arguments of those: the process, and its threads with spaces between them. Without threads it is all of it.
pub(crate) const PID_KEY: &str = "testPid";
pub(crate) const THREADS_KEY: &str = "testThreads";

/// An instant of the category `__metadata`. It has a process's pid, the pids of its parent and that one's
/// ancestors with spaces between them, the thread that started it, and whether it is a browser's.
pub(crate) const LAUNCH: &str = "process_launched";
pub(crate) const LAUNCHED_KEY: &str = "pid";
pub(crate) const ANCESTORS_KEY: &str = "launchers";
pub(crate) const STARTER_THREAD_KEY: &str = "launcherThread";
pub(crate) const BROWSER_KEY: &str = "browser";

pub(crate) fn join_ids(ids: &[u32]) -> String {
    ids.iter().map(u32::to_string).collect::<Vec<_>>().join(" ")
}

pub(crate) fn split_ids(text: &str) -> Vec<u32> {
    text.split(' ').filter_map(|id| id.parse().ok()).collect()
}
