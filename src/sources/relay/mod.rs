//! A source whose events another tracer records, and hands over when a session ends.
//!
//! Each session gets a trace of its own, and a thread that waits for it.

mod report_sender;

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, TryRecvError},
    },
    thread,
};

use foldhash::HashMap;

pub(super) use self::report_sender::ReportSender;
use self::report_sender::TracerReport;
use crate::{
    collector::{
        Arrival, DEFAULT_BUFFER_MB, Describe, FillPolicy, PerSession, Refusal, RefusalKind,
        SessionConfig, SessionId, Sink, Source, SourceInfo, Stop, Target,
    },
    event::{
        category_filter::CategoryFilter,
        site::{Site, SiteId},
    },
    model::{EventOrder, LossCause, ProducerKind, StoredEvent},
    secrets::Mask,
};

/// A stream's own buffer is small, but another tracer keeps its whole trace until the end.
const MIN_STREAM_BUFFER_BYTES: usize = (DEFAULT_BUFFER_MB as usize) << 20;
const QUEUED_REPORTS: usize = 4;

/// It is displayed as the subject of a notice.
pub(super) trait Tracer: fmt::Display + Clone + Send + 'static {
    /// Takes one trace, on a thread of its own. Every wait of it must have an end.
    fn trace(&self, request: TraceRequest, sender: &ReportSender);

    fn describer(&self) -> Option<Box<dyn Describe>> {
        None
    }
}

pub(super) struct TraceRequest {
    pub filter: CategoryFilter,
    pub keeps_newest: bool,
    pub buffer_bytes: usize,
    pub sample_hz: Option<u32>,
    /// Whether the session also covers the programs that this process has launched.
    pub is_of_all_targets: bool,
    pub mask: Mask,
}

pub(super) struct Relay<T> {
    tracer: T,
    runs: Vec<RelayedTrace>,
}

impl<T> Relay<T> {
    pub fn new(tracer: T) -> Self {
        Self { tracer, runs: Vec::new() }
    }
}

struct RelayedTrace {
    session: SessionId,
    must_stop: Arc<AtomicBool>,
    reports: Receiver<TracerReport>,
    start: Option<Result<(), Refusal>>,
    is_over: bool,
    /// For each site of the tracer's, the producer's own.
    sites: Vec<SiteId>,
}

impl RelayedTrace {
    /// Returns whether there was a report.
    fn advance(&mut self, sink: &mut Sink) -> bool {
        match self.reports.try_recv() {
            Ok(TracerReport::Started(outcome)) => {
                if let Err(refusal) = &outcome {
                    sink.notice(&refusal.message);
                }
                self.start = Some(outcome);
            }
            Ok(TracerReport::Browser) => sink.note_browser(),
            Ok(TracerReport::Notice(text)) => sink.notice(&text),
            Ok(TracerReport::Panicked(panic)) => sink.note_panic(&panic),
            Ok(TracerReport::Loss(count)) => sink.lose(None, LossCause::Upstream, count),
            Ok(TracerReport::Sites(sites)) => self.sites = find_or_add(&sites, sink),
            Ok(TracerReport::Chunk(chunk)) => {
                for event in chunk.events() {
                    sink.push(
                        &StoredEvent { site: self.sites[event.site.index()], ..event },
                        sink.epoch(),
                    );
                }
            }
            Err(error) => {
                self.is_over = error == TryRecvError::Disconnected;
                return false;
            }
        }
        true
    }
}

/// The producer has most of them already, from its earlier traces.
fn find_or_add(sites: &[Arc<Site>], sink: &mut Sink) -> Vec<SiteId> {
    let earlier = sink.sites().to_vec();
    let indexes: HashMap<_, _> = earlier.iter().zip(0..).collect();
    let index_of = |site: &Arc<Site>| {
        indexes.get(site).copied().unwrap_or_else(|| {
            sink.add_site(Site::clone(site));
            sink.sites().len() - 1
        })
    };
    sites.iter().map(index_of).map(SiteId::from_index).collect()
}

impl<T: Tracer> Source for Relay<T> {
    fn info(&self) -> SourceInfo {
        SourceInfo {
            describer: self.tracer.describer(),
            ..SourceInfo::new(Arrival::PerSession, ProducerKind::Imported(EventOrder::ByStart))
        }
    }

    fn is_configured(&self) -> bool {
        self.runs.iter().all(|run| run.start.is_some() || run.is_over)
    }

    fn drain(&mut self, sink: &mut Sink) -> bool {
        let advance = |run: &mut RelayedTrace| {
            sink.only(run.session).is_some_and(|mut sink| run.advance(&mut sink))
        };
        self.runs.iter_mut().map(advance).fold(false, |any, is_busy| any | is_busy)
    }

    fn report_open_spans(&mut self, sink: &mut Sink) {
        for run in self.runs.iter().filter(|run| !run.is_over) {
            let notice = format!(
                "{} delivers only at the end of a trace, so it is not in this one",
                self.tracer
            );
            if let Some(mut sink) = sink.only(run.session) {
                sink.notice(&notice);
            }
        }
    }

    fn flush(&mut self, stop: &Stop, sink: &mut Sink) -> bool {
        let Some(run) = self.runs.iter().find(|run| run.session == stop.session) else {
            sink.notice(&format!(
                "{} was attached after this trace began, and is not in it",
                self.tracer
            ));
            return true;
        };
        run.must_stop.store(true, Relaxed);
        run.is_over
    }

    fn per_session(&mut self) -> Option<&mut dyn PerSession> {
        Some(self)
    }
}

impl<T: Tracer> PerSession for Relay<T> {
    fn begin(&mut self, session: SessionId, config: &SessionConfig, filter: &CategoryFilter) {
        let least = if config.policy == FillPolicy::Stream { MIN_STREAM_BUFFER_BYTES } else { 0 };
        let request = TraceRequest {
            filter: filter.clone(),
            keeps_newest: config.policy == FillPolicy::KeepNewest,
            buffer_bytes: config.buffer_bytes.max(least),
            sample_hz: config.system.sample_hz,
            is_of_all_targets: config.target == Target::All,
            mask: Mask::new(config.keeps_secrets),
        };
        let must_stop = Arc::<AtomicBool>::default();
        let (sender, reports) = mpsc::sync_channel(QUEUED_REPORTS);
        let report_sender = ReportSender::new(must_stop.clone(), sender.clone());
        let tracer = self.tracer.clone();
        let trace = move || report_sender.run(|sender| tracer.trace(request, sender));
        if let Err(error) = thread::Builder::new().name("cdp-trace-fetch".into()).spawn(trace) {
            let message = format!("Cannot trace {}: {error}", self.tracer);
            let refusal = Refusal { kind: RefusalKind::Unreachable, message };
            _ = sender.send(TracerReport::Started(Err(refusal)));
        }
        self.runs.push(RelayedTrace {
            session,
            must_stop,
            reports,
            start: None,
            is_over: false,
            sites: Vec::new(),
        });
    }

    fn refusal(&self, session: SessionId) -> Option<Refusal> {
        self.runs.iter().find(|run| run.session == session)?.start.clone()?.err()
    }

    fn end(&mut self, session: SessionId) {
        self.runs.retain(|run| run.session != session);
    }
}
