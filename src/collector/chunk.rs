//! A run of whole events from one producer: the unit in which a buffer is shared and evicted.
//!
//! ```text
//! 63    48  47     46   45  28 27   4  3           2   0
//! | thread | long | poll | site | words | unfinished | tag |  then: start, [times], [lane], arguments
//! ```
//!
//! A span's duration and its children's time share a word, unless it is `long`.
//! `thread` indexes the chunk's own list, so a plain span takes three words. A brief one with no
//! children and no arguments takes two, with its duration in place of `words`.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use memmap2::{MmapMut, MmapOptions};

use super::event::{Event, Lane, Shape, Thread};
use crate::event::site::SiteId;

const THREAD_SPAN: u64 = 0;
const LANE_SPAN: u64 = 1;
const INSTANT: u64 = 2;
const COUNTER: u64 = 3;
const BRIEF_SPAN: u64 = 4;
/// The rarer shapes have two more words: their kind, and a lane.
const OTHER: u64 = 5;
const UNFINISHED: u64 = 1 << 3;
const POLL: u64 = 1 << 46;
const LONG: u64 = 1 << 47;

pub(super) const MAX_EVENT_WORDS: usize = (1 << 24) - 1;
/// Few enough that an index into the threads always fits its 16 bits.
pub(super) const MAX_CHUNK_WORDS: usize = 8 << 10;
/// The allocator would keep a freed buffer, in the arena of a thread that has since exited, and
/// fault in its pages one at a time. A mapping comes all at once and goes back for certain.
const MIN_MAPPED_BYTES: usize = 48 << 10;
/// How far back to look for a thread before listing it again.
const THREAD_SEARCH: usize = 64;
/// About what a thread's label takes, if this chunk is the only one to keep it.
const THREAD_BYTES: usize = 64;

static SEALED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// What this process holds, in buffers and in traces that are still being delivered.
pub(super) fn sealed_bytes() -> usize {
    SEALED_BYTES.load(Relaxed)
}

#[derive(Debug, Default)]
pub(crate) struct Chunk {
    /// While it is being filled, and afterwards if it is small.
    words: Vec<u64>,
    /// A large one moves to pages of its own when it is sealed.
    pages: Option<MmapMut>,
    threads: Vec<Arc<Thread>>,
    events: u64,
    sealed_bytes: usize,
}

impl Drop for Chunk {
    fn drop(&mut self) {
        SEALED_BYTES.fetch_sub(self.sealed_bytes, Relaxed);
    }
}

impl Chunk {
    pub(super) fn with_capacity(words: usize) -> Self {
        let words = Vec::with_capacity(words);
        Self { words, pages: None, threads: Vec::new(), events: 0, sealed_bytes: 0 }
    }

    /// How many words `event` would take.
    #[inline(always)]
    pub(super) fn words_for(event: &Event) -> usize {
        event.args.len()
            + match event.shape {
                _ if brief_duration(event).is_some() => 2,
                Shape::Span { duration_ns, lane, .. } => {
                    3 + usize::from(is_long(duration_ns)) + usize::from(lane.is_some())
                }
                Shape::Instant | Shape::Counter => 2,
                _ => 4,
            }
    }

    #[inline]
    pub(super) fn has_room(&self, words: usize) -> bool {
        words <= self.words.capacity() - self.words.len()
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        size_of_val(self.words()) + self.threads.len() * THREAD_BYTES
    }

    pub(super) fn event_count(&self) -> u64 {
        self.events
    }

    pub(super) fn seal(mut self) -> Arc<Self> {
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        if bytes.len() >= MIN_MAPPED_BYTES
            && let Ok(mut pages) = MmapOptions::new().len(bytes.len()).populate().map_anon()
        {
            pages.copy_from_slice(bytes);
            self.pages = Some(pages);
            self.words.clear();
        }
        self.words.shrink_to_fit();
        self.sealed_bytes = self.bytes();
        SEALED_BYTES.fetch_add(self.sealed_bytes, Relaxed);
        Arc::new(self)
    }

    #[inline]
    fn words(&self) -> &[u64] {
        self.pages.as_ref().map_or(&self.words, |pages| bytemuck::cast_slice(pages))
    }

    #[inline(always)]
    pub(super) fn push(&mut self, event: &Event) {
        let header = brief_duration(event).unwrap_or(Self::words_for(event) as u64) << 4
            | (event.site.index() as u64) << 28
            | (self.thread_index(event.thread) as u64) << 48;
        let start = event.start_ns;
        match event.shape {
            _ if brief_duration(event).is_some() => self.words.extend([header | BRIEF_SPAN, start]),
            Shape::Span { duration_ns, children_ns, lane, is_poll, unfinished } => {
                let flag = |is_set, flag| if is_set { flag } else { 0 };
                let tag = if lane.is_some() { LANE_SPAN } else { THREAD_SPAN };
                let header = header | tag | flag(unfinished, UNFINISHED) | flag(is_poll, POLL);
                let children_ns = children_ns.min(duration_ns);
                if is_long(duration_ns) {
                    self.words.extend([header | LONG, start, duration_ns, children_ns]);
                } else {
                    self.words.extend([header, start, children_ns << 32 | duration_ns]);
                }
                self.words.extend(lane.map(encode_lane));
            }
            Shape::Instant => self.words.extend([header | INSTANT, start]),
            Shape::Counter => self.words.extend([header | COUNTER, start]),
            other => {
                let [kind, lane] = encode_other(other);
                self.words.extend([header | OTHER, start, kind, lane]);
            }
        }
        if !event.args.is_empty() {
            self.words.extend_from_slice(event.args);
        }
        self.events += 1;
    }

    #[inline(always)]
    fn thread_index(&mut self, thread: &Arc<Thread>) -> usize {
        match self.threads.last() {
            Some(last) if Arc::ptr_eq(last, thread) => self.threads.len() - 1,
            _ => self.find_or_add(thread),
        }
    }

    fn find_or_add(&mut self, thread: &Arc<Thread>) -> usize {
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
        let mut rest = self.words();
        std::iter::from_fn(move || {
            let &header = rest.first()?;
            let size = (header >> 4) as usize & MAX_EVENT_WORDS;
            let words = rest.split_off(..if header & 0b111 == BRIEF_SPAN { 2 } else { size })?;
            let (shape, args) = match header & 0b111 {
                THREAD_SPAN | LANE_SPAN => decode_span(header, &words[2..]),
                BRIEF_SPAN => (Shape::leaf(size as u64), &[][..]),
                INSTANT => (Shape::Instant, &words[2..]),
                COUNTER => (Shape::Counter, &words[2..]),
                _ => (decode_other(words[2], decode_lane(words[3])), &words[4..]),
            };
            Some(Event {
                site: SiteId::from_index((header >> 28 & 0x3_ffff) as usize),
                thread: &self.threads[(header >> 48) as usize],
                start_ns: words[1],
                shape,
                args,
            })
        })
    }
}

#[inline(always)]
fn brief_duration(event: &Event) -> Option<u64> {
    let Shape::Span { duration_ns, .. } = event.shape else { return None };
    let is_brief = duration_ns <= MAX_EVENT_WORDS as u64 && event.args.is_empty();
    (is_brief && event.shape == Shape::leaf(duration_ns)).then_some(duration_ns)
}

#[inline]
fn is_long(duration_ns: u64) -> bool {
    duration_ns > u32::MAX.into()
}

fn encode_lane(lane: Lane) -> u64 {
    u64::from(lane.family) << 32 | u64::from(lane.index)
}

fn decode_lane(word: u64) -> Lane {
    Lane { index: word as u32, family: (word >> 32) as u32 }
}

#[cold]
fn encode_other(shape: Shape) -> [u64; 2] {
    match shape {
        Shape::ClockSync => [0, 0],
        Shape::MemoryDump => [1, 0],
        Shape::LaneInstant(lane) => [2, encode_lane(lane)],
        Shape::FlowEnd(Some(lane)) => [3, encode_lane(lane)],
        Shape::FlowEnd(None) => [4, 0],
        Shape::Sample => [5, 0],
        _ => [6, 0],
    }
}

fn decode_other(kind: u64, lane: Lane) -> Shape {
    match kind {
        0 => Shape::ClockSync,
        1 => Shape::MemoryDump,
        2 => Shape::LaneInstant(lane),
        3 => Shape::FlowEnd(Some(lane)),
        4 => Shape::FlowEnd(None),
        5 => Shape::Sample,
        _ => Shape::Opaque,
    }
}

/// Returns the span, and its arguments.
#[inline]
fn decode_span(header: u64, words: &[u64]) -> (Shape, &[u64]) {
    let (duration_ns, children_ns, rest) = match header & LONG {
        0 => (words[0] & u64::from(u32::MAX), words[0] >> 32, &words[1..]),
        _ => (words[0], words[1], &words[2..]),
    };
    let (lane, args) = match header & 0b111 {
        LANE_SPAN => (Some(decode_lane(rest[0])), &rest[1..]),
        _ => (None, rest),
    };
    let (is_poll, unfinished) = (header & POLL != 0, header & UNFINISHED != 0);
    (Shape::Span { duration_ns, children_ns, lane, is_poll, unfinished }, args)
}
