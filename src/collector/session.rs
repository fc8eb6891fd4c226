//! One trace in progress: a filter, a buffer, and the account of what did not get in.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{
    buffer::Buffer,
    event::Event,
    loss::{Loss, LossCause},
    producer::{Producer, ProducerId},
    source::Epoch,
    trace::{ProducerTrace, Trace},
};
use crate::event::{category_filter::CategoryFilter, site::SiteId};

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
    pub filter: CategoryFilter,
    pub buffer_bytes: usize,
    pub policy: FillPolicy,
    /// Messages for whoever reads the trace.
    pub notices: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct BufferUsage {
    pub fraction: f64,
    pub events: u64,
}

pub(super) struct Session {
    id: SessionId,
    config: SessionConfig,
    started_ns: u64,
    buffer: Buffer,
    filling: Filling,
    /// In the order of the buffer's queues.
    accounts: Vec<Account>,
    queue_of: HashMap<ProducerId, usize>,
    selected: usize,
}

#[derive(Clone, Copy)]
enum Filling {
    Running,
    FullSince(Epoch),
    /// A fork takes its few open spans without giving up anything for them.
    Unlimited,
}

/// What a session knows of one producer. It outlives the producer, and any wrapping.
#[derive(Clone)]
struct Account {
    producer: Producer,
    /// By site.
    wanted: Vec<bool>,
    lost: HashMap<(Option<SiteId>, LossCause), Tally>,
}

#[derive(Clone, Copy)]
struct Tally {
    count: u64,
    at_ns: u64,
}

impl Tally {
    fn add(&mut self, other: Self, cause: LossCause) {
        self.count = self.count.saturating_add(other.count);
        self.at_ns = match cause {
            LossCause::BufferWrapped => self.at_ns.max(other.at_ns),
            _ => self.at_ns.min(other.at_ns),
        };
    }
}

impl Account {
    #[inline]
    fn wants(&self, site: SiteId) -> bool {
        self.wanted.get(site.index()) == Some(&true)
    }

    fn lose(&mut self, site: Option<SiteId>, cause: LossCause, count: u64, at_ns: u64) {
        let tally = Tally { count, at_ns };
        self.lost.entry((site, cause)).and_modify(|sum| sum.add(tally, cause)).or_insert(tally);
    }

    fn losses(&self) -> impl Iterator<Item = Loss> {
        let mut by_category = BTreeMap::<_, Tally>::new();
        for (&(site, cause), &tally) in &self.lost {
            let category = site.map_or("", |site| &self.producer.sites[site.index()].category);
            let sum = by_category.entry((cause, category));
            sum.and_modify(|sum| sum.add(tally, cause)).or_insert(tally);
        }
        by_category.into_iter().map(|((cause, category), Tally { count, at_ns })| Loss {
            pid: self.producer.pid,
            cause,
            category: category.into(),
            count,
            at_ns,
        })
    }
}

impl Session {
    pub fn new(id: SessionId, config: SessionConfig, started_ns: u64) -> Self {
        Self {
            id,
            buffer: Buffer::new(config.buffer_bytes),
            config,
            started_ns,
            filling: Filling::Running,
            accounts: Vec::new(),
            queue_of: HashMap::default(),
            selected: 0,
        }
    }

    pub fn id(&self) -> SessionId {
        self.id
    }

    pub fn filter(&self) -> &CategoryFilter {
        &self.config.filter
    }

    pub fn usage(&self) -> BufferUsage {
        BufferUsage { fraction: self.buffer.fraction_used(), events: self.buffer.event_count() }
    }

    /// Says whose events and losses come next, and catches up with its name and sites.
    pub fn select(&mut self, producer: &Producer) {
        self.selected = *self.queue_of.entry(producer.id).or_insert_with(|| {
            let producer = Producer::new(producer.id, producer.pid);
            self.accounts.push(Account { producer, wanted: Vec::new(), lost: HashMap::default() });
            self.buffer.add_queue()
        });
        let account = &mut self.accounts[self.selected];
        account.producer.name.clone_from(&producer.name);
        for site in &producer.sites[account.wanted.len()..] {
            account.wanted.push(self.config.filter.allows(&site.category));
            account.producer.sites.push(site.clone());
        }
    }

    #[inline]
    pub fn offer(&mut self, event: &Event, began: Epoch, epoch: &mut Epoch) {
        let account = &mut self.accounts[self.selected];
        if !account.wants(event.site) || event.start_ns < self.started_ns {
            return;
        }
        let too_late = matches!(self.filling, Filling::FullSince(full) if began >= full);
        if too_late || !self.buffer.could_hold(event) {
            return account.lose(Some(event.site), LossCause::BufferFull, 1, event.start_ns);
        }
        self.buffer.push(self.selected, event);
        if self.buffer.is_over_capacity() && matches!(self.filling, Filling::Running) {
            match self.config.policy {
                FillPolicy::KeepOldest => self.filling = Filling::FullSince(epoch.advance()),
                FillPolicy::KeepNewest => self.make_room(),
            }
        }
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
        let account = &mut self.accounts[self.selected];
        if site.is_none_or(|site| account.wants(site)) {
            account.lose(site, cause, count, at_ns);
        }
    }

    pub fn notice(&mut self, text: &str) {
        if !self.config.notices.iter().any(|notice| notice == text) {
            self.config.notices.push(text.into());
        }
    }

    /// A copy to add the open spans to, which leaves this session as it is.
    pub fn fork(&mut self) -> Self {
        Self {
            config: self.config.clone(),
            buffer: self.buffer.share(),
            filling: match self.filling {
                Filling::Running => Filling::Unlimited,
                other => other,
            },
            accounts: self.accounts.clone(),
            queue_of: self.queue_of.clone(),
            ..*self
        }
    }

    pub fn into_trace(self, ended_ns: u64) -> Trace {
        Trace {
            started_ns: self.started_ns,
            ended_ns,
            event_count: self.buffer.event_count(),
            losses: self.accounts.iter().flat_map(Account::losses).collect(),
            notices: self.config.notices,
            producers: (self.accounts.into_iter().zip(self.buffer.into_chunks()))
                .map(|(Account { producer, .. }, chunks)| ProducerTrace { producer, chunks })
                .collect(),
        }
    }
}
