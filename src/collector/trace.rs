//! What a session held at one moment. It is independent of the collector, and cheap to clone.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    chunk::Chunk,
    loss::{Loss, LossCause},
    producer::{Producer, ProducerId},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Trace {
    pub started_ns: u64,
    pub ended_ns: u64,
    /// Events that ended before this are not part of it.
    pub from_ns: u64,
    /// It is made of files, and the server has no place in it.
    pub is_converted: bool,
    /// With those of a stream's earlier parts.
    pub event_count: u64,
    /// The server comes first.
    pub producers: Vec<ProducerTrace>,
    pub losses: Vec<Loss>,
    pub notices: Vec<String>,
    pub redaction: Redaction,
}

/// What the buffer holds but no output may show.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Redaction {
    /// Except those whose keys the producer allows.
    pub argument_values: bool,
    pub run_time_names: bool,
}

/// How many of each producer's chunks a reader has had.
#[derive(Default)]
pub(crate) struct Bookmark(HashMap<ProducerId, usize>);

#[derive(Clone, Debug)]
pub(crate) struct ProducerTrace {
    pub producer: Producer,
    /// Events are in the order in which they finished, for each thread and for each counter.
    pub chunks: Vec<Arc<Chunk>>,
}

impl Trace {
    /// Keeps the events that are new since `bookmark`, and moves it on. The traces must come from
    /// one session, which evicts nothing.
    pub fn since(mut self, bookmark: &mut Bookmark) -> Self {
        for ProducerTrace { producer, chunks } in &mut self.producers {
            let seen = bookmark.0.entry(producer.id).or_default();
            chunks.drain(..chunks.len().min(*seen));
            *seen += chunks.len();
        }
        self
    }

    pub fn has_losses(&self) -> bool {
        !self.losses.is_empty()
    }

    /// Leaves out the events that ended before this time.
    pub fn starting_at(mut self, ns: Option<u64>) -> Self {
        if let Some(ns) = ns {
            (self.started_ns, self.from_ns) = (self.started_ns.max(ns), ns);
            let events = self.producers.iter().flat_map(|it| &it.chunks).flat_map(|it| it.events());
            self.event_count = events.filter(|event| event.end_ns() >= ns).count() as u64;
            // What wrapping took before that would have been left out anyway.
            self.losses.retain(|it| it.cause != LossCause::BufferWrapped || it.at_ns >= ns);
        }
        self
    }

    pub fn without_events(mut self) -> Self {
        self.producers.iter_mut().for_each(|producer| producer.chunks.clear());
        self
    }
}
