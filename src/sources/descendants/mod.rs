//! Watches the processes of a recorded command, for spans that never reach the trace.
//!
//! An OpenTelemetry SDK, Node's `performance.measure` and most senders of JSON tell of a span only
//! after it has ended, and nobody is told of those that were inside a process when it was killed. So a
//! thread looks at these processes from outside, and the end of each recording asks [`SendingProcess`] what is
//! missing.

mod family;
mod missing_spans;
mod pacing;
mod requests;
mod resident;
mod sdk_signs;
mod sender;
mod senders;

use std::{
    io,
    net::SocketAddr,
    ops::RangeInclusive,
    process::ExitStatus,
    sync::{Arc, Weak},
    thread,
    time::{Duration, UNIX_EPOCH},
};

use foldhash::HashSet;
use parking_lot::Mutex;

pub(crate) use self::sender::EXPORT_DELAY;
use self::{
    missing_spans::MissingSpansSource,
    pacing::Pacing,
    resident::ResidentMemory,
    sender::{SendingProcess, instant_at},
    senders::{Exporter, Senders},
};
use super::{
    process_family::{SeenProcess, is_descendant},
    suite::Suite,
};
use crate::{
    collector::{Collector, Ending},
    model::LossCause,
    os::{
        child::{self, Reaped},
        process,
    },
    probe::thread::mark_as_server_thread,
};

const LOOK_INTERVAL: Duration = Duration::from_millis(50);
const MAX_CPU_SHARE: f64 = 0.05;
/// A process that is younger than this may be a producer that has yet to join.
const START_UP_TIME: Duration = Duration::from_millis(300);

pub(crate) struct Descendants {
    collector: Collector,
    /// Without the `/proc` of our own PID namespace, no process can be looked at.
    can_look: bool,
    senders: Arc<Mutex<Senders>>,
    run: Mutex<CommandProducers>,
    pub suite: Suite,
    resident: ResidentMemory,
}

/// What the probes and the other producers of the current command have done.
#[derive(Default)]
struct CommandProducers {
    has_had_producer: bool,
    joined_probes: HashSet<u32>,
    /// How each probe that failed ended, as a shell would give it.
    failure_statuses: HashSet<u8>,
}

/// What our script in Node or Python says of its process.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ScriptNews {
    UserTiming,
    HasSdk,
    /// These two are of its HTTP server, at a time of the monotonic clock.
    BeganRequest(u64),
    Answered(u64),
    /// One of its threads has begun to have spans open, or requests that their clients have given up.
    Works,
    /// That thread has none any more.
    Rests(u64),
    /// Whether Python has spans that are open, or that its SDK has not exported. It says nothing else.
    HoldsSpans(bool),
    /// The queue of Node's SDK was full, or one of its exports failed.
    DroppedSpans,
    Exits,
    ExitsWithUnsentSpans,
}

impl Descendants {
    /// From now on this process may adopt its orphaned descendants, and must reap them.
    pub fn watch(collector: &Collector, command_port: SocketAddr) -> io::Result<Arc<Self>> {
        child::follow_descendants()?;
        let descendants = Arc::new(Self {
            collector: collector.clone(),
            can_look: process::check_visible().is_ok(),
            senders: Arc::new(Mutex::new(Senders::new(format!("http://{command_port}")))),
            run: Mutex::default(),
            suite: Suite::join(collector),
            resident: ResidentMemory::join(collector),
        });
        if descendants.can_look {
            descendants.resident.keep_looking()?;
        }
        collector.add_unlisted_source(Box::new(MissingSpansSource(descendants.senders.clone())));
        let watched = Arc::downgrade(&descendants);
        thread::Builder::new()
            .name("cdp-trace-watch".into())
            .spawn(move || keep_looking(&watched))?;
        Ok(descendants)
    }

    /// Forgets the processes of the command before.
    pub fn begin_run(&self) {
        self.senders.lock().forget_ended();
        self.suite.begin_run();
        self.resident.forget_ended();
        self.run.lock().failure_statuses.clear();
    }

    /// Call it as soon as the command has been started, since it may be over by the next look.
    pub fn note_started(&self, pid: u32, name: &str) {
        if self.can_look {
            self.resident.note_started(pid, name);
        }
    }

    /// Each process of this run that has been seen.
    pub fn processes(&self) -> Vec<SeenProcess> {
        self.resident.processes()
    }

    pub fn has_had_producer(&self) -> bool {
        self.run.lock().has_had_producer
    }

    pub fn note_probe_joined(&self, pid: u32) {
        self.suite.note_producer(pid);
        let mut run = self.run.lock();
        run.has_had_producer = true;
        run.joined_probes.insert(pid);
    }

    pub fn note_probe_left(&self, pid: u32, ending: Ending) {
        let mut run = self.run.lock();
        run.joined_probes.remove(&pid);
        run.failure_statuses.extend(failure_status(ending));
    }

    pub fn note_not_joined(&self, notice: String) {
        self.collector.note_gap(LossCause::NotJoined, notice);
    }

    /// The process that has connected from `port` to `own_port`, if it is a descendant.
    pub fn sender_pid(&self, port: u16, own_port: u16) -> Option<u32> {
        match self.can_look.then(|| self.senders.lock().exporter(port, own_port))? {
            Exporter::Descendant(pid) => Some(pid),
            Exporter::Unknown | Exporter::Gone => None,
        }
    }

    /// Spans that ended at these times, since 1970, have come from `port` to `own_port`. Call it
    /// before the export is answered, while its process is sure to be waiting.
    pub fn note_export(&self, port: u16, own_port: u16, ends: RangeInclusive<Duration>) {
        self.run.lock().has_had_producer = true;
        if !self.can_look {
            return;
        }
        let mut senders = self.senders.lock();
        match senders.exporter(port, own_port) {
            Exporter::Descendant(pid) => {
                self.suite.note_producer(pid);
                let now = UNIX_EPOCH.elapsed().unwrap_or_default();
                let sender = senders.get_or_add(pid);
                sender.has_sdk = true;
                sender.note_export(
                    now.saturating_sub(*ends.start()),
                    now.saturating_sub(*ends.end()),
                );
            }
            Exporter::Unknown => {}
            Exporter::Gone => {
                drop(senders);
                let notice = "A process ended in the middle of an OpenTelemetry export";
                self.collector.note_gap(LossCause::Unsent, notice.into());
            }
        }
    }

    /// Trace Event JSON has come from `port` to `own_port`. Call it before that is answered.
    pub fn note_post(&self, port: u16, own_port: u16) {
        self.run.lock().has_had_producer = true;
        let mut senders = self.senders.lock();
        if self.can_look
            && let Exporter::Descendant(pid) = senders.exporter(port, own_port)
            && let sender @ SendingProcess { has_sdk: false, .. } = senders.get_or_add(pid)
        {
            sender.note_user_timing();
        }
    }

    pub fn note_news(&self, pid: u32, news: ScriptNews) {
        if news == ScriptNews::ExitsWithUnsentSpans {
            let notice =
                format!("Node (pid {pid}) exited without shutting its OpenTelemetry SDK down");
            self.collector.note_gap(LossCause::Unsent, notice);
        }
        if news == ScriptNews::DroppedSpans {
            let notice = format!(
                "The OpenTelemetry SDK of Node (pid {pid}) dropped spans, since its queue was full or \
                 an export failed. Use a BatchSpanProcessor with a larger maxQueueSize"
            );
            return self.collector.note_gap(LossCause::Unsent, notice);
        }
        if news == ScriptNews::UserTiming {
            self.suite.note_producer(pid);
        }
        let is_exit = matches!(news, ScriptNews::Exits | ScriptNews::ExitsWithUnsentSpans);
        self.run.lock().has_had_producer |= !is_exit && news != ScriptNews::HoldsSpans(false);
        let mut senders = self.senders.lock();
        if senders.get(pid).is_none() {
            // A process in a PID namespace of its own gives a number that is another's here.
            let is_anothers = || process::running(pid).is_some() && !is_descendant(pid);
            if is_exit || !self.can_look || is_anothers() {
                return;
            }
        }
        let sender = senders.get_or_add(pid);
        sender.announces_exit |= !matches!(news, ScriptNews::HoldsSpans(_));
        match news {
            ScriptNews::HoldsSpans(holds_spans) => {
                sender.has_sdk = true;
                sender.holds_spans = Some(holds_spans);
            }
            ScriptNews::UserTiming if !sender.has_sdk => sender.note_user_timing(),
            ScriptNews::UserTiming => {}
            ScriptNews::HasSdk => sender.has_sdk = true,
            ScriptNews::BeganRequest(ns) => sender.requests.last_announced = Some(instant_at(ns)),
            ScriptNews::Answered(ns) => {
                sender.requests.last_announced = None;
                sender.requests.note_answer(instant_at(ns).into());
            }
            ScriptNews::Works => sender.working_threads += 1,
            ScriptNews::Rests(ns) => {
                sender.working_threads = sender.working_threads.saturating_sub(1);
                sender.requests.note_answer(instant_at(ns).into());
            }
            _ if sender.is_server() || sender.working_threads > 0 => {
                sender.has_announced_exit = true;
            }
            _ => senders.forget(pid),
        }
    }

    pub fn note_reaped(&self, Reaped { pid, status, peak_bytes }: Reaped) {
        if !process::is_witness(pid) {
            self.resident.note_reaped(pid, peak_bytes);
        }
        if let Some(sender) = self.senders.lock().get(pid) {
            sender.status = Some(status);
        }
    }

    /// For when the command has ended: whether a producer may be about to end, or to join.
    pub fn is_worth_waiting(&self) -> bool {
        if !self.can_look {
            return false;
        }
        let probes = self.run.lock().joined_probes.clone();
        let mut senders = self.senders.lock();
        senders.look();
        let is_server = |pid| senders.running().any(|it| it.pid == pid && it.is_server());
        let mut young = senders.family.younger_than(START_UP_TIME);
        probes.iter().any(|&pid| !is_server(pid))
            || senders.running().any(|sender| !sender.is_server())
            || young.any(|pid| process::running(pid).is_some())
    }

    /// Call it when the command has ended and has been waited after, before the recording stops.
    pub fn end_run(&self, pid: u32, name: &str, status: ExitStatus) {
        let ending = Ending::of_status(status);
        let run = self.run.lock();
        let probes = run.joined_probes.clone();
        // The probe has marked its own end, which a shell or `cargo run` only passes on.
        let is_news = failure_status(ending).is_some_and(|it| !run.failure_statuses.contains(&it));
        drop(run);
        if is_news {
            self.collector.mark_end(pid, name, ending);
        }
        if self.can_look {
            let mut senders = self.senders.lock();
            for pid in probes.into_iter().filter(|&pid| process::running(pid).is_some()) {
                senders.get_or_add(pid).has_probe = true;
            }
            senders.look();
        }
    }
}

/// Gives nothing for a success.
fn failure_status(ending: Ending) -> Option<u8> {
    ending.shell_status().filter(|&status| status != 0)
}

fn keep_looking(descendants: &Weak<Descendants>) {
    mark_as_server_thread();
    let mut pacing = Pacing::new(MAX_CPU_SHARE);
    while let Some(descendants) = descendants.upgrade().filter(|it| it.can_look) {
        descendants.senders.lock().look();
        pacing.rest(LOOK_INTERVAL);
    }
}
