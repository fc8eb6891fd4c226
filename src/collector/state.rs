//! All that the collector's lock protects, and the steps that keep it consistent.

use std::{thread::Thread, time::Duration};

use super::{
    own_events::OwnEvents,
    producer::{Arrival, Producer},
    session::{Session, SessionId},
    source::{Epoch, Sink, Source, Stop},
    target::EndedTargets,
};
use crate::{
    event::{clock, demand::Demand},
    model::ProducerId,
};

#[derive(Default)]
pub(super) struct State {
    pub inputs: Vec<Input>,
    pub ended: EndedTargets,
    pub own_events: OwnEvents,
    pub sessions: Vec<Session>,
    pub last_session: SessionId,
    pub last_producer: ProducerId,
    pub epoch: Epoch,
    /// The one that drains, while there is one.
    pub thread: Option<Thread>,
}

/// A producer, and the source that its events come from.
pub(super) struct Input {
    pub producer: Producer,
    pub source: Box<dyn Source>,
    /// What the source was last told, unless it needs telling in any case.
    pub demand: Option<Demand>,
}

impl State {
    pub fn drain(&mut self) {
        self.drain_where(|_, _| true);
    }

    /// Leaves a producer's events in its rings while a stream catches up, if its threads will wait
    /// or no other session would suffer. Returns whether any source is busy.
    pub fn drain_unless_backed_up(&mut self) -> bool {
        self.drain_where(|input, sessions| {
            let mut covering = sessions.iter().filter(|session| session.covers(&input.producer));
            let will_wait = input.demand.as_ref().is_some_and(|demand| demand.lossless);
            if will_wait {
                !covering.any(Session::is_backed_up)
            } else {
                !covering.all(Session::is_backed_up)
            }
        })
    }

    /// Whether anything could overflow, or be kept waiting, within a few milliseconds.
    pub fn is_urgent(&self) -> bool {
        let has_rings = self.inputs.iter().any(|input| input.producer.arrival == Arrival::Prompt);
        has_rings
            || self.sessions.iter().any(|it| it.closing_since_ns().is_some())
            || self.inputs.iter().any(|it| !it.source.is_configured())
    }

    fn drain_where(&mut self, is_due: impl Fn(&Input, &[Session]) -> bool) -> bool {
        let (mut busy, mut renamed) = (false, false);
        for input in &mut self.inputs {
            if is_due(input, &self.sessions) {
                let mut sink = Sink::new(&mut input.producer, &mut self.sessions, &mut self.epoch);
                busy |= input.source.drain(&mut sink);
                renamed |= sink.has_renamed;
            }
        }
        if renamed {
            // Sessions may have other settings for the new name.
            self.configure_sources();
        }
        busy
    }

    /// Tells each source what the sessions that cover it want, if that has changed.
    pub fn configure_sources(&mut self) {
        self.thread.iter().for_each(Thread::unpark);
        for input in &mut self.inputs {
            let mut demand = Demand::NOTHING;
            let covering = self.sessions.iter().filter(|session| session.covers(&input.producer));
            covering.for_each(|session| session.add_demand(&input.producer, &mut demand));
            if input.demand.as_ref() != Some(&demand) {
                input.source.configure(input.demand.insert(demand));
            }
        }
        for session in self.sessions.iter().filter(|it| it.config().system.is_wanted()) {
            let producers = self.inputs.iter().map(|input| &input.producer);
            let pids = Vec::from_iter(
                producers.filter(|it| it.pid != 0 && session.covers(it)).map(|it| it.pid),
            );
            let own = self.inputs.iter_mut().filter(|it| it.producer.session == Some(session.id()));
            own.for_each(|input| input.source.follow(&pids));
        }
    }

    /// Tells the sources that a session is over, and drops those that were its own.
    pub fn release(&mut self, id: SessionId) {
        self.inputs.retain(|input| input.producer.session != Some(id));
        self.inputs.iter_mut().for_each(|input| input.source.end(id));
    }

    /// A copy of a session as if it stopped now.
    pub fn capture(&mut self, at: usize) -> Session {
        let mut fork = self.fork(at, |_| true);
        fork.stop(clock::monotonic_ns());
        fork
    }

    /// A copy of a session, with the open spans of some of its producers.
    fn fork(&mut self, at: usize, includes: impl Fn(Arrival) -> bool) -> Session {
        self.drain();
        let mut fork = self.sessions[at].fork();
        for Input { producer, source, .. } in &mut self.inputs {
            if includes(producer.arrival) && fork.covers(producer) {
                let sessions = std::slice::from_mut(&mut fork);
                source.report_open_spans(&mut Sink::new(producer, sessions, &mut self.epoch));
            }
        }
        fork
    }

    fn replace(&mut self, at: usize, mut fork: Session) {
        fork.met = std::mem::take(&mut self.sessions[at].met);
        self.sessions[at] = fork;
        self.configure_sources();
    }

    /// Takes a session as far towards its end as it can go now. Returns whether it has stopped.
    pub fn advance_stop(&mut self, at: usize) -> bool {
        if !self.sessions[at].is_running() {
            return true;
        }
        if self.sessions[at].closing_since_ns().is_none() {
            let mut closing = self.fork(at, |arrival| arrival == Arrival::Prompt);
            closing.close(clock::monotonic_ns());
            self.replace(at, closing);
        }
        if !self.flush(at) {
            return false;
        }
        let stopped = self.capture(at);
        self.release(stopped.id());
        self.replace(at, stopped);
        true
    }

    /// Returns whether a closing session has nothing more to wait for.
    fn flush(&mut self, at: usize) -> bool {
        let session = &mut self.sessions[at];
        let (asked_ns, timeout) =
            (session.closing_since_ns().unwrap_or(0), session.config().flush_timeout);
        let is_overdue = Duration::from_nanos(clock::monotonic_ns() - asked_ns) >= timeout;
        let stop = Stop { session: session.id(), asked_ns, timeout, is_overdue };
        let mut is_done = true;
        for Input { producer, source, .. } in &mut self.inputs {
            if session.covers(producer) {
                let is_given_up = is_overdue && producer.arrival == Arrival::Late;
                let mut sink = Sink::new(producer, std::slice::from_mut(session), &mut self.epoch);
                is_done &= source.flush(&stop, &mut sink) || is_given_up;
            }
        }
        is_done
    }

    pub fn stop_expired(&mut self) {
        let now_ns = clock::monotonic_ns();
        for at in 0..self.sessions.len() {
            if self.sessions[at].has_expired(now_ns) {
                self.advance_stop(at);
            }
        }
    }
}
