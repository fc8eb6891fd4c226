//! Where a source puts its events.

use std::sync::Arc;

use super::{
    batch::Batch, buffer::Epoch, panic::Panic, producer::Producer, session::Session,
    session_id::SessionId,
};
use crate::{
    event::{
        catalog::Catalog,
        clock,
        site::{Site, SiteId},
    },
    model::{LossCause, StoredEvent},
};

/// 64 MiB.
const MAX_HELD_WORDS: usize = 8 << 20;

/// Takes one producer's events to the sessions that want them.
pub(crate) struct Sink<'a> {
    producer: &'a mut Producer,
    sessions: &'a mut [Session],
    epoch: &'a mut Epoch,
    batch: Option<Batch>,
    omits_polls: bool,
}

impl<'a> Sink<'a> {
    pub(super) fn new(
        producer: &'a mut Producer,
        sessions: &'a mut [Session],
        epoch: &'a mut Epoch,
    ) -> Self {
        let mut sink = Self { producer, sessions, epoch, batch: None, omits_polls: false };
        sink.update_sessions();
        sink
    }

    fn update_sessions(&mut self) {
        for session in self.sessions.iter_mut() {
            session.select(self.producer);
        }
        self.omits_polls = self.sessions.iter().any(|session| session.omits_polls);
    }

    /// Whether any session leaves out polls. What happens directly inside one must then name its
    /// parent, which nesting would otherwise imply.
    #[inline(always)]
    pub fn omits_polls(&self) -> bool {
        self.omits_polls
    }

    /// A sink that leads to one session, if this one does.
    pub fn only(&mut self, id: SessionId) -> Option<Sink<'_>> {
        let session = self.sessions.iter_mut().find(|session| session.id() == id)?;
        Some(Sink::new(self.producer, std::slice::from_mut(session), self.epoch))
    }

    pub fn max_open_spans(&self) -> usize {
        self.producer.max_open_spans
    }

    pub fn producer_name(&self) -> String {
        self.producer.name.clone()
    }

    pub fn set_process_name(&mut self, name: String) {
        self.producer.name = name;
        self.producer.is_renamed = true;
        self.update_sessions();
    }

    pub fn update_catalog(&mut self, update: impl FnOnce(&mut Catalog)) {
        update(Arc::make_mut(&mut self.producer.catalog));
        self.update_sessions();
    }

    /// Describes the producer's next call site. There is room for one more than [`SiteId::MAX`],
    /// which marks its end.
    pub fn add_site(&mut self, site: Site) {
        if self.producer.sites.len() <= SiteId::MAX {
            self.producer.sites.push(Arc::new(site));
            self.update_sessions();
        }
    }

    #[inline]
    pub fn sites(&self) -> &[Arc<Site>] {
        &self.producer.sites
    }

    #[inline]
    pub fn epoch(&self) -> Epoch {
        *self.epoch
    }

    /// Runs `deliver`, which is expected to push very many events.
    pub fn in_bulk<R>(&mut self, deliver: impl FnOnce(&mut Self) -> R) -> R {
        self.batch = Batch::new(self.sessions);
        let result = deliver(self);
        self.batch.take().map(|batch| batch.deliver(self.sessions, self.epoch));
        result
    }

    /// Delivers an event that `began` in that epoch. Returns whether any session took it.
    #[inline(always)]
    pub fn push(&mut self, event: &StoredEvent, began: Epoch) -> bool {
        self.batch.as_mut().is_some_and(
            #[inline(always)]
            |batch| batch.push(event, self.sessions),
        ) || self.offer(*event, began)
    }

    #[inline(never)]
    fn offer(&mut self, event: StoredEvent, began: Epoch) -> bool {
        let was_worthwhile =
            self.batch.take().is_some_and(|batch| batch.deliver(self.sessions, self.epoch));
        let sessions = self.sessions.iter_mut();
        let is_taken =
            sessions.fold(false, |taken, session| taken | session.offer(&event, began, self.epoch));
        if was_worthwhile {
            self.batch = Batch::new(self.sessions);
        }
        is_taken
    }

    /// Asks to keep an open span's arguments, outside any buffer. Beyond the producer's allowance
    /// it gives none of them back, and counts the loss.
    #[inline]
    pub fn hold<'w>(&mut self, site: SiteId, words: &'w [u64]) -> &'w [u64] {
        if self.producer.held_words + words.len() > MAX_HELD_WORDS {
            self.lose(Some(site), LossCause::PartOfSpan, 1);
            return &[];
        }
        self.producer.held_words += words.len();
        words
    }

    #[inline]
    pub fn let_go(&mut self, words: usize) {
        self.producer.held_words -= words;
    }

    /// Charges a loss to the sessions that wanted the site's events, or to all if it is unknown.
    pub fn lose(&mut self, site: Option<SiteId>, cause: LossCause, count: u64) {
        let now_ns = clock::monotonic_ns();
        for session in self.sessions.iter_mut() {
            session.lose(site, cause, count, now_ns);
        }
    }

    /// For a thread of the source's that has panicked, and will deliver nothing more.
    pub fn note_panic(&mut self, panic: &Panic) {
        let reason = format!("Reading from {} failed, which is a bug: {panic}", self.producer.name);
        self.lose(None, LossCause::Unreadable, 1);
        self.notice(&reason);
        self.producer.failure = Some(reason);
    }

    /// Tells the traces that a browser's events are to come.
    pub fn note_browser(&mut self) {
        let covering = self.sessions.iter_mut().filter(|session| session.covers(self.producer));
        for session in covering {
            session.has_browser = true;
        }
    }

    /// Leaves a message in each trace, once however often it is given.
    pub fn notice(&mut self, text: &str) {
        let covering = self.sessions.iter_mut().filter(|session| session.covers(self.producer));
        for session in covering {
            session.notice(text);
        }
    }
}
