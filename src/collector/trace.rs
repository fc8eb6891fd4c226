//! What a session held at one moment. It is independent of the collector, and cheap to clone.

use std::sync::Arc;

use super::{chunk::Chunk, loss::Loss, producer::Producer};

#[derive(Clone, Debug)]
pub(crate) struct Trace {
    pub started_ns: u64,
    pub ended_ns: u64,
    pub event_count: u64,
    /// The server comes first.
    pub producers: Vec<ProducerTrace>,
    pub losses: Vec<Loss>,
    pub notices: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct ProducerTrace {
    pub producer: Producer,
    /// Events are in the order in which they finished, for each thread and for each counter.
    pub chunks: Vec<Arc<Chunk>>,
}

impl Trace {
    pub fn has_losses(&self) -> bool {
        !self.losses.is_empty()
    }

    pub fn lost_event_count(&self) -> u64 {
        self.losses.iter().map(Loss::events).fold(0, u64::saturating_add)
    }
}
