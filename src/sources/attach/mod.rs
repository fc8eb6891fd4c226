//! Another tracer as a source: a running Chromium or Node, or the daemon that launched this program.
//!
//! Each session gets a connection, and a trace, of its own.

mod address;
mod origin;
mod upstream;
mod worker;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, Receiver, TryRecvError},
    },
    thread,
};

use foldhash::HashMap;

pub(crate) use self::address::Address;
use self::{
    origin::Origin,
    upstream::{Program, TraceRequest, Upstream},
    worker::{Report, Worker},
};
use super::probe::Describer;
use crate::{
    bounded::Quota,
    collector::{
        Admission, Arrival, Collector, Describe, FillPolicy, Membership, Refusal, RefusalKind,
        SessionConfig, SessionId, Sink, Source, Stop, Target,
    },
    event::{
        category_filter::CategoryFilter,
        site::{Site, SiteId},
    },
    model::{EventOrder, LossCause, ProducerKind, StoredEvent},
    probe::registry,
};

/// A stream's own buffer is small, but an upstream keeps its whole trace until the end.
const MIN_STREAM_BUFFER_BYTES: usize = 200 << 20;

/// Finds out what is there, and so what its target is called.
pub(crate) fn identify(address: &Address) -> Result<Target, String> {
    let upstream = Upstream::connect(&Origin::DebuggingPort(address.clone()));
    let upstream = upstream.map_err(|reason| format!("cannot attach to {address}: {reason}"))?;
    let program = if upstream.program == Program::Node { "node" } else { "chrome" };
    Ok(Target::program(&format!("{program}@{address}")))
}

pub(crate) fn join(collector: &Collector, address: Address, target: &Target) -> Membership {
    let source = Attached { origin: Origin::DebuggingPort(address), runs: Vec::new() };
    collector.join(Admission::default(), 0, target.name(), Some(target.clone()), Box::new(source))
}

/// For a server in a program whose rings are read by the daemon that launched it. A ring has one
/// reader, so the server asks that daemon for the program's events.
#[cfg(target_os = "linux")]
pub(crate) fn launcher() -> impl Source {
    Attached { origin: Origin::Launcher, runs: Vec::new() }
}

struct Attached {
    origin: Origin,
    runs: Vec<Run>,
}

struct Run {
    session: SessionId,
    must_stop: Arc<AtomicBool>,
    reports: Receiver<Report>,
    start: Option<Result<(), Refusal>>,
    is_over: bool,
    /// For each site of the worker's, the producer's own.
    sites: Vec<SiteId>,
}

impl Run {
    /// Returns whether there was a report.
    fn advance(&mut self, sink: &mut Sink) -> bool {
        match self.reports.try_recv() {
            Ok(Report::Started(outcome)) => {
                if let Err(refusal) = &outcome {
                    sink.notice(&refusal.message);
                }
                self.start = Some(outcome);
            }
            Ok(Report::Notice(text)) => sink.notice(&text),
            Ok(Report::Panicked(message)) => sink.note_panic(&message),
            Ok(Report::Loss) => sink.lose(None, LossCause::Upstream, 1),
            Ok(Report::Sites(sites)) => self.sites = find_or_add(&sites, sink),
            Ok(Report::Chunk(chunk)) => {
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
    let indexes: HashMap<_, _> = earlier
        .iter()
        .zip(0..)
        .map(|(site, index)| ((&site.category, &site.name), index))
        .collect();
    let index_of = |site: &Arc<Site>| {
        indexes.get(&(&site.category, &site.name)).copied().unwrap_or_else(|| {
            sink.add_site(Site::clone(site));
            sink.sites().len() - 1
        })
    };
    sites.iter().map(index_of).map(SiteId::from_index).collect()
}

impl Source for Attached {
    fn arrival(&self) -> Arrival {
        Arrival::PerSession
    }

    fn kind(&self) -> ProducerKind {
        ProducerKind::Imported(EventOrder::ByStart)
    }

    fn describer(&self) -> Option<Box<dyn Describe>> {
        let own_pool = registry::ring_pool().filter(|_| !self.origin.is_debugging_port())?;
        Some(Box::new(Describer::new(own_pool.segment().clone(), &Quota::default())))
    }

    fn is_configured(&self) -> bool {
        self.runs.iter().all(|run| run.start.is_some() || run.is_over)
    }

    fn begin(&mut self, session: SessionId, config: &SessionConfig, filter: &CategoryFilter) {
        let least = if config.policy == FillPolicy::Stream { MIN_STREAM_BUFFER_BYTES } else { 0 };
        let request = TraceRequest {
            categories: filter.to_lists(),
            keeps_newest: config.policy == FillPolicy::KeepNewest,
            buffer_bytes: config.buffer_bytes.max(least),
        };
        let (must_stop, (sender, reports)) = (Arc::<AtomicBool>::default(), mpsc::sync_channel(4));
        let worker = Worker {
            origin: self.origin.clone(),
            must_stop: must_stop.clone(),
            reports: sender.clone(),
        };
        if let Err(error) =
            thread::Builder::new().name("cdp-trace-fetch".into()).spawn(|| worker.run(request))
        {
            let message = format!("Cannot trace {}: {error}", self.origin);
            _ = sender
                .send(Report::Started(Err(Refusal { kind: RefusalKind::Unreachable, message })));
        }
        self.runs.push(Run {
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

    fn drain(&mut self, sink: &mut Sink) -> bool {
        let advance =
            |run: &mut Run| sink.only(run.session).is_some_and(|mut sink| run.advance(&mut sink));
        self.runs.iter_mut().map(advance).fold(false, |any, is_busy| any | is_busy)
    }

    fn report_open_spans(&mut self, sink: &mut Sink) {
        for run in self.runs.iter().filter(|run| !run.is_over) {
            let notice = format!(
                "{} delivers only at the end of a trace, so it is not in this one",
                self.origin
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
                self.origin
            ));
            return true;
        };
        if !run.must_stop.swap(true, Relaxed) && self.origin.may_be_remote() {
            sink.notice(&format!(
                "{} may be on another machine, with a clock of its own",
                self.origin
            ));
        }
        run.is_over
    }

    fn end(&mut self, session: SessionId) {
        self.runs.retain(|run| run.session != session);
    }
}
