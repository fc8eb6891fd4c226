//! Lends a segment's rings to threads.
//!
//! A ring that comes back can be lent again at once, read or not, because each writer announces
//! itself in the ring. So short-lived threads need no more rings than run at one time.

use std::sync::{
    Arc,
    atomic::{
        AtomicBool, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use super::{ring::RingWriter, segment::Segment};

pub(crate) struct RingPool {
    segment: Arc<Segment>,
    lent: Box<[AtomicBool]>,
    /// Lets the threads beyond the cap give up without a search at each event.
    lent_count: AtomicUsize,
}

impl RingPool {
    pub fn new(segment: Arc<Segment>) -> Self {
        let lent = (0..segment.ring_count()).map(|_| AtomicBool::new(false)).collect();
        Self { segment, lent, lent_count: AtomicUsize::new(0) }
    }

    pub fn segment(&self) -> &Arc<Segment> {
        &self.segment
    }

    /// Lends the first ring that is mostly empty, or else any with room for `min_words`.
    pub fn borrow(&self, min_words: usize) -> Option<(usize, RingWriter<'_>)> {
        if self.lent_count.load(Relaxed) >= self.lent.len() {
            return None;
        }
        self.find(|capacity| min_words.max(capacity / 4 * 3)).or_else(|| self.find(|_| min_words))
    }

    fn find(&self, room_wanted: impl Fn(usize) -> usize) -> Option<(usize, RingWriter<'_>)> {
        self.lent.iter().enumerate().find_map(|(index, lent)| {
            if lent.load(Relaxed) || lent.swap(true, Acquire) {
                return None;
            }
            let mut writer = RingWriter::new(self.segment.ring(index));
            if !writer.has_room(room_wanted(writer.capacity())) {
                lent.store(false, Release);
                return None;
            }
            self.lent_count.fetch_add(1, Relaxed);
            self.segment.mark_ring_used(index);
            Some((index, writer))
        })
    }

    /// The ring's writer must not be used again.
    pub fn give_back(&self, index: usize) {
        self.lent_count.fetch_sub(1, Relaxed);
        self.lent[index].store(false, Release);
    }
}
