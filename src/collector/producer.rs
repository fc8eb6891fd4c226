//! One process that emits events.

use std::sync::Arc;

use crate::event::site::Site;

/// The default value is the server itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ProducerId(u64);

impl ProducerId {
    pub(super) fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub(super) fn get(self) -> u64 {
        self.0
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Producer {
    pub id: ProducerId,
    pub pid: u32,
    /// Empty until the producer has given one.
    pub name: String,
    /// Indexed by [`SiteId::index`](crate::event::site::SiteId::index). It only grows.
    pub sites: Vec<Arc<Site>>,
}

impl Producer {
    pub(super) fn new(id: ProducerId, pid: u32) -> Self {
        Self { id, pid, name: String::new(), sites: Vec::new() }
    }
}
