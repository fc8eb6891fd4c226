#[cfg_attr(linux_back_end, path = "../linux/shared_file.rs")]
#[cfg_attr(not(linux_back_end), path = "../portable/shared_file.rs")]
pub(crate) mod shared_file;

use std::{
    fs::File,
    io,
    ops::Range,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use memmap2::{MmapOptions, MmapRaw};
use rustix::process::{Resource, getrlimit};

/// What a daemon is given in order to map a producer's memory.
pub(crate) type Handle = OwnedFd;

/// It is all zero at first, and a page takes memory only once it is touched.
pub(crate) struct Memory {
    map: MmapRaw,
    /// What a producer hands to each daemon in turn.
    file: Option<File>,
}

impl Memory {
    pub fn private(bytes: usize) -> io::Result<Self> {
        Ok(Self {
            map: MmapOptions::new().len(bytes).no_reserve_swap().map_anon()?.into(),
            file: None,
        })
    }

    pub fn shared(bytes: usize) -> io::Result<Self> {
        // Going over this limit would not fail but kill the program.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < bytes as u64) {
            return Err(io::Error::other(format!("it needs `ulimit -f` to allow {bytes} bytes")));
        }
        let file = shared_file::create(bytes as u64)?;
        Ok(Self { map: MmapOptions::new().len(bytes).map_raw(&file)?, file: Some(file) })
    }

    /// Maps a producer's memory, once it is sure that no page of it can be taken away: touching
    /// one that was would kill the daemon.
    pub fn open_untrusted(handle: Handle, bytes: usize) -> io::Result<Self> {
        let file = File::from(handle);
        if !shared_file::will_keep(&file, bytes as u64)? {
            let reason =
                format!("its segment is not {bytes} bytes of memory sealed against shrinking");
            return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
        }
        Ok(Self { map: MmapOptions::new().len(bytes).map_raw(&file)?, file: None })
    }

    pub fn as_ptr(&self) -> *const u8 {
        self.map.as_ptr()
    }

    pub fn byte_count(&self) -> usize {
        self.map.len()
    }

    /// Call it before these bytes are touched. Only Windows needs that.
    pub fn commit(&self, _: Range<usize>) -> io::Result<()> {
        Ok(())
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.file.as_ref().map(AsFd::as_fd)
    }
}
