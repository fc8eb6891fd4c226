//! The pages of a large chunk.
//!
//! The allocator would keep a freed buffer, in the arena of a thread that has since exited, and fault in its pages one
//! at a time. A mapping comes all at once and goes back for certain. A circular buffer or a stream frees a chunk for each
//! that it fills, so a few freed mappings are kept for the next chunks.

use std::{io, ops::Deref};

use memmap2::{MmapMut, MmapOptions};
use parking_lot::Mutex;

/// What a full chunk takes.
pub(super) const FULL_BYTES: usize = 64 << 10;
/// Lengths are rounded up to this, so that a chunk which is nearly full can use a spare mapping.
const PAGE_BYTES: usize = 4 << 10;
const MAX_SPARE_MAPPINGS: usize = 8;

/// Each has `FULL_BYTES`.
static SPARE_MAPPINGS: Mutex<Vec<MmapMut>> = Mutex::new(Vec::new());

#[derive(Debug)]
pub(super) struct ChunkPages {
    /// It is taken only when this is dropped.
    mapping: Option<MmapMut>,
    bytes: usize,
}

impl ChunkPages {
    pub fn copy_of(words: &[u64]) -> io::Result<Self> {
        let bytes = size_of_val(words);
        let mapped_bytes = bytes.next_multiple_of(PAGE_BYTES);
        let spare = if mapped_bytes == FULL_BYTES { SPARE_MAPPINGS.lock().pop() } else { None };
        let mut mapping = match spare {
            Some(mapping) => mapping,
            None => MmapOptions::new().len(mapped_bytes).populate().map_anon()?,
        };
        mapping[..bytes].copy_from_slice(bytemuck::cast_slice(words));
        Ok(Self { mapping: Some(mapping), bytes })
    }
}

impl Deref for ChunkPages {
    type Target = [u64];

    #[inline]
    fn deref(&self) -> &[u64] {
        self.mapping.as_ref().map_or(&[], |mapping| bytemuck::cast_slice(&mapping[..self.bytes]))
    }
}

impl Drop for ChunkPages {
    fn drop(&mut self) {
        let mut spare = SPARE_MAPPINGS.lock();
        if spare.len() < MAX_SPARE_MAPPINGS {
            spare.extend(self.mapping.take_if(|mapping| mapping.len() == FULL_BYTES));
        }
    }
}
