//! Who is writing a ring.
//!
//! Writers announce themselves in the ring. The label beside it is for a reader that has missed
//! that: a daemon that started later, or one that had to skip garbage.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const NAME_WORDS: usize = 16;
/// One for the tid and the name's length, then the name.
pub(super) const LABEL_WORDS: usize = 1 + NAME_WORDS;

/// Stored in place, so that the thread-local that holds it needs no destructor.
pub(crate) struct ThreadName {
    words: [u64; NAME_WORDS],
    len: usize,
}

impl ThreadName {
    pub fn new(name: &str) -> Self {
        let (mut words, len) = ([0; NAME_WORDS], name.floor_char_boundary(NAME_WORDS * 8));
        bytemuck::cast_slice_mut(&mut words)[..len].copy_from_slice(&name.as_bytes()[..len]);
        Self { words, len }
    }

    pub fn as_str(&self) -> &str {
        let bytes = bytemuck::cast_slice(&self.words).get(..self.len);
        str::from_utf8(bytes.unwrap_or_default()).unwrap_or_default()
    }
}

pub(crate) struct ThreadLabel<'a>(pub(super) &'a [AtomicU64]);

impl ThreadLabel<'_> {
    pub fn write(&self, tid: u32, name: &ThreadName) {
        let words = [(name.len as u64) << 32 | u64::from(tid)].into_iter().chain(name.words);
        for (slot, word) in self.0.iter().zip(words) {
            slot.store(word, Relaxed);
        }
    }

    /// It may be torn, but only if a fresh announcement is on its way through the ring.
    #[cfg(any(test, feature = "embedded"))]
    pub fn read(&self) -> (u32, ThreadName) {
        let first = self.0[0].load(Relaxed);
        let words = std::array::from_fn(|at| self.0[1 + at].load(Relaxed));
        (first as u32, ThreadName { words, len: (first >> 32) as usize })
    }
}
