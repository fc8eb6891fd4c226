//! Writes one thread's records, and decides what is dropped when its ring is full.
//!
//! A span that has begun can always end, because the room is set aside when it begins. A keyed
//! span may close on any thread, so no ring can hold room for it; instead new events leave some
//! headroom, which only records that complete earlier ones may use.

use std::{thread, time::Duration};

use super::{ring::RingWriter, ring_pool::RingPool, segment::DropCause, thread_label::ThreadName};
use crate::event::{
    args::{Arg, Encode, NO_ARGS},
    clock,
    record::{self, Kind},
    site::SiteId,
};

const END_WORDS: usize = Kind::EndAt.min_words();
const EXIT_WORDS: usize = Kind::ThreadExit.min_words();
const NO_SPAN: u64 = u64::MAX;
/// A lossless writer looks for room ever less often, so that a long wait costs little.
const FIRST_LOSSLESS_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_LOSSLESS_PAUSE: Duration = Duration::from_millis(10);

/// What it takes to amend or end a span that has begun.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OpenSpan {
    pub site: SiteId,
    /// Tells the thread's writers apart: one that is exiting may have several in turn.
    lease: u16,
    /// A span in a destructor that a panic runs is not cut short by that panic.
    began_in_panic: bool,
    position: u64,
    enclosing: u64,
}

pub(crate) struct ThreadWriter<'a> {
    ring: RingWriter<'a>,
    headroom: usize,
    /// The position of the innermost open span. After spans have ended out of order it may name
    /// one that is over, which only costs the next end its short form.
    innermost: u64,
    open_spans: usize,
    lease: u16,
    pool: &'a RingPool,
    index: usize,
}

impl<'a> ThreadWriter<'a> {
    /// Borrows a ring and announces the thread in it.
    pub fn lease(pool: &'a RingPool, lease: u16, tid: u32, name: &ThreadName) -> Option<Self> {
        let words = Kind::Thread.min_words() + Arg::Name(name.as_str()).words() + EXIT_WORDS;
        let (index, mut ring) = pool.borrow(words)?;
        ring.set_aside(EXIT_WORDS);
        let headroom = ring.capacity() / 8;
        let mut writer =
            Self { ring, headroom, innermost: NO_SPAN, open_spans: 0, lease, pool, index };
        writer.announce(tid, name);
        Some(writer)
    }

    /// Returns the ring. Spans that are still open stay unfinished.
    pub fn release(mut self) {
        self.ring.take_back(EXIT_WORDS);
        self.put(Kind::ThreadExit, None, [], NO_ARGS, clock::ticks);
        self.pool.give_back(self.index);
    }

    pub fn has_open_spans(&self) -> bool {
        self.open_spans > 0
    }

    /// Returns whether there was room.
    pub fn announce(&mut self, tid: u32, name: &ThreadName) -> bool {
        self.pool.segment().label(self.index).write(tid, name);
        let name = Arg::Name(name.as_str());
        let has_room = self.ring.has_room(Kind::Thread.min_words() + name.words());
        if has_room {
            self.put(Kind::Thread, None, [tid.into()], &name, clock::ticks);
        }
        has_room
    }

    #[inline(always)]
    pub fn begin(&mut self, site: SiteId, args: &(impl Encode + ?Sized)) -> Option<OpenSpan> {
        let words = Kind::Begin.min_words() + args.words();
        let span = self.open_span(site, words, DropCause::RingFull)?;
        self.put(Kind::Begin, Some(site), [], args, clock::ticks);
        Some(span)
    }

    #[inline]
    pub fn enter(
        &mut self,
        site: SiteId,
        key: u64,
        ticks: impl FnOnce() -> u64,
    ) -> Option<OpenSpan> {
        let span = self.open_span(site, Kind::Enter.min_words(), DropCause::PartOfSpan)?;
        self.put(Kind::Enter, Some(site), [key], NO_ARGS, ticks);
        Some(span)
    }

    #[inline(always)]
    pub fn end(&mut self, span: OpenSpan) {
        if span.lease != self.lease {
            return;
        }
        self.ring.take_back(END_WORDS);
        self.open_spans -= 1;
        if thread::panicking() && !span.began_in_panic {
            self.end_at(Kind::UnwindAt, span);
        } else if span.position == self.innermost {
            self.innermost = span.enclosing;
            self.ring.write(|cursor| cursor.put(record::end(clock::ticks())));
        } else {
            self.end_at(Kind::EndAt, span);
        }
    }

    #[cold]
    fn end_at(&mut self, kind: Kind, span: OpenSpan) {
        if span.position == self.innermost {
            self.innermost = span.enclosing;
        }
        self.put(kind, None, [span.position], NO_ARGS, clock::ticks);
    }

    pub fn amend(&mut self, span: OpenSpan, arg: &Arg) {
        if span.lease == self.lease {
            self.complete(Kind::AmendAt, span.site, span.position, arg);
        }
    }

    /// Writes an `Instant`, `Counter`, `AsyncBegin` or `Create`; returns whether there was room.
    #[inline(always)]
    pub fn event<const N: usize>(
        &mut self,
        kind: Kind,
        site: SiteId,
        operands: [u64; N],
        args: &(impl Encode + ?Sized),
    ) -> bool {
        let words = kind.min_words() + args.words() + self.headroom;
        let has_room = self.has_room_or_count(words, site, DropCause::RingFull);
        if has_room {
            self.put(kind, Some(site), operands, args, clock::ticks);
        }
        has_room
    }

    /// An instant that may use the headroom: a flood is just when an alert or a panic matters.
    pub fn urgent_instant(&mut self, site: SiteId, args: &impl Encode) {
        if self.has_room_or_count(
            Kind::Instant.min_words() + args.words(),
            site,
            DropCause::RingFull,
        ) {
            self.put(Kind::Instant, Some(site), [], args, clock::ticks);
        }
    }

    /// Writes a `Close` or an `Unwind`.
    #[inline]
    pub fn close(&mut self, kind: Kind, site: SiteId, key: u64, ticks: impl FnOnce() -> u64) {
        if self.ring.has_room(kind.min_words()) {
            self.put(kind, Some(site), [key], NO_ARGS, ticks);
        } else {
            self.pool.close_in_spare(kind, site, key);
        }
    }

    /// Writes an `AmendAt` or an `Amend` for `span`.
    pub fn complete(&mut self, kind: Kind, site: SiteId, span: u64, args: &(impl Encode + ?Sized)) {
        if self.has_room_or_count(kind.min_words() + args.words(), site, DropCause::PartOfSpan) {
            self.put(kind, Some(site), [span], args, clock::ordered_ticks);
        }
    }

    #[inline(always)]
    fn open_span(&mut self, site: SiteId, words: usize, cause: DropCause) -> Option<OpenSpan> {
        if !self.has_room_or_count(words + END_WORDS + self.headroom, site, cause) {
            return None;
        }
        self.ring.set_aside(END_WORDS);
        self.open_spans += 1;
        let position = self.ring.position();
        let enclosing = std::mem::replace(&mut self.innermost, position);
        Some(OpenSpan {
            site,
            lease: self.lease,
            began_in_panic: thread::panicking(),
            position,
            enclosing,
        })
    }

    #[inline(always)]
    fn has_room_or_count(&mut self, words: usize, site: SiteId, cause: DropCause) -> bool {
        self.ring.has_room(words) || self.wait_or_count(words, site, cause)
    }

    #[cold]
    fn wait_or_count(&mut self, words: usize, site: SiteId, cause: DropCause) -> bool {
        let mut pause = FIRST_LOSSLESS_PAUSE;
        while self.pool.is_lossless() && self.ring.could_hold(words) {
            thread::sleep(pause);
            pause = LONGEST_LOSSLESS_PAUSE.min(pause + pause / 4);
            if self.ring.has_room(words) {
                return true;
            }
        }
        self.pool.segment().count_drop(site, cause);
        false
    }

    #[inline(always)]
    fn put<const N: usize>(
        &mut self,
        kind: Kind,
        site: Option<SiteId>,
        operands: [u64; N],
        args: &(impl Encode + ?Sized),
        ticks: impl FnOnce() -> u64,
    ) {
        debug_assert_eq!(2 + N, kind.min_words());
        self.ring.fetch_ahead();
        self.ring.write(
            #[inline(always)]
            |cursor| {
                cursor.put(record::header(kind, site, 2 + N + args.words()));
                cursor.put(ticks());
                for operand in operands {
                    cursor.put(operand);
                }
                args.encode(&mut |word| cursor.put(word));
            },
        );
    }
}
