//! All that the collector's lock protects, and the steps that keep it consistent.

use std::{mem, slice, sync::Arc, time::Duration};

use super::{
    buffer::Epoch,
    directory::Directory,
    input::Input,
    own_events::OwnEvents,
    panic::catch_panic,
    producer::{Arrival, Producer},
    session::Session,
    session_id::SessionId,
    sink::Sink,
    source::Stop,
};
use crate::{
    bounded::Quota,
    event::{clock, demand::Demand},
    model::{self, ProducerId},
};

/// The inputs and the sessions are two plain lists. No link between them is stored: a session says
/// whether it [covers](Session::covers) a producer each time that it is asked, so either may come or
/// go at any time. Whatever changes that answer is followed by
/// [`configure_sources`](Self::configure_sources), so each source knows what its sessions want.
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
    pub fn new(
        event_bytes: Quota,
        directory: Arc<Directory>,
        log_failure: Option<fn(&str)>,
    ) -> Self {
        Self {
            inputs: Vec::new(),
            own_events: OwnEvents::default(),
            sessions: Vec::new(),
            last_session: SessionId::default(),
            epoch: Epoch::default(),
            round: 0,
            full_look_ns: 0,
            event_bytes,
            directory,
            log_failure,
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
            Err(panic) => format!("The collector failed, which is a bug: {panic}"),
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
                if input.producer.session == Some(session.id())
                    && let Some(source) = input.source.per_session()
                {
                    source.follow(&pids);
                }
            }
        }
    }

    /// Tells the sources that a session is over, and drops those that were its own.
    pub fn release(&mut self, id: SessionId) {
        self.inputs.retain(|input| input.producer.session != Some(id));
        for source in self.inputs.iter_mut().filter_map(|input| input.source.per_session()) {
            source.end(id);
        }
    }

    /// Drains producers whether or not streams have room. Once memory has run out, even a lossless
    /// stream that is far behind loses their events.
    pub fn force_drain(&mut self, is_due: impl Fn(&Producer, &[Session]) -> bool) {
        if let Err(exceeded) = self.event_bytes.check(model::sealed_bytes()) {
            for session in self.sessions.iter_mut().filter(|session| session.is_far_behind()) {
                session.refuse_until_emptied(&exceeded, &mut self.epoch);
            }
        }
        self.drain_where(|input, sessions| is_due(&input.producer, sessions));
    }

    /// Returns whether any source is busy.
    pub fn drain_where(&mut self, mut is_due: impl FnMut(&mut Input, &[Session]) -> bool) -> bool {
        self.round += 1;
        let mut is_busy = false;
        let mut has_renamed = false;
        let mut index = 0;
        while let Some(input) = self.inputs.get_mut(index) {
            if !is_due(input, &self.sessions) {
                index += 1;
                continue;
            }
            if let Err(exceeded) = self.event_bytes.check(model::sealed_bytes()) {
                for session in &mut self.sessions {
                    session.stop_growing(&exceeded);
                }
            }
            if input.ending.is_some() {
                self.inputs.remove(index).finish(&mut self.sessions, &mut self.epoch);
                continue;
            }
            input.drained_round = self.round;
            is_busy |= input.drain(&mut self.sessions, &mut self.epoch);
            has_renamed |= mem::take(&mut input.producer.is_renamed);
            if let Some(reason) = input.producer.failure.take() {
                self.report_failure(&reason);
            }
            index += 1;
        }
        if has_renamed {
            // Sessions may have other settings for the new name.
            self.configure_sources();
        }
        is_busy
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
        assert!(session.failure().unwrap().contains("on purpose"));
        assert!(!trace.is_complete());
        assert!(collector.directory().last_failure().unwrap().1.contains("on purpose"));
        assert!(collector.start(SessionConfig::default()).unwrap().stop().is_complete());
    }
}
