//! A sealed memfd.

use std::{fs::File, io};

use rustix::fs::{self, FsWord, MemfdFlags, SealFlags};

const TMPFS_MAGIC: u32 = 0x0102_1994;

pub(crate) fn create(bytes: u64) -> io::Result<File> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = File::from(fs::memfd_create("cdp-trace", flags)?);
    file.set_len(bytes)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// Whether it has so many bytes, and always will.
pub(super) fn will_keep(file: &File, bytes: u64) -> io::Result<bool> {
    let is_sealed = fs::fcntl_get_seals(file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK));
    let is_memory = fs::fstatfs(file)?.f_type == TMPFS_MAGIC as FsWord;
    Ok(is_sealed && is_memory && file.metadata()?.len() == bytes)
}
