//! A shortcut for floods: events that every session will take are encoded once, into a chunk that
//! the sessions then share. It is used only while no buffer can fill up within a chunk, so the
//! result is that of offering each event in turn.

use std::ops::Range;

use super::{buffer::Epoch, session::Session};
use crate::{
    event::site::SiteId,
    model::{Chunk, MAX_CHUNK_WORDS, StoredEvent},
};

/// Less than this is not worth a chunk of its own.
const MIN_SHARED_BYTES: usize = 4096;

pub(super) struct Batch {
    chunk: Chunk,
    /// The start times that every session takes.
    window_ns: Range<u64>,
    /// The last site found to be wanted by all, and watched by none.
    plain_site: Option<SiteId>,
}

impl Batch {
    pub fn new(sessions: &[Session]) -> Option<Self> {
        let mut window_ns = 0..u64::MAX;
        for session in sessions.iter().filter(|session| session.is_selected()) {
            let own = session.window_for_whole_chunks()?;
            window_ns = window_ns.start.max(own.start)..window_ns.end.min(own.end);
        }
        Some(Self { chunk: Chunk::with_capacity(MAX_CHUNK_WORDS), window_ns, plain_site: None })
    }

    /// If it gives `false`, the batch must be delivered before the event is.
    #[inline(always)]
    pub fn push(&mut self, event: &StoredEvent, sessions: &[Session]) -> bool {
        let fits = self.window_ns.contains(&event.start_ns)
            && self.chunk.has_room(Chunk::words_for(event))
            && (self.plain_site == Some(event.site) || self.check(event.site, sessions));
        if fits {
            self.chunk.push(event);
        }
        fits
    }

    fn check(&mut self, site: SiteId, sessions: &[Session]) -> bool {
        let is_plain =
            sessions.iter().all(|session| !session.is_selected() || session.just_stores(site));
        self.plain_site = is_plain.then_some(site);
        is_plain
    }

    /// Returns whether the batch had grown large enough to be worth having.
    pub fn deliver(self, sessions: &mut [Session], epoch: &mut Epoch) -> bool {
        let is_large = self.chunk.bytes() >= MIN_SHARED_BYTES;
        let chunk = self.chunk.seal();
        for session in sessions {
            if is_large {
                session.take_chunk(&chunk, epoch);
            } else {
                for event in chunk.events() {
                    _ = session.offer(&event, *epoch, epoch);
                }
            }
        }
        is_large
    }
}
