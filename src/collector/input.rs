//! A producer inside the collector, with the source that its events come from.

use std::sync::Arc;

use super::{
    buffer::Epoch,
    directory::Listing,
    ending::Ending,
    producer::{Arrival, Producer},
    quotas::Admission,
    session::Session,
    sink::Sink,
    source::{Source, SourceInfo},
};
use crate::{event::demand::Demand, model::ProducerId};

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

    /// For a source of the server's own, which speaks for any number of processes.
    pub fn unlisted(id: ProducerId, source: Box<dyn Source>) -> Self {
        let SourceInfo { arrival, kind, .. } = source.info();
        let producer = Producer { arrival, kind, ..Producer::new(id, 0) };
        Self::new(producer, source, None, Admission::default())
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
        let Producer { pid, arrival, .. } = self.producer;
        let mut sink = Sink::new(&mut self.producer, sessions, epoch);
        self.source.drain(&mut sink);
        // Open spans end when the last drain began, which must be just before the mark of the end.
        self.source.drain(&mut sink);
        self.source.report_open_spans(&mut sink);
        if arrival == Arrival::Prompt {
            self.ending.unwrap_or_default().mark(pid, &mut sink);
        }
        for session in sessions.iter_mut() {
            session.note_end();
        }
    }
}
