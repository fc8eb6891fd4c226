//! Sessions and their buffers, fed by any number of sources.
//!
//! One lock covers it all, and no traced thread ever takes it. While a session runs a thread
//! drains the sources; otherwise the collector has no thread and does nothing.

mod account;
mod buffer;
mod chunk;
mod event;
mod handle;
mod lanes;
mod loss;
mod own_events;
mod producer;
mod session;
mod source;
mod target;
mod trace;

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

pub(crate) use self::{
    event::{Event, Lane, Shape, Thread},
    handle::SessionHandle,
    lanes::Lanes,
    loss::LossCause,
    own_events::SERVER_TID,
    producer::{Producer, ProducerId},
    session::{BufferUsage, FillPolicy, SessionConfig},
    source::{Epoch, Sink, Source},
    target::Target,
    trace::{Bookmark, ProducerTrace, Redaction, Trace},
};
use self::{
    own_events::OwnEvents,
    session::{Session, SessionId},
};
use crate::event::{catalog::Category, clock, demand::Demand};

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
        let mut demand = Demand::NOTHING;
        self.sessions.iter().for_each(|session| session.add_demand(&mut demand));
        self.sources.iter_mut().for_each(|(_, source)| source.configure(&demand));
    }

    /// A copy of a session as if it stopped now.
    fn capture(&mut self, at: usize) -> Session {
        self.drain();
        let mut fork = self.sessions[at].fork();
        for (producer, source) in &mut self.sources {
            let sessions = std::slice::from_mut(&mut fork);
            source.report_open_spans(&mut Sink::new(producer, sessions, &mut self.epoch));
        }
        fork.stop(clock::monotonic_ns());
        fork
    }

    fn stop(&mut self, at: usize) {
        if self.sessions[at].is_running() {
            self.sessions[at] = self.capture(at);
            self.configure_sources();
        }
    }

    fn stop_expired(&mut self) {
        let now_ns = clock::monotonic_ns();
        for at in 0..self.sessions.len() {
            if self.sessions[at].has_expired(now_ns) {
                self.stop(at);
            }
        }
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

    /// The categories that are declared, or that a known call site has.
    pub fn categories(&self) -> BTreeMap<String, Category> {
        let mut state = self.lock();
        state.drain();
        let producers = state.sources.iter().map(|(producer, _)| producer);
        let mut categories = BTreeMap::new();
        for (name, category) in
            producers.chain([state.own_events.producer()]).flat_map(Producer::categories)
        {
            // Of several producers' accounts of a category, one with a description is preferred.
            let listed: &mut Category = categories.entry(name.to_owned()).or_default();
            if listed.description.is_empty() {
                *listed = category;
            }
        }
        categories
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
            state.stop_expired();
            if !state.sessions.iter().any(Session::is_running) {
                state.has_thread = false;
                return;
            }
            let busy = state.drain();
            drop(state);
            thread::sleep(if busy { BUSY_POLL_INTERVAL } else { POLL_INTERVAL });
        }
    }
}
