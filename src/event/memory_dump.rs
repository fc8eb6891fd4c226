//! One process's memory at one moment. All sizes are in bytes.

use serde::{Deserialize, Serialize};

pub(crate) use crate::os::memory::{Region, Totals};

/// A session gets dumps only if it records this category.
pub(crate) const MEMORY_INFRA: &str = "disabled-by-default-memory-infra";

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) enum DumpLevel {
    /// The process's totals.
    Background,
    /// Also its allocators.
    Light,
    /// Also its memory map.
    Detailed,
}

impl DumpLevel {
    pub const NAMES: [(&str, Self); 3] =
        [("background", Self::Background), ("light", Self::Light), ("detailed", Self::Detailed)];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DumpRequest {
    pub id: u64,
    pub level: DumpLevel,
    /// Release what can be released first.
    pub deterministic: bool,
    pub is_periodic: bool,
}

#[cfg(feature = "embedded")]
impl DumpRequest {
    pub fn periodic(level: DumpLevel) -> Self {
        Self { is_periodic: true, ..Self::explicit(level, false) }
    }

    pub fn explicit(level: DumpLevel, deterministic: bool) -> Self {
        use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: LAST_ID.fetch_add(1, Relaxed) + 1, level, deterministic, is_periodic: false }
    }
}

/// It is dropped without a call if the dump cannot be taken.
pub(crate) type DumpReply = Box<dyn FnOnce(MemoryDump) + Send>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MemoryDump {
    pub request: DumpRequest,
    pub pid: u32,
    pub totals: Option<Totals>,
    pub allocators: Vec<Allocator>,
    pub regions: Vec<Region>,
    /// Why a part is missing.
    pub problems: Vec<String>,
}

impl MemoryDump {
    /// Each has an id that no other process's has, as viewers need.
    pub fn allocators_with_ids(&self) -> impl Iterator<Item = (&Allocator, u64)> {
        self.allocators.iter().zip((u64::from(self.pid) << 32) + 1..)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Allocator {
    pub name: String,
    pub bytes: u64,
    pub objects: Option<u64>,
}
