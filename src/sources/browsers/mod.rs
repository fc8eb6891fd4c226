//! Every Chromium that this process's descendants start, from its launch to its exit.
//!
//! Such a browser has no port that we know, and its trace would die with it. So it is given flags
//! that make it trace itself into a folder. The traces are read only when the session stops, so
//! that reading one does not slow the browsers that are still being measured.

mod census;
mod selection;
mod trace_files;

use std::{
    fmt,
    fs::File,
    io,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use self::{census::Census, selection::Selection, trace_files::TraceFiles};
use super::{
    relay::{Courier, Relay, TraceRequest, Tracer},
    source_maps::SourceMaps,
};
use crate::{
    collector::{Admission, Collector, Membership, Target},
    import::{self, Archive},
    model::{Body, LossCause, Sample, StoredEvent},
    temporary,
};

/// What the panel needs to show a page, and the network log, which alone has `traceparent` headers.
const CATEGORIES: [&str; 7] = [
    "blink.console",
    "blink.user_timing",
    "devtools.timeline",
    "disabled-by-default-devtools.timeline",
    "loading",
    "netlog",
    "v8.execute",
];
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A browser that is closing takes five seconds to finish its trace.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(7);

/// The browsers are recorded for as long as this is kept.
pub(crate) struct Browsers {
    /// What a browser needs on its command line. None has a space in it.
    pub flags: Vec<String>,
    _membership: Membership,
    _folder: TempDir,
}

impl Browsers {
    /// With `samples`, V8's profiler runs in them too.
    pub fn join(collector: &Collector, samples: bool) -> io::Result<Self> {
        let folder = temporary::private_folder()?;
        let files = TraceFiles::new(folder.path())?;
        let categories: Vec<_> =
            CATEGORIES.into_iter().chain(samples.then_some(Sample::CATEGORY)).collect();
        let flags = vec![
            format!("--trace-startup={}", categories.join(",")),
            "--trace-startup-duration=0".into(),
            "--trace-startup-format=proto".into(),
            format!("--trace-startup-file={}", files.output_path().display()),
        ];
        let target = Target::program("browsers");
        let source = Box::new(Relay::new(TraceFolder(files)));
        let membership =
            collector.join(Admission::default(), 0, target.name(), Some(target.clone()), source);
        Ok(Self { flags, _membership: membership, _folder: folder })
    }
}

#[derive(Clone)]
struct TraceFolder(Arc<TraceFiles>);

impl fmt::Display for TraceFolder {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("A browser that the command starts")
    }
}

impl Tracer for TraceFolder {
    fn trace(&self, request: TraceRequest, courier: &Courier) {
        courier.note_browser();
        courier.note_start(Ok(()));
        let mut census = Census::default();
        while !courier.must_stop() && !courier.is_abandoned() {
            census.update_if_due();
            thread::sleep(STOP_POLL_INTERVAL);
        }
        let deadline = Instant::now() + CLOSE_TIMEOUT;
        while census.is_any_running() && Instant::now() < deadline && !courier.is_abandoned() {
            thread::sleep(STOP_POLL_INTERVAL);
        }
        if let Err(error) = self.deliver_all(&census, &request, courier) {
            courier.lose(1, format!("The browsers' traces cannot be read: {error}"));
        }
    }
}

impl TraceFolder {
    fn deliver_all(
        &self,
        census: &Census,
        request: &TraceRequest,
        courier: &Courier,
    ) -> io::Result<()> {
        let files = self.0.take()?;
        let mut maps = SourceMaps::default();
        let mut unfinished_count = 0;
        for file in &files {
            let is_finished = deliver(file, request, &mut maps, courier)?;
            unfinished_count += u64::from(!is_finished);
        }
        if unfinished_count > 0 {
            courier.lose(
                unfinished_count,
                format!(
                    "Browsers that were killed or left running, so that the end of their traces is \
                 missing: {unfinished_count}. A test must wait for `browser.close()`"
                ),
            );
        }
        if let untraced_count @ 1.. = census.count().saturating_sub(files.len()) {
            courier.lose(untraced_count as u64, format!(
                "Browsers that wrote no trace: {untraced_count}. These ran: {}. A browser needs \
                 $CHROME_EXTRA_FLAGS in its environment or a Node program as its parent, and \
                 must run as our user and see our /proc",
                census.programs(),
            ));
        } else if files.is_empty() {
            courier.notice("The command started no Chromium, so --browsers found nothing".into());
        }
        Ok(())
    }
}

/// Returns whether the browser finished its trace.
fn deliver(
    file: &File,
    request: &TraceRequest,
    maps: &mut SourceMaps,
    courier: &Courier,
) -> io::Result<bool> {
    let mut archive = Archive::default().masked_by(&request.mask);
    // A browser that is killed at once has written nothing that is a trace.
    let Ok(tally) = import::files::read("browser", file, &mut archive) else {
        return Ok(false);
    };
    let mut playback = archive.play()?;
    let (selection, trace) = Selection::of(&mut playback, &request.filter)?;
    courier.deliver(&mut playback, |site, event, chunk| match event.body {
        _ if !selection.includes(site, event) => {}
        Body::Sample(sample) => {
            let frames: Vec<_> = sample.frames.iter().map(|frame| maps.original(frame)).collect();
            chunk.push(&StoredEvent {
                body: Body::Sample(Sample { frames: &frames, ..sample }),
                ..*event
            });
        }
        _ => chunk.push(event),
    })?;

    // Ends without begins are no loss here: Chromium writes them for work that it began untraced.
    let dropped = trace.losses.iter().filter(|loss| loss.cause == LossCause::Upstream);
    if let count @ 1.. = tally.rejected + dropped.map(|loss| loss.count).sum::<u64>() {
        courier.lose(
            count,
            "A browser could not write all of its events, as on an overloaded machine".into(),
        );
    }
    Ok(tally.has_seen_stop)
}
