//! Starting a session, and what its owner can do with it.
//!
//! A method waits for the collector's lock unless it says otherwise.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use super::{
    Collector,
    config::{SessionConfig, SystemConfig},
    draining::POLL_INTERVAL,
    input::Input,
    producer::Producer,
    session::{BufferUsage, Published, Session},
    session_id::SessionId,
    source::Refusal,
    state::State,
    target::Target,
};
use crate::{
    bounded::{self, Exceeded},
    event::clock,
    model::{self, LossCause, Trace},
};

/// How long one session waits for another, a lossless stream, to make room for a drain.
const STREAM_WAIT: Duration = Duration::from_secs(5);
/// A smaller buffer is freed sooner than a thread is started.
const LARGE_BUFFER_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error(transparent)]
    Limit(#[from] Exceeded),
    #[error("cannot start the collector's thread: {0}")]
    Thread(#[from] io::Error),
}

/// Dropping it ends the session and discards its buffer, and does not wait for that.
pub(crate) struct SessionHandle {
    pub(super) collector: Collector,
    id: SessionId,
    target: Target,
    published: Arc<Published>,
}

impl Collector {
    /// Starts a session, which gets the events that begin from now on. Producers in other
    /// processes take a moment to hear of it: see [`SessionHandle::wait_for_producers`].
    pub fn start(&self, config: SessionConfig) -> Result<SessionHandle, StartError> {
        let target = config.target.clone();
        // What was dropped until now must not be charged to the new session.
        self.with_drained_state(&target, None, |state| {
            state.event_bytes.check(model::sealed_bytes())?;
            self.wake()?;
            state.last_session = state.last_session.next();
            let id = state.last_session;
            let mut session = Session::new(id, config, clock::monotonic_ns());
            session.select(state.own_events.producer());
            let config = session.config();
            for input in state.inputs.iter_mut().filter(|input| session.covers(&input.producer)) {
                if let Some(source) = input.source.per_session() {
                    source.begin(id, config, config.filter_for(&input.producer));
                }
            }
            state.inputs.extend(self.system_input(&session));
            let published = session.published().clone();
            state.sessions.push(session);
            state.configure_sources();
            Ok(SessionHandle { collector: self.clone(), id, target: target.clone(), published })
        })
    }

    /// What each session that is still storing events holds of this target's. No event is copied.
    pub fn stored_events(&self, target: &Target) -> Vec<Trace> {
        self.with_drained_state(target, None, |state| {
            let producers = state.inputs.iter().map(|input| &input.producer);
            let of_target = producers
                .filter(|producer| producer.session.is_none() && producer.is_part_of(target));
            let ids: BTreeSet<_> = of_target.map(|producer| producer.id).collect();
            let running = state.sessions.iter_mut().filter(|session| session.is_running());
            let mut traces: Vec<_> =
                running.map(|session| session.fork().into_trace(clock::monotonic_ns())).collect();
            traces.retain(|trace| {
                trace.losses.iter().all(|loss| loss.cause != LossCause::BufferFull)
            });
            for trace in &mut traces {
                trace.producers.retain(|producer| ids.contains(&producer.id));
            }
            traces
        })
    }

    fn system_input(&self, session: &Session) -> Option<Input> {
        let config = session.config().system;
        if !config.is_wanted() {
            return None;
        }
        let keeps_secrets = session.config().keeps_secrets;
        let source = self.0.host.system_source?(SystemConfig { keeps_secrets, ..config });
        let mut input = Input::unlisted(self.next_producer_id(), source);
        input.producer.session = Some(session.id());
        input.producer.name = "the kernel".into();
        Some(input)
    }

    /// Runs `action` once every producer of `target` has been drained since this call.
    fn with_drained_state<R>(
        &self,
        target: &Target,
        asker: Option<SessionId>,
        action: impl FnOnce(&mut State) -> R,
    ) -> R {
        let deadline = Instant::now() + STREAM_WAIT;
        let mut first_round = None;
        let mut action = Some(action);
        loop {
            let outcome = self.with_state(|state| {
                let round = *first_round.get_or_insert(state.round);
                let is_drained = state.catching_panics(|state| {
                    if Instant::now() < deadline {
                        return state.catch_up(target, round, asker);
                    }
                    state.force_drain(|producer, _| producer.is_part_of(target));
                    true
                });
                Some(action.take_if(|_| is_drained != Some(false))?(state))
            });
            match outcome {
                Some(result) => return result,
                None => thread::sleep(POLL_INTERVAL),
            }
        }
    }
}

impl SessionHandle {
    fn index_in(&self, state: &State) -> usize {
        let index = state.sessions.iter().position(|session| session.id() == self.id);
        index.expect("a session lives as long as its handle")
    }

    /// Runs `action` with the session's index.
    pub(super) fn with<R>(&self, action: impl FnOnce(&mut State, usize) -> R) -> R {
        self.collector.with_state(|state| action(state, self.index_in(state)))
    }

    fn with_drained<R>(&self, action: impl FnOnce(&mut State, usize) -> R) -> R {
        self.collector.with_drained_state(&self.target, Some(self.id), |state| {
            action(state, self.index_in(state))
        })
    }

    /// Returns once every producer is recording. Those that take too long are named in a notice.
    /// It fails if the target is a program, and none of its producers will record; or if the
    /// session cannot have what it requires of the system.
    pub fn wait_for_producers(&self, timeout: Duration) -> Result<(), Refusal> {
        self.wait_until_configured(timeout);
        let refusal = self.with(|state, _| {
            let mut common_refusal = |is_asked: &dyn Fn(&Producer) -> bool| {
                let inputs = state.inputs.iter_mut().filter(|input| is_asked(&input.producer));
                let refusals = inputs.map(|input| input.source.per_session()?.refusal(self.id));
                refusals.collect::<Option<Vec<_>>>()?.pop()
            };
            common_refusal(&|producer| producer.target.as_ref() == Some(&self.target))
                .or_else(|| common_refusal(&|producer| producer.session == Some(self.id)))
        });
        refusal.map_or(Ok(()), Err)
    }

    fn wait_until_configured(&self, timeout: Duration) {
        let started = Instant::now();
        let mut pause = Duration::from_micros(50);
        loop {
            let late = self.with(|state, index| {
                let is_late = |input: &&Input| {
                    state.sessions[index].covers(&input.producer)
                        && input.ending.is_none()
                        && !input.source.is_configured()
                };
                let late = state.inputs.iter().filter(is_late);
                late.map(|input| input.producer.label()).collect::<Vec<_>>()
            });
            if late.is_empty() {
                return;
            }
            let timeout = self.published.capped(timeout);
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

    /// Shortens its waits for producers, those that have begun included. It does not wait.
    pub fn cap_timeouts(&self, max: Duration) {
        self.published.cap_timeouts(max);
    }

    /// It does not wait.
    pub fn usage(&self) -> BufferUsage {
        self.published.usage()
    }

    /// Why the collector has ended the session, if it has failed. It does not wait.
    pub fn failure(&self) -> Option<&str> {
        self.published.failure()
    }

    pub fn names_category(&self, category: &str) -> bool {
        self.with(|state, index| state.sessions[index].config().filter.names(category))
    }

    pub fn notice(&self, text: &str) {
        self.with(|state, index| state.sessions[index].notice(text));
    }

    /// Notices for the categories and triggers that look like a mistyped name.
    pub fn near_misses(&self) -> Vec<String> {
        self.with(|state, index| {
            let session = &mut state.sessions[index];
            // An idle producer is not drained, and so the session may not have met it.
            for input in &state.inputs {
                session.select(&input.producer);
            }
            session.near_misses()
        })
    }

    /// When each condition, by index, was first met since the last call.
    pub fn conditions_met(&self) -> BTreeMap<usize, u64> {
        self.with(|state, index| state.sessions[index].met.take())
    }

    /// Checks the spans that are open against its conditions. Returns how long that took.
    pub fn check_open_spans(&self) -> Duration {
        self.with(|state, index| {
            let started = Instant::now();
            state.catching_panics(|state| state.check_open_spans(index));
            started.elapsed()
        })
    }

    /// Empties the buffer into the next part of a stream, whose last part `stop` gives.
    pub fn take_part(&self) -> Trace {
        self.with(|state, index| state.sessions[index].take_part(clock::monotonic_ns()))
    }

    pub fn record_clock_sync(&self, sync_id: &str) {
        self.with(|state, index| {
            state.own_events.clock_sync(sync_id, &mut state.sessions[index], &mut state.epoch);
        });
    }

    /// Brings everything that has finished into the buffer.
    pub fn flush(&self) {
        self.with_drained(|_, _| ());
    }

    /// What is in the buffer. The session runs on, and no event is copied.
    pub fn stored(&self) -> Trace {
        self.with(|state, index| state.sessions[index].fork()).into_trace(clock::monotonic_ns())
    }

    /// Like [`stored`](Self::stored), but up to this moment, and with the spans that are open.
    pub fn snapshot(&self) -> Trace {
        self.with_drained(State::capture).into_trace(clock::monotonic_ns())
    }

    /// Stops recording. Returns whether the producers that are late have delivered, too.
    pub fn try_stop(&self) -> bool {
        let is_recording = self.with(|state, index| state.sessions[index].takes_prompt_events());
        if is_recording {
            self.with_drained(|state, index| {
                state.catching_panics(|state| state.begin_stop(index))
            });
        }
        let has_ended =
            self.with(|state, index| state.catching_panics(|state| state.finish_stop(index)));
        has_ended != Some(false)
    }

    /// Stops recording, waits for what is late, and returns the trace.
    pub fn stop(&self) -> Trace {
        while !self.try_stop() {
            thread::sleep(POLL_INTERVAL);
        }
        self.stored()
    }
}

impl Drop for SessionHandle {
    fn drop(&mut self) {
        let id = self.id;
        self.collector.request(move |state| {
            let Some(session) = state.sessions.extract_if(.., |session| session.id() == id).next()
            else {
                return;
            };
            if session.is_running() {
                state.release(id);
                state.configure_sources();
            }
            if session.usage().bytes >= LARGE_BUFFER_BYTES {
                bounded::drop_in_background(session);
            }
        });
    }
}
