use std::{fs::File, io};

use memmap2::MmapMut;
use sysinfo::System;

pub(crate) fn usable_bytes() -> Option<u64> {
    let mut machine = System::new().ok()?;
    machine.refresh_memory();
    Some(machine.total_memory()).filter(|&bytes| bytes > 0)
}

pub(crate) fn prefer_huge_pages(_: &MmapMut) {}

pub(crate) fn allocate(_: &File, _: u64) -> io::Result<bool> {
    Ok(false)
}

/// # Safety
///
/// It is safe here, and unsafe on Linux.
pub(crate) unsafe fn remap(_: &mut MmapMut, _: usize) -> io::Result<bool> {
    Ok(false)
}
