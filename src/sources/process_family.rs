//! A process's ancestors and descendants.

use crate::os::process::{self, Usage, is_witness, parent, parents};

/// Where pids are used again, a list that was read piece by piece may have a circle.
const MAX_ANCESTORS: usize = 4096;

/// These processes and all their descendants, each once.
///
/// We are left out as a descendant, since a server is often started by what it traces.
pub(crate) fn with_descendants(pids: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut family: Vec<_> = pids.into_iter().collect();
    family.sort_unstable();
    family.dedup();
    let mut others = parents();
    others.retain(|(pid, _)| {
        *pid != std::process::id() && !is_witness(*pid) && family.binary_search(pid).is_err()
    });
    let mut next = 0;
    while let Some(&pid) = family.get(next) {
        family.extend(
            others.extract_if(.., |&mut (_, parent)| parent == pid).map(|(child, _)| child),
        );
        next += 1;
    }
    family
}

/// The first is its parent. The last is 0, unless one of them ends meanwhile.
pub(crate) fn ancestors(pid: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(parent(pid), |&pid| parent(pid)).take(MAX_ANCESTORS)
}

/// Whether it descends from this process.
pub(crate) fn is_descendant(pid: u32) -> bool {
    ancestors(pid).any(|ancestor| ancestor == std::process::id())
}

/// The sum for these processes and their descendants, if any of them can be seen. A pid of 0 stands for none.
pub(crate) fn usage(pids: impl Iterator<Item = u32>) -> Option<Usage> {
    process::check_visible().ok()?;
    let family = with_descendants(pids.filter(|&pid| pid != 0));
    family.into_iter().filter_map(process::usage).reduce(|total, usage| Usage {
        user_time: total.user_time + usage.user_time,
        kernel_time: total.kernel_time + usage.kernel_time,
        resident_bytes: total.resident_bytes + usage.resident_bytes,
        peak_resident_bytes: total.peak_resident_bytes + usage.peak_resident_bytes,
    })
}

/// One of a command's processes, which may have ended.
pub(crate) struct SeenProcess {
    pub pid: u32,
    pub name: String,
    /// From the first look at its program to the last.
    pub watched_ns: u64,
}
