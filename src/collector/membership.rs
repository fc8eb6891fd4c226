//! Producers as they come and go.

use std::sync::Arc;

use super::{
    Collector, directory::Listing, ending::Ending, input::Input, producer::Producer,
    quotas::Admission, sink::Sink, source::Source, target::Target,
};
use crate::{bounded::Exceeded, model::ProducerId};

/// A producer's place in the collector. Dropping it has all that the producer left behind
/// collected, and does not wait for that.
pub(crate) struct Membership {
    collector: Collector,
    id: ProducerId,
    /// To be set before it is dropped, if known.
    pub ending: Ending,
}

impl Collector {
    /// Every producer that comes of its own accord must ask this first.
    pub fn admit(&self) -> Result<Admission, Exceeded> {
        self.quotas().admit(self.quotas().table_bytes.share())
    }

    /// Admits a producer that may use the room which the tables keep for preferred shares.
    pub fn admit_preferred(&self) -> Result<Admission, Exceeded> {
        self.quotas().admit(self.quotas().table_bytes.preferred_share())
    }

    /// [Joins](Self::join) under the name of a target.
    pub fn join_target(
        &self,
        admission: Admission,
        pid: u32,
        target: &Target,
        source: Box<dyn Source>,
    ) -> Membership {
        self.join(admission, pid, target.name(), Some(target.clone()), source)
    }

    /// Adds a producer, which is in the running sessions from now on. Without a target it is part
    /// of every one, and is listed under its own name. It does not wait.
    pub fn join(
        &self,
        admission: Admission,
        pid: u32,
        name: &str,
        target: Option<Target>,
        source: Box<dyn Source>,
    ) -> Membership {
        let id = self.next_producer_id();
        let info = source.info();
        let producer = Producer {
            name: name.into(),
            target: target.clone(),
            arrival: info.arrival,
            kind: info.kind,
            max_open_spans: self.quotas().open_spans,
            ..Producer::new(id, pid)
        };
        let listing = Arc::new(Listing::new(pid, name, target, info));
        let mut input = Input::new(producer, source, Some(listing.clone()), admission);
        let own_listing = listing.clone();
        self.request(move |state| {
            // A session picks its settings by the name that it first sees.
            input.producer.name = own_listing.name();
            state.inputs.push(input);
            state.configure_sources();
            state.drain_where(|input, _| input.producer.id == id);
        });
        // Whoever finds it listed, and then starts a session, is sure to get it.
        self.directory().add(id, listing);
        Membership { collector: self.clone(), id, ending: Ending::default() }
    }

    /// Adds a source of the server's own, which every session covers and no list shows.
    pub fn add_unlisted_source(&self, source: Box<dyn Source>) {
        let input = Input::unlisted(self.next_producer_id(), source);
        self.request(move |state| state.inputs.push(input));
    }

    /// Marks the end of a process that has no probe, in the running traces. It does not wait.
    pub fn mark_end(&self, pid: u32, name: &str, ending: Ending) {
        struct NoEvents;

        impl Source for NoEvents {
            fn drain(&mut self, _: &mut Sink) -> bool {
                false
            }
        }

        let producer =
            Producer { name: name.into(), ..Producer::new(self.next_producer_id(), pid) };
        let mut input = Input::new(producer, Box::new(NoEvents), None, Admission::default());
        input.ending = Some(ending);
        self.request(move |state| input.finish(&mut state.sessions, &mut state.epoch));
    }
}

impl Membership {
    /// Waits for the collector, and drains this producer's source. Returns whether a stream would
    /// rather have no more for a while.
    pub fn drain(&self) -> bool {
        self.collector.with_state(|state| {
            state.catching_panics(|state| state.force_drain(|producer, _| producer.id == self.id));
            let input = state.inputs.iter().find(|input| input.producer.id == self.id);
            input.is_some_and(|input| {
                let mut sessions = state.sessions.iter();
                sessions.any(|session| session.covers(&input.producer) && session.is_backed_up())
            })
        })
    }

    /// Moves the producer to another target, leaving no memory of the old one. It does not wait.
    pub fn retarget(&self, target: Target) {
        let id = self.id;
        let new_target = target.clone();
        self.collector.request(move |state| {
            state.force_drain(|producer, _| producer.id == id);
            let Some(input) = state.input_mut(id) else { return };
            let producer = &mut input.producer;
            if producer.target.as_ref().is_some_and(|old| old.name() == producer.name) {
                producer.name = new_target.name().into();
            }
            producer.target = Some(new_target);
            input.demand = None;
            state.configure_sources();
        });
        self.collector.directory().retarget(id, &target);
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let Self { id, ending, .. } = *self;
        self.collector.request(move |state| {
            if let Some(input) = state.input_mut(id) {
                input.ending = Some(ending);
            }
            state.drain_departed();
        });
        self.collector.directory().remove(id);
    }
}
