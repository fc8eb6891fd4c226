//! What the kernel knows of the traced processes: their stacks, their scheduling and their use of
//! resources. Each session that wants any of it gets a source, and threads, of its own.
//!
//! ```text
//! kernel ─ a ring for each CPU ─► watcher ─ addresses ─► namer ─ frames ─► source ─► collector
//! ```

#[cfg(sampler)]
mod linux;
mod processes;
mod report;
mod states;

use std::{
    slice,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender, TryRecvError},
    },
    time::Duration,
};

#[cfg(all(sampler, feature = "cli"))]
pub(crate) use self::linux::heap::HEAP_LIBRARY;
#[cfg(sampler)]
pub(crate) use self::linux::heap::Heaps;
#[cfg(sampler)]
use self::linux::start;
use self::{
    processes::ProcessReporter,
    report::{NamedSample, SystemGauge, SystemReport},
    states::{SchedulingState, States},
};
use crate::{
    collector::{
        Arrival, PerSession, Refusal, RefusalKind, SessionId, Sink, Source, SourceInfo, Stop,
        SystemConfig,
    },
    event::{
        args::encode_fields,
        category_filter::THREAD_STATE,
        clock,
        site::{Site, SiteId},
    },
    model::{
        Body, Frame, LossCause, ProducerKind, Sample, SampleState, StoredEvent, Thread, VALUE_KEY,
        Weight,
    },
};

#[cfg(not(sampler))]
fn start(
    _: SystemConfig,
    _: bool,
    _: Receiver<Vec<u32>>,
    _: mpsc::SyncSender<Vec<SystemReport>>,
    _: Arc<AtomicU64>,
) -> std::io::Result<()> {
    Err(std::io::Error::other(NO_SAMPLER))
}

#[cfg(not(sampler))]
pub(crate) const NO_SAMPLER: &str = match cfg!(feature = "sampling") {
    true => "it needs Linux on x86-64 or ARM64",
    false => "it needs Linux on x86-64 or ARM64, and cdp-trace's cargo feature \"sampling\"",
};

/// A large program's debug information may take seconds to read.
const NAMING_TIMEOUT: Duration = Duration::from_secs(30);
const THROTTLE_NOTICE: &str = "The kernel left out samples because they came too fast; lower --sample-rate, or raise kernel.perf_event_max_sample_rate";
const QUEUED_BATCHES: usize = 64;
/// It follows the sites of the states and of the gauges.
const SAMPLE_SITE: usize = SchedulingState::ALL.len() + SystemGauge::NAMES.len();

/// For a server inside the program.
pub(crate) fn embedded(config: SystemConfig) -> Box<dyn Source> {
    System::start(config, true)
}

/// For a server that is no part of what it traces.
pub(crate) fn standalone(config: SystemConfig) -> Box<dyn Source> {
    System::start(config, false)
}

struct System {
    config: SystemConfig,
    /// Dropping it stops the watcher.
    pids: Option<Sender<Vec<u32>>>,
    followed: Option<Vec<u32>>,
    reports: Receiver<Vec<SystemReport>>,
    start: Option<Result<(), Refusal>>,
    until_ns: u64,
    is_over: bool,
    /// These two count running samples. The difference is still on its way.
    made_samples: Arc<AtomicU64>,
    taken_samples: u64,
    unsampled: Arc<Frame>,
    states: States,
    processes: ProcessReporter,
}

impl System {
    fn start(config: SystemConfig, is_embedded: bool) -> Box<dyn Source> {
        let ((pids, orders), (sender, reports)) =
            (mpsc::channel(), mpsc::sync_channel(QUEUED_BATCHES));
        let made_samples = Arc::new(AtomicU64::new(0));
        if let Err(reason) =
            start(config, is_embedded, orders, sender.clone(), made_samples.clone())
        {
            _ = sender.send(vec![SystemReport::Started(Err(reason))]);
        }
        let (pids, states) = (Some(pids), States::default());
        Box::new(Self {
            config,
            pids,
            followed: None,
            reports,
            start: None,
            until_ns: u64::MAX,
            is_over: false,
            made_samples,
            taken_samples: 0,
            unsampled: Frame::new(Frame::UNSAMPLED.into(), String::new(), 0, String::new()),
            states,
            processes: ProcessReporter::default(),
        })
    }

    fn take(&mut self, report: SystemReport, sink: &mut Sink) {
        let mut push = |site, thread: &Arc<Thread>, start_ns, body: Body, args: &[u64]| {
            if start_ns <= self.until_ns {
                let site = SiteId::from_index(site);
                sink.push(&StoredEvent::recorded(site, thread, start_ns, body, args), sink.epoch());
            }
        };
        match report {
            SystemReport::Sample(NamedSample {
                thread,
                start_ns,
                mut duration_ns,
                state,
                frames,
            }) => {
                if state == SampleState::Running {
                    self.taken_samples += 1;
                } else {
                    duration_ns = duration_ns.min(self.until_ns.saturating_sub(start_ns));
                }
                let frames = match (&frames[..], state) {
                    ([], SampleState::Running) => slice::from_ref(&self.unsampled),
                    ([], _) => return,
                    (frames, _) => frames,
                };
                let sample = Sample { weight: Weight::of_one(duration_ns), state, frames };
                push(SAMPLE_SITE, &thread, start_ns, Body::Sample(sample), &[]);
            }
            SystemReport::Process(process) if process.start_ns <= self.until_ns => {
                self.processes.report(&process, sink)
            }
            SystemReport::Reading(thread, ns, gauge, value) => {
                let args = encode_fields([(VALUE_KEY, value)]);
                push(
                    SchedulingState::ALL.len() + gauge as usize,
                    &thread,
                    ns,
                    Body::Counter,
                    &args,
                );
            }
            SystemReport::Switch(thread, ns, state) if ns <= self.until_ns => {
                self.states.switch(&thread, ns, state, sink)
            }
            SystemReport::Switch(..) | SystemReport::Process(_) => {}
            SystemReport::Lost(count) => sink.lose(None, LossCause::KernelRingFull, count),
            SystemReport::Throttled => {
                // It does not say how many it left out.
                sink.lose(None, LossCause::KernelRingFull, 1);
                sink.notice(THROTTLE_NOTICE);
            }
            SystemReport::NotFollowed => sink.lose(None, LossCause::ProcessNotFollowed, 1),
            SystemReport::Panicked(panic) => sink.note_panic(&panic),
            SystemReport::Notice(text) => sink.notice(&text),
            SystemReport::Started(outcome) => {
                let what = if self.config.sample_hz.is_some() {
                    "Stack sampling"
                } else {
                    "System tracing"
                };
                let outcome = outcome.map_err(|reason| Refusal {
                    kind: RefusalKind::Forbidden,
                    message: format!("{what} is not possible: {reason}"),
                });
                if let Err(refusal) = &outcome {
                    sink.notice(&refusal.message);
                }
                self.start = Some(outcome);
            }
        }
    }
}

impl Source for System {
    fn info(&self) -> SourceInfo {
        SourceInfo::new(Arrival::PerSession, ProducerKind::Kernel)
    }

    fn is_configured(&self) -> bool {
        self.start.is_some() || self.is_over
    }

    fn drain(&mut self, sink: &mut Sink) -> bool {
        if sink.sites().is_empty() {
            let states = SchedulingState::ALL.iter().map(|state| (THREAD_STATE, state.name()));
            let gauges = SystemGauge::NAMES.map(|name| ("resources", name));
            for (category, name) in states.chain(gauges).chain([(Sample::CATEGORY, "sample")]) {
                sink.add_site(Site::named(category, name));
            }
        }
        for _ in 0..QUEUED_BATCHES {
            match self.reports.try_recv() {
                Ok(reports) => {
                    for report in reports {
                        self.take(report, sink);
                    }
                }
                Err(error) => {
                    self.is_over = error == TryRecvError::Disconnected;
                    return false;
                }
            }
        }
        true
    }

    fn report_open_spans(&mut self, sink: &mut Sink) {
        self.states.report(self.until_ns.min(clock::monotonic_ns()), sink);
        if let count @ 1.. = self.made_samples.load(Relaxed).saturating_sub(self.taken_samples) {
            sink.lose(None, LossCause::SamplesPending, count);
        }
    }

    fn flush(&mut self, stop: &Stop, sink: &mut Sink) -> bool {
        (self.pids, self.until_ns) = (None, stop.asked_ns);
        let is_stuck = Duration::from_nanos(clock::monotonic_ns() - stop.asked_ns) > NAMING_TIMEOUT;
        if is_stuck {
            sink.notice("Naming the last stack samples took too long, so they were left out");
            sink.lose(None, LossCause::SamplesPending, 1);
        }
        self.is_over || is_stuck
    }

    fn per_session(&mut self) -> Option<&mut dyn PerSession> {
        Some(self)
    }
}

impl PerSession for System {
    fn follow(&mut self, pids: &[u32]) {
        let known = self.followed.replace(pids.to_vec());
        let new: Vec<_> = pids
            .iter()
            .copied()
            .filter(|pid| known.as_ref().is_none_or(|known| !known.contains(pid)))
            .collect();
        if let Some(sender) = &self.pids
            && (known.is_none() || !new.is_empty())
        {
            _ = sender.send(new);
        }
    }

    fn refusal(&self, _: SessionId) -> Option<Refusal> {
        if self.config.is_required { self.start.clone()?.err() } else { None }
    }
}
