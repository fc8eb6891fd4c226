//! Lends a segment's rings to threads.
//!
//! A ring that comes back can be lent again at once, read or not, because each writer announces
//! itself in the ring. So short-lived threads need no more rings than run at one time.
//!
//! One spare ring is shared, under a lock. It takes the closes of keyed spans that their thread
//! has no room for, as when a million tasks are cancelled at once: each would otherwise leave a
//! span open for good. It holds as many as the collector keeps open.

use std::sync::{
    Arc, Mutex, PoisonError,
    atomic::{
        AtomicBool, AtomicUsize,
        Ordering::{Acquire, Relaxed, Release},
    },
};

use super::{
    ring::RingWriter,
    segment::{DropCause, Segment},
};
use crate::event::{
    clock,
    record::{self, Kind},
    site::SiteId,
};

pub(crate) struct RingPool {
    segment: Arc<Segment>,
    lent: Box<[AtomicBool]>,
    /// Lets the threads beyond the cap give up without a search at each event.
    lent_count: AtomicUsize,
    lossless: AtomicBool,
    spare_turn: Mutex<()>,
}

impl RingPool {
    pub fn new(segment: Arc<Segment>) -> Self {
        let lent = (0..segment.ring_count()).map(|_| AtomicBool::new(false)).collect();
        Self {
            segment,
            lent,
            lent_count: AtomicUsize::new(0),
            lossless: AtomicBool::new(false),
            spare_turn: Mutex::new(()),
        }
    }

    pub fn segment(&self) -> &Arc<Segment> {
        &self.segment
    }

    pub fn set_lossless(&self, lossless: bool) {
        self.lossless.store(lossless, Relaxed);
    }

    /// Whether a writer should wait for room. It turns false when the collector goes.
    pub fn is_lossless(&self) -> bool {
        self.lossless.load(Relaxed)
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
            if !writer.has_room(room_wanted(writer.capacity()))
                || !self.segment.commit_rings(index + 1)
            {
                lent.store(false, Release);
                return None;
            }
            self.lent_count.fetch_add(1, Relaxed);
            self.segment.mark_ring_used(index);
            Some((index, writer))
        })
    }

    /// Writes a `Close` or an `Unwind` in the spare ring.
    #[cold]
    pub fn close_in_spare(&self, kind: Kind, site: SiteId, key: u64) {
        let _turn = self.spare_turn.lock().unwrap_or_else(PoisonError::into_inner);
        let mut ring = RingWriter::new(self.segment.ring(self.segment.spare_ring()));
        let record =
            [record::header(kind, Some(site), kind.min_words()), clock::ordered_ticks(), key];
        if ring.has_room(record.len()) {
            ring.write(|cursor| {
                for word in record {
                    cursor.put(word);
                }
            });
        } else {
            self.segment.count_drop(site, DropCause::PartOfSpan);
        }
    }

    /// The ring's writer must not be used again.
    pub fn give_back(&self, index: usize) {
        self.lent_count.fetch_sub(1, Relaxed);
        self.lent[index].store(false, Release);
    }
}
