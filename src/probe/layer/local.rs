//! What this thread knows of `tracing` spans without asking the subscriber, each of whose
//! look-ups costs as much as a whole `span!`.

use std::cell::{Cell, RefCell};

use crate::probe::{
    async_span::KeyedSpan, memory::span_counts::Uncounted, segment::DropCause, span::Span, thread,
};

const RECENT_SPANS: usize = 256;

thread_local! {
    /// The spans that this thread is in, by key.
    static ENTERED: RefCell<Vec<(u64, Span)>> = const { RefCell::new(Vec::new()) };
    /// Some of those that it has created or entered.
    static RECENT: [Cell<Option<KeyedSpan>>; RECENT_SPANS] = const { [const { Cell::new(None) }; _] };
}

/// A `Registry`'s id has the span's place in a slab, which no other open span has, in its low bits. So short spans,
/// however many, do not push out a future that is still to be polled. Each thread has a slab, whose number moves
/// its spans away from the others'. With other ids, only more look-ups miss.
#[inline]
fn slot(key: u64) -> usize {
    const SLAB_SHIFT: u32 = 38;
    const SLAB_SPACING: usize = 53;
    (key as usize).wrapping_add(((key >> SLAB_SHIFT) as usize).wrapping_mul(SLAB_SPACING))
        % RECENT_SPANS
}

#[inline]
pub(super) fn remember(span: KeyedSpan) {
    RECENT.with(|recent| recent[slot(span.key)].set(Some(span)));
}

/// If the key has been reused since, the collector ignores what is written for it.
#[inline]
pub(super) fn recall(key: u64) -> Option<KeyedSpan> {
    RECENT.with(|recent| recent[slot(key)].get()).filter(|span| span.key == key)
}

#[inline]
fn with_entered<R>(action: impl FnOnce(&mut Vec<(u64, Span)>) -> Option<R>) -> Option<R> {
    ENTERED.try_with(|entered| action(&mut *entered.try_borrow_mut().ok()?)).ok()?
}

#[inline]
pub(super) fn innermost() -> Option<u64> {
    with_entered(|entered| Some(entered.last()?.0))
}

#[inline]
pub(super) fn enter(KeyedSpan { site, key }: KeyedSpan, ticks: impl FnOnce() -> u64) {
    with_entered(|entered| {
        if entered.len() == entered.capacity() {
            let _uncounted = Uncounted::begin();
            entered.reserve(1);
        }
        // Filled in where it lies, since copying what was just stored stalls the processor.
        let (_, entry) = entered.push_mut((key, Span::default()));
        thread::with_writer(site, DropCause::PartOfSpan, |writer| {
            entry.open = writer.enter(site, key, ticks)
        })
    });
}

#[inline]
pub(super) fn exit(key: u64) {
    with_entered(|entered| {
        match entered.iter().rposition(|entry| entry.0 == key)? {
            at if at + 1 == entered.len() => entered.truncate(at),
            at => drop(entered.remove(at)),
        }
        Some(())
    });
}
