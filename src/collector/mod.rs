//! Sessions and their buffers, fed by any number of sources.
//!
//! One lock covers it all, and no traced thread ever takes it. While there are sessions a thread
//! drains the sources; while there are none the collector has no thread and does nothing.

mod buffer;
mod chunk;
mod event;
mod lanes;
mod loss;
mod own_events;
mod producer;
mod session;
mod source;
mod target;
mod trace;

use std::{
    collections::BTreeSet,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

pub(crate) use self::{
    event::{Event, Lane, Shape, Thread},
    lanes::Lanes,
    loss::LossCause,
    own_events::SERVER_TID,
    producer::{Producer, ProducerId},
    session::{BufferUsage, FillPolicy, SessionConfig},
    source::{Epoch, Sink, Source},
    target::Target,
    trace::{ProducerTrace, Trace},
};
use self::{
    own_events::OwnEvents,
    session::{Session, SessionId},
};
use crate::event::{category_filter, clock};

pub(crate) const MAX_SESSIONS: usize = 16;

/// A large thread ring takes a few milliseconds to fill at the probe's top speed.
const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// Even in a flood there is a pause, or nobody else would get the lock.
const BUSY_POLL_INTERVAL: Duration = Duration::from_micros(20);

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error("{MAX_SESSIONS} traces are running, which is the limit; end one of them first")]
    TooManySessions,
    #[error("cannot start the collector's thread: {0}")]
    Thread(#[from] io::Error),
}

#[derive(Clone, Default)]
pub(crate) struct Collector(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    sources: Vec<(Producer, Box<dyn Source>)>,
    own_events: OwnEvents,
    sessions: Vec<Session>,
    last_session: SessionId,
    last_producer: ProducerId,
    epoch: Epoch,
    has_thread: bool,
}

impl State {
    /// Returns whether any source is busy.
    fn drain(&mut self) -> bool {
        let mut busy = false;
        for (producer, source) in &mut self.sources {
            busy |= source.drain(&mut Sink::new(producer, &mut self.sessions, &mut self.epoch));
        }
        busy
    }

    fn configure_sources(&mut self) {
        let filters: Vec<_> = self.sessions.iter().map(|it| it.filter().clone()).collect();
        for (_, source) in &mut self.sources {
            source.configure(&filters);
        }
    }

    fn position(&self, id: SessionId) -> usize {
        let position = self.sessions.iter().position(|session| session.id() == id);
        position.expect("a session lives as long as its handle")
    }
}

impl Collector {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a producer, and the source that its events come from.
    pub fn add_source(&self, pid: u32, source: impl Source + 'static) {
        let mut state = self.lock();
        state.last_producer = state.last_producer.next();
        let producer = Producer::new(state.last_producer, pid);
        state.sources.push((producer, Box::new(source)));
        state.configure_sources();
    }

    /// What can be traced, `all` first.
    pub fn targets(&self) -> Vec<Target> {
        let mut state = self.lock();
        state.drain();
        let programs = state.sources.iter().map(|(producer, _)| Target::of(producer));
        [Target::all()].into_iter().chain(programs).collect()
    }

    /// The categories of all call sites that are known so far.
    pub fn categories(&self) -> BTreeSet<String> {
        let mut state = self.lock();
        state.drain();
        let producers = state.sources.iter().map(|(producer, _)| producer);
        let sites = producers.chain([state.own_events.producer()]).flat_map(|it| &it.sites);
        let names = sites.flat_map(|site| category_filter::members(&site.category));
        names.filter(|name| !name.is_empty()).map(String::from).collect()
    }

    /// Starts a session. It gets the events that begin from now on.
    pub fn start(&self, config: SessionConfig) -> Result<SessionHandle, StartError> {
        let mut state = self.lock();
        if state.sessions.len() >= MAX_SESSIONS {
            return Err(StartError::TooManySessions);
        }
        if !state.has_thread {
            let collector = self.clone();
            thread::Builder::new()
                .name("cdp-trace-drain".into())
                .spawn(move || collector.poll())?;
            state.has_thread = true;
        }
        // What was dropped until now must not be charged to the new session.
        state.drain();
        state.last_session = state.last_session.next();
        let id = state.last_session;
        let mut session = Session::new(id, config, clock::monotonic_ns());
        session.select(state.own_events.producer());
        state.sessions.push(session);
        state.configure_sources();
        Ok(SessionHandle { collector: self.clone(), id })
    }

    fn poll(&self) {
        loop {
            let mut state = self.lock();
            if state.sessions.is_empty() {
                state.has_thread = false;
                return;
            }
            let busy = state.drain();
            drop(state);
            thread::sleep(if busy { BUSY_POLL_INTERVAL } else { POLL_INTERVAL });
        }
    }
}

/// A running session. Dropping it ends the session and discards its buffer.
pub(crate) struct SessionHandle {
    collector: Collector,
    id: SessionId,
}

impl SessionHandle {
    pub fn usage(&self) -> BufferUsage {
        let state = self.collector.lock();
        state.sessions[state.position(self.id)].usage()
    }

    pub fn record_clock_sync(&self, sync_id: &str) {
        let state = &mut *self.collector.lock();
        let at = state.position(self.id);
        state.own_events.clock_sync(sync_id, &mut state.sessions[at..=at], &mut state.epoch);
    }

    /// Everything up to now, open spans included. The session runs on, and no event is copied.
    pub fn snapshot(&self) -> Trace {
        let state = &mut *self.collector.lock();
        state.drain();
        let at = state.position(self.id);
        let mut fork = [state.sessions[at].fork()];
        for (producer, source) in &mut state.sources {
            source.report_open_spans(&mut Sink::new(producer, &mut fork, &mut state.epoch));
        }
        let [fork] = fork;
        fork.into_trace(clock::monotonic_ns())
    }
}

impl Drop for SessionHandle {
    fn drop(&mut self) {
        let mut state = self.collector.lock();
        let at = state.position(self.id);
        let session = state.sessions.remove(at);
        state.configure_sources();
        // Freeing a large buffer takes a while, and other sessions must be drained meanwhile.
        drop(state);
        drop(session);
    }
}
