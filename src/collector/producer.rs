//! One process that emits events, or one channel that relays those of others.

use std::sync::Arc;

use super::{session_id::SessionId, target::Target};
use crate::{
    event::{catalog::Catalog, site::Site},
    model::{Chunk, ProducerEvents, ProducerId, ProducerKind},
};

/// When a producer's events reach its source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Arrival {
    /// As they happen.
    #[default]
    Prompt,
    /// In batches. A session takes what arrives while it runs, and its stop waits a while.
    Late,
    /// Chosen and filtered for each session, whose stop waits until the source says that is all.
    PerSession,
    /// It only stands for a process, and is not listed while another producer does.
    Never,
}

#[derive(Clone, Debug)]
pub(crate) struct Producer {
    pub id: ProducerId,
    /// Zero if it speaks for any number of processes, which its threads then name.
    pub pid: u32,
    pub arrival: Arrival,
    pub kind: ProducerKind,
    /// The one session that it was made for, if any.
    pub session: Option<SessionId>,
    pub name: String,
    /// `None` for the server and for a program that embeds it, which every trace covers.
    pub target: Option<Target>,
    /// Indexed by [`SiteId::index`](crate::event::site::SiteId::index). It only grows.
    pub sites: Vec<Arc<Site>>,
    pub catalog: Arc<Catalog>,
    /// Its name has changed, and sessions may have other settings for the new one.
    pub(super) is_renamed: bool,
    /// What its source has said has failed, until that has been reported.
    pub(super) failure: Option<String>,
    /// How much its source keeps for spans that are open.
    pub(super) held_words: usize,
    pub(super) max_open_spans: usize,
}

impl Producer {
    pub(super) fn new(id: ProducerId, pid: u32) -> Self {
        Self {
            id,
            pid,
            arrival: Arrival::Prompt,
            kind: ProducerKind::Program,
            session: None,
            name: String::new(),
            target: None,
            sites: Vec::new(),
            catalog: Arc::default(),
            is_renamed: false,
            failure: None,
            held_words: 0,
            max_open_spans: 0,
        }
    }

    pub(super) fn with_events(&self, chunks: Vec<Arc<Chunk>>) -> ProducerEvents {
        ProducerEvents {
            id: self.id,
            kind: self.kind,
            pid: self.pid,
            name: self.name.clone(),
            sites: self.sites.as_slice().into(),
            catalog: self.catalog.clone(),
            chunks,
        }
    }

    /// How to tell a person which one it is.
    pub(super) fn label(&self) -> String {
        if self.pid == 0 { format!("{:?}", self.name) } else { self.pid.to_string() }
    }

    pub(super) fn is_part_of(&self, target: &Target) -> bool {
        self.target.as_ref().is_none_or(|own| target.includes(own))
    }
}
