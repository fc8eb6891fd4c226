//! A session's buffer: one queue of chunks for each producer, under one limit.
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

use std::{collections::VecDeque, mem, sync::Arc};

use super::{
    chunk::{Chunk, MAX_CHUNK_WORDS, MAX_EVENT_WORDS},
    event::Event,
};

/// A small buffer has this many chunks, so that an eviction takes only a small part of it.
const MIN_CHUNKS: usize = 32;

pub(super) struct Buffer {
    capacity_bytes: usize,
    used_bytes: usize,
    events: u64,
    queues: Vec<Queue>,
}

#[derive(Default)]
struct Queue {
    sealed: VecDeque<Arc<Chunk>>,
    open: Chunk,
    bytes: usize,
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
        Self { capacity_bytes, used_bytes: 0, events: 0, queues: Vec::new() }
    }

    /// Returns the new queue's index.
    pub fn add_queue(&mut self) -> usize {
        self.queues.push(Queue::default());
        self.queues.len() - 1
    }

    pub fn event_count(&self) -> u64 {
        self.events
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    #[inline]
    pub fn is_over_capacity(&self) -> bool {
        self.used_bytes > self.capacity_bytes
    }

    /// Whether `event` would fit if the buffer were empty.
    #[inline]
    pub fn could_hold(&self, event: &Event) -> bool {
        Chunk::words_for(event) <= MAX_EVENT_WORDS.min(self.capacity_bytes / size_of::<u64>())
    }

    /// Stores an event that the buffer [could hold](Self::could_hold), however full it is.
    #[inline]
    pub fn push(&mut self, queue: usize, event: &Event) {
        let (queue, words) = (&mut self.queues[queue], Chunk::words_for(event));
        if !queue.open.has_room(words) {
            queue.seal();
            let share = self.capacity_bytes / size_of::<u64>() / MIN_CHUNKS;
            queue.open = Chunk::with_capacity(share.min(MAX_CHUNK_WORDS).max(words));
        }
        let before = queue.open.bytes();
        queue.open.push(event);
        let added = queue.open.bytes() - before;
        queue.bytes += added;
        self.used_bytes += added;
        self.events += 1;
    }

    /// Removes the oldest chunk of the largest queue, and says which queue that was.
    pub fn evict(&mut self) -> Option<(usize, Arc<Chunk>)> {
        let (index, queue) = self.queues.iter_mut().enumerate().max_by_key(|(_, it)| it.bytes)?;
        if queue.sealed.is_empty() {
            queue.seal();
        }
        let chunk = queue.sealed.pop_front()?;
        queue.bytes -= chunk.bytes();
        self.used_bytes -= chunk.bytes();
        self.events -= chunk.event_count();
        Some((index, chunk))
    }

    /// A copy that shares every chunk with this buffer.
    pub fn share(&mut self) -> Self {
        let queues = self.queues.iter_mut().map(|queue| {
            queue.seal();
            Queue { sealed: queue.sealed.clone(), open: Chunk::default(), bytes: queue.bytes }
        });
        Self { queues: queues.collect(), ..*self }
    }

    /// Each queue's chunks, oldest first.
    pub fn into_chunks(self) -> impl Iterator<Item = Vec<Arc<Chunk>>> {
        self.queues.into_iter().map(|mut queue| {
            queue.seal();
            queue.sealed.into()
        })
    }
}
