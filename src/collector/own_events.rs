//! The server as a producer: the events that clients ask it to add.

use std::sync::Arc;

use super::{
    event::{Event, Shape, Thread},
    producer::{Producer, ProducerId},
    session::Session,
    source::{Epoch, Sink},
};
use crate::event::{
    args::{Arg, Encode, Key},
    catalog::Category,
    category_filter::METADATA,
    clock,
    memory_dump::{MEMORY_INFRA, MemoryDump},
    packed,
    site::{Site, SiteId},
    value::Value,
};

/// The made-up thread of the server's own events. Linux's thread ids end at 2^22.
pub(crate) const SERVER_TID: u32 = 5_000_000;

/// Category, its description, and name.
const SITES: [(&str, &str, &str); 2] = [
    (METADATA, "Names, clock sync markers, notices and losses", "clock_sync"),
    (MEMORY_INFRA, "Memory dumps", "memory_dump"),
];
const CLOCK_SYNC: SiteId = SiteId::from_index(0);
const MEMORY_DUMP: SiteId = SiteId::from_index(1);

pub(super) struct OwnEvents {
    producer: Producer,
    thread: Arc<Thread>,
}

impl Default for OwnEvents {
    fn default() -> Self {
        let mut producer = Producer::new(ProducerId::default(), std::process::id());
        for (category, description, name) in SITES {
            let site = Site { category: category.into(), name: name.into(), ..Site::default() };
            producer.sites.push(Arc::new(site));
            let declared = Category { description: description.into(), tags: Vec::new() };
            Arc::make_mut(&mut producer.catalog).categories.insert(category.into(), declared);
        }
        Arc::make_mut(&mut producer.catalog).allowed_keys.insert("sync_id".into());
        Self { producer, thread: Thread::new(SERVER_TID, "cdp-trace") }
    }
}

impl OwnEvents {
    pub fn producer(&self) -> &Producer {
        &self.producer
    }

    pub fn clock_sync(&mut self, sync_id: &str, session: &mut Session, epoch: &mut Epoch) {
        let mut args = Vec::new();
        Arg::Field(Key::Inline("sync_id"), Value::Str(sync_id)).append_to(&mut args);
        self.push(CLOCK_SYNC, Shape::ClockSync, &args, session, epoch);
    }

    /// Returns whether the session took it.
    pub fn memory_dump(
        &mut self,
        dump: &MemoryDump,
        session: &mut Session,
        epoch: &mut Epoch,
    ) -> bool {
        dump.problems.iter().for_each(|problem| session.notice(problem));
        self.push(MEMORY_DUMP, Shape::MemoryDump, &packed::pack(dump), session, epoch)
    }

    fn push(
        &mut self,
        site: SiteId,
        shape: Shape,
        args: &[u64],
        session: &mut Session,
        epoch: &mut Epoch,
    ) -> bool {
        let event =
            Event { site, thread: &self.thread, start_ns: clock::monotonic_ns(), shape, args };
        let mut sink = Sink::new(&mut self.producer, std::slice::from_mut(session), epoch);
        sink.push(&event, sink.epoch())
    }
}
