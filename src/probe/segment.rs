//! The one piece of memory that a producer shares with its collector.
//!
//! ```text
//! | header | ring cursors and labels | drop counts | names | large rings | small rings | spare ring |
//! ```
//!
//! It holds no pointers and is valid when all zero, so it can be mapped at any address in any
//! process. Pages take memory only once they are touched. The collector writes nothing in it
//! but the rings' tails.
#![allow(unsafe_code)]

use std::{
    io,
    sync::atomic::{
        AtomicU64, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use super::{
    ring::Ring,
    thread_label::{LABEL_WORDS, ThreadLabel},
};
use crate::{
    event::site::SiteId,
    os::shared_memory::{Handle, Memory},
};

/// Words that keep two values off each other's cache line, and off its prefetched neighbour.
const LINE: usize = 16;

const RINGS_USED: usize = 0;
const NAMES_END: usize = 1;
const EXIT_STATUS: usize = 2;
/// In place of an exit status that the process was not told.
const UNKNOWN_STATUS: u64 = 256;
const TOTAL_DROPS: usize = LINE;
const HEADER_WORDS: usize = 2 * LINE;
/// For each ring: the head, the tail, and the label on two lines.
const RING_HEADER_WORDS: usize = 4 * LINE;
const DROP_WORDS: usize = SiteId::MAX * DropCause::ALL.len();
const NAME_WORDS: usize = 4 << 20;

/// Why the probe could not write a record.
#[derive(Clone, Copy, Debug)]
pub(crate) enum DropCause {
    RingFull,
    NoRing,
    /// The record belonged to a span that was written: an argument, an entry or an async end.
    PartOfSpan,
}

impl DropCause {
    pub const ALL: [Self; 3] = [Self::RingFull, Self::NoRing, Self::PartOfSpan];
}

/// How many rings there are, and their sizes, which are powers of two.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub rings: usize,
    /// The first rings are larger: most programs have a few busy threads, and some have very
    /// many quiet ones.
    pub large_rings: usize,
    pub large_words: usize,
    pub small_words: usize,
    /// One more ring, after the others and never lent: see [`RingPool`](super::ring_pool::RingPool).
    pub spare_words: usize,
}

impl Layout {
    pub const DEFAULT: Self = Self {
        rings: 1024,
        large_rings: 32,
        large_words: 512 << 10,
        small_words: 32 << 10,
        spare_words: 4 << 20,
    };

    pub fn bytes(&self) -> usize {
        (self.ring_at(self.rings) + self.spare_words) * size_of::<u64>()
    }

    fn drops_at(&self) -> usize {
        HEADER_WORDS + (self.rings + 1) * RING_HEADER_WORDS
    }

    fn names_at(&self) -> usize {
        (self.drops_at() + DROP_WORDS).next_multiple_of(LINE)
    }

    fn ring_at(&self, index: usize) -> usize {
        let large = index.min(self.large_rings);
        self.names_at() + NAME_WORDS + large * self.large_words + (index - large) * self.small_words
    }
}

pub(crate) struct Segment {
    memory: Memory,
    layout: Layout,
    /// The words of so many rings may be touched.
    committed_rings: AtomicUsize,
}

impl Segment {
    /// A segment for a collector in this process.
    pub fn private(layout: Layout) -> io::Result<Self> {
        Self::new(Memory::private(layout.bytes())?, layout)
    }

    /// A segment that a producer can hand to a daemon.
    pub fn shared() -> io::Result<Self> {
        Self::new(Memory::shared(Layout::DEFAULT.bytes())?, Layout::DEFAULT)
    }

    /// The segment that a producer has handed over.
    pub fn open_untrusted(handle: Handle) -> io::Result<Self> {
        Self::new(Memory::open_untrusted(handle, Layout::DEFAULT.bytes())?, Layout::DEFAULT)
    }

    fn new(memory: Memory, layout: Layout) -> io::Result<Self> {
        memory.commit(0..layout.ring_at(0) * size_of::<u64>())?;
        memory.commit(layout.ring_at(layout.rings) * size_of::<u64>()..layout.bytes())?;
        Ok(Self { memory, layout, committed_rings: AtomicUsize::new(0) })
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Returns whether the words of so many rings may be touched. Only a Windows that is out of memory refuses.
    pub fn commit_rings(&self, count: usize) -> bool {
        let committed = self.committed_rings.load(Acquire);
        if committed < count {
            let [start, end] =
                [committed, count].map(|index| self.layout.ring_at(index) * size_of::<u64>());
            if self.memory.commit(start..end).is_err() {
                return false;
            }
            self.committed_rings.fetch_max(count, Release);
        }
        true
    }

    fn words(&self) -> &[AtomicU64] {
        let len = self.memory.byte_count() / size_of::<u64>();
        // SAFETY: the mapping is page-aligned, writable and lives as long as `self`. Any bits
        // are a valid `AtomicU64`, whoever writes them, and we reach the memory in no other way.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), len) }
    }

    pub fn ring_count(&self) -> usize {
        self.layout.rings
    }

    pub fn spare_ring(&self) -> usize {
        self.layout.rings
    }

    pub fn ring(&self, index: usize) -> Ring<'_> {
        let (words, cursors) = (self.words(), HEADER_WORDS + index * RING_HEADER_WORDS);
        let is_spare = index == self.spare_ring();
        let end = if is_spare { words.len() } else { self.layout.ring_at(index + 1) };
        Ring {
            head: &words[cursors],
            tail: &words[cursors + LINE],
            words: &words[self.layout.ring_at(index)..end],
        }
    }

    pub fn label(&self, index: usize) -> ThreadLabel<'_> {
        ThreadLabel(
            &self.words()[HEADER_WORDS + index * RING_HEADER_WORDS + 2 * LINE..][..LABEL_WORDS],
        )
    }

    pub fn mark_ring_used(&self, index: usize) {
        self.words()[RINGS_USED].fetch_max(index as u64 + 1, Release);
    }

    /// No ring at or above this index has ever been written.
    pub fn rings_used(&self) -> usize {
        let count = self.words()[RINGS_USED].load(Acquire).min(self.layout.rings as u64) as usize;
        // A producer has committed them already, unless it lies.
        if self.commit_rings(count) { count } else { self.committed_rings.load(Acquire) }
    }

    pub fn mark_exit(&self, status: Option<u8>) {
        self.words()[EXIT_STATUS].store(1 + status.map_or(UNKNOWN_STATUS, u64::from), Release);
    }

    /// Whether the process has called `exit`.
    pub fn has_exited(&self) -> bool {
        self.words()[EXIT_STATUS].load(Acquire) != 0
    }

    /// It is `None` unless the process has called `exit`, and knew its status.
    pub fn exit_status(&self) -> Option<u8> {
        self.words()[EXIT_STATUS].load(Acquire).checked_sub(1)?.try_into().ok()
    }

    #[cold]
    pub fn count_drop(&self, site: SiteId, cause: DropCause) {
        self.drop_counter(site, cause).fetch_add(1, Relaxed);
        self.words()[TOTAL_DROPS].fetch_add(1, Release);
    }

    /// While this stands still, no call site's count needs reading.
    pub fn total_drops(&self) -> u64 {
        self.words()[TOTAL_DROPS].load(Acquire)
    }

    pub fn drops(&self, site: SiteId, cause: DropCause) -> u64 {
        self.drop_counter(site, cause).load(Relaxed)
    }

    fn drop_counter(&self, site: SiteId, cause: DropCause) -> &AtomicU64 {
        &self.words()[self.layout.drops_at() + site.index() * DropCause::ALL.len() + cause as usize]
    }

    fn names(&self) -> (&[AtomicU64], usize) {
        let end = self.words()[NAMES_END].load(Acquire).min(NAME_WORDS as u64);
        (&self.words()[self.layout.names_at()..][..NAME_WORDS], end as usize)
    }

    /// Appends to the names unless that would leave fewer than `spare` words free. Callers take
    /// turns.
    pub fn append_names(&self, entry: &[u64], spare: usize) -> bool {
        let (names, end) = self.names();
        if entry.len() + spare > names.len() - end {
            return false;
        }
        for (slot, &word) in names[end..].iter().zip(entry) {
            slot.store(word, Relaxed);
        }
        self.words()[NAMES_END].store((end + entry.len()) as u64, Release);
        true
    }

    /// How many words of names there are.
    pub fn names_len(&self) -> usize {
        self.names().1
    }

    /// A copy of the names from word `start` on.
    pub fn names_since(&self, start: usize) -> Vec<u64> {
        let (names, end) = self.names();
        names.get(start..end).unwrap_or_default().iter().map(|word| word.load(Relaxed)).collect()
    }
}
