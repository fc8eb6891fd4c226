//! One trace in progress: a filter, a buffer, and the account of what did not get in.

mod ended;
mod name_check;
mod published;

use std::{mem, ops::Range, sync::Arc, time::Duration};

use foldhash::HashMap;

pub(crate) use self::published::BufferUsage;
pub(super) use self::published::Published;
use self::{ended::Ended, name_check::NameCheck};
use super::{
    account::{Account, Interest},
    buffer::{Buffer, Epoch},
    condition::{MetConditions, alert_name},
    config::{FillPolicy, SessionConfig},
    producer::{Arrival, Producer},
    session_id::SessionId,
};
use crate::{
    bounded::Exceeded,
    event::{
        clock,
        demand::{Demand, SYNTHETIC_DELAY},
        site::SiteId,
    },
    model::{Chunk, Clock, LossCause, ProducerId, StoredEvent, Trace, add_notice},
};

const MAX_NOTICE_BYTES: usize = 1024;
/// One drain may bring several full rings, before a stream's owner has had a chance to write.
const STREAM_SLACK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Recording,
    /// It has been asked to stop, and takes only events that come late.
    Closing {
        stopped_ns: u64,
    },
    Ended {
        stopped_ns: u64,
    },
}

pub(super) struct Session {
    id: SessionId,
    config: SessionConfig,
    clock: Clock,
    window_ns: Range<u64>,
    /// It takes the selected producer's events if they begin in this time.
    accepted_ns: Range<u64>,
    phase: Phase,
    buffer: Buffer,
    streamed_events: u64,
    /// A fork takes its few open spans without giving up anything for them.
    is_fork: bool,
    /// In the order of the buffer's queues.
    accounts: Vec<Account>,
    queue_of: HashMap<ProducerId, usize>,
    /// The queue of the producer whose events are coming, if they are wanted.
    selected: Option<usize>,
    /// Whether it leaves out the selected producer's polls.
    pub omits_polls: bool,
    pub has_browser: bool,
    ended: Ended,
    names: NameCheck,
    published: Arc<Published>,
    pub met: MetConditions,
    /// While it is set, events are checked against the conditions, and are not stored.
    pub is_only_checking: bool,
}

impl Session {
    pub fn new(id: SessionId, config: SessionConfig, started_ns: u64) -> Self {
        let duration_ns = config.duration.and_then(|duration| duration.as_nanos().try_into().ok());
        Self {
            id,
            buffer: Buffer::new(config.buffer_bytes),
            names: NameCheck::new(&config),
            config,
            clock: Clock::monotonic(),
            window_ns: started_ns..started_ns.saturating_add(duration_ns.unwrap_or(u64::MAX)),
            accepted_ns: 0..0,
            phase: Phase::Recording,
            streamed_events: 0,
            is_fork: false,
            accounts: Vec::new(),
            queue_of: HashMap::default(),
            selected: None,
            omits_polls: false,
            has_browser: false,
            ended: Ended::default(),
            published: Arc::default(),
            met: MetConditions::default(),
            is_only_checking: false,
        }
    }

    pub fn id(&self) -> SessionId {
        self.id
    }

    pub fn config(&self) -> &SessionConfig {
        &self.config
    }

    pub fn is_running(&self) -> bool {
        !matches!(self.phase, Phase::Ended { .. })
    }

    pub fn takes_prompt_events(&self) -> bool {
        self.phase == Phase::Recording
    }

    fn stopped_ns(&self) -> Option<u64> {
        match self.phase {
            Phase::Recording => None,
            Phase::Closing { stopped_ns } | Phase::Ended { stopped_ns } => Some(stopped_ns),
        }
    }

    pub fn published(&self) -> &Arc<Published> {
        &self.published
    }

    pub fn publish_usage(&self) {
        *self.published.usage.lock() = self.usage();
    }

    pub fn flush_timeout(&self) -> Duration {
        self.published.capped(self.config.flush_timeout)
    }

    /// When it was asked to stop, if it is waiting for late events.
    pub fn closing_since_ns(&self) -> Option<u64> {
        if self.is_running() { self.stopped_ns() } else { None }
    }

    pub fn has_expired(&self, now_ns: u64) -> bool {
        now_ns >= self.window_ns.end
    }

    /// Whether the producer's events are wanted now.
    pub fn covers(&self, producer: &Producer) -> bool {
        self.is_running()
            && (self.takes_prompt_events() || producer.arrival != Arrival::Prompt)
            && producer.session.is_none_or(|id| id == self.id)
            && producer.is_part_of(&self.config.target)
    }

    /// Whether it would rather have no more events until its owner has taken some.
    pub fn is_backed_up(&self) -> bool {
        self.config.policy == FillPolicy::Stream
            && (self.buffer.excess_bytes() > 0 || self.ended.takes_too_much(&self.config))
    }

    /// Whether it is a lossless stream that holds more than another stream would have taken.
    pub fn is_far_behind(&self) -> bool {
        self.config.policy == FillPolicy::Stream
            && self.config.lossless
            && self.buffer.excess_bytes() >= STREAM_SLACK_BYTES
    }

    pub fn add_demand(&self, producer: &Producer, demand: &mut Demand) {
        demand.filters.push(self.config.filter_for(producer).clone());
        demand.delays.extend(self.config.delays.iter().map(|delay| (self.id.0, delay.clone())));
        demand.lossless |= self.config.lossless;
    }

    pub fn usage(&self) -> BufferUsage {
        let allotments = self.buffer.allotments().iter();
        let fractions = allotments
            .clone()
            .map(|allotment| allotment.used_bytes as f64 / allotment.capacity_bytes as f64);
        BufferUsage {
            fraction: fractions.fold(0.0, f64::max).min(1.0),
            bytes: allotments.map(|allotment| allotment.used_bytes as u64).sum(),
            events: self.streamed_events + self.buffer.event_count(),
        }
    }

    /// Says whose events and losses come next, and catches up with what it has said of itself.
    pub fn select(&mut self, producer: &Producer) {
        self.accepted_ns = match producer.arrival {
            Arrival::Prompt => self.window_ns.clone(),
            Arrival::Late => 0..self.stopped_ns().unwrap_or(u64::MAX).min(self.window_ns.end),
            Arrival::PerSession | Arrival::Never => 0..u64::MAX,
        };
        self.selected = self.covers(producer).then(|| {
            let queue = *self.queue_of.entry(producer.id).or_insert_with(|| {
                self.accounts.push(Account::new(producer));
                self.buffer.add_queue(
                    self.config.override_for(producer).and_then(|settings| settings.buffer_bytes),
                )
            });
            self.accounts[queue].catch_up(producer, &self.config);
            queue
        });
        self.omits_polls = self.is_selected() && self.config.filter_for(producer).omits_polls();
    }

    /// Returns whether the event was stored.
    #[inline]
    pub fn offer(&mut self, event: &StoredEvent, began: Epoch, epoch: &mut Epoch) -> bool {
        let Some(queue) = self.selected else { return false };
        if !self.accepted_ns.contains(&event.start_ns) {
            return false;
        }
        if self.omits_polls && event.is_bare_poll() {
            return false;
        }
        match self.accounts[queue].interest(event.site) {
            Interest::None => return false,
            Interest::Store => {}
            Interest::StoreAndCheck => self.check_conditions(queue, event),
        }
        if self.is_only_checking {
            return false;
        }
        let allotment = self.buffer.allotment_of(queue);
        if allotment.full_since.is_some_and(|full| began >= full) || !allotment.could_hold(event) {
            self.accounts[queue].lose(Some(event.site), LossCause::BufferFull, 1, event.start_ns);
            return false;
        }
        self.buffer.push(queue, event);
        self.handle_overflow(queue, epoch);
        true
    }

    pub fn is_selected(&self) -> bool {
        self.selected.is_some()
    }

    pub fn just_stores(&self, site: SiteId) -> bool {
        self.selected.is_some_and(|queue| self.accounts[queue].interest(site) == Interest::Store)
    }

    /// The start times that it takes, if it is sure to take a whole chunk of such events.
    pub fn window_for_whole_chunks(&self) -> Option<Range<u64>> {
        let may_overflow = self.config.policy != FillPolicy::KeepOldest;
        let has_room = self.buffer.takes_whole_chunk(self.selected?, may_overflow);
        (has_room && !self.omits_polls).then(|| self.accepted_ns.clone())
    }

    pub fn take_chunk(&mut self, chunk: &Arc<Chunk>, epoch: &mut Epoch) {
        if let Some(queue) = self.selected {
            self.buffer.push_chunk(queue, chunk.clone());
            self.handle_overflow(queue, epoch);
        }
    }

    fn check_conditions(&mut self, queue: usize, event: &StoredEvent) {
        let site = &self.accounts[queue].producer.sites[event.site.index()];
        self.met.check(&self.config.conditions, event, site);
        if let Some(alert) = alert_name(event, site) {
            self.names.see_alert(alert);
        } else if site.name.is_empty()
            && let Some(name) = event.annotations.name()
        {
            self.names.see_span(&site.category, name);
        }
    }

    #[inline]
    fn handle_overflow(&mut self, queue: usize, epoch: &mut Epoch) {
        let allotment = self.buffer.allotment_of(queue);
        match self.config.policy {
            _ if allotment.excess_bytes() == 0 || self.is_fork => {}
            FillPolicy::Stream
                if self.config.lossless || allotment.excess_bytes() < STREAM_SLACK_BYTES => {}
            FillPolicy::Stream | FillPolicy::KeepOldest => {
                _ = allotment.full_since.get_or_insert_with(|| epoch.advance())
            }
            FillPolicy::KeepNewest => {
                while self.buffer.allotment_of(queue).excess_bytes() > 0
                    && let Some((victim, chunk)) = self.buffer.evict(queue)
                {
                    self.accounts[victim].lose_all(&chunk, LossCause::BufferWrapped);
                }
            }
        }
    }

    pub fn lose(&mut self, site: Option<SiteId>, cause: LossCause, count: u64, at_ns: u64) {
        let account = self.selected.map(|queue| &mut self.accounts[queue]);
        if let Some(account) = account
            .filter(|account| site.is_none_or(|site| account.interest(site) != Interest::None))
        {
            account.lose(site, cause, count, at_ns);
        }
    }

    /// The selected producer will have no more events.
    pub fn note_end(&mut self) {
        let Some(queue) = self.selected.take() else { return };
        self.ended.add(&self.accounts[queue]);
        while let Some((producer, cause)) = self.ended.pop_excess(&self.config) {
            self.close_account(producer, cause);
        }
    }

    /// Gives up a producer that has ended, with those of its events that are still in the buffer.
    fn close_account(&mut self, producer: ProducerId, cause: LossCause) {
        let Some(queue) = self.queue_of.remove(&producer) else { return };
        let mut account = self.accounts.swap_remove(queue);
        self.queue_of.extend(self.accounts.get(queue).map(|moved| (moved.producer.id, queue)));
        self.selected = None;
        for chunk in &self.buffer.swap_remove_queue(queue) {
            account.lose_all(chunk, cause);
        }
        self.names.see_producer(&account.producer, self.config.filter_for(&account.producer));
        self.ended.close(&account, &self.config);
    }

    pub fn notice(&mut self, text: &str) {
        add_notice(&mut self.config.notices, &text[..text.floor_char_boundary(MAX_NOTICE_BYTES)]);
    }

    /// The server has no more memory to give.
    pub fn stop_growing(&mut self, reason: &Exceeded) {
        if self.is_running() && self.buffer.shrink_to_fit() {
            self.notice(&format!("The buffer was kept from growing. {reason}"));
        }
    }

    pub fn refuse_until_emptied(&mut self, reason: &Exceeded, epoch: &mut Epoch) {
        self.buffer.mark_full(epoch.advance());
        self.notice(&format!("The stream fell behind, and had to drop events. {reason}"));
    }

    /// Ends it with what it has. `server` is the producer that stands for the server.
    pub fn fail(&mut self, reason: &str, server: &Producer) {
        let now_ns = clock::monotonic_ns();
        self.select(server);
        self.lose(None, LossCause::Unreadable, 1, now_ns);
        self.notice(reason);
        self.stop(now_ns);
        _ = self.published.failure.set(reason.into());
    }

    /// A copy to add the open spans to, which leaves this session as it is.
    pub fn fork(&mut self) -> Self {
        Self {
            config: self.config.clone(),
            clock: self.clock.clone(),
            window_ns: self.window_ns.clone(),
            accepted_ns: 0..0,
            buffer: self.buffer.share(),
            is_fork: true,
            accounts: self.accounts.clone(),
            queue_of: self.queue_of.clone(),
            ended: self.ended.clone(),
            names: self.names.clone(),
            published: self.published.clone(),
            met: MetConditions::default(),
            ..*self
        }
    }

    /// Makes a fork the session that goes on, to take late events alone.
    pub fn close(&mut self, now_ns: u64) {
        self.phase = Phase::Closing { stopped_ns: now_ns };
        self.is_fork = false;
    }

    /// Notices for the categories and triggers that look like a mistyped name.
    pub fn near_misses(&mut self) -> Vec<String> {
        self.check_names();
        self.names.near_misses()
    }

    fn check_names(&mut self) {
        for Account { producer, .. } in &self.accounts {
            self.names.see_producer(producer, self.config.filter_for(producer));
        }
    }

    /// From now on nothing more goes in.
    pub fn stop(&mut self, now_ns: u64) {
        let stopped_ns = self.stopped_ns().unwrap_or(now_ns);
        self.phase = Phase::Ended { stopped_ns };
        self.check_names();
        let mut notices = self.names.final_notices();
        if let Some(duration) = self.config.duration
            && self.has_expired(stopped_ns)
        {
            notices.push(format!("Recording stopped by itself after {duration:?}, as configured"));
        }
        if self.config.filter.omits_polls() && self.config.system.sample_hz.is_some() {
            notices.push(
                "Without polls, no sample can be traced to the future that was running".into(),
            );
        }
        let producers = || self.accounts.iter().map(|account| &account.producer);
        for name in self.config.delays.iter().map(|delay| &delay.name) {
            let mut sites = producers().flat_map(|producer| &producer.sites);
            if !sites.any(|site| site.category == SYNTHETIC_DELAY && site.name == *name) {
                notices.push(format!("No delay point is named {name:?}, so it delayed nothing"));
            }
        }
        for unused in self.config.overrides.iter().filter(|settings| {
            !self.ended.used_overrides.contains(&settings.name)
                && !producers().any(|p| settings.applies_to(p))
        }) {
            notices.push(format!(
                "No provider is named {:?}, so its settings had no effect",
                unused.name
            ));
        }
        for notice in &notices {
            self.notice(notice);
        }
    }

    /// Empties the buffer into the next part of a stream. Losses and notices come with the last.
    pub fn take_part(&mut self, now_ns: u64) -> Trace {
        self.streamed_events += self.buffer.event_count();
        let producers = self.accounts.iter().zip(self.buffer.take());
        let producers = producers
            .filter(|(it, chunks)| !chunks.is_empty() || it.producer.id == ProducerId::default());
        let producers = producers.map(|(account, chunks)| account.producer.with_events(chunks));
        let part = Trace { producers: producers.collect(), ..self.empty_trace(now_ns) };
        while let Some(producer) = self.ended.pop_oldest() {
            self.close_account(producer, LossCause::BufferFull);
        }
        part
    }

    pub fn into_trace(mut self, now_ns: u64) -> Trace {
        let empty = self.empty_trace(now_ns);
        Trace {
            losses: self
                .ended
                .losses
                .into_iter()
                .chain(self.accounts.iter().flat_map(Account::losses))
                .collect(),
            notices: mem::take(&mut self.config.notices),
            is_finished: self.published.failure().is_none(),
            producers: (self.accounts.into_iter().zip(self.buffer.take()))
                .map(|(account, chunks)| account.producer.with_events(chunks))
                .collect(),
            ..empty
        }
    }

    fn empty_trace(&self, now_ns: u64) -> Trace {
        Trace {
            clock: self.clock.clone(),
            command: self.config.command.clone(),
            server_pid: Some(std::process::id()),
            started_ns: self.window_ns.start,
            ended_ns: self.stopped_ns().unwrap_or(now_ns),
            event_count: self.usage().events,
            has_browser: self.has_browser,
            redaction: self.config.redaction,
            ..Trace::default()
        }
    }
}
