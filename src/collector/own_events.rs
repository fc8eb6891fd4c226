//! The server as a producer: the events that clients ask it to add.

use std::sync::Arc;

use super::{buffer::Epoch, producer::Producer, session::Session, sink::Sink};
use crate::{
    event::{
        allocations::ALLOCATIONS,
        args::encode_fields,
        catalog::{Catalog, Category},
        category_filter::METADATA,
        clock,
        memory_dump::{Allocator, MEMORY_INFRA, MemoryDump},
        site::{Site, SiteId},
        value::RecordedValue,
    },
    model::{Body, PackedDump, Process, ProducerId, StoredEvent, Thread, memory},
};

/// Category, its description, and name.
const SITES: [(&str, &str, &str); 3] = [
    (METADATA, "Names, clock sync markers, notices and losses", "clock_sync"),
    (MEMORY_INFRA, "Memory dumps", "memory_dump"),
    (MEMORY_INFRA, "Memory dumps", memory::DUMPED),
];
const CLOCK_SYNC: SiteId = SiteId::from_index(0);
const MEMORY_DUMP: SiteId = SiteId::from_index(1);
const DUMPED_SIZES: SiteId = SiteId::from_index(2);

pub(super) fn catalog() -> Catalog {
    let declare = |(category, description, _): (&str, &str, _)| {
        (category.into(), Category { description: description.into(), tags: Vec::new() })
    };
    let allocations = (ALLOCATIONS, "Sampled allocations, as from --memory", "");
    let categories = SITES.into_iter().chain([allocations]).map(declare).collect();
    Catalog { categories, allowed_keys: ["sync_id".into()].into() }
}

pub(super) struct OwnEvents {
    producer: Producer,
    thread: Arc<Thread>,
}

impl Default for OwnEvents {
    fn default() -> Self {
        let mut producer = Producer::new(ProducerId::default(), std::process::id());
        for (category, _, name) in SITES {
            let site = Site::named(category, name);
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
        let args = encode_fields([("sync_id", RecordedValue::Str(sync_id))]);
        let thread = self.thread.clone();
        let ns = clock::monotonic_ns();
        self.push(
            &StoredEvent::recorded(CLOCK_SYNC, &thread, ns, Body::ClockSync, &args),
            session,
            epoch,
        );
    }

    /// Its sizes become a counter too, which every format and viewer has. Returns whether the session took it.
    pub fn memory_dump(
        &mut self,
        dump: &MemoryDump,
        process_name: &str,
        session: &mut Session,
        epoch: &mut Epoch,
    ) -> bool {
        for problem in &dump.problems {
            session.notice(problem);
        }
        let mut storage = Vec::new();
        let body = Body::MemoryDump(PackedDump::new(dump, &mut storage));
        let (thread, ns) = (self.thread.clone(), clock::monotonic_ns());
        let is_taken =
            self.push(&StoredEvent::recorded(MEMORY_DUMP, &thread, ns, body, &[]), session, epoch);

        let thread = Thread::main_of(&Process::new(dump.pid, process_name));
        let sizes = sizes(dump);
        let args = encode_fields(
            sizes.iter().map(|(name, size)| (name.as_str(), RecordedValue::Unsigned(*size))),
        );
        self.push(
            &StoredEvent::recorded(DUMPED_SIZES, &thread, ns, Body::Counter, &args),
            session,
            epoch,
        );
        is_taken
    }

    fn push(&mut self, event: &StoredEvent, session: &mut Session, epoch: &mut Epoch) -> bool {
        let mut sink = Sink::new(&mut self.producer, std::slice::from_mut(session), epoch);
        sink.push(event, sink.epoch())
    }
}

fn sizes(dump: &MemoryDump) -> Vec<(String, u64)> {
    let mut sizes = Vec::new();
    if let Some(totals) = dump.totals {
        sizes.push(("resident".into(), totals.resident));
        sizes.push(("private_footprint".into(), totals.private_footprint()));
    }
    for Allocator { name, bytes, objects } in &dump.allocators {
        sizes.push((name.clone(), *bytes));
        sizes.extend(objects.map(|count| (format!("{name}{}", memory::OBJECTS_SUFFIX), count)));
    }
    sizes
}
