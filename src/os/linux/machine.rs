use std::{
    fs::{self, File},
    io,
    path::Path,
};

use memmap2::{Advice, MmapMut, RemapOptions};
use rustix::{
    fs::{FallocateFlags, fallocate},
    process::{Resource, getrlimit},
};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// The least of the machine's memory, the limits of our cgroups, and our own resource limits.
pub(crate) fn usable_bytes() -> Option<u64> {
    let own_limits = [Resource::Data, Resource::As].map(|resource| getrlimit(resource).current);
    let machine = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::everything()),
    );
    let machine = machine.map(|machine| machine.total_memory()).ok().filter(|&bytes| bytes > 0);
    own_limits.into_iter().chain([machine, cgroup_limit_bytes()]).flatten().min()
}

/// A group's limit also holds for the groups below it. A container sees its own group as the root.
fn cgroup_limit_bytes() -> Option<u64> {
    let mut limits = Vec::new();
    for group in procfs::process::Process::myself().ok()?.cgroups().ok()? {
        let (mount, file) = match group.hierarchy {
            0 => ("/sys/fs/cgroup", "memory.max"),
            _ if group.controllers.iter().any(|name| name == "memory") => {
                ("/sys/fs/cgroup/memory", "memory.limit_in_bytes")
            }
            _ => continue,
        };
        for folder in Path::new(group.pathname.trim_start_matches('/')).ancestors() {
            let text = fs::read_to_string(Path::new(mount).join(folder).join(file));
            limits.extend(text.ok().and_then(|text| text.trim().parse::<u64>().ok()));
        }
    }
    limits.into_iter().min()
}

pub(crate) fn prefer_huge_pages(pages: &MmapMut) {
    _ = pages.advise(Advice::HugePage);
}

/// Makes a file so long, with real room on the disk. It returns false if there is no quick way to.
pub(crate) fn allocate(file: &File, bytes: u64) -> io::Result<bool> {
    match fallocate(file, FallocateFlags::empty(), 0, bytes) {
        Err(rustix::io::Errno::OPNOTSUPP) => Ok(false),
        outcome => Ok(outcome.map(|()| true)?),
    }
}

/// Makes a mapping larger without faulting its pages in again. It returns false if there is no way to.
///
/// # Safety
///
/// If the pages are a file's, that must be so long already.
pub(crate) unsafe fn remap(pages: &mut MmapMut, bytes: usize) -> io::Result<bool> {
    // SAFETY: The pages do not pass the end of a file.
    unsafe { pages.remap(bytes, RemapOptions::new().may_move(true)) }.map(|()| true)
}
