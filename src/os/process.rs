//! Facts about other processes. A function gives nothing if its process has gone, or is not ours to inspect.

#[cfg_attr(linux_back_end, path = "linux/process.rs")]
#[cfg_attr(not(linux_back_end), path = "portable/process.rs")]
mod system;

use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

pub(crate) use self::system::*;

/// A process that has not ended.
pub(crate) struct Running {
    /// As the kernel has it, which may be cut short.
    pub short_name: String,
    pub cpu_time: Duration,
    /// It is a copy of its parent, and has started no program.
    pub is_fork: bool,
    /// It has begun to exit, and has given up its memory.
    pub is_dying: bool,
}

/// What a process has used.
pub(crate) struct Usage {
    /// On Linux these two include the children that have ended. Elsewhere the first has all the time.
    pub user_time: Duration,
    pub kernel_time: Duration,
    pub resident_bytes: u64,
    /// Only Linux tells of more than the present.
    pub peak_resident_bytes: u64,
}

/// The pid of the child that witnesses signals for us, or zero.
static WITNESS: AtomicU32 = AtomicU32::new(0);

pub(in crate::os) fn set_witness(pid: Option<u32>) {
    WITNESS.store(pid.unwrap_or(0), Relaxed);
}

/// That child is nobody's descendant.
pub(crate) fn is_witness(pid: u32) -> bool {
    pid == WITNESS.load(Relaxed)
}
