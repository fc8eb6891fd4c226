//! An object of `shm_open`, which has a name only for a moment.

use std::{fs::File, io, os::unix::fs::MetadataExt, process};

use rustix::{fs::Mode, shm};

use crate::os::clock;

pub(crate) fn create(bytes: u64) -> io::Result<File> {
    // macOS allows 31 bytes.
    let name = format!("/cdp-{:x}-{:x}", process::id(), clock::monotonic_ns());
    let flags = shm::OFlags::CREATE | shm::OFlags::EXCL | shm::OFlags::RDWR;
    let file = File::from(shm::open(&name, flags, Mode::RUSR | Mode::WUSR)?);
    shm::unlink(&name)?;
    file.set_len(bytes)?;
    Ok(file)
}

/// macOS lets the size be set only once, and rounds it up to a page. An ordinary file would have a link.
pub(super) fn will_keep(file: &File, bytes: u64) -> io::Result<bool> {
    let metadata = file.metadata()?;
    Ok(metadata.len() >= bytes && metadata.nlink() == 0)
}
