//! The server as a producer: the events that clients ask it to add.

use std::sync::Arc;

use super::{
    producer::Producer,
    session::Session,
    source::{Epoch, Sink},
};
use crate::{
    event::{
        args::{Arg, Encode, Key},
        catalog::{Catalog, Category},
        category_filter::METADATA,
        clock,
        memory_dump::{MEMORY_INFRA, MemoryDump},
        site::{Site, SiteId},
        value::Value,
    },
    model::{Body, PackedDump, ProducerId, StoredEvent, Thread},
};

/// Category, its description, and name.
const SITES: [(&str, &str, &str); 2] = [
    (METADATA, "Names, clock sync markers, notices and losses", "clock_sync"),
    (MEMORY_INFRA, "Memory dumps", "memory_dump"),
];
const CLOCK_SYNC: SiteId = SiteId::from_index(0);
const MEMORY_DUMP: SiteId = SiteId::from_index(1);

pub(super) fn catalog() -> Catalog {
    let declare = |(category, description, _): (&str, &str, _)| {
        (category.into(), Category { description: description.into(), tags: Vec::new() })
    };
    Catalog { categories: SITES.map(declare).into(), allowed_keys: ["sync_id".into()].into() }
}

pub(super) struct OwnEvents {
    producer: Producer,
    thread: Arc<Thread>,
}

impl Default for OwnEvents {
    fn default() -> Self {
        let mut producer = Producer::new(ProducerId::default(), std::process::id());
        for (category, _, name) in SITES {
            let site = Site { category: category.into(), name: name.into(), ..Site::default() };
            producer.sites.push(Arc::new(site));
        }
        producer.catalog = Arc::new(catalog());
        Self { producer, thread: Thread::server() }
    }
}

impl OwnEvents {
    pub fn producer(&self) -> &Producer {
        &self.producer
    }

    pub fn clock_sync(&mut self, sync_id: &str, session: &mut Session, epoch: &mut Epoch) {
        let mut args = Vec::new();
        Arg::Field(Key::Inline("sync_id"), Value::Str(sync_id)).append_to(&mut args);
        self.push(CLOCK_SYNC, Body::ClockSync, &args, session, epoch);
    }

    /// Returns whether the session took it.
    pub fn memory_dump(
        &mut self,
        dump: &MemoryDump,
        session: &mut Session,
        epoch: &mut Epoch,
    ) -> bool {
        for problem in &dump.problems {
            session.notice(problem);
        }
        let mut storage = Vec::new();
        let body = Body::MemoryDump(PackedDump::new(dump, &mut storage));
        self.push(MEMORY_DUMP, body, &[], session, epoch)
    }

    fn push(
        &mut self,
        site: SiteId,
        body: Body,
        args: &[u64],
        session: &mut Session,
        epoch: &mut Epoch,
    ) -> bool {
        let event = StoredEvent::recorded(site, &self.thread, clock::monotonic_ns(), body, args);
        let mut sink = Sink::new(&mut self.producer, std::slice::from_mut(session), epoch);
        sink.push(&event, sink.epoch())
    }
}
