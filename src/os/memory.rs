//! What the system and the C library say about a process's memory. All sizes are in bytes.

#[cfg_attr(linux_back_end, path = "linux/memory.rs")]
#[cfg_attr(not(linux_back_end), path = "portable/memory.rs")]
mod system;

use serde::{Deserialize, Serialize};

pub(crate) use self::system::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub resident: u64,
    pub peak_resident: u64,
    pub anonymous_resident: u64,
    pub swapped: u64,
}

impl Totals {
    /// What the process alone is to blame for, as Chromium defines it.
    pub fn private_footprint(&self) -> u64 {
        self.anonymous_resident.saturating_add(self.swapped)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Region {
    pub start: u64,
    pub size: u64,
    /// Chromium's bits: read 4, write 2, execute 1, shared 128.
    pub protection: u32,
    pub file: String,
    pub proportional: u64,
    pub private_clean: u64,
    pub private_dirty: u64,
    pub shared_clean: u64,
    pub shared_dirty: u64,
    pub swapped: u64,
}
