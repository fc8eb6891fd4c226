//! A run of whole events from one producer: the unit in which a buffer is shared and evicted.
//!
//! ```text
//! 63    48 47 46         45  28 27   4  3           2      0
//! | thread |  | imported | site | words | unfinished | layout |  then: start, the layout's words, arguments
//! ```
//!
//! `thread` indexes the chunk's own list. What a probe writes most often has a layout of its own,
//! and a brief span without arguments takes two words, with its duration in place of `words`. If it ends soon
//! after the brief span before it, on the same thread, it takes one: the time between their ends is in place of the top 18 bits.
//! An imported event takes the same layouts if it has only arguments to add, which are then a
//! length and so many bytes of [`Fields`](super::Fields). Everything else is serialised.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::{
    annotations::{Annotations, ImportedAnnotations},
    chunk_pages::{self, ChunkPages},
    sample::{Frame, Sample, SampleState, Weight},
    span::{SpanBody, SpanId},
    stored_event::{Body, StoredEvent},
    thread::Thread,
    track::{Lane, Track},
};
use crate::{
    bounded::FREED,
    event::{packed, site::SiteId},
};

const BRIEF_SPAN: u64 = 0;
/// Its word is the duration.
const THREAD_SPAN: u64 = 1;
/// Its words are the duration and the future.
const POLL: u64 = 2;
/// Its words are the duration, the id, the parent and the lane.
const ASYNC_SPAN: u64 = 3;
const INSTANT: u64 = 4;
const COUNTER: u64 = 5;
/// Like `SERIALISED`, with a [`SerialisedSample`].
const SAMPLE: u64 = 6;
/// Its words are a length in bytes, and then that much of [`Serialised`].
const SERIALISED: u64 = 7;
const LAYOUT_BITS: u64 = 0b111;
const UNFINISHED: u64 = 1 << 3;
const IMPORTED: u64 = 1 << 46;
/// The low bits of a span that takes one word. They are free, since no brief span is unfinished.
const FOLLOWING_SPAN: u64 = BRIEF_SPAN | UNFINISHED;
const GAP_SHIFT: u32 = 46;

pub(crate) const MAX_EVENT_WORDS: usize = (1 << 24) - 1;
/// Few enough that an index into the threads always fits its 16 bits.
pub(crate) const MAX_CHUNK_WORDS: usize = chunk_pages::FULL_BYTES / size_of::<u64>();
const MIN_MAPPED_BYTES: usize = 48 << 10;
/// How far back to look for a thread before listing it again.
const THREAD_SEARCH: usize = 64;
/// About what a thread's label takes, if this chunk is the only one to keep it.
const THREAD_BYTES: usize = 64;

static SEALED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// What this process holds, in buffers and in traces that are still being delivered.
pub fn sealed_bytes() -> usize {
    SEALED_BYTES.load(Relaxed)
}

type Serialised<'a> = (Track, Body<'a>, Option<ImportedAnnotations<'a>>);
/// It ends with where its frames begin in the chunk's list, and how many they are.
type SerialisedSample<'a> = (Weight, SampleState, Option<ImportedAnnotations<'a>>, [usize; 2]);

/// The latest brief span, as far as the next one may build on it.
#[derive(Clone, Copy, Debug, Default)]
struct LastBriefSpan {
    thread: usize,
    end_ns: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Chunk {
    /// While it is being filled, and afterwards if it is small.
    words: Vec<u64>,
    /// A large one moves to pages of its own when it is sealed.
    pages: Option<ChunkPages>,
    threads: Vec<Arc<Thread>>,
    /// The frames of its samples, one stack after another.
    frames: Vec<Arc<Frame>>,
    last_brief: LastBriefSpan,
    events: u64,
    sealed_bytes: usize,
}

impl Drop for Chunk {
    fn drop(&mut self) {
        SEALED_BYTES.fetch_sub(self.sealed_bytes, Relaxed);
        FREED.notify_one();
    }
}

impl Chunk {
    pub fn with_capacity(words: usize) -> Self {
        let mut chunk = Self::default();
        chunk.words.reserve_exact(words);
        chunk
    }

    /// How much room `event` needs, at most.
    #[inline(always)]
    pub fn words_for(event: &StoredEvent) -> usize {
        match layout_of(event) {
            SAMPLE | SERIALISED => 2 + serialised_words(*event) + recorded_args(event).len(),
            layout => 2 + layout_words(layout) + argument_words(event),
        }
    }

    #[inline]
    pub fn has_room(&self, words: usize) -> bool {
        self.words.len() + self.frames.len() + words <= self.words.capacity()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        size_of_val(self.words())
            + size_of_val(&self.frames[..])
            + self.threads.len() * THREAD_BYTES
    }

    pub fn event_count(&self) -> u64 {
        self.events
    }

    pub fn seal(mut self) -> Arc<Self> {
        if size_of_val(&self.words[..]) >= MIN_MAPPED_BYTES
            && let Ok(pages) = ChunkPages::copy_of(&self.words)
        {
            self.pages = Some(pages);
            self.words.clear();
        }
        // Shrinking in place would leave a hole in the heap, too small for the next open chunk.
        // Copying frees the whole allocation for that chunk.
        self.words = self.words.to_vec();
        self.frames.shrink_to_fit();
        self.sealed_bytes = self.bytes();
        SEALED_BYTES.fetch_add(self.sealed_bytes, Relaxed);
        Arc::new(self)
    }

    #[inline]
    fn words(&self) -> &[u64] {
        self.pages.as_deref().unwrap_or(&self.words)
    }

    #[inline(always)]
    pub fn push(&mut self, event: &StoredEvent) {
        let layout = layout_of(event);
        let (site, thread) = ((event.site.index() as u64) << 28, self.thread_index(event.thread));
        self.events += 1;
        if layout == BRIEF_SPAN {
            return self.push_brief(site, thread, event.start_ns, event.body.duration_ns());
        }
        let header = layout | site | (thread as u64) << 48;
        if let SAMPLE | SERIALISED = layout {
            return self.push_serialised(header, *event);
        }
        let origin =
            if matches!(event.annotations, Annotations::Imported(_)) { IMPORTED } else { 0 };
        let sized =
            header | origin | ((2 + layout_words(layout) + argument_words(event)) as u64) << 4;
        let start_ns = event.start_ns;
        match &event.body {
            Body::Span(span) => {
                let flag = if span.is_unfinished { UNFINISHED } else { 0 };
                self.words.extend([sized | flag, start_ns, span.duration_ns]);
                if layout == POLL {
                    self.words.push(id_word(span.parent));
                } else if let Some(Lane { index, family }) = span.lane {
                    let lane = u64::from(family) << 32 | u64::from(index);
                    self.words.extend([id_word(span.id), id_word(span.parent), lane]);
                }
            }
            _ => self.words.extend([sized, start_ns]),
        }
        match event.annotations {
            Annotations::Recorded([]) => {}
            Annotations::Recorded(args) => self.words.extend_from_slice(args),
            Annotations::Imported(imported) => self.push_bytes(imported.fields),
        }
    }

    #[inline(always)]
    fn push_brief(&mut self, site_bits: u64, thread: usize, start_ns: u64, duration_ns: u64) {
        let end_ns = start_ns.wrapping_add(duration_ns);
        let last = std::mem::replace(&mut self.last_brief, LastBriefSpan { thread, end_ns });
        let (header, gap_ns) = (site_bits | duration_ns << 4, end_ns.wrapping_sub(last.end_ns));
        if last.thread == thread && gap_ns <= u64::MAX >> GAP_SHIFT {
            self.words.push(FOLLOWING_SPAN | header | gap_ns << GAP_SHIFT);
        } else {
            self.words.extend([BRIEF_SPAN | header | (thread as u64) << 48, start_ns]);
        }
    }

    /// Adds their length, and then the bytes, padded to whole words.
    fn push_bytes(&mut self, bytes: &[u8]) {
        self.words.push(bytes.len() as u64);
        let start = self.words.len();
        self.words.resize(start + bytes.len().div_ceil(8), 0);
        bytemuck::cast_slice_mut(&mut self.words[start..])[..bytes.len()].copy_from_slice(bytes);
    }

    /// It takes a copy, as every slow path does. Given a reference, the fast paths would have to
    /// build their events in memory.
    #[inline(never)]
    fn push_serialised(&mut self, header: u64, event: StoredEvent) {
        let bytes = serialise(&event, self.frames.len());
        if let Body::Sample(sample) = event.body {
            self.frames.extend_from_slice(sample.frames);
        }
        let args = recorded_args(&event);
        let words = 2 + words_for_bytes(&bytes) + args.len();
        self.words.extend([header | (words as u64) << 4, event.start_ns]);
        self.push_bytes(&bytes);
        self.words.extend_from_slice(args);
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

    pub fn events(&self) -> impl Iterator<Item = StoredEvent<'_>> {
        let (mut rest, mut last_brief) = (self.words(), LastBriefSpan::default());
        std::iter::from_fn(
            #[inline(always)]
            move || self.take_event(&mut rest, &mut last_brief),
        )
    }

    #[inline(always)]
    fn take_event<'a>(
        &'a self,
        rest: &mut &'a [u64],
        last_brief: &mut LastBriefSpan,
    ) -> Option<StoredEvent<'a>> {
        let &header = rest.first()?;
        let layout = header & LAYOUT_BITS;
        let size = (header >> 4) as usize & MAX_EVENT_WORDS;
        let site = SiteId::from_index((header >> 28 & 0x3_ffff) as usize);
        if layout == BRIEF_SPAN {
            let duration_ns = size as u64;
            if header & FOLLOWING_SPAN == FOLLOWING_SPAN {
                rest.split_off_first();
                last_brief.end_ns = last_brief.end_ns.wrapping_add(header >> GAP_SHIFT);
            } else {
                let end_ns = rest.split_off(..2)?[1].wrapping_add(duration_ns);
                *last_brief = LastBriefSpan { thread: (header >> 48) as usize, end_ns };
            }
            let (thread, start_ns) =
                (&self.threads[last_brief.thread], last_brief.end_ns.wrapping_sub(duration_ns));
            let body = Body::Span(SpanBody::lasting(duration_ns));
            return Some(StoredEvent::recorded(site, thread, start_ns, body, &[]));
        }
        let words = rest.split_off(..size)?;
        let thread = &self.threads[(header >> 48) as usize];
        let event = |body, args| {
            let mut event = StoredEvent::recorded(site, thread, words[1], body, args);
            if header & IMPORTED != 0 {
                let fields = split_bytes(args).map_or(&[][..], |(bytes, _)| bytes);
                event.annotations = Annotations::Imported(ImportedAnnotations::of_fields(fields));
            }
            event
        };
        let is_unfinished = header & UNFINISHED != 0;
        let span = |duration_ns| SpanBody { is_unfinished, ..SpanBody::lasting(duration_ns) };
        Some(match (layout, &words[2..]) {
            (THREAD_SPAN, [duration_ns, args @ ..]) => event(Body::Span(span(*duration_ns)), args),
            (POLL, [duration_ns, future, args @ ..]) => {
                let poll = SpanBody { is_poll: true, parent: id_of(*future), ..span(*duration_ns) };
                event(Body::Span(poll), args)
            }
            (ASYNC_SPAN, [duration_ns, id, parent, lane, args @ ..]) => {
                let lane = Some(Lane { index: *lane as u32, family: (lane >> 32) as u32 });
                let span =
                    SpanBody { id: id_of(*id), parent: id_of(*parent), lane, ..span(*duration_ns) };
                StoredEvent { track: Track::Async(None), ..event(Body::Span(span), args) }
            }
            (INSTANT, args) => event(Body::INSTANT, args),
            (COUNTER, args) => event(Body::Counter, args),
            (_, words) => {
                let (track, body, annotations) = self.deserialise(layout, words)?;
                StoredEvent { track, annotations, ..event(body, &[]) }
            }
        })
    }

    #[inline(never)]
    fn deserialise<'a>(
        &'a self,
        layout: u64,
        words: &'a [u64],
    ) -> Option<(Track, Body<'a>, Annotations<'a>)> {
        let (bytes, args) = split_bytes(words)?;
        let (track, body, imported): Serialised = if layout == SAMPLE {
            let (weight, state, imported, [first, count]): SerialisedSample =
                postcard::from_bytes(bytes).ok()?;
            let frames = &self.frames[first..][..count];
            (Track::Stacks, Body::Sample(Sample { weight, state, frames }), imported)
        } else {
            postcard::from_bytes(bytes).ok()?
        };
        Some((track, body, imported.map_or(Annotations::Recorded(args), Annotations::Imported)))
    }
}

#[inline(always)]
fn layout_of(event: &StoredEvent) -> u64 {
    let has_only_arguments = match &event.annotations {
        Annotations::Recorded(_) => true,
        Annotations::Imported(imported) => imported.has_only_fields(),
    };
    match (&event.body, event.track) {
        (Body::Sample(_), _) => SAMPLE,
        _ if !has_only_arguments => SERIALISED,
        (Body::Span(span), Track::Thread) => match span {
            SpanBody { id: None, lane: None, is_poll: true, .. } => POLL,
            SpanBody { id: None, lane: None, parent: None, .. } => {
                let is_brief = span.duration_ns <= MAX_EVENT_WORDS as u64 && !span.is_unfinished;
                if is_brief && argument_words(event) == 0 { BRIEF_SPAN } else { THREAD_SPAN }
            }
            _ => SERIALISED,
        },
        (Body::Span(SpanBody { lane: Some(_), is_poll: false, .. }), Track::Async(None)) => {
            ASYNC_SPAN
        }
        (Body::Instant { parent: None }, Track::Thread) => INSTANT,
        (Body::Counter, Track::Counter) => COUNTER,
        _ => SERIALISED,
    }
}

/// How many words of its own a layout has, unless it is serialised.
#[inline(always)]
fn layout_words(layout: u64) -> usize {
    match layout {
        THREAD_SPAN => 1,
        POLL => 2,
        ASYNC_SPAN => 4,
        _ => 0,
    }
}

#[inline(always)]
fn recorded_args<'a>(event: &StoredEvent<'a>) -> &'a [u64] {
    if let Annotations::Recorded(args) = event.annotations { args } else { &[] }
}

/// How many words its arguments take, unless it is serialised.
#[inline(always)]
fn argument_words(event: &StoredEvent) -> usize {
    match event.annotations {
        Annotations::Recorded(args) => args.len(),
        Annotations::Imported(imported) => words_for_bytes(imported.fields),
    }
}

#[inline]
fn words_for_bytes(bytes: &[u8]) -> usize {
    1 + bytes.len().div_ceil(8)
}

/// Gives the bytes that [`Chunk::push_bytes`] added, and the words after them.
#[inline]
fn split_bytes(words: &[u64]) -> Option<(&[u8], &[u64])> {
    let (&len, words) = words.split_first()?;
    let (byte_words, rest) = words.split_at((len as usize).div_ceil(8));
    Some((&bytemuck::cast_slice(byte_words)[..len as usize], rest))
}

/// A sample's frames take a word each, though they are kept beside the words.
#[inline(never)]
fn serialised_words(event: StoredEvent) -> usize {
    let bytes = serialise(&event, usize::MAX);
    let frames = if let Body::Sample(sample) = event.body { sample.frames.len() } else { 0 };
    words_for_bytes(&bytes) + frames
}

fn serialise(event: &StoredEvent, first_frame: usize) -> Vec<u8> {
    const USUAL_BYTES: usize = 256;
    let mut bytes = Vec::with_capacity(USUAL_BYTES);
    let imported = match event.annotations {
        Annotations::Recorded(_) => None,
        Annotations::Imported(imported) => Some(imported),
    };
    match event.body {
        Body::Sample(Sample { weight, state, frames }) => {
            let sample: SerialisedSample = (weight, state, imported, [first_frame, frames.len()]);
            packed::append(&sample, &mut bytes);
        }
        body => packed::append(&(event.track, body, imported), &mut bytes),
    }
    bytes
}

#[inline]
fn id_word(id: Option<SpanId>) -> u64 {
    id.map_or(0, SpanId::get)
}

#[inline]
fn id_of(word: u64) -> Option<SpanId> {
    (word != 0).then(|| SpanId::from_bits(word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ThreadId;

    #[test]
    fn a_plain_span_takes_eight_bytes_soon_after_another_of_its_thread_and_else_sixteen() {
        let threads = [1, 2].map(|tid| Thread::new(ThreadId::Number(tid), ""));
        let mut chunk = Chunk::default();
        let mut events = Vec::new();
        let longest_gap_ns = (1 << 18) - 1;
        for (thread, end_ns, duration_ns, bytes) in [
            (0, 9_000_000, 1_000_000, 16 + THREAD_BYTES),
            (0, 9_000_100, 50, 8),
            (0, 9_000_200, 8_000_000, 8),
            (1, 9_000_300, 50, 16 + THREAD_BYTES),
            (0, 9_000_400, 50, 16),
            (0, 9_000_400 + longest_gap_ns, 50, 8),
            (0, 9_000_401 + 2 * longest_gap_ns, 50, 16),
            (0, 9_000_000, 50, 16),
        ] {
            let (site, body) =
                (SiteId::from_index(SiteId::MAX), Body::Span(SpanBody::lasting(duration_ns)));
            let event =
                StoredEvent::recorded(site, &threads[thread], end_ns - duration_ns, body, &[]);
            let before = chunk.bytes();
            chunk.push(&event);
            assert_eq!(chunk.bytes() - before, bytes, "{event:?}");
            events.push(event);
        }
        assert_eq!(format!("{:?}", chunk.events().collect::<Vec<_>>()), format!("{events:?}"));
    }

    #[test]
    fn every_layout_gives_back_what_it_took() {
        let thread = Thread::new(ThreadId::Number(1), "");
        let frames = [Frame::new("main".into(), "main.c".into(), 3, String::new())];
        let sample =
            Sample { weight: Weight::of_one(5), state: SampleState::Waiting, frames: &frames };
        let mut bodies = vec![Body::INSTANT, Body::Counter, Body::ClockSync];
        for bits in 0..64 {
            let is_set = |bit: u32| bits >> bit & 1 == 1;
            bodies.push(Body::Span(SpanBody {
                duration_ns: if is_set(0) { 1 << 40 } else { 9 },
                id: is_set(1).then(SpanId::next),
                parent: is_set(2).then(SpanId::next),
                is_poll: is_set(3),
                is_unfinished: is_set(4),
                lane: is_set(5).then_some(Lane { index: 2, family: u32::MAX }),
            }));
        }
        let tracks = [Track::Thread, Track::Async(None), Track::Counter];
        let placed = bodies.iter().flat_map(|&body| tracks.map(|track| (track, body)));
        let named = ImportedAnnotations { name: Some("name"), ..ImportedAnnotations::default() };
        let all_annotations = [
            Annotations::NONE,
            Annotations::Recorded(&[1, 2]),
            Annotations::Imported(ImportedAnnotations::default()),
            Annotations::Imported(ImportedAnnotations::of_fields(&[1, 2, 3])),
            Annotations::Imported(named),
        ];

        let mut events = Vec::new();
        let mut chunk = Chunk::default();
        for (track, body) in placed.chain([(Track::Stacks, Body::Sample(sample))]) {
            for annotations in all_annotations {
                let site = SiteId::from_index(SiteId::MAX);
                let event =
                    StoredEvent { site, thread: &thread, track, start_ns: 7, body, annotations };
                let before = chunk.bytes().max(THREAD_BYTES);
                chunk.push(&event);
                assert!(chunk.bytes() - before <= 8 * Chunk::words_for(&event));
                events.push(event);
            }
        }
        assert_eq!(format!("{:?}", chunk.events().collect::<Vec<_>>()), format!("{events:?}"));
    }
}
