//! What a session's owner can do with it.

use std::{
    collections::BTreeMap,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use super::{
    Collector,
    producer::{Arrival, Producer},
    session::{BufferUsage, SessionId},
    source::Refusal,
    state::State,
};
use crate::{
    event::{
        clock,
        memory_dump::{Allocator, DumpLevel, DumpReply, DumpRequest, MEMORY_INFRA},
    },
    model::Trace,
};

/// Dropping it ends the session and discards its buffer.
pub(crate) struct SessionHandle {
    pub(super) collector: Collector,
    pub(super) id: SessionId,
}

impl SessionHandle {
    /// Runs `action` with the session's index.
    fn with<R>(&self, action: impl FnOnce(&mut State, usize) -> R) -> R {
        let mut state = self.collector.lock();
        let at = state.sessions.iter().position(|session| session.id() == self.id);
        action(&mut state, at.expect("a session lives as long as its handle"))
    }

    /// Returns once every producer is recording. Those that take too long are named in a notice.
    /// It fails if the target is a program, and none of its producers will record; or if the
    /// session cannot have what it requires of the system.
    pub fn wait_for_producers(&self, timeout: Duration) -> Result<(), Refusal> {
        self.wait_until_configured(timeout);
        let refusal = self.with(|state, at| {
            let refusals_of = |is_one: &dyn Fn(&Producer) -> bool| {
                let inputs = state.inputs.iter().filter(|input| is_one(&input.producer));
                inputs.map(|input| input.source.refusal(self.id)).collect::<Option<Vec<_>>>()?.pop()
            };
            let target = Some(&state.sessions[at].config().target);
            refusals_of(&|it| it.target.as_ref() == target)
                .or_else(|| refusals_of(&|it| it.session == Some(self.id)))
        });
        refusal.map_or(Ok(()), Err)
    }

    fn wait_until_configured(&self, timeout: Duration) {
        let (started, mut pause) = (Instant::now(), Duration::from_micros(50));
        loop {
            let late: Vec<_> = self.with(|state, at| {
                let inputs =
                    state.inputs.iter().filter(|it| state.sessions[at].covers(&it.producer));
                inputs
                    .filter(|it| !it.source.is_configured())
                    .map(|it| it.producer.label())
                    .collect()
            });
            if late.is_empty() {
                return;
            }
            if started.elapsed() >= timeout {
                let notice = format!(
                    "These processes did not answer within {timeout:?}, and are recorded only \
                     from when they do: [{}]",
                    late.join(", ")
                );
                return self.notice(&notice);
            }
            thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(5));
        }
    }

    pub fn usage(&self) -> BufferUsage {
        self.with(|state, at| state.sessions[at].usage())
    }

    pub fn notice(&self, text: &str) {
        self.with(|state, at| state.sessions[at].notice(text));
    }

    /// When each condition, by index, was first met since the last call.
    pub fn conditions_met(&self) -> BTreeMap<usize, u64> {
        self.with(|state, at| std::mem::take(&mut state.sessions[at].met))
    }

    /// Empties the buffer into the next part of a stream, whose last part `stop` gives.
    pub fn take_part(&self) -> Trace {
        self.with(|state, at| state.sessions[at].take_part(clock::monotonic_ns()))
    }

    pub fn record_clock_sync(&self, sync_id: &str) {
        self.with(|state, at| {
            state.own_events.clock_sync(sync_id, &mut state.sessions[at], &mut state.epoch);
        });
    }

    /// Brings everything that has finished into the buffer.
    pub fn flush(&self) {
        self.collector.lock().drain();
    }

    /// What is in the buffer. The session runs on, and no event is copied.
    pub fn stored(&self) -> Trace {
        self.with(|state, at| state.sessions[at].fork()).into_trace(clock::monotonic_ns())
    }

    /// Like [`stored`](Self::stored), but up to this moment, and with the spans that are open.
    pub fn snapshot(&self) -> Trace {
        self.with(State::capture).into_trace(clock::monotonic_ns())
    }

    /// Stops recording. Returns whether the producers that are late have delivered, too.
    pub fn try_stop(&self) -> bool {
        self.with(State::advance_stop)
    }

    /// Stops recording, waits for what is late, and returns the trace.
    pub fn stop(&self) -> Trace {
        while !self.try_stop() {
            thread::sleep(super::POLL_INTERVAL);
        }
        self.stored()
    }

    /// Asks the target's producers and the server for a dump. Returns whether all are stored.
    pub fn dump_memory(&self, request: DumpRequest, timeout: Duration) -> bool {
        let (sender, dumps) = mpsc::channel();
        let asked = self.with(|state, at| {
            let session = &state.sessions[at];
            let catalog = &state.own_events.producer().catalog;
            if !session.is_running() || !session.config().filter.allows(MEMORY_INFRA, catalog) {
                return None;
            }
            let reply = |pid| -> DumpReply {
                let sender = sender.clone();
                Box::new(move |dump| _ = sender.send((pid, dump)))
            };
            let mut asked = 0;
            let is_asked = |it: &Producer| it.arrival == Arrival::Prompt && session.covers(it);
            for input in state.inputs.iter_mut().filter(|input| is_asked(&input.producer)) {
                input.source.dump_memory(request, reply(input.producer.pid));
                asked += 1;
            }
            if let Some(dump_own_memory) = self.collector.0.dump_own_memory {
                dump_own_memory(request, reply(std::process::id()));
                asked += 1;
            }
            Some(asked)
        });
        drop(sender);

        let (deadline, mut stored) = (Instant::now() + timeout, 0);
        let time_left = || deadline.saturating_duration_since(Instant::now());
        while let Ok((pid, mut dump)) = dumps.recv_timeout(time_left()) {
            (dump.request, dump.pid) = (request, pid);
            stored += usize::from(self.with(|state, at| {
                if pid == std::process::id() && request.level >= DumpLevel::Light {
                    let usages = state.sessions.iter().map(|session| session.usage());
                    let (bytes, events) =
                        usages.fold((0, 0), |sum, it| (sum.0 + it.bytes, sum.1 + it.events));
                    let name = "cdp_trace/buffers".into();
                    dump.allocators.push(Allocator { name, bytes, objects: Some(events) });
                }
                state.own_events.memory_dump(&dump, &mut state.sessions[at], &mut state.epoch)
            }));
        }
        if time_left().is_zero() {
            let notice =
                "A memory dump took too long, and was left out. Is a process or a provider stuck?";
            self.notice(notice);
        }
        asked == Some(stored)
    }
}

impl Drop for SessionHandle {
    fn drop(&mut self) {
        // Freeing a large buffer takes a while, so it happens after the lock is released.
        let _session = self.with(|state, at| {
            let session = state.sessions.remove(at);
            if session.is_running() {
                state.release(self.id);
                state.configure_sources();
            }
            session
        });
    }
}
