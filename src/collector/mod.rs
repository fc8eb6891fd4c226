//! Sessions and their buffers, fed by any number of sources.
//!
//! One lock covers it all, and no traced thread ever takes it. While a session runs a thread
//! drains the sources; otherwise the collector has no thread and does nothing.

mod account;
mod batch;
mod buffer;
mod condition;
mod config;
mod handle;
mod limits;
mod membership;
mod own_events;
mod producer;
mod session;
mod source;
mod state;
mod target;

use std::{io, sync::Arc, thread, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

#[cfg(all(feature = "cli", target_os = "linux"))]
pub(crate) use self::membership::Ending;
pub(crate) use self::{
    condition::Condition,
    config::{FillPolicy, Owner, ProducerOverride, SessionConfig, SystemConfig},
    handle::SessionHandle,
    limits::{Exceeded, Limit, Limits, Permit},
    membership::Membership,
    producer::{Arrival, Producer},
    session::{BufferUsage, SessionId},
    source::{Epoch, Refusal, RefusalKind, Sink, Source, Stop},
    target::Target,
};
use self::{
    session::Session,
    state::{Input, State},
};
use crate::{
    event::{
        clock,
        memory_dump::{DumpReply, DumpRequest},
    },
    model::{self, LossCause},
};

/// A large thread ring takes a few milliseconds to fill at the probe's top speed.
const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// Each waking takes a little from a program that is being sampled.
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Even in a flood there is a pause, or nobody else would get the lock.
const BUSY_POLL_INTERVAL: Duration = Duration::from_micros(20);

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error(transparent)]
    Limit(#[from] Exceeded),
    #[error("cannot start the collector's thread: {0}")]
    Thread(#[from] io::Error),
}

#[derive(Clone, Default)]
pub(crate) struct Collector(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changes: watch::Sender<()>,
    dump_own_memory: Option<fn(DumpRequest, DumpReply)>,
    system: Option<SystemSource>,
    limits: Limits,
}

/// Makes the source of what a session wants from the kernel.
type SystemSource = fn(SystemConfig) -> Box<dyn Source>;

impl Collector {
    /// A collector in a process of its own, which no source would account for in memory dumps.
    pub fn standalone(
        limits: Limits,
        system: SystemSource,
        dump_own_memory: fn(DumpRequest, DumpReply),
    ) -> Self {
        Self(Arc::new(Shared {
            system: Some(system),
            dump_own_memory: Some(dump_own_memory),
            limits,
            ..Shared::default()
        }))
    }

    pub fn embedded(limits: Limits, system: SystemSource) -> Self {
        Self(Arc::new(Shared { system: Some(system), limits, ..Shared::default() }))
    }

    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    /// Starts a session, which gets the events that begin from now on. Producers in other
    /// processes take a moment to hear of it: see [`SessionHandle::wait_for_producers`].
    pub fn start(&self, config: SessionConfig) -> Result<SessionHandle, StartError> {
        let mut state = self.lock();
        let rivals = state.sessions.iter().filter(|it| it.config().owner == config.owner).count();
        let limit = if config.owner == Owner::Client { Limit::Sessions } else { Limit::Recordings };
        self.limits().check(limit, rivals + 1)?;
        self.limits().check(Limit::Buffers, model::sealed_bytes())?;
        if state.thread.is_none() {
            let collector = self.clone();
            let thread = thread::Builder::new()
                .name("cdp-trace-drain".into())
                .spawn(move || collector.poll())?;
            state.thread = Some(thread.thread().clone());
        }
        // What was dropped until now must not be charged to the new session.
        state.drain();
        state.last_session = state.last_session.next();
        let id = state.last_session;
        let mut session = Session::new(id, config, clock::monotonic_ns());
        session.select(state.own_events.producer());
        for input in state.inputs.iter_mut().filter(|input| session.covers(&input.producer)) {
            input.source.begin(id, session.config(), session.config().filter_for(&input.producer));
        }
        if let Some(system) = self.0.system.filter(|_| session.config().system.is_wanted()) {
            state.last_producer = state.last_producer.next();
            let source = system(session.config().system);
            let producer = Producer {
                arrival: source.arrival(),
                kind: source.kind(),
                session: Some(id),
                name: "the kernel".into(),
                ..Producer::new(state.last_producer, 0)
            };
            state.inputs.push(Input { producer, source, demand: None });
        }
        state.sessions.push(session);
        state.configure_sources();
        Ok(SessionHandle { collector: self.clone(), id })
    }

    /// Counts a loss for events that were refused unread, in the traces that may have wanted them.
    pub fn note_unreadable(&self, target: Option<&str>) {
        let (state, target) = (&mut *self.lock(), target.map_or(Target::All, Target::program));
        for session in state.sessions.iter_mut().filter(|it| it.config().target.includes(&target)) {
            session.select(state.own_events.producer());
            session.lose(None, LossCause::Unreadable, 1, clock::monotonic_ns());
        }
    }

    /// Lets a test build up a backlog.
    #[cfg(test)]
    pub fn hold_still(&self, meanwhile: impl FnOnce()) {
        let _state = self.lock();
        meanwhile();
    }

    fn poll(&self) {
        loop {
            let mut state = self.lock();
            state.stop_expired();
            if let Err(exceeded) = self.limits().check(Limit::Buffers, model::sealed_bytes()) {
                state.sessions.iter_mut().for_each(|session| session.stop_growing(&exceeded));
            }
            if !state.sessions.iter().any(Session::is_running) {
                state.thread = None;
                return;
            }
            let busy = state.drain_unless_backed_up();
            let interval = if state.is_urgent() { POLL_INTERVAL } else { IDLE_POLL_INTERVAL };
            drop(state);
            thread::park_timeout(if busy { BUSY_POLL_INTERVAL } else { interval });
        }
    }
}
