//! One trace in progress: a filter, a buffer, and the account of what did not get in.

use std::{ops::Range, time::Duration};

use foldhash::HashMap;

use super::{
    account::Account,
    buffer::Buffer,
    event::Event,
    loss::LossCause,
    producer::{Producer, ProducerId},
    source::Epoch,
    target::Target,
    trace::{ProducerTrace, Redaction, Trace},
};
use crate::event::{
    category_filter::CategoryFilter,
    demand::{Delay, Demand, SYNTHETIC_DELAY},
    site::SiteId,
};

/// Producers can cause notices, and are not trusted to stop.
const MAX_NOTICES: usize = 256;
const MAX_NOTICE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct SessionId(u64);

impl SessionId {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// What a full buffer does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum FillPolicy {
    #[default]
    KeepOldest,
    KeepNewest,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SessionConfig {
    pub target: Target,
    pub filter: CategoryFilter,
    pub buffer_bytes: usize,
    pub policy: FillPolicy,
    /// After this long the session stops by itself, and keeps its trace.
    pub duration: Option<Duration>,
    pub delays: Vec<Delay>,
    /// Threads wait for room in their rings instead of dropping events.
    pub lossless: bool,
    pub redaction: Redaction,
    /// Messages for whoever reads the trace.
    pub notices: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BufferUsage {
    pub fraction: f64,
    pub bytes: u64,
    pub events: u64,
}

pub(super) struct Session {
    id: SessionId,
    config: SessionConfig,
    /// It takes the events that begin in this time.
    window_ns: Range<u64>,
    stopped_ns: Option<u64>,
    buffer: Buffer,
    filling: Filling,
    /// In the order of the buffer's queues.
    accounts: Vec<Account>,
    queue_of: HashMap<ProducerId, usize>,
    /// The queue of the producer whose events are coming, if they are wanted.
    selected: Option<usize>,
}

#[derive(Clone, Copy)]
enum Filling {
    Normal,
    FullSince(Epoch),
    /// A fork takes its few open spans without giving up anything for them.
    Unlimited,
}

impl Session {
    pub fn new(id: SessionId, config: SessionConfig, started_ns: u64) -> Self {
        let duration_ns = config.duration.and_then(|it| it.as_nanos().try_into().ok());
        Self {
            id,
            buffer: Buffer::new(config.buffer_bytes),
            config,
            window_ns: started_ns..started_ns.saturating_add(duration_ns.unwrap_or(u64::MAX)),
            stopped_ns: None,
            filling: Filling::Normal,
            accounts: Vec::new(),
            queue_of: HashMap::default(),
            selected: None,
        }
    }

    pub fn id(&self) -> SessionId {
        self.id
    }

    pub fn config(&self) -> &SessionConfig {
        &self.config
    }

    pub fn is_running(&self) -> bool {
        self.stopped_ns.is_none()
    }

    pub fn has_expired(&self, now_ns: u64) -> bool {
        now_ns >= self.window_ns.end
    }

    pub fn add_demand(&self, demand: &mut Demand) {
        demand.filters.push(self.config.filter.clone());
        demand.delays.extend(self.config.delays.iter().map(|delay| (self.id.0, delay.clone())));
        demand.lossless |= self.config.lossless;
    }

    /// Whether the producer's events are wanted now.
    pub fn covers(&self, producer: &Producer) -> bool {
        self.is_running() && producer.is_part_of(&self.config.target)
    }

    pub fn usage(&self) -> BufferUsage {
        let (bytes, events) = (self.buffer.used_bytes() as u64, self.buffer.event_count());
        let fraction = (bytes as f64 / self.config.buffer_bytes as f64).min(1.0);
        BufferUsage { fraction, bytes, events }
    }

    /// Says whose events and losses come next, and catches up with what it has said of itself.
    pub fn select(&mut self, producer: &Producer) {
        self.selected = self.covers(producer).then(|| {
            let queue = *self.queue_of.entry(producer.id).or_insert_with(|| {
                self.accounts.push(Account::new(producer));
                self.buffer.add_queue()
            });
            self.accounts[queue].catch_up(producer, &self.config.filter);
            queue
        });
    }

    /// Returns whether the event was stored.
    #[inline]
    pub fn offer(&mut self, event: &Event, began: Epoch, epoch: &mut Epoch) -> bool {
        let Some(queue) = self.selected else { return false };
        let account = &mut self.accounts[queue];
        if !self.window_ns.contains(&event.start_ns) || !account.wants(event.site) {
            return false;
        }
        let too_late = matches!(self.filling, Filling::FullSince(full) if began >= full);
        if too_late || !self.buffer.could_hold(event) {
            account.lose(Some(event.site), LossCause::BufferFull, 1, event.start_ns);
            return false;
        }
        self.buffer.push(queue, event);
        if self.buffer.is_over_capacity() && matches!(self.filling, Filling::Normal) {
            match self.config.policy {
                FillPolicy::KeepOldest => self.filling = Filling::FullSince(epoch.advance()),
                FillPolicy::KeepNewest => self.make_room(),
            }
        }
        true
    }

    fn make_room(&mut self) {
        while self.buffer.is_over_capacity()
            && let Some((queue, chunk)) = self.buffer.evict()
        {
            let account = &mut self.accounts[queue];
            for event in chunk.events() {
                account.lose(Some(event.site), LossCause::BufferWrapped, 1, event.end_ns());
            }
        }
    }

    pub fn lose(&mut self, site: Option<SiteId>, cause: LossCause, count: u64, at_ns: u64) {
        let account = self.selected.map(|queue| &mut self.accounts[queue]);
        if let Some(account) = account.filter(|it| site.is_none_or(|site| it.wants(site))) {
            account.lose(site, cause, count, at_ns);
        }
    }

    pub fn notice(&mut self, text: &str) {
        let (notices, text) =
            (&mut self.config.notices, &text[..text.floor_char_boundary(MAX_NOTICE_BYTES)]);
        if notices.len() < MAX_NOTICES && !notices.iter().any(|notice| notice == text) {
            notices.push(text.into());
        }
    }

    /// A copy to add the open spans to, which leaves this session as it is.
    pub fn fork(&mut self) -> Self {
        Self {
            config: self.config.clone(),
            window_ns: self.window_ns.clone(),
            buffer: self.buffer.share(),
            filling: match self.filling {
                Filling::Normal => Filling::Unlimited,
                other => other,
            },
            accounts: self.accounts.clone(),
            queue_of: self.queue_of.clone(),
            ..*self
        }
    }

    /// From now on nothing more goes in.
    pub fn stop(&mut self, now_ns: u64) {
        let stopped_ns = *self.stopped_ns.get_or_insert(now_ns);
        if let Some(duration) = self.config.duration.filter(|_| self.has_expired(stopped_ns)) {
            self.notice(&format!("Recording stopped by itself after {duration:?}, as configured"));
        }
        for Delay { name, .. } in self.config.delays.clone() {
            let mut sites = self.accounts.iter().flat_map(|account| &account.producer.sites);
            if !sites.any(|site| site.category == SYNTHETIC_DELAY && site.name == name) {
                self.notice(&format!("No delay point is named {name:?}, so it delayed nothing"));
            }
        }
    }

    pub fn into_trace(self, now_ns: u64) -> Trace {
        Trace {
            started_ns: self.window_ns.start,
            ended_ns: self.stopped_ns.unwrap_or(now_ns),
            event_count: self.buffer.event_count(),
            losses: self.accounts.iter().flat_map(Account::losses).collect(),
            notices: self.config.notices,
            redaction: self.config.redaction,
            producers: (self.accounts.into_iter().zip(self.buffer.into_chunks()))
                .map(|(Account { producer, .. }, chunks)| ProducerTrace { producer, chunks })
                .collect(),
        }
    }
}
