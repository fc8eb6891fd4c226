//! The one piece of memory that a producer shares with its collector.
//!
//! ```text
//! | header | ring cursors | drop counts | names | large rings | small rings |
//! ```
//!
//! It holds no pointers and is valid when all zero, so it can be mapped at any address in any
//! process. Pages take memory only once they are touched. The collector writes nothing in it
//! but the rings' tails.
#![allow(unsafe_code)]

use std::{
    io,
    sync::atomic::{
        AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use memmap2::{MmapOptions, MmapRaw};

use super::ring::Ring;
use crate::event::site::SiteId;

/// Words that keep two values off each other's cache line, and off its prefetched neighbour.
const LINE: usize = 16;

const RINGS_USED: usize = 0;
const NAMES_END: usize = 1;
const TOTAL_DROPS: usize = LINE;
const HEADER_WORDS: usize = 2 * LINE;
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
}

impl Layout {
    pub const DEFAULT: Self =
        Self { rings: 1024, large_rings: 32, large_words: 512 << 10, small_words: 32 << 10 };

    fn drops_at(&self) -> usize {
        HEADER_WORDS + self.rings * 2 * LINE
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
    map: MmapRaw,
    layout: Layout,
}

impl Segment {
    pub fn new(layout: Layout) -> io::Result<Self> {
        let bytes = layout.ring_at(layout.rings) * size_of::<u64>();
        let map = MmapOptions::new().len(bytes).no_reserve_swap().map_anon()?;
        Ok(Self { map: map.into(), layout })
    }

    fn words(&self) -> &[AtomicU64] {
        let len = self.map.len() / size_of::<u64>();
        // SAFETY: the mapping is page-aligned, writable and lives as long as `self`. Any bits
        // are a valid `AtomicU64`, and the memory is never reached in another way.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), len) }
    }

    pub fn ring_count(&self) -> usize {
        self.layout.rings
    }

    pub fn ring(&self, index: usize) -> Ring<'_> {
        let (words, cursors) = (self.words(), HEADER_WORDS + index * 2 * LINE);
        Ring {
            head: &words[cursors],
            tail: &words[cursors + LINE],
            words: &words[self.layout.ring_at(index)..self.layout.ring_at(index + 1)],
        }
    }

    pub fn mark_ring_used(&self, index: usize) {
        self.words()[RINGS_USED].fetch_max(index as u64 + 1, Release);
    }

    /// No ring at or above this index has ever been written.
    pub fn rings_used(&self) -> usize {
        self.words()[RINGS_USED].load(Acquire).min(self.layout.rings as u64) as usize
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
        names[end..].iter().zip(entry).for_each(|(slot, &word)| slot.store(word, Relaxed));
        self.words()[NAMES_END].store((end + entry.len()) as u64, Release);
        true
    }

    /// A copy of the names from word `start` on.
    pub fn names_since(&self, start: usize) -> Vec<u64> {
        let (names, end) = self.names();
        names.get(start..end).unwrap_or_default().iter().map(|word| word.load(Relaxed)).collect()
    }
}
