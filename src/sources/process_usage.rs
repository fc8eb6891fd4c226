//! The CPU time and the memory that processes have used.

use procfs::process::Process;

use super::{proc_mount, process_family, process_status};

#[derive(Default)]
pub(crate) struct Usage {
    /// These two include the children that have ended.
    pub user_seconds: f64,
    pub kernel_seconds: f64,
    pub resident_bytes: u64,
    /// The sum of each process's own peak.
    pub peak_resident_bytes: u64,
}

/// The total for these processes and their descendants, if any of them can be seen. A pid of 0
/// stands for none.
pub(crate) fn of_families(pids: impl Iterator<Item = u32>) -> Option<Usage> {
    proc_mount::check().ok()?;
    let seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
    let mut total = None;
    for pid in process_family::with_descendants(pids.filter(|&pid| pid != 0)) {
        let stat = Process::new(pid.cast_signed()).and_then(|process| process.stat());
        let (Ok(stat), Some(status)) = (stat, process_status::read(pid)) else { continue };
        let total: &mut Usage = total.get_or_insert_default();
        total.user_seconds += seconds(stat.utime.saturating_add_signed(stat.cutime));
        total.kernel_seconds += seconds(stat.stime.saturating_add_signed(stat.cstime));
        total.resident_bytes += status.vmrss.unwrap_or(0) * 1024;
        total.peak_resident_bytes += status.vmhwm.unwrap_or(0) * 1024;
    }
    total
}
