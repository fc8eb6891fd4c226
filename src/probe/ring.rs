//! A ring of words with one writer and one reader, neither of which ever waits.
//!
//! ```text
//!               tail                  head             tail + capacity
//!   ─────────────┼─────────────────────┼────────────┬──────────┼──►  position
//!      read      │ published, not read │    free    │ set aside│
//! ```
//!
//! - Positions count words from the ring's birth, and are masked to index it.
//! - Only the writer moves `head`, after it has stored a whole record. A reader never sees part
//!   of one, whenever the writer dies.
//! - Only the reader moves `tail`, after it has copied the words out. Until then the writer
//!   leaves them alone: a full ring refuses new records and keeps the old.
//! - The writer may set room aside, for records that it must be able to write later.
//! - Each side keeps its own cursor privately and only publishes it, and all access is atomic,
//!   so garbage from the other side gives wrong words at worst, never undefined behaviour.
#![allow(unsafe_code)]

use std::sync::atomic::{
    AtomicU64,
    Ordering::{self, Acquire, Relaxed, Release},
};

/// An atomic word. It is a trait so that loom can run this very code on its own atomics.
pub(crate) trait Word {
    fn load(&self, order: Ordering) -> u64;
    fn store(&self, value: u64, order: Ordering);
}

impl Word for AtomicU64 {
    #[inline(always)]
    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    #[inline(always)]
    fn store(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }
}

pub(crate) struct Ring<'a, W = AtomicU64> {
    pub head: &'a W,
    pub tail: &'a W,
    /// Its length is a power of two.
    pub words: &'a [W],
}

impl<W: Word> Ring<'_, W> {
    pub fn capacity(&self) -> usize {
        self.words.len()
    }

    /// The position up to which words may be read.
    #[cfg(any(test, feature = "embedded"))]
    pub fn published(&self) -> u64 {
        self.head.load(Acquire)
    }

    /// Replaces `out` with the `len` words at `position`. `len` is at most the capacity.
    #[cfg(any(test, feature = "embedded"))]
    pub fn copy(&self, position: u64, len: usize, out: &mut Vec<u64>) {
        let (wrapped, straight) = self.words.split_at(position as usize & (self.capacity() - 1));
        let straight = &straight[..len.min(straight.len())];
        out.clear();
        for part in [straight, &wrapped[..len - straight.len()]] {
            out.extend(part.iter().map(|word| word.load(Relaxed)));
        }
    }

    #[cfg(any(test, feature = "embedded"))]
    pub fn is_released_to(&self, position: u64) -> bool {
        self.tail.load(Relaxed) == position
    }

    /// Gives the words before `position` back to the writer.
    #[cfg(any(test, feature = "embedded"))]
    pub fn release(&self, position: u64) {
        self.tail.store(position, Release);
    }
}

pub(crate) struct RingWriter<'a, W = AtomicU64> {
    ring: Ring<'a, W>,
    head: u64,
    /// Where the room ends, as of the last look at the tail. It spares most writes that look,
    /// which would fetch a cache line from the reader's core.
    limit: u64,
    set_aside: usize,
}

impl<'a, W: Word> RingWriter<'a, W> {
    /// Carries on where the ring's last writer stopped.
    pub fn new(ring: Ring<'a, W>) -> Self {
        assert!(ring.capacity().is_power_of_two());
        let head = ring.head.load(Relaxed);
        Self { ring, head, limit: head, set_aside: 0 }
    }

    pub fn capacity(&self) -> usize {
        self.ring.capacity()
    }

    /// Where the next record will start.
    #[inline(always)]
    pub fn position(&self) -> u64 {
        self.head
    }

    #[inline(always)]
    pub fn has_room(&mut self, words: usize) -> bool {
        words <= self.known_free() || words <= self.look_at_tail()
    }

    #[inline(always)]
    fn known_free(&self) -> usize {
        self.limit.wrapping_sub(self.head) as usize - self.set_aside
    }

    #[cold]
    fn look_at_tail(&mut self) -> usize {
        // In case a stray write has changed it: the reader would wait for ever, and so might we.
        self.ring.head.store(self.head, Release);
        let unread = self.head.wrapping_sub(self.ring.tail.load(Acquire));
        let free = (self.capacity() as u64).saturating_sub(unread);
        // What was set aside stays ours, even if the tail is garbage.
        self.limit = self.head.wrapping_add(free.max(self.set_aside as u64));
        self.known_free()
    }

    /// Whether there would be room once the reader has caught up.
    pub fn could_hold(&self, words: usize) -> bool {
        words + self.set_aside <= self.capacity()
    }

    /// Keeps room, which [`has_room`](Self::has_room) has found, from other records.
    #[inline(always)]
    pub fn set_aside(&mut self, words: usize) {
        self.set_aside += words;
    }

    /// Makes room that was set aside available to the next [`write`](Self::write).
    #[inline(always)]
    pub fn take_back(&mut self, words: usize) {
        self.set_aside -= words;
    }

    /// Asks for the memory that later records will go to. The reader's core had it last, and waiting for it can
    /// nearly double the cost of a span with arguments.
    #[inline(always)]
    pub fn fetch_ahead(&self) {
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        {
            const DISTANCE_WORDS: usize = 64;
            let index = (self.head as usize).wrapping_add(DISTANCE_WORDS) & (self.capacity() - 1);
            let word = self.ring.words.as_ptr().wrapping_add(index);
            // SAFETY: it is only a hint, which never faults and changes no memory.
            unsafe {
                std::arch::asm!("prefetchw [{}]", in(reg) word, options(nostack, readonly, preserves_flags));
            }
        }
    }

    /// Publishes one record, for which there must be room.
    #[inline(always)]
    pub fn write(&mut self, fill: impl FnOnce(&mut Cursor<'a, W>)) {
        let mut cursor = Cursor { words: self.ring.words, position: self.head };
        fill(&mut cursor);
        self.head = cursor.position;
        self.ring.head.store(self.head, Release);
    }
}

pub(crate) struct Cursor<'a, W> {
    words: &'a [W],
    position: u64,
}

impl<W: Word> Cursor<'_, W> {
    #[inline(always)]
    pub fn put(&mut self, word: u64) {
        let index = self.position as usize & (self.words.len() - 1);
        // SAFETY: the writer has checked that there are words, so the mask is an index.
        unsafe { self.words.get_unchecked(index) }.store(word, Relaxed);
        self.position += 1;
    }
}

#[cfg(test)]
mod tests {
    use loom::{sync::Arc, thread};

    use super::*;

    type LoomWord = loom::sync::atomic::AtomicU64;

    /// A data word that makes loom fail on any access not ordered after the one before it.
    /// Plain atomics would hide a missing release of the tail, as loom never reorders loads.
    enum Checked {
        Cursor(LoomWord),
        Data(loom::cell::Cell<u64>),
    }

    impl Word for Checked {
        fn load(&self, order: Ordering) -> u64 {
            match self {
                Self::Cursor(word) => word.load(order),
                Self::Data(word) => word.get(),
            }
        }

        fn store(&self, value: u64, order: Ordering) {
            match self {
                Self::Cursor(word) => word.store(value, order),
                Self::Data(word) => word.set(value),
            }
        }
    }

    struct Memory([Checked; 2], [Checked; 4]);

    impl Memory {
        fn new() -> Arc<Self> {
            let cursors = [0; 2].map(|zero| Checked::Cursor(LoomWord::new(zero)));
            Arc::new(Self(cursors, [0; 4].map(|zero| Checked::Data(loom::cell::Cell::new(zero)))))
        }

        fn ring(&self) -> Ring<'_, Checked> {
            Ring { head: &self.0[0], tail: &self.0[1], words: &self.1 }
        }

        fn drain_into(&self, read: &mut Vec<u64>) {
            let (ring, tail, mut words) = (self.ring(), read.len() as u64, Vec::new());
            let head = ring.published();
            ring.copy(tail, (head - tail) as usize, &mut words);
            ring.release(head);
            read.extend(words);
        }
    }

    /// Runs `write` against a reader in every interleaving. It returns the words it got in.
    fn check(write: fn(&mut RingWriter<Checked>) -> Vec<u64>) {
        loom::model(move || {
            let memory = Memory::new();
            let writer = thread::spawn({
                let memory = memory.clone();
                move || write(&mut RingWriter::new(memory.ring()))
            });
            let mut read = Vec::new();
            for _ in 0..2 {
                memory.drain_into(&mut read);
            }
            let written = writer.join().unwrap();
            memory.drain_into(&mut read);
            assert_eq!(read, written);
        });
    }

    fn try_write(writer: &mut RingWriter<Checked>, record: &[u64], written: &mut Vec<u64>) {
        if writer.has_room(record.len()) {
            writer.write(|cursor| {
                for &word in record {
                    cursor.put(word);
                }
            });
            written.extend(record);
        }
    }

    /// On real threads and atomics, so that Miri can run it.
    #[test]
    fn a_reader_gets_every_word_of_a_racing_writer() {
        const WORDS: u64 = 600;
        let memory = [const { AtomicU64::new(0) }; 10];
        let ring = || Ring { head: &memory[0], tail: &memory[1], words: &memory[2..] };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut writer = RingWriter::new(ring());
                for first in (0..WORDS).step_by(3) {
                    while !writer.has_room(3) {
                        std::thread::yield_now();
                    }
                    writer.write(|cursor| {
                        for word in first..first + 3 {
                            cursor.put(word);
                        }
                    });
                }
            });
            let (mut tail, mut words) = (0, Vec::new());
            while tail < WORDS {
                let head = ring().published();
                ring().copy(tail, (head - tail) as usize, &mut words);
                ring().release(head);
                assert_eq!(words, (std::mem::replace(&mut tail, head)..head).collect::<Vec<_>>());
                std::thread::yield_now();
            }
        });
    }

    #[test]
    fn room_set_aside_outlasts_a_garbage_tail() {
        let memory = [const { AtomicU64::new(0) }; 6];
        let mut writer =
            RingWriter::new(Ring { head: &memory[0], tail: &memory[1], words: &memory[2..] });
        assert!(writer.has_room(2));
        writer.set_aside(2);
        memory[1].store(1 << 40, Relaxed);
        assert!(!writer.has_room(3));
        writer.take_back(2);
        writer.write(|cursor| {
            for word in [7, 8] {
                cursor.put(word);
            }
        });
        assert_eq!(memory[0].load(Relaxed), 2);
        assert!(!writer.has_room(1));
    }

    #[test]
    fn loom_records_arrive_whole_and_in_order_across_the_wrap() {
        check(|writer| {
            let mut written = Vec::new();
            for record in [&[1, 2, 3][..], &[4, 5], &[6], &[7, 8, 9]] {
                try_write(writer, record, &mut written);
            }
            assert!(written.starts_with(&[1, 2, 3]));
            written
        });
    }

    #[test]
    fn loom_room_set_aside_is_there_however_full_the_ring() {
        check(|writer| {
            let mut written = Vec::new();
            assert!(writer.has_room(2));
            writer.set_aside(2);
            for record in [[1, 2], [3, 4], [5, 6]] {
                try_write(writer, &record, &mut written);
            }
            writer.take_back(2);
            try_write(writer, &[7, 8], &mut written);
            assert!(written.ends_with(&[7, 8]));
            written
        });
    }
}
