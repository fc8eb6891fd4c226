//! A producer inside the collector, with the source that its events come from.

use std::sync::Arc;

use super::{
    directory::Listing,
    membership::{Admission, Ending},
    producer::{Arrival, Producer},
    session::Session,
    source::{Epoch, Sink, Source},
};
use crate::{
    event::{
        args::{Arg, Encode, Key},
        category_filter::METADATA,
        clock,
        demand::Demand,
        endings::{CRASHED, EXIT_STATUS, PROCESS_ENDED, SIGNAL},
        site::{Site, SiteId},
        value::Value,
    },
    model::{Body, StoredEvent, Thread, ThreadId},
};

pub(super) struct Input {
    pub producer: Producer,
    pub source: Box<dyn Source>,
    /// What the source was last told, unless it needs telling in any case.
    pub demand: Option<Demand>,
    /// It is set once the producer has gone. The input then lasts until its next drain.
    pub ending: Option<Ending>,
    /// The round in which it was last drained.
    pub drained_round: u64,
    /// When it last had something new.
    pub active_ns: u64,
    listing: Option<Arc<Listing>>,
    _admission: Admission,
}

impl Input {
    pub fn new(
        producer: Producer,
        source: Box<dyn Source>,
        listing: Option<Arc<Listing>>,
        admission: Admission,
    ) -> Self {
        Self {
            producer,
            source,
            demand: None,
            ending: None,
            drained_round: 0,
            active_ns: 0,
            listing,
            _admission: admission,
        }
    }

    /// Tells the source what is wanted, if that has changed.
    pub fn configure(&mut self, demand: Demand) {
        if self.demand.as_ref() != Some(&demand) {
            if let Some(listing) = &self.listing {
                listing.set_recording(demand.is_recording());
            }
            self.source.configure(self.demand.insert(demand));
        }
    }

    /// Whether its threads wait for room in their rings.
    pub fn is_lossless(&self) -> bool {
        self.demand.as_ref().is_some_and(|demand| demand.lossless)
    }

    /// Returns whether the source is busy.
    pub fn drain(&mut self, sessions: &mut [Session], epoch: &mut Epoch) -> bool {
        let known_sites = self.producer.sites.len();
        let is_busy = self.source.drain(&mut Sink::new(&mut self.producer, sessions, epoch));
        if let Some(listing) = &self.listing {
            listing.add_sites(&self.producer.sites[known_sites..]);
        }
        is_busy
    }

    /// Collects all that a producer which has gone left behind.
    pub fn finish(mut self, sessions: &mut [Session], epoch: &mut Epoch) {
        let pid = self.producer.pid;
        let mut sink = Sink::new(&mut self.producer, sessions, epoch);
        self.source.drain(&mut sink);
        // Open spans end when the last drain began, which must be just before the mark of the end.
        self.source.drain(&mut sink);
        self.source.report_open_spans(&mut sink);
        if self.source.arrival() == Arrival::Prompt {
            mark_end(pid, self.ending.unwrap_or_default(), &mut sink);
        }
        for session in sessions.iter_mut() {
            session.note_end();
        }
    }
}

/// Adds an instant on the main thread, which even a full buffer takes.
fn mark_end(pid: u32, ending: Ending, sink: &mut Sink) {
    let site = SiteId::from_index(sink.sites().len());
    sink.add_site(Site {
        category: METADATA.into(),
        name: PROCESS_ENDED.into(),
        ..Site::default()
    });
    let mut args = Vec::new();
    Arg::Field(Key::Inline(CRASHED), Value::Bool(ending.has_crashed)).append_to(&mut args);
    for (key, number) in [(EXIT_STATUS, ending.exit_status), (SIGNAL, ending.signal)] {
        if let Some(number) = number {
            Arg::Field(Key::Inline(key), Value::Unsigned(number.into())).append_to(&mut args);
        }
    }
    let thread = Thread::new(ThreadId::Number(pid), "");
    let event = StoredEvent::recorded(site, &thread, clock::monotonic_ns(), Body::INSTANT, &args);
    sink.push(&event, Epoch::default());
}
