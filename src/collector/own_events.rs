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
    category_filter::METADATA,
    clock,
    site::{Site, SiteId},
    value::Value,
};

/// The made-up thread of the server's own events. Linux's thread ids end at 2^22.
pub(crate) const SERVER_TID: u32 = 5_000_000;

const CLOCK_SYNC: SiteId = SiteId::from_index(0);

pub(super) struct OwnEvents {
    producer: Producer,
    thread: Arc<Thread>,
}

impl Default for OwnEvents {
    fn default() -> Self {
        let mut producer = Producer::new(ProducerId::default(), std::process::id());
        producer.sites.push(Arc::new(Site {
            category: METADATA.into(),
            name: "clock_sync".into(),
            keys: vec!["sync_id".into()],
            ..Site::default()
        }));
        Self { producer, thread: Thread::new(SERVER_TID, "cdp-trace") }
    }
}

impl OwnEvents {
    pub fn producer(&self) -> &Producer {
        &self.producer
    }

    pub fn clock_sync(&mut self, sync_id: &str, sessions: &mut [Session], epoch: &mut Epoch) {
        let mut args = Vec::new();
        Arg::Field(Key::Index(0), Value::Str(sync_id)).append_to(&mut args);
        let mut sink = Sink::new(&mut self.producer, sessions, epoch);
        let event = Event {
            site: CLOCK_SYNC,
            thread: &self.thread,
            start_ns: clock::monotonic_ns(),
            shape: Shape::ClockSync,
            args: &args,
        };
        sink.push(&event, sink.epoch());
    }
}
