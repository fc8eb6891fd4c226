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
    address::Address,
    upstream::{News, PATIENCE, Program, Upstream, Wishes},
};
use crate::{
    collector::{Refusal, RefusalKind},
    sources::{
        feed::{Definitions, Items},
        trace_event::{Archive, Origin},
    },
};

/// For an upstream that keeps sending, and never finishes.
const MAX_DELIVERY_TIME: Duration = Duration::from_secs(300);

pub(super) enum Report {
    Started(Result<(), Refusal>),
    Notice(String),
    /// Some events are missing, and nobody knows how many.
    Loss,
    Definitions(Definitions),
    Items(Items),
}

pub(super) struct Worker {
    pub address: Address,
    /// Once this is its only reference, the trace is not wanted.
    pub must_stop: Arc<AtomicBool>,
    pub reports: SyncSender<Report>,
}

impl Worker {
    pub fn run(self, wishes: Wishes) {
        let address = &self.address;
        let upstream = Upstream::connect(address)
            .map_err(|message| Refusal { kind: RefusalKind::Unreachable, message });
        match upstream.and_then(|mut upstream| upstream.start(wishes).map(|()| upstream)) {
            Ok(upstream) => {
                _ = self.report(Report::Started(Ok(()))).and_then(|()| self.trace(upstream))
            }
            Err(Refusal { kind, message }) => {
                let message = format!("Cannot trace {address}: {message}");
                _ = self.report(Report::Started(Err(Refusal { kind, message })));
            }
        }
    }

    fn report(&self, report: Report) -> io::Result<()> {
        self.reports.send(report).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn trace(&self, mut upstream: Upstream) -> io::Result<()> {
        let is_node = upstream.program == Program::Node;
        let mut archive = Archive::new(if is_node { Origin::File } else { Origin::Browser });
        archive.begin_trace(&self.address.to_string());
        let collected = self.collect(&mut upstream, &mut archive);
        drop(upstream);
        let delivered = archive.sort().and_then(|mut sorted| {
            self.report(Report::Definitions(std::mem::take(&mut sorted.definitions)))?;
            sorted.in_batches(|items| self.report(Report::Items(items)))
        });
        if let Err(reason) = collected.and(delivered.map_err(|error| error.to_string())) {
            self.report(Report::Notice(format!(
                "The trace of {} is not whole: {reason}",
                self.address
            )))?;
            self.report(Report::Loss)?;
        }
        Ok(())
    }

    fn collect(&self, upstream: &mut Upstream, archive: &mut Archive) -> Result<(), String> {
        let (mut stopped, mut heard, mut is_exiting) = (None, Instant::now(), false);
        let (is_node, mut is_last_reply, mut outcome) =
            (upstream.program == Program::Node, false, Ok(()));
        while Arc::strong_count(&self.must_stop) > 1 {
            let lost = |error| format!("the connection was lost ({error})");
            if stopped.is_none() && (is_exiting || self.must_stop.load(Relaxed)) {
                upstream.stop().map_err(lost)?;
                (stopped, heard) = (Some(Instant::now()), Instant::now());
            }
            if stopped
                .is_some_and(|it| heard.elapsed() > PATIENCE || it.elapsed() > MAX_DELIVERY_TIME)
            {
                return Err("it did not deliver its events in time".into());
            }
            match upstream.poll().map_err(lost)? {
                News::Events(json) => {
                    let tally = archive.read(json.as_bytes())?;
                    if tally.rejected > 0 {
                        outcome = Err(tally.warnings.join("; "));
                    }
                    heard = Instant::now();
                }
                News::Complete { has_losses: true } => return Err("its own buffer was full".into()),
                News::Complete { .. } if is_node => {}
                News::Complete { .. } => break,
                News::Exiting => is_exiting = true,
                News::Reply(Ok(())) if is_node && is_last_reply => break,
                News::Reply(Ok(())) if is_node => {
                    upstream.ask_again().map_err(lost)?;
                    is_last_reply = true;
                }
                News::Reply(reply) => reply?,
                News::Nothing => {}
            }
        }
        outcome
    }
}
