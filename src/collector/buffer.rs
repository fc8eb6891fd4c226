//! A session's buffer: one queue of chunks for each producer, under a shared limit.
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
//! - A queue may have a limit of its own, and then neither gives to the others nor takes.

use std::{collections::VecDeque, mem, sync::Arc};

use super::{
    chunk::{Chunk, MAX_CHUNK_WORDS, MAX_EVENT_WORDS},
    event::Event,
    source::Epoch,
};

/// A small buffer has this many chunks, so that an eviction takes only a small part of it.
const MIN_CHUNKS: usize = 32;
const FIRST_CHUNK_WORDS: usize = 64;
const SHARED: usize = 0;

pub(super) struct Buffer {
    limits: Vec<Limit>,
    events: u64,
    queues: Vec<Queue>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Limit {
    pub capacity_bytes: usize,
    pub used_bytes: usize,
    pub full_since: Option<Epoch>,
}

impl Limit {
    #[inline]
    pub fn excess_bytes(&self) -> usize {
        self.used_bytes.saturating_sub(self.capacity_bytes)
    }

    /// Whether `event` would fit if nothing else were there.
    #[inline]
    pub fn could_hold(&self, event: &Event) -> bool {
        Chunk::words_for(event) <= MAX_EVENT_WORDS.min(self.capacity_bytes / size_of::<u64>())
    }
}

#[derive(Default)]
struct Queue {
    sealed: VecDeque<Arc<Chunk>>,
    open: Chunk,
    bytes: usize,
    limit: usize,
}

impl Queue {
    fn seal(&mut self) {
        if self.open.event_count() > 0 {
            self.sealed.push_back(mem::take(&mut self.open).seal());
        }
    }
}

impl Buffer {
    pub fn new(capacity_bytes: usize) -> Self {
        Self {
            limits: vec![Limit { capacity_bytes, ..Limit::default() }],
            events: 0,
            queues: Vec::new(),
        }
    }

    /// Returns the new queue's index.
    pub fn add_queue(&mut self, own_capacity_bytes: Option<usize>) -> usize {
        let limit = own_capacity_bytes.map_or(SHARED, |capacity_bytes| {
            self.limits.push(Limit { capacity_bytes, ..Limit::default() });
            self.limits.len() - 1
        });
        self.queues.push(Queue { limit, ..Queue::default() });
        self.queues.len() - 1
    }

    /// The last queue takes its index.
    pub fn swap_remove_queue(&mut self, queue: usize) {
        self.queues.swap_remove(queue);
    }

    pub fn event_count(&self) -> u64 {
        self.events
    }

    pub fn limits(&self) -> &[Limit] {
        &self.limits
    }

    #[inline]
    pub fn limit_of(&mut self, queue: usize) -> &mut Limit {
        &mut self.limits[self.queues[queue].limit]
    }

    /// Stores an event that the queue's limit [could hold](Limit::could_hold), however full it is.
    #[inline]
    pub fn push(&mut self, queue: usize, event: &Event) {
        let (queue, words) = (&mut self.queues[queue], Chunk::words_for(event));
        let limit = &mut self.limits[queue.limit];
        if !queue.open.has_room(words) {
            queue.seal();
            let share = limit.capacity_bytes / size_of::<u64>() / MIN_CHUNKS;
            // Chunks start small, since many producers write only a few events.
            let size = share.min(MAX_CHUNK_WORDS).min(FIRST_CHUNK_WORDS + queue.bytes);
            queue.open = Chunk::with_capacity(size.max(words));
        }
        let before = queue.open.bytes();
        queue.open.push(event);
        let added = queue.open.bytes() - before;
        queue.bytes += added;
        limit.used_bytes += added;
        self.events += 1;
    }

    pub fn takes_whole_chunk(&self, queue: usize, may_overflow: bool) -> bool {
        const CHUNK_BYTES: usize = MAX_CHUNK_WORDS * size_of::<u64>();
        let limit = &self.limits[self.queues[queue].limit];
        let is_large = limit.capacity_bytes >= MIN_CHUNKS * CHUNK_BYTES;
        limit.full_since.is_none()
            && (limit.used_bytes + 2 * CHUNK_BYTES <= limit.capacity_bytes
                || may_overflow && is_large)
    }

    pub fn push_chunk(&mut self, queue: usize, chunk: Arc<Chunk>) {
        let queue = &mut self.queues[queue];
        queue.seal();
        queue.bytes += chunk.bytes();
        self.limits[queue.limit].used_bytes += chunk.bytes();
        self.events += chunk.event_count();
        queue.sealed.push_back(chunk);
    }

    /// Removes the oldest chunk of the largest queue under the same limit as `crowded`, and says
    /// which queue that was.
    pub fn evict(&mut self, crowded: usize) -> Option<(usize, Arc<Chunk>)> {
        let limit = self.queues[crowded].limit;
        let rivals = self.queues.iter_mut().enumerate().filter(|(_, queue)| queue.limit == limit);
        let (index, queue) = rivals.max_by_key(|(_, queue)| queue.bytes)?;
        if queue.sealed.is_empty() {
            queue.seal();
        }
        let chunk = queue.sealed.pop_front()?;
        queue.bytes -= chunk.bytes();
        self.limits[limit].used_bytes -= chunk.bytes();
        self.events -= chunk.event_count();
        Some((index, chunk))
    }

    /// A copy that shares every chunk with this buffer.
    pub fn share(&mut self) -> Self {
        let queues = self.queues.iter_mut().map(|queue| {
            queue.seal();
            Queue { sealed: queue.sealed.clone(), open: Chunk::default(), ..*queue }
        });
        Self { queues: queues.collect(), limits: self.limits.clone(), events: self.events }
    }

    /// Empties the buffer, and gives each queue's chunks, oldest first.
    pub fn take(&mut self) -> Vec<Vec<Arc<Chunk>>> {
        self.events = 0;
        for limit in &mut self.limits {
            (limit.used_bytes, limit.full_since) = (0, None);
        }
        let take = |queue: &mut Queue| {
            queue.seal();
            queue.bytes = 0;
            mem::take(&mut queue.sealed).into()
        };
        self.queues.iter_mut().map(take).collect()
    }
}
