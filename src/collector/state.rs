//! All that the collector's lock protects, and the steps that keep it consistent.

use std::{
    any::Any,
    mem,
    panic::{self, AssertUnwindSafe},
    slice,
    sync::Arc,
    time::Duration,
};

use super::{
    Host,
    directory::Directory,
    input::Input,
    own_events::OwnEvents,
    producer::Arrival,
    session::{Session, SessionId},
    source::{Epoch, Sink, Stop},
};
use crate::{
    bounded::Quota,
    event::{clock, demand::Demand},
    model::ProducerId,
};

pub(super) struct State {
    pub inputs: Vec<Input>,
    pub own_events: OwnEvents,
    pub sessions: Vec<Session>,
    pub last_session: SessionId,
    pub epoch: Epoch,
    /// Counts the passes over the inputs, by any thread.
    pub round: u64,
    /// When the collector's thread last looked at the silent producers too.
    pub full_look_ns: u64,
    pub event_bytes: Quota,
    directory: Arc<Directory>,
    log_failure: Option<fn(&str)>,
}

impl State {
    pub fn new(host: &Host, directory: Arc<Directory>) -> Self {
        Self {
            inputs: Vec::new(),
            own_events: OwnEvents::default(),
            sessions: Vec::new(),
            last_session: SessionId::default(),
            epoch: Epoch::default(),
            round: 0,
            full_look_ns: 0,
            event_bytes: host.quotas.event_bytes.clone(),
            directory,
            log_failure: host.log_failure,
        }
    }

    pub fn input_mut(&mut self, id: ProducerId) -> Option<&mut Input> {
        self.inputs.iter_mut().find(|input| input.producer.id == id)
    }

    /// Logs it, and has the status show it.
    pub fn report_failure(&self, reason: &str) {
        self.directory.note_failure(reason);
        self.log_failure.inspect(|log| log(reason));
    }

    /// After a panic nobody knows which events were lost, so every running session ends with an
    /// error. It keeps what it has, and new sessions can be started.
    pub fn catching_panics<R>(&mut self, action: impl FnOnce(&mut Self) -> R) -> Option<R> {
        let reason = match catch_panic(|| action(self)) {
            Ok(result) => return Some(result),
            Err(message) => format!("The collector failed, which is a bug: {message}"),
        };
        self.report_failure(&reason);
        let mut failed = Vec::new();
        for session in self.sessions.iter_mut().filter(|session| session.is_running()) {
            session.fail(&reason, self.own_events.producer());
            failed.push(session.id());
        }
        // The source that panicked may do so again.
        _ = catch_panic(|| {
            for id in failed {
                self.release(id);
            }
            self.configure_sources();
        });
        None
    }

    /// Tells each source what the sessions that cover it want.
    pub fn configure_sources(&mut self) {
        for input in &mut self.inputs {
            let mut demand = Demand::NOTHING;
            let covering = self.sessions.iter().filter(|session| session.covers(&input.producer));
            for session in covering {
                session.add_demand(&input.producer, &mut demand);
            }
            input.configure(demand);
        }
        for session in self.sessions.iter().filter(|session| session.config().system.is_wanted()) {
            let producers = self.inputs.iter().map(|input| &input.producer);
            let covered =
                producers.filter(|producer| producer.pid != 0 && session.covers(producer));
            let pids: Vec<_> = covered.map(|producer| producer.pid).collect();
            for input in &mut self.inputs {
                if input.producer.session == Some(session.id()) {
                    input.source.follow(&pids);
                }
            }
        }
    }

    /// Tells the sources that a session is over, and drops those that were its own.
    pub fn release(&mut self, id: SessionId) {
        self.inputs.retain(|input| input.producer.session != Some(id));
        for input in &mut self.inputs {
            input.source.end(id);
        }
    }

    /// A copy of a session as if it had stopped at the last drain.
    pub fn capture(&mut self, index: usize) -> Session {
        let mut fork = self.fork(index, |_| true);
        fork.stop(clock::monotonic_ns());
        fork
    }

    /// A copy of a session, with the open spans of some of its producers.
    fn fork(&mut self, index: usize, includes: impl Fn(Arrival) -> bool) -> Session {
        let mut fork = self.sessions[index].fork();
        for Input { producer, source, .. } in &mut self.inputs {
            if includes(producer.arrival) && fork.covers(producer) {
                let sessions = slice::from_mut(&mut fork);
                source.report_open_spans(&mut Sink::new(producer, sessions, &mut self.epoch));
            }
        }
        fork
    }

    fn replace(&mut self, index: usize, mut fork: Session) {
        fork.met = mem::take(&mut self.sessions[index].met);
        self.sessions[index] = fork;
        self.configure_sources();
    }

    /// Makes a session that has just been drained take only late events from now on.
    pub fn begin_stop(&mut self, index: usize) {
        if self.sessions[index].takes_prompt_events() {
            let mut closing = self.fork(index, |arrival| arrival == Arrival::Prompt);
            closing.close(clock::monotonic_ns());
            self.replace(index, closing);
        }
    }

    /// Ends a session that [has begun to stop](Self::begin_stop), unless events are still to come.
    /// Returns whether it has ended.
    pub fn finish_stop(&mut self, index: usize) -> bool {
        if !self.sessions[index].is_running() {
            return true;
        }
        if !self.flush(index) {
            return false;
        }
        self.drain_where(|input, sessions| sessions[index].covers(&input.producer));
        let stopped = self.capture(index);
        self.release(stopped.id());
        self.replace(index, stopped);
        true
    }

    /// Returns whether a closing session has nothing more to wait for.
    fn flush(&mut self, index: usize) -> bool {
        let session = &mut self.sessions[index];
        let asked_ns = session.closing_since_ns().unwrap_or(0);
        let timeout = session.flush_timeout();
        let is_overdue = Duration::from_nanos(clock::monotonic_ns() - asked_ns) >= timeout;
        let stop = Stop { session: session.id(), asked_ns, timeout, is_overdue };
        let mut is_done = true;
        for Input { producer, source, ending, .. } in &mut self.inputs {
            if session.covers(producer) && ending.is_none() {
                let is_given_up = is_overdue && producer.arrival == Arrival::Late;
                let mut sink = Sink::new(producer, slice::from_mut(session), &mut self.epoch);
                is_done &= source.flush(&stop, &mut sink) || is_given_up;
            }
        }
        is_done
    }

    /// Stops the sessions whose time is up.
    pub fn stop_expired(&mut self) {
        let now_ns = clock::monotonic_ns();
        for index in 0..self.sessions.len() {
            if !self.sessions[index].has_expired(now_ns) {
                continue;
            }
            if self.sessions[index].takes_prompt_events() {
                self.force_drain(|producer, sessions| sessions[index].covers(producer));
                self.begin_stop(index);
            }
            self.finish_stop(index);
        }
    }
}

/// Runs `work`, and gives the message of its panic if it has one.
pub(crate) fn catch_panic<R>(work: impl FnOnce() -> R) -> Result<R, String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|payload| panic_message(&*payload).into())
}

fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("a panic")
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

    use super::*;
    use crate::collector::{Admission, Collector, SessionConfig, Source};

    struct PanicsOnce(Arc<AtomicBool>);

    impl Source for PanicsOnce {
        fn drain(&mut self, _: &mut Sink) -> bool {
            assert!(!self.0.swap(false, Relaxed), "on purpose");
            false
        }

        fn report_open_spans(&mut self, _: &mut Sink) {}
    }

    #[test]
    fn a_panic_in_a_drain_fails_the_running_sessions_and_no_later_one() {
        let collector = Collector::default();
        let must_panic = Arc::new(AtomicBool::new(false));
        let source = Box::new(PanicsOnce(must_panic.clone()));
        let _membership = collector.join(Admission::default(), 1, "faulty", None, source);
        let session = collector.start(SessionConfig::default()).unwrap();
        must_panic.store(true, Relaxed);
        while must_panic.load(Relaxed) {
            std::thread::yield_now();
        }

        let trace = session.stop();
        assert!(session.failure().unwrap().contains("on purpose") && !trace.is_complete());
        assert!(collector.directory().last_failure().unwrap().1.contains("on purpose"));
        assert!(collector.start(SessionConfig::default()).unwrap().stop().is_complete());
    }
}
