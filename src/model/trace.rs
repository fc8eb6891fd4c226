//! A trace, or one part of a long one. It is cheap to clone.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    chunk::Chunk,
    clock::Clock,
    event::Event,
    loss::{Loss, LossCause},
};
use crate::event::{catalog::Catalog, site::Site};

const CUT_SPANS_NOTICE: &str = "Some spans began before the lookback. Children that ended before \
                                it are left out, so their time counts as self time";

/// The events lie in each producer's sealed chunks, and refer to that producer's sites by index. Chunks
/// and sites are shared and never change, so a clone or a snapshot copies no event, and a trace stays
/// valid whatever its session does next.
///
/// A long trace comes as several of these, one after another. Only the last part is sure to have
/// the losses, the notices, the end and the count.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trace {
    pub producers: Vec<ProducerEvents>,
    pub clock: Clock,
    pub started_ns: u64,
    pub ended_ns: u64,
    /// Events that ended before this are not part of it.
    pub from_ns: u64,
    /// The command line that was recorded, if there was one.
    pub command: Vec<String>,
    /// The condition that ended the recording or took this snapshot, if one did.
    pub trigger: Option<String>,
    /// It includes the events of the earlier parts.
    pub event_count: u64,
    pub losses: Vec<Loss>,
    pub notices: Vec<String>,
    /// Its recording came to an end, and every file that it has passed through was whole.
    pub is_finished: bool,
    /// The process of the server that is recording it. A trace that is read from files has none.
    pub server_pid: Option<u32>,
    /// Set for a trace from files if any of its times is not a whole number of microseconds.
    pub has_fractional_times: bool,
    /// A browser's events are in it, or may come in a later part.
    pub has_browser: bool,
    pub redaction: Redaction,
}

/// A trace, whole or in parts.
pub(crate) type Parts<'a> = &'a mut dyn Iterator<Item = Trace>;

/// What the chunks hold but no output may show.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Redaction {
    /// The keys that a producer allows are exempt.
    pub argument_values: bool,
    pub run_time_names: bool,
}

/// The default value is the server itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ProducerId(u64);

impl ProducerId {
    /// For the events that a writer adds.
    pub const WRITER: Self = Self(u64::MAX);

    pub fn new(number: u64) -> Self {
        Self(number)
    }

    pub fn get(self) -> u64 {
        self.0
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum ProducerKind {
    /// One process, which speaks for itself.
    #[default]
    Program,
    Kernel,
    /// Another tool's events, which may be of many processes.
    Imported(EventOrder),
}

/// The order of imported events. A program's and the kernel's come as they finish, and are already
/// in rows where they nest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum EventOrder {
    /// By start, and the longer first among those that start together.
    ByStart,
    Any,
}

/// One producer's events, with the tables that they refer to.
#[derive(Clone, Debug, Default)]
pub(crate) struct ProducerEvents {
    pub id: ProducerId,
    pub kind: ProducerKind,
    /// The process of the threads that name none.
    pub pid: u32,
    pub name: String,
    /// Indexed by [`SiteId::index`](crate::event::site::SiteId::index).
    pub sites: Arc<[Arc<Site>]>,
    pub catalog: Arc<Catalog>,
    pub chunks: Vec<Arc<Chunk>>,
}

/// How many of each producer's chunks a reader has had.
#[derive(Default)]
pub(crate) struct Bookmark(HashMap<ProducerId, usize>);

impl Trace {
    /// An attached browser comes last, since how its events are written depends on whether there
    /// are any others.
    fn chunks(&self) -> impl Iterator<Item = (&ProducerEvents, &Chunk)> {
        let mut producers: Vec<_> = self.producers.iter().collect();
        producers.sort_by_key(|events| events.kind == ProducerKind::Imported(EventOrder::ByStart));
        producers
            .into_iter()
            .flat_map(|producer| producer.chunks.iter().map(move |chunk| (producer, &**chunk)))
    }

    /// Goes through the producers in turn.
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        self.chunks().flat_map(move |(producer, chunk)| {
            let recent = chunk.events().filter(move |event| event.end_ns() >= self.from_ns);
            recent.map(move |event| Event::new(producer, event, self.redaction))
        })
    }

    /// Like [`events`](Self::events), without the copies that its adapters make of each event.
    #[inline(always)]
    pub fn try_for_each_event<E>(
        &self,
        mut visit: impl FnMut(&Event) -> Result<(), E>,
    ) -> Result<(), E> {
        for (producer, chunk) in self.chunks() {
            for event in chunk.events() {
                if event.end_ns() >= self.from_ns {
                    visit(&Event::new(producer, event, self.redaction))?;
                }
            }
        }
        Ok(())
    }

    /// Whether it holds all that it was meant to. Only such a trace can pass a budget.
    pub fn is_complete(&self) -> bool {
        self.is_finished && self.losses.iter().all(|loss| loss.cause == LossCause::LooseFlow)
    }

    /// Whether its oldest events have made way for newer ones.
    pub fn has_wrapped(&self) -> bool {
        self.losses.iter().any(|loss| loss.cause == LossCause::BufferWrapped)
    }

    /// Keeps the events that are new since `bookmark`, and moves it on. The traces must come from
    /// one session, which evicts nothing.
    pub fn since(mut self, bookmark: &mut Bookmark) -> Self {
        for ProducerEvents { id, chunks, .. } in &mut self.producers {
            let seen = bookmark.0.entry(*id).or_default();
            chunks.drain(..chunks.len().min(*seen));
            *seen += chunks.len();
        }
        self
    }

    /// Leaves out the events that ended before this time.
    pub fn starting_at(mut self, ns: Option<u64>) -> Self {
        if let Some(ns) = ns {
            self.started_ns = self.started_ns.max(ns);
            self.from_ns = ns;
            let mut event_count = 0;
            let mut has_cut_spans = false;
            for event in self.events() {
                event_count += 1;
                has_cut_spans |= event.start_ns < ns;
            }
            self.event_count = event_count;
            if has_cut_spans {
                self.notices.push(CUT_SPANS_NOTICE.into());
            }
            // What wrapping took before that would have been left out anyway.
            self.losses.retain(|loss| loss.cause != LossCause::BufferWrapped || loss.at_ns >= ns);
        }
        self
    }

    pub fn without_events(self) -> Self {
        Self { producers: Vec::new(), ..self }
    }
}
