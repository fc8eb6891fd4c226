//! A queue that holds back a span until its parent has begun.
//!
//! The clocks of two processes differ, and some tracers round their times, so a child may seem to
//! begin before its parent. Such a child comes out just after the parent, cut to begin with it.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use crate::{analysis::nesting::Position, model::SpanId};

/// How far ahead a parent is looked for.
const MAX_LEN: usize = 1 << 14;
const MAX_HEAP_BYTES: usize = 16 << 20;

struct Entry<T> {
    position: Position,
    heap_bytes: usize,
    value: T,
}

pub(super) struct ParentsFirst<T> {
    queue: VecDeque<Entry<T>>,
    /// Spans that have reached the front, by the parent that each waits for.
    held: HashMap<SpanId, Vec<Entry<T>>>,
    /// The ids of the spans that are queued or held.
    coming: HashSet<SpanId>,
    len: usize,
    heap_bytes: usize,
    /// The start of the last span that came out.
    now_ns: u64,
}

impl<T> Default for ParentsFirst<T> {
    fn default() -> Self {
        Self {
            queue: VecDeque::new(),
            held: HashMap::default(),
            coming: HashSet::default(),
            len: 0,
            heap_bytes: 0,
            now_ns: 0,
        }
    }
}

impl<T> ParentsFirst<T> {
    /// Spans must come in order of their start, and they leave in that order too.
    pub fn push(&mut self, position: Position, heap_bytes: usize, value: T) {
        self.coming.extend(position.id);
        self.len += 1;
        self.heap_bytes += heap_bytes;
        self.queue.push_back(Entry { position, heap_bytes, value });
    }

    pub fn pop_if_full(&mut self) -> Option<(Position, T)> {
        if self.len > MAX_LEN || self.heap_bytes > MAX_HEAP_BYTES { self.pop() } else { None }
    }

    pub fn pop(&mut self) -> Option<(Position, T)> {
        while let Some(entry) = self.queue.pop_front().or_else(|| self.break_cycle()) {
            let parent = entry.position.parent.filter(|parent| self.coming.contains(parent));
            match parent {
                Some(parent) if !entry.position.is_poll => {
                    self.held.entry(parent).or_default().push(entry)
                }
                _ => return Some(self.let_out(entry)),
            }
        }
        None
    }

    /// Spans that are held when the queue is empty are waiting for one another.
    fn break_cycle(&mut self) -> Option<Entry<T>> {
        let parent = self.held.keys().copied().min_by_key(|id| id.get())?;
        self.release_children(parent);
        self.queue.pop_front()
    }

    fn let_out(&mut self, Entry { mut position, heap_bytes, value }: Entry<T>) -> (Position, T) {
        self.len -= 1;
        self.heap_bytes -= heap_bytes;
        self.now_ns = self.now_ns.max(position.start_ns);
        position.start_ns = self.now_ns;
        position.end_ns = position.end_ns.max(self.now_ns);
        if let Some(id) = position.id {
            self.release_children(id);
        }
        (position, value)
    }

    fn release_children(&mut self, parent: SpanId) {
        self.coming.remove(&parent);
        for child in self.held.remove(&parent).into_iter().flatten().rev() {
            self.queue.push_front(child);
        }
    }
}
