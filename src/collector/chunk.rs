//! A run of whole events from one producer: the unit in which a buffer is shared and evicted.
//!
//! ```text
//! 63    48 47  28 27   4  3           2   0
//! | thread | site | words | unfinished | tag |  then: start, [duration], [lane], arguments
//! ```
//!
//! `thread` indexes the chunk's own list, so a plain span takes three words.

use std::sync::Arc;

use super::event::{Event, Lane, Shape, Thread};
use crate::event::site::SiteId;

const THREAD_SPAN: u64 = 0;
const LANE_SPAN: u64 = 1;
const INSTANT: u64 = 2;
const COUNTER: u64 = 3;
const CLOCK_SYNC: u64 = 4;
const MEMORY_DUMP: u64 = 5;
const UNFINISHED: u64 = 1 << 3;

pub(super) const MAX_EVENT_WORDS: usize = (1 << 24) - 1;
/// Few enough that an index into the threads always fits its 16 bits.
pub(super) const MAX_CHUNK_WORDS: usize = 8 << 10;
/// How far back to look for a thread before listing it again.
const THREAD_SEARCH: usize = 64;
/// About what a thread's label takes, if this chunk is the only one to keep it.
const THREAD_BYTES: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Chunk {
    words: Vec<u64>,
    threads: Vec<Arc<Thread>>,
    events: u64,
}

impl Chunk {
    pub(super) fn with_capacity(words: usize) -> Self {
        Self { words: Vec::with_capacity(words), ..Self::default() }
    }

    /// How many words `event` would take.
    #[inline]
    pub(super) fn words_for(event: &Event) -> usize {
        event.args.len()
            + match event.shape {
                Shape::Span { lane: Some(_), .. } => 4,
                Shape::Span { lane: None, .. } => 3,
                _ => 2,
            }
    }

    #[inline]
    pub(super) fn has_room(&self, words: usize) -> bool {
        words <= self.words.capacity() - self.words.len()
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.words[..]) + self.threads.len() * THREAD_BYTES
    }

    pub(super) fn event_count(&self) -> u64 {
        self.events
    }

    pub(super) fn seal(mut self) -> Arc<Self> {
        self.words.shrink_to_fit();
        Arc::new(self)
    }

    #[inline]
    pub(super) fn push(&mut self, event: &Event) {
        let header = (Self::words_for(event) as u64) << 4
            | (event.site.index() as u64) << 28
            | (self.thread_index(event.thread) as u64) << 48;
        let start = event.start_ns;
        match event.shape {
            Shape::Span { duration_ns, lane, unfinished } => {
                let header = header | if unfinished { UNFINISHED } else { 0 };
                match lane {
                    None => self.words.extend([header | THREAD_SPAN, start, duration_ns]),
                    Some(Lane { index, family }) => {
                        let lane = u64::from(family) << 32 | u64::from(index);
                        self.words.extend([header | LANE_SPAN, start, duration_ns, lane]);
                    }
                }
            }
            Shape::Instant => self.words.extend([header | INSTANT, start]),
            Shape::Counter => self.words.extend([header | COUNTER, start]),
            Shape::ClockSync => self.words.extend([header | CLOCK_SYNC, start]),
            Shape::MemoryDump => self.words.extend([header | MEMORY_DUMP, start]),
        }
        if !event.args.is_empty() {
            self.words.extend_from_slice(event.args);
        }
        self.events += 1;
    }

    #[inline]
    fn thread_index(&mut self, thread: &Arc<Thread>) -> usize {
        let mut recent = self.threads.iter().enumerate().rev().take(THREAD_SEARCH);
        match recent.find(|(_, listed)| Arc::ptr_eq(listed, thread)) {
            Some((index, _)) => index,
            None => {
                self.threads.push(thread.clone());
                self.threads.len() - 1
            }
        }
    }

    pub fn threads(&self) -> &[Arc<Thread>] {
        &self.threads
    }

    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        let mut rest = &self.words[..];
        std::iter::from_fn(move || {
            let &header = rest.first()?;
            let words = rest.split_off(..(header >> 4) as usize & MAX_EVENT_WORDS)?;
            let span = |lane| Shape::Span {
                duration_ns: words[2],
                lane,
                unfinished: header & UNFINISHED != 0,
            };
            let lane = |word: u64| Lane { index: word as u32, family: (word >> 32) as u32 };
            let (shape, args) = match header & 0b111 {
                THREAD_SPAN => (span(None), &words[3..]),
                LANE_SPAN => (span(Some(lane(words[3]))), &words[4..]),
                INSTANT => (Shape::Instant, &words[2..]),
                COUNTER => (Shape::Counter, &words[2..]),
                CLOCK_SYNC => (Shape::ClockSync, &words[2..]),
                _ => (Shape::MemoryDump, &words[2..]),
            };
            Some(Event {
                site: SiteId::from_index((header >> 28 & 0xf_ffff) as usize),
                thread: &self.threads[(header >> 48) as usize],
                start_ns: words[1],
                shape,
                args,
            })
        })
    }
}
