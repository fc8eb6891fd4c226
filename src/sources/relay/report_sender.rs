//! Carries what a tracer's thread has to say to the session that it works for.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::SyncSender,
    },
};

use crate::{
    collector::{Panic, Refusal, catch_panic},
    event::site::Site,
    import::Playback,
    model::{Chunk, StoredEvent},
    probe::thread::mark_as_server_thread,
};

pub(super) enum TracerReport {
    Browser,
    Started(Result<(), Refusal>),
    Notice(String),
    Panicked(Panic),
    /// At least this many events are missing.
    Loss(u64),
    /// The chunks that follow refer to these by their place here.
    Sites(Arc<[Arc<Site>]>),
    Chunk(Arc<Chunk>),
}

/// What it is given once the session has gone is dropped.
pub(in crate::sources) struct ReportSender {
    /// Once this is its only reference, the trace is not wanted.
    must_stop: Arc<AtomicBool>,
    reports: SyncSender<TracerReport>,
}

impl ReportSender {
    pub(super) fn new(must_stop: Arc<AtomicBool>, reports: SyncSender<TracerReport>) -> Self {
        Self { must_stop, reports }
    }

    pub(super) fn run(self, trace: impl FnOnce(&Self)) {
        mark_as_server_thread();
        if let Err(panic) = catch_panic(|| trace(&self)) {
            self.send(TracerReport::Panicked(panic));
        }
    }

    fn send(&self, report: TracerReport) {
        _ = self.reports.send(report);
    }

    /// Whether the session is waiting for the trace.
    pub fn must_stop(&self) -> bool {
        self.must_stop.load(Relaxed)
    }

    /// Whether the session has gone.
    pub fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.must_stop) == 1
    }

    /// Says that the events will be a browser's. This must come before the start.
    pub fn note_browser(&self) {
        self.send(TracerReport::Browser);
    }

    /// The session's own start waits for this.
    pub fn note_start(&self, outcome: Result<(), Refusal>) {
        self.send(TracerReport::Started(outcome));
    }

    pub fn notice(&self, text: String) {
        self.send(TracerReport::Notice(text));
    }

    /// Marks the trace as lacking at least so many events, and says why.
    pub fn lose(&self, count: u64, reason: String) {
        self.notice(reason);
        self.send(TracerReport::Loss(count));
    }

    /// Hands over a trace. `keep` adds to the chunk what is wanted of each event.
    pub fn deliver(
        &self,
        playback: &mut Playback,
        mut keep: impl FnMut(&Site, &StoredEvent, &mut Chunk),
    ) -> io::Result<()> {
        for notice in &playback.page_notices {
            self.notice(notice.clone());
        }
        let sites = playback.sites.clone();
        self.send(TracerReport::Sites(sites.clone()));
        while let Some(part) = playback.next_part()?
            && !self.is_abandoned()
        {
            for chunk in part.producers.iter().flat_map(|producer| &producer.chunks) {
                let mut wanted = Chunk::default();
                for event in chunk.events() {
                    keep(&sites[event.site.index()], &event, &mut wanted);
                }
                self.send(TracerReport::Chunk(wanted.seal()));
            }
        }
        Ok(())
    }
}
