//! Starting a session, and what its owner can do with it.
//!
//! A method waits for the collector's lock unless it says otherwise.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use super::{
    Collector, POLL_INTERVAL,
    config::{SessionConfig, SystemConfig},
    input::Input,
    membership::Admission,
    producer::{Arrival, Producer},
    session::{BufferUsage, Published, Session, SessionId},
    source::Refusal,
    state::State,
    target::Target,
};
use crate::{
    bounded::{self, Exceeded},
    event::{
        clock,
        memory_dump::{Allocator, DumpLevel, DumpReply, DumpRequest, MEMORY_INFRA, MemoryDump},
    },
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
    collector: Collector,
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
                input.source.begin(id, config, config.filter_for(&input.producer));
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
        let producer = Producer {
            arrival: source.arrival(),
            kind: source.kind(),
            session: Some(session.id()),
            name: "the kernel".into(),
            ..Producer::new(self.next_producer_id(), 0)
        };
        Some(Input::new(producer, source, None, Admission::default()))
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
    fn with<R>(&self, action: impl FnOnce(&mut State, usize) -> R) -> R {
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
            let common_refusal = |is_asked: &dyn Fn(&Producer) -> bool| {
                let inputs = state.inputs.iter().filter(|input| is_asked(&input.producer));
                inputs.map(|input| input.source.refusal(self.id)).collect::<Option<Vec<_>>>()?.pop()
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

    /// Dumps the memory of the target's processes, and for the target `all` the server's too, unless a
    /// command is being recorded. Returns whether there are any, and all are stored.
    pub fn dump_memory(&self, request: DumpRequest, timeout: Duration) -> bool {
        let (sender, dumps) = mpsc::channel();
        let ask = |state: &mut State, index| self.ask_for_dumps(state, index, request, &sender);
        let Some(DumpedProcesses { asked, watched }) = self.with(ask) else { return false };
        let mut dump_count = asked.len();
        if let Some(dump_from_outside) = self.collector.0.host.dump_from_outside {
            for dump in dump_from_outside(&watched, &asked, request) {
                dump_count += 1;
                _ = sender.send(dump);
            }
        }
        drop(sender);
        let deadline = Instant::now() + timeout;
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let mut stored = 0;
        while let Ok(mut dump) = dumps.recv_timeout(time_left()) {
            stored += usize::from(self.with(|state, index| {
                if dump.pid == std::process::id() && request.level >= DumpLevel::Light {
                    dump.allocators.push(buffers_as_allocator(&state.sessions));
                }
                let mut producers = state.inputs.iter().map(|input| &input.producer);
                let name = producers.find(|it| it.pid == dump.pid).map(|it| it.name.clone());
                let name = name.unwrap_or_else(|| kernel_name(dump.pid));
                state.own_events.memory_dump(
                    &dump,
                    &name,
                    &mut state.sessions[index],
                    &mut state.epoch,
                )
            }));
        }
        if time_left().is_zero() {
            let notice =
                "A memory dump took too long, and was left out. Is a process or a provider stuck?";
            self.notice(notice);
        }
        stored > 0 && stored == dump_count
    }

    /// Gives nothing if the session takes no dumps.
    fn ask_for_dumps(
        &self,
        state: &mut State,
        index: usize,
        request: DumpRequest,
        sender: &mpsc::Sender<MemoryDump>,
    ) -> Option<DumpedProcesses> {
        let session = &state.sessions[index];
        let catalog = &state.own_events.producer().catalog;
        if !session.is_running() || !session.config().filter.allows(MEMORY_INFRA, catalog) {
            return None;
        }
        let reply = |pid| -> DumpReply {
            let sender = sender.clone();
            Box::new(move |dump| _ = sender.send(MemoryDump { request, pid, ..dump }))
        };
        let mut processes = DumpedProcesses::default();
        for Input { producer, source, ending, .. } in &mut state.inputs {
            if !session.covers(producer) || ending.is_some() {
                continue;
            }
            match producer.arrival {
                Arrival::Prompt => {
                    source.dump_memory(request, reply(producer.pid));
                    processes.asked.push(producer.pid);
                }
                Arrival::Never => processes.watched.push(producer.pid),
                Arrival::Late | Arrival::PerSession => {}
            }
        }
        if self.target == Target::All
            && session.config().command.is_empty()
            && let Some(dump_own_memory) = self.collector.0.host.dump_own_memory
        {
            dump_own_memory(request, reply(std::process::id()));
            processes.asked.push(std::process::id());
        }
        Some(processes)
    }
}

/// The pids of a target's processes.
#[derive(Default)]
struct DumpedProcesses {
    /// These take their own dumps.
    asked: Vec<u32>,
    /// These have no probe.
    watched: Vec<u32>,
}

/// Only on Linux is a process dumped that is no producer.
fn kernel_name(pid: u32) -> String {
    let name = std::fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
    String::from_utf8_lossy(name.trim_ascii_end()).into()
}

fn buffers_as_allocator(sessions: &[Session]) -> Allocator {
    let usages = sessions.iter().map(Session::usage);
    Allocator {
        name: "cdp_trace/buffers".into(),
        bytes: usages.clone().map(|usage| usage.bytes).sum(),
        objects: Some(usages.map(|usage| usage.events).sum()),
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
