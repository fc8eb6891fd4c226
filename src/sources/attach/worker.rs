//! The thread that takes one trace from an upstream. Every wait of it has an end.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::SyncSender,
    },
    time::{Duration, Instant},
};

use super::{
    origin::Origin,
    upstream::{Incoming, Program, REPLY_TIMEOUT, TraceRequest, Upstream},
};
use crate::{
    collector::{Refusal, RefusalKind, catch_panic},
    event::site::Site,
    import::{Archive, trace_event::Reader},
    model::Chunk,
    probe::thread::mark_as_server_thread,
};

/// For an upstream that keeps sending, and never finishes.
const MAX_DELIVERY_TIME: Duration = Duration::from_secs(300);

pub(super) enum Report {
    Started(Result<(), Refusal>),
    Notice(String),
    Panicked(String),
    /// Some events are missing, and nobody knows how many.
    Loss,
    /// They come before any chunk, whose events refer to them by their place here.
    Sites(Arc<[Arc<Site>]>),
    Chunk(Arc<Chunk>),
}

pub(super) struct Worker {
    pub origin: Origin,
    /// Once this is its only reference, the trace is not wanted.
    pub must_stop: Arc<AtomicBool>,
    pub reports: SyncSender<Report>,
}

impl Worker {
    pub fn run(self, request: TraceRequest) {
        mark_as_server_thread();
        if let Err(message) = catch_panic(|| self.connect_and_trace(request)) {
            _ = self.report(Report::Panicked(message));
        }
    }

    fn connect_and_trace(&self, request: TraceRequest) {
        let origin = &self.origin;
        let upstream = Upstream::connect(origin)
            .map_err(|message| Refusal { kind: RefusalKind::Unreachable, message });
        match upstream.and_then(|mut upstream| upstream.start(request).map(|()| upstream)) {
            Ok(upstream) => {
                _ = self.report(Report::Started(Ok(()))).and_then(|()| self.trace(upstream))
            }
            Err(Refusal { kind, message }) => {
                let message = format!("Cannot trace {origin}: {message}");
                _ = self.report(Report::Started(Err(Refusal { kind, message })));
            }
        }
    }

    fn report(&self, report: Report) -> io::Result<()> {
        self.reports.send(report).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn trace(&self, mut upstream: Upstream) -> io::Result<()> {
        let (mut archive, mut reader) = match upstream.program {
            Program::Chrome => (Archive::for_browser(), Reader::for_browser()),
            Program::Node | Program::Daemon => (Archive::default(), Reader::default()),
        };
        archive.begin_input(&self.origin.to_string());
        let collected = self.collect(&mut upstream, |json| {
            reader.read(Box::new(json.as_bytes()), archive.intake())
        });
        drop(upstream);
        let flushed = reader.flush(archive.intake());
        let delivered = self.deliver(archive);
        if let Err(reason) =
            collected.and(flushed).and(delivered.map_err(|error| error.to_string()))
        {
            self.report(Report::Notice(format!(
                "The trace of {} is not whole: {reason}",
                self.origin
            )))?;
            self.report(Report::Loss)?;
        }
        Ok(())
    }

    /// It fails if any event could not be read, but only once it has delivered the rest.
    fn deliver(&self, mut archive: Archive) -> io::Result<()> {
        let tally = archive.end_input()?;
        let mut playback = archive.play()?;
        self.report(Report::Sites(playback.sites.clone()))?;
        while let Some(part) = playback.next_part()? {
            let mut chunks = part.producers.into_iter().flat_map(|producer| producer.chunks);
            chunks.try_for_each(|chunk| self.report(Report::Chunk(chunk)))?;
        }
        if tally.rejected > 0 { Err(io::Error::other(tally.warnings.join("; "))) } else { Ok(()) }
    }

    fn collect(
        &self,
        upstream: &mut Upstream,
        mut read: impl FnMut(&str) -> Result<(), String>,
    ) -> Result<(), String> {
        let is_node = upstream.program == Program::Node;
        let mut stopped = None;
        let mut heard = Instant::now();
        let mut is_exiting = false;
        let mut is_last_reply = false;
        while Arc::strong_count(&self.must_stop) > 1 {
            let lost = |error| format!("the connection was lost ({error})");
            if stopped.is_none() && (is_exiting || self.must_stop.load(Relaxed)) {
                upstream.stop().map_err(lost)?;
                (stopped, heard) = (Some(Instant::now()), Instant::now());
            }
            if stopped.is_some_and(|stopped| {
                heard.elapsed() > REPLY_TIMEOUT || stopped.elapsed() > MAX_DELIVERY_TIME
            }) {
                return Err("it did not deliver its events in time".into());
            }
            match upstream.poll().map_err(lost)? {
                Incoming::Events(json) => {
                    read(json)?;
                    heard = Instant::now();
                }
                Incoming::Complete { has_losses: true } => {
                    return Err("its own buffer was full".into());
                }
                Incoming::Complete { .. } if is_node => {}
                Incoming::Complete { .. } => break,
                Incoming::Exiting => is_exiting = true,
                Incoming::Reply(Ok(())) if is_node && is_last_reply => break,
                Incoming::Reply(Ok(())) if is_node => {
                    upstream.ask_again().map_err(lost)?;
                    is_last_reply = true;
                }
                Incoming::Reply(reply) => reply?,
                Incoming::Nothing => {}
            }
        }
        Ok(())
    }
}
