//! Sessions and their buffers, fed by any number of sources.
//!
//! One lock covers the sessions and the sources. It is held while they are drained, which in a
//! flood is most of the time, so only threads that can afford to wait ever take it. Others have
//! two ways round it:
//!
//! - They read what is published: the [`Directory`] of producers, and each session's usage.
//! - They leave a request. Whoever next takes the lock carries out the requests first, in order, so
//!   the result is as if they had taken it themselves.
//!
//! While a session runs, a thread drains the sources. Otherwise the collector does nothing.

mod account;
mod batch;
mod buffer;
mod condition;
mod config;
mod directory;
mod draining;
mod ending;
mod handle;
mod input;
mod membership;
mod memory_dumps;
mod own_events;
mod panic;
mod producer;
mod quotas;
mod session;
mod session_id;
mod sink;
mod source;
mod state;
mod target;

use std::{
    io, mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::{self, Thread},
    time::Duration,
};

use parking_lot::Mutex;

pub(crate) use self::{
    buffer::Epoch,
    condition::Condition,
    config::{
        DEFAULT_BUFFER_MB, FillPolicy, MAX_BUFFER_MB, ProducerOverride, SessionConfig, SystemConfig,
    },
    directory::Directory,
    ending::Ending,
    handle::SessionHandle,
    membership::Membership,
    panic::{Panic, catch_panic},
    producer::Arrival,
    quotas::{Admission, Quotas},
    session::BufferUsage,
    session_id::SessionId,
    sink::Sink,
    source::{Describe, Description, PerSession, Refusal, RefusalKind, Source, SourceInfo, Stop},
    target::Target,
};
use self::{draining::POLL_INTERVAL, state::State};
use crate::{
    event::{
        clock,
        memory_dump::{DumpReply, DumpRequest, MemoryDump},
    },
    model::{LossCause, ProducerId},
};

/// What a collector gets from the program that it is part of.
#[derive(Default)]
pub(crate) struct Host {
    pub quotas: Quotas,
    /// Makes the source of what a session wants from the kernel.
    pub system_source: Option<fn(SystemConfig) -> Box<dyn Source>>,
    /// It is needed where the collector's own process is no producer.
    pub dump_own_memory: Option<fn(DumpRequest, DumpReply)>,
    pub dump_from_outside: Option<DumpFromOutside>,
    pub log_failure: Option<fn(&str)>,
}

/// Dumps the memory of the processes with the first pids and of their descendants, except for those
/// with the second pids.
type DumpFromOutside = fn(&[u32], &[u32], DumpRequest) -> Vec<MemoryDump>;

#[derive(Clone)]
pub(crate) struct Collector(Arc<Shared>);

struct Shared {
    host: Host,
    directory: Arc<Directory>,
    last_producer: AtomicU64,
    /// Whoever holds both locks took this one first.
    state: Mutex<State>,
    inbox: Mutex<Inbox>,
}

type QueuedChange = Box<dyn FnOnce(&mut State) + Send>;

#[derive(Default)]
struct Inbox {
    requests: Vec<QueuedChange>,
    /// The collector's thread, while there is one.
    thread: Option<Thread>,
}

impl Default for Collector {
    fn default() -> Self {
        Self::new(Host::default())
    }
}

impl Collector {
    pub fn new(host: Host) -> Self {
        let directory = Arc::<Directory>::default();
        let event_bytes = host.quotas.event_bytes.clone();
        let state = Mutex::new(State::new(event_bytes, directory.clone(), host.log_failure));
        let last_producer = AtomicU64::new(0);
        Self(Arc::new(Shared { host, directory, last_producer, state, inbox: Mutex::default() }))
    }

    pub fn quotas(&self) -> &Quotas {
        &self.0.host.quotas
    }

    pub fn directory(&self) -> &Directory {
        &self.0.directory
    }

    pub fn log_failure(&self, text: &str) {
        self.0.host.log_failure.inspect(|log| log(text));
    }

    /// Counts a loss for events that were refused unread, in the traces that may have wanted them.
    /// If their target is unknown, every trace counts it, apart from those of programs that post nothing.
    /// It does not wait.
    pub fn note_unreadable(&self, target: Option<&str>, count: u64) {
        if count == 0 {
            return;
        }
        let target = target.map(Target::program);
        let spared = target.is_none().then(|| self.directory().targets_that_post_nothing());
        let may_want = move |traced: &Target| match &target {
            Some(target) => traced.includes(target),
            None => spared.as_ref().is_none_or(|spared| !spared.contains(traced)),
        };
        self.request(move |state| {
            for session in &mut state.sessions {
                if may_want(&session.config().target) {
                    session.select(state.own_events.producer());
                    session.lose(None, LossCause::Unreadable, count, clock::monotonic_ns());
                }
            }
        });
    }

    /// Makes the running traces incomplete, by an unknown number of events. It does not wait.
    pub fn note_gap(&self, cause: LossCause, notice: String) {
        self.request(move |state| {
            for session in state.sessions.iter_mut().filter(|session| session.is_running()) {
                session.select(state.own_events.producer());
                session.lose(None, cause, 0, clock::monotonic_ns());
                session.notice(&notice);
            }
        });
    }

    /// Leaves a message in each running trace of the target `all`. It does not wait.
    pub fn notice(&self, text: String) {
        self.request(move |state| {
            let running = state.sessions.iter_mut().filter(|session| session.is_running());
            for session in running.filter(|session| session.config().target == Target::All) {
                session.notice(&text);
            }
        });
    }

    /// Waits until every request that has been left so far has been carried out.
    pub fn settle(&self) {
        self.with_state(|_| ());
    }

    /// Lets a test build up a backlog.
    #[cfg(test)]
    pub fn hold_still(&self, meanwhile: impl FnOnce()) {
        self.with_state(|_| meanwhile());
    }

    #[cfg(test)]
    pub fn drain_all(&self) {
        self.with_state(|state| state.drain_where(|_, _| true));
    }

    fn next_producer_id(&self) -> ProducerId {
        ProducerId::new(self.0.last_producer.fetch_add(1, Relaxed) + 1)
    }

    /// Waits for the lock.
    fn with_state<R>(&self, action: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.0.state.lock();
        let requests = mem::take(&mut self.0.inbox.lock().requests);
        for request in requests {
            state.catching_panics(request);
        }
        let result = action(&mut state);
        for session in &state.sessions {
            session.publish_usage();
        }
        result
    }

    /// Has `action` carried out soon, and before anything that takes the lock after this call.
    fn request(&self, action: impl FnOnce(&mut State) + Send + 'static) {
        self.0.inbox.lock().requests.push(Box::new(action));
        if self.wake().is_err() {
            self.settle();
        }
    }

    /// Wakes the collector's thread, or starts it.
    fn wake(&self) -> io::Result<()> {
        let mut inbox = self.0.inbox.lock();
        if let Some(thread) = &inbox.thread {
            thread.unpark();
            return Ok(());
        }
        let collector = self.clone();
        let builder = thread::Builder::new().name("cdp-trace-drain".into());
        inbox.thread = Some(builder.spawn(move || collector.run())?.thread().clone());
        Ok(())
    }

    fn run(&self) {
        while let Some(pause) = self.with_state(|state| self.poll(state)) {
            thread::park_timeout(pause);
        }
    }

    /// Returns how long to pause, or `None` if the thread is to end.
    fn poll(&self, state: &mut State) -> Option<Duration> {
        let pause = state.catching_panics(|state| {
            state.stop_expired();
            state.drain_due()
        });
        let mut inbox = self.0.inbox.lock();
        if state.is_idle() && inbox.requests.is_empty() {
            inbox.thread = None;
            return None;
        }
        Some(pause.unwrap_or(POLL_INTERVAL))
    }
}
