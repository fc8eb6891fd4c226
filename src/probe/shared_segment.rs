//! A segment in sealed memory, which a producer creates and a daemon maps.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd},
};

use memmap2::MmapOptions;
use rustix::{
    fs::{MemfdFlags, SealFlags},
    process::{Resource, getrlimit},
};

use super::segment::{Layout, Segment};

#[cfg(daemon)]
const TMPFS_MAGIC: u32 = 0x0102_1994;

impl Segment {
    pub fn shared() -> io::Result<Self> {
        let bytes = Layout::DEFAULT.bytes() as u64;
        // Going over this limit would not fail but kill the program.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < bytes) {
            return Err(io::Error::other(format!("it needs `ulimit -f` to allow {bytes} bytes")));
        }
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = File::from(rustix::fs::memfd_create("cdp-trace", flags)?);
        file.set_len(bytes)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok(Self::from_map(MmapOptions::new().map_raw(&file)?, Layout::DEFAULT, Some(file)))
    }

    /// Maps a producer's segment, once it is sure that no page of it can be taken away: touching
    /// one that was would kill the daemon.
    #[cfg(daemon)]
    pub fn open_untrusted(descriptor: std::os::fd::OwnedFd) -> io::Result<Self> {
        let (file, bytes) = (File::from(descriptor), Layout::DEFAULT.bytes());
        let is_sealed =
            rustix::fs::fcntl_get_seals(&file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK));
        let is_memory = rustix::fs::fstatfs(&file)?.f_type == TMPFS_MAGIC as rustix::fs::FsWord;
        if !is_sealed || !is_memory || file.metadata()?.len() != bytes as u64 {
            let reason =
                format!("its segment is not {bytes} bytes of memory sealed against shrinking");
            return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
        }
        Ok(Self::from_map(MmapOptions::new().len(bytes).map_raw(&file)?, Layout::DEFAULT, None))
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().map(AsFd::as_fd)
    }
}
