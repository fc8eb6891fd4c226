//! Takes one trace from an upstream.

use std::{
    io,
    time::{Duration, Instant},
};

use super::{
    error::UpstreamError,
    node,
    origin::UpstreamOrigin,
    upstream::{Incoming, REPLY_TIMEOUT, Upstream, UpstreamKind},
};
use crate::{
    bounded::Quota,
    collector::{Describe, Refusal},
    import::{Archive, trace_event::TraceEventReader},
    model::page::NETWORK_LOG,
    probe::registry,
    sources::{
        probe::Describer,
        relay::{ReportSender, TraceRequest, Tracer},
    },
};

/// For an upstream that keeps sending, and never finishes.
const MAX_DELIVERY_TIME: Duration = Duration::from_secs(300);

impl Tracer for UpstreamOrigin {
    fn trace(&self, request: TraceRequest, sender: &ReportSender) {
        let upstream = match Upstream::connect(self).and_then(|it| it.start(&request)) {
            Ok(upstream) => upstream,
            Err(error) => {
                let (kind, message) =
                    (error.refusal_kind(), format!("Cannot trace {self}: {error}"));
                return sender.note_start(Err(Refusal { kind, message }));
            }
        };
        if upstream.kind == UpstreamKind::Chrome {
            sender.note_browser();
        }
        sender.note_start(Ok(()));
        if self.may_be_remote() {
            sender.notice(format!("{self} may be on another machine, with a clock of its own"));
        }
        if let Err(reason) = self.fetch(upstream, &request, sender) {
            sender.lose(1, format!("The trace of {self} is not whole: {reason}"));
        }
    }

    fn describer(&self) -> Option<Box<dyn Describe>> {
        if self.is_debugging_port() {
            return None;
        }
        let own_pool = registry::ring_pool()?;
        Some(Box::new(Describer::new(own_pool.segment().clone(), &Quota::default())))
    }
}

impl UpstreamOrigin {
    /// It fails if any event is missing, but only once it has delivered the rest.
    fn fetch(
        &self,
        mut upstream: Upstream,
        request: &TraceRequest,
        sender: &ReportSender,
    ) -> Result<(), UpstreamError> {
        let (mut archive, mut reader) = match upstream.kind {
            UpstreamKind::Chrome => {
                (Archive::for_browser().masked_by(&request.mask), TraceEventReader::for_browser())
            }
            UpstreamKind::Node => {
                (Archive::default().masked_by(&request.mask), TraceEventReader::default())
            }
            UpstreamKind::Daemon => (Archive::default(), TraceEventReader::default()),
        };
        archive.begin_input(&self.to_string());
        let mut read = |json: &str| {
            reader
                .read(Box::new(json.as_bytes()), archive.intake())
                .map_err(UpstreamError::unreadable)
        };
        let mut profile = None;
        let mut pid = None;
        let mut collected = collect(&mut upstream, sender, &mut profile, |json| {
            pid = pid.or_else(|| node::pid_in(json));
            read(json)
        });
        drop(upstream);
        // The kernel samples what we have launched, and its time must not count twice.
        let is_sampled_already = cfg!(sampler)
            && request.is_of_all_targets
            && pid.is_some_and(crate::sources::process_family::is_descendant);
        if let Some(profile) = profile
            && !is_sampled_already
        {
            collected = collected.and(read(&node::profile_event(&profile, pid.unwrap_or(0))));
        }
        let flushed = reader.flush(archive.intake()).map_err(UpstreamError::unreadable);
        let delivered = deliver(archive, request, sender).map_err(UpstreamError::unreadable);
        collected.and(flushed).and(delivered)
    }
}

fn deliver(mut archive: Archive, request: &TraceRequest, sender: &ReportSender) -> io::Result<()> {
    let tally = archive.end_input()?;
    // The network log is large, and the page's rows have what is needed of it.
    let keeps_network_log = request.filter.names(NETWORK_LOG);
    sender.deliver(&mut archive.play()?, |site, event, chunk| {
        if keeps_network_log || site.category != NETWORK_LOG {
            chunk.push(event);
        }
    })?;
    if tally.rejected > 0 { Err(io::Error::other(tally.warnings.join("; "))) } else { Ok(()) }
}

fn collect(
    upstream: &mut Upstream,
    sender: &ReportSender,
    profile: &mut Option<String>,
    mut read: impl FnMut(&str) -> Result<(), UpstreamError>,
) -> Result<(), UpstreamError> {
    let is_node = upstream.kind == UpstreamKind::Node;
    let mut stopped = None;
    let mut heard = Instant::now();
    let mut is_exiting = false;
    let mut is_last_reply = false;
    while !sender.is_abandoned() {
        if stopped.is_none() && (is_exiting || sender.must_stop()) {
            upstream.stop()?;
            (stopped, heard) = (Some(Instant::now()), Instant::now());
        }
        if stopped.is_some_and(|stopped| {
            heard.elapsed() > REPLY_TIMEOUT || stopped.elapsed() > MAX_DELIVERY_TIME
        }) {
            return Err(UpstreamError::TooSlow);
        }
        match upstream.poll()? {
            Incoming::Events(json) => {
                read(&json.0)?;
                heard = Instant::now();
            }
            Incoming::Profile(json) => *profile = Some(json.0.into()),
            Incoming::Complete { has_losses: true } => return Err(UpstreamError::BufferFull),
            Incoming::Complete { .. } if is_node => {}
            Incoming::Complete { .. } => break,
            Incoming::Exiting => is_exiting = true,
            Incoming::Reply if is_node && is_last_reply => break,
            Incoming::Reply if is_node => {
                upstream.ask_again()?;
                is_last_reply = true;
            }
            Incoming::Reply | Incoming::Nothing => {}
        }
    }
    Ok(())
}
