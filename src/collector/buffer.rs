//! A session's buffer: one queue of chunks for each producer, under a shared allotment.
//!
//! ```text
//!              evicted first                    being filled
//! producer 0   [sealed] [sealed] [sealed] ...   [open    ]
//! producer 1   [sealed]                         [open]
//! ```
//!
//! - Memory is taken a chunk at a time, as events arrive.
//! - Every event is whole and stands alone, so whatever survives eviction can be read.
//! - A sealed chunk never changes, so a copy of the buffer shares it.
//! - Eviction takes from the producer that holds most: a flood does not erase its neighbours.
//! - A queue may have an allotment of its own, and then neither gives to the others nor takes.

use std::{collections::VecDeque, mem, sync::Arc};

use crate::model::{Chunk, MAX_CHUNK_WORDS, MAX_EVENT_WORDS, StoredEvent};

/// A small buffer has this many chunks, so that an eviction takes only a small part of it.
const MIN_CHUNKS: usize = 32;
const FIRST_CHUNK_WORDS: usize = 64;
const MIN_SHRUNK_BYTES: usize = 1 << 20;
const SHARED: usize = 0;

/// Counts the times that a buffer has filled up. A source notes it when a span begins, so that
/// a buffer which keeps the oldest events still takes the spans that enclose them.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(crate) struct Epoch(u64);

impl Epoch {
    pub(super) fn advance(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

pub(super) struct Buffer {
    allotments: Vec<Allotment>,
    events: u64,
    queues: Vec<ProducerQueue>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Allotment {
    pub capacity_bytes: usize,
    pub used_bytes: usize,
    pub full_since: Option<Epoch>,
}

impl Allotment {
    #[inline]
    pub fn excess_bytes(&self) -> usize {
        self.used_bytes.saturating_sub(self.capacity_bytes)
    }

    /// Whether `event` would fit if nothing else were there.
    #[inline]
    pub fn could_hold(&self, event: &StoredEvent) -> bool {
        Chunk::words_for(event) <= MAX_EVENT_WORDS.min(self.capacity_bytes / size_of::<u64>())
    }
}

#[derive(Default)]
struct ProducerQueue {
    sealed: VecDeque<Arc<Chunk>>,
    open: Chunk,
    bytes: usize,
    allotment: usize,
}

impl ProducerQueue {
    fn seal(&mut self) {
        if self.open.event_count() > 0 {
            self.sealed.push_back(mem::take(&mut self.open).seal());
        }
    }
}

impl Buffer {
    pub fn new(capacity_bytes: usize) -> Self {
        Self {
            allotments: vec![Allotment { capacity_bytes, ..Allotment::default() }],
            events: 0,
            queues: Vec::new(),
        }
    }

    /// Returns the new queue's index.
    pub fn add_queue(&mut self, own_capacity_bytes: Option<usize>) -> usize {
        let allotment = own_capacity_bytes.map_or(SHARED, |capacity_bytes| {
            self.allotments.push(Allotment { capacity_bytes, ..Allotment::default() });
            self.allotments.len() - 1
        });
        self.queues.push(ProducerQueue { allotment, ..ProducerQueue::default() });
        self.queues.len() - 1
    }

    /// Returns its chunks. The last queue takes its index.
    pub fn swap_remove_queue(&mut self, queue: usize) -> VecDeque<Arc<Chunk>> {
        let mut queue = self.queues.swap_remove(queue);
        queue.seal();
        self.allotments[queue.allotment].used_bytes -= queue.bytes;
        self.events -= queue.sealed.iter().map(|chunk| chunk.event_count()).sum::<u64>();
        if queue.allotment != SHARED {
            self.swap_remove_allotment(queue.allotment);
        }
        queue.sealed
    }

    fn swap_remove_allotment(&mut self, index: usize) {
        self.allotments.swap_remove(index);
        let moved = self.allotments.len();
        if let Some(owner) = self.queues.iter_mut().find(|queue| queue.allotment == moved) {
            owner.allotment = index;
        }
    }

    /// Makes what it holds all that it has room for. Returns whether that is less than before.
    pub fn shrink_to_fit(&mut self) -> bool {
        let mut has_shrunk = false;
        for allotment in &mut self.allotments {
            let capacity_bytes =
                allotment.capacity_bytes.min(allotment.used_bytes.max(MIN_SHRUNK_BYTES));
            has_shrunk |=
                mem::replace(&mut allotment.capacity_bytes, capacity_bytes) > capacity_bytes;
        }
        has_shrunk
    }

    /// By how much its fullest allotment is over.
    pub fn excess_bytes(&self) -> usize {
        self.allotments.iter().map(Allotment::excess_bytes).max().unwrap_or(0)
    }

    /// Events that begin from this epoch on are refused, until the buffer is emptied.
    pub fn mark_full(&mut self, epoch: Epoch) {
        for allotment in &mut self.allotments {
            allotment.full_since.get_or_insert(epoch);
        }
    }

    pub fn event_count(&self) -> u64 {
        self.events
    }

    pub fn allotments(&self) -> &[Allotment] {
        &self.allotments
    }

    #[inline]
    pub fn allotment_of(&mut self, queue: usize) -> &mut Allotment {
        &mut self.allotments[self.queues[queue].allotment]
    }

    /// Stores an event that the queue's allotment [could hold](Allotment::could_hold), however full it is.
    #[inline]
    pub fn push(&mut self, queue: usize, event: &StoredEvent) {
        let (queue, words) = (&mut self.queues[queue], Chunk::words_for(event));
        let allotment = &mut self.allotments[queue.allotment];
        if !queue.open.has_room(words) {
            queue.seal();
            let share = allotment.capacity_bytes / size_of::<u64>() / MIN_CHUNKS;
            // Chunks start small, since many producers write only a few events.
            let size = share.min(MAX_CHUNK_WORDS).min(FIRST_CHUNK_WORDS + queue.bytes);
            queue.open = Chunk::with_capacity(size.max(words));
        }
        let before = queue.open.bytes();
        queue.open.push(event);
        let added = queue.open.bytes() - before;
        queue.bytes += added;
        allotment.used_bytes += added;
        self.events += 1;
    }

    pub fn takes_whole_chunk(&self, queue: usize, may_overflow: bool) -> bool {
        const CHUNK_BYTES: usize = MAX_CHUNK_WORDS * size_of::<u64>();
        let allotment = &self.allotments[self.queues[queue].allotment];
        let is_large = allotment.capacity_bytes >= MIN_CHUNKS * CHUNK_BYTES;
        allotment.full_since.is_none()
            && (allotment.used_bytes + 2 * CHUNK_BYTES <= allotment.capacity_bytes
                || may_overflow && is_large)
    }

    pub fn push_chunk(&mut self, queue: usize, chunk: Arc<Chunk>) {
        let queue = &mut self.queues[queue];
        queue.seal();
        queue.bytes += chunk.bytes();
        self.allotments[queue.allotment].used_bytes += chunk.bytes();
        self.events += chunk.event_count();
        queue.sealed.push_back(chunk);
    }

    /// Removes the oldest chunk of the largest queue under the same allotment as `crowded`, and says
    /// which queue that was.
    pub fn evict(&mut self, crowded: usize) -> Option<(usize, Arc<Chunk>)> {
        let allotment = self.queues[crowded].allotment;
        let rivals =
            self.queues.iter_mut().enumerate().filter(|(_, queue)| queue.allotment == allotment);
        let (index, queue) = rivals.max_by_key(|(_, queue)| queue.bytes)?;
        if queue.sealed.is_empty() {
            queue.seal();
        }
        let chunk = queue.sealed.pop_front()?;
        queue.bytes -= chunk.bytes();
        self.allotments[allotment].used_bytes -= chunk.bytes();
        self.events -= chunk.event_count();
        Some((index, chunk))
    }

    /// A copy that shares every chunk with this buffer.
    pub fn share(&mut self) -> Self {
        let queues = self.queues.iter_mut().map(|queue| {
            queue.seal();
            ProducerQueue { sealed: queue.sealed.clone(), open: Chunk::default(), ..*queue }
        });
        Self { queues: queues.collect(), allotments: self.allotments.clone(), events: self.events }
    }

    /// Empties the buffer, and gives each queue's chunks, oldest first.
    pub fn take(&mut self) -> Vec<Vec<Arc<Chunk>>> {
        self.events = 0;
        for allotment in &mut self.allotments {
            (allotment.used_bytes, allotment.full_since) = (0, None);
        }
        let take = |queue: &mut ProducerQueue| {
            queue.seal();
            queue.bytes = 0;
            mem::take(&mut queue.sealed).into()
        };
        self.queues.iter_mut().map(take).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allotment_goes_with_its_queue_and_the_others_keep_theirs() {
        let mut buffer = Buffer::new(1000);
        for own_capacity_bytes in [Some(100), None, Some(300)] {
            buffer.add_queue(own_capacity_bytes);
        }
        buffer.swap_remove_queue(0);
        assert_eq!([0, 1].map(|queue| buffer.allotment_of(queue).capacity_bytes), [300, 1000]);
        assert_eq!(buffer.allotments().len(), 2);
    }
}
