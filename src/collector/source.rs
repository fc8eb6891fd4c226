//! The one way in to the collector.

use std::{collections::BTreeSet, time::Duration};

use super::{config::SessionConfig, producer::Arrival, session_id::SessionId, sink::Sink};
use crate::{
    event::{
        catalog::Catalog,
        category_filter::CategoryFilter,
        demand::Demand,
        memory_dump::{DumpReply, DumpRequest},
    },
    model::ProducerKind,
};

/// Supplies one producer's events. The collector is locked during each call, so none may block.
pub(crate) trait Source: Send {
    /// It is asked once, before anything else.
    fn info(&self) -> SourceInfo {
        SourceInfo::default()
    }

    /// From now on, this is what is wanted.
    fn configure(&mut self, _: &Demand) {}

    /// Whether the producer has acted on the last [`configure`](Self::configure).
    fn is_configured(&self) -> bool {
        true
    }

    /// Whether a drain could bring anything. It is asked very often.
    fn has_news(&self) -> bool {
        true
    }

    /// Hands over what has finished, and the losses, since the last call. Returns whether there
    /// was so much that the next call should come at once.
    fn drain(&mut self, sink: &mut Sink) -> bool;

    /// Hands over, without forgetting them, the spans that the last drain held back.
    fn report_open_spans(&mut self, _: &mut Sink) {}

    /// Starts a dump of the producer's memory. Only prompt sources are asked.
    fn dump_memory(&mut self, _: DumpRequest, _: DumpReply) {}

    /// Asked after each drain while a session stops: whether that was the last of its events.
    /// The sink leads to that session alone.
    fn flush(&mut self, _: &Stop, _: &mut Sink) -> bool {
        true
    }

    /// Itself, if its events [arrive for each session](Arrival::PerSession).
    fn per_session(&mut self) -> Option<&mut dyn PerSession> {
        None
    }
}

/// What a source must know of the sessions, if it works for each of them separately.
pub(crate) trait PerSession {
    /// A session that covers it has started.
    fn begin(&mut self, _: SessionId, _: &SessionConfig, _: &CategoryFilter) {}

    /// For a source that was made for a session: these are the processes that it covers now.
    fn follow(&mut self, _: &[u32]) {}

    /// Why it has nothing for that session, once it [is configured](Source::is_configured).
    fn refusal(&self, _: SessionId) -> Option<Refusal> {
        None
    }

    /// That session wants nothing more.
    fn end(&mut self, _: SessionId) {}
}

/// What stays the same for as long as a source lives.
pub(crate) struct SourceInfo {
    pub arrival: Arrival,
    pub kind: ProducerKind,
    /// Why no events can be had from it, if that is so.
    pub fault: Option<String>,
    /// A way to read what the producer declares, for a source that could otherwise only find that
    /// out in a drain.
    pub describer: Option<Box<dyn Describe>>,
}

impl SourceInfo {
    pub fn new(arrival: Arrival, kind: ProducerKind) -> Self {
        Self { arrival, kind, fault: None, describer: None }
    }
}

impl Default for SourceInfo {
    fn default() -> Self {
        Self::new(Arrival::Prompt, ProducerKind::Program)
    }
}

/// What a producer has said of itself.
#[derive(Default)]
pub(crate) struct Description {
    pub process_name: Option<String>,
    /// The categories of its call sites. One may be a group, such as `a,b`.
    pub site_categories: BTreeSet<String>,
    pub catalog: Catalog,
}

/// Reads what a producer says of itself, and none of its events. Any thread may call it.
pub(crate) trait Describe: Send {
    fn update(&mut self, description: &mut Description);
}

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub kind: RefusalKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum RefusalKind {
    Unreachable,
    /// It is tracing for someone else.
    Busy,
    Forbidden,
}

pub(crate) struct Stop {
    pub session: SessionId,
    pub asked_ns: u64,
    pub timeout: Duration,
    /// A late source is not asked again after this.
    pub is_overdue: bool,
}
