//! What a session knows of one producer. It outlives the producer, and any wrapping.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use super::{
    config::SessionConfig,
    producer::{Arrival, Producer},
};
use crate::{
    event::site::{Site, SiteId},
    model::{Chunk, Loss, LossCause},
};

/// What a session does with a call site's events.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Interest {
    None,
    Store,
    /// They might meet one of its conditions.
    StoreAndCheck,
}

#[derive(Clone)]
pub(super) struct Account {
    pub producer: Producer,
    /// By site.
    interests: Vec<Interest>,
    lost: HashMap<(Option<SiteId>, LossCause), LossTally>,
}

#[derive(Clone, Copy)]
struct LossTally {
    count: u64,
    at_ns: u64,
}

impl LossTally {
    fn add(&mut self, other: Self, cause: LossCause) {
        self.count = self.count.saturating_add(other.count);
        self.at_ns = cause.edge_ns(self.at_ns, other.at_ns);
    }
}

impl Account {
    pub fn new(producer: &Producer) -> Self {
        let producer = Producer {
            arrival: producer.arrival,
            kind: producer.kind,
            session: producer.session,
            ..Producer::new(producer.id, producer.pid)
        };
        Self { producer, interests: Vec::new(), lost: HashMap::default() }
    }

    pub fn catch_up(&mut self, producer: &Producer, config: &SessionConfig) {
        let known = &mut self.producer;
        known.sites.extend_from_slice(&producer.sites[known.sites.len()..]);
        if (&known.name, &known.target) != (&producer.name, &producer.target)
            || !Arc::ptr_eq(&known.catalog, &producer.catalog)
        {
            known.clone_from(producer);
            self.interests.clear();
        }
        let decide = |site: &Arc<Site>| match known.arrival == Arrival::PerSession
            || config.filter_for(known).allows(&site.category, &known.catalog)
        {
            false => Interest::None,
            true if config.conditions.iter().any(|condition| condition.concerns(site)) => {
                Interest::StoreAndCheck
            }
            true => Interest::Store,
        };
        self.interests.extend(known.sites[self.interests.len()..].iter().map(decide));
    }

    #[inline]
    pub fn interest(&self, site: SiteId) -> Interest {
        self.interests.get(site.index()).copied().unwrap_or(Interest::None)
    }

    pub fn lose(&mut self, site: Option<SiteId>, cause: LossCause, count: u64, at_ns: u64) {
        let tally = LossTally { count, at_ns };
        self.lost.entry((site, cause)).and_modify(|sum| sum.add(tally, cause)).or_insert(tally);
    }

    pub fn lose_all(&mut self, chunk: &Chunk, cause: LossCause) {
        for event in chunk.events() {
            self.lose(Some(event.site), cause, 1, event.end_ns());
        }
    }

    /// About how much memory it keeps alive.
    pub fn bytes(&self) -> usize {
        1024 + self.producer.sites.len() * 256
    }

    pub fn losses(&self) -> impl Iterator<Item = Loss> {
        let mut by_category = BTreeMap::<_, LossTally>::new();
        for (&(site, cause), &tally) in &self.lost {
            let category = site.map_or("", |site| &self.producer.sites[site.index()].category);
            let sum = by_category.entry((cause, category));
            sum.and_modify(|sum| sum.add(tally, cause)).or_insert(tally);
        }
        by_category.into_iter().map(|((cause, category), LossTally { count, at_ns })| Loss {
            pid: self.producer.pid,
            cause,
            category: category.into(),
            count,
            at_ns,
        })
    }
}
