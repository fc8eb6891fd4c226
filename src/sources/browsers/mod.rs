//! Every Chromium that this process's descendants start, from its launch to its exit.
//!
//! Each has a keeper, which takes its trace just before it ends, and sends that here. The traces are read only
//! when the session stops, so that reading one does not slow the browsers that are still being measured.

mod inbox;
mod processes;
pub(crate) mod reports;
mod selection;

use std::{
    fmt, fs,
    fs::File,
    io::{self, Read, Seek},
    path::PathBuf,
    sync::Arc,
    thread,
    time::Duration,
};

use foldhash::HashSet;
use serde_json::json;

use self::{
    inbox::{BrowserInbox, BrowserTrace},
    processes::SeenBrowsers,
    selection::BrowserEventFilter,
};
use super::{
    relay::{Relay, ReportSender, TraceRequest, Tracer},
    source_maps::SourceMaps,
};
use crate::{
    collector::{Admission, Collector, Membership, Target},
    event::{
        category_filter::{DEVTOOLS_TIMELINE, METADATA},
        clock,
    },
    import::{self, Archive},
    model::{Body, LossCause, Sample, StoredEvent, page, suite},
    os::libraries,
};

/// What the panel needs to show a page, and the network log, which alone has `traceparent` headers.
const CATEGORIES: [&str; 8] = [
    page::CONSOLE_TIMERS,
    page::USER_TIMING,
    DEVTOOLS_TIMELINE,
    "disabled-by-default-devtools.timeline",
    // With it, a layout shift names its elements.
    "disabled-by-default-layout_shift.debug",
    "loading",
    page::NETWORK_LOG,
    "v8.execute",
];
const DRIVER_NEEDS: &str = match libraries::DIVERT_BROWSERS {
    Some(_) => "a parent process that has our $LD_PRELOAD",
    None => {
        "on this system a parent process in Node, such as Playwright or Puppeteer, that has our $NODE_OPTIONS"
    }
};
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The browsers are recorded for as long as this is kept.
pub(crate) struct Browsers {
    socket: PathBuf,
    _membership: Membership,
}

impl Browsers {
    /// `asked` has the user's categories. With `samples`, V8's profiler runs in the browsers too.
    pub fn join(
        collector: &Collector,
        socket: PathBuf,
        asked: &[String],
        samples: bool,
    ) -> io::Result<Self> {
        let usual = CATEGORIES.into_iter().chain(samples.then_some(Sample::CATEGORY));
        // `*` is there for the programs' own categories, and would be hundreds of a browser's.
        let asked: Arc<[_]> =
            asked.iter().filter(|name| *name != "*" && !name.starts_with('-')).cloned().collect();
        let inbox = BrowserInbox::listen(
            &socket,
            usual.map(String::from).chain(asked.iter().cloned()).collect(),
        )?;
        let source = Box::new(Relay::new(BrowserTracer { inbox, asked }));
        let target = Target::program("browsers");
        let membership = collector.join_target(Admission::default(), 0, &target, source);
        Ok(Self { socket, _membership: membership })
    }
}

impl Drop for Browsers {
    /// A browser that starts later then gets no keeper.
    fn drop(&mut self) {
        _ = fs::remove_file(&self.socket);
    }
}

#[derive(Clone)]
struct BrowserTracer {
    inbox: Arc<BrowserInbox>,
    asked: Arc<[String]>,
}

impl fmt::Display for BrowserTracer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("A browser that the command starts")
    }
}

impl Tracer for BrowserTracer {
    fn trace(&self, request: TraceRequest, sender: &ReportSender) {
        sender.note_browser();
        sender.note_start(Ok(()));
        let mut untraced = SeenBrowsers::default();
        while !sender.must_stop() && !sender.is_abandoned() {
            untraced.update_if_due();
            thread::sleep(STOP_POLL_INTERVAL);
        }
        let traces = self.inbox.take();
        let mut delivery =
            BrowserDelivery { request, asked: &self.asked, maps: SourceMaps::default(), sender };
        for trace in &traces {
            untraced.programs.remove(&trace.group);
            let error =
                delivery.deliver(trace).err().map(|error| format!("it cannot be read ({error})"));
            if let Some(reason) = trace.loss.clone().or(error) {
                sender.lose(1, format!("A browser's trace is not whole, since {reason}"));
            }
        }
        if traces.iter().any(|trace| trace.has_playwright_trace) {
            sender.notice(
                "Playwright's own tracing was on. It copies each page on the page's main thread, which makes \
                 paints, clicks and tasks slower. To judge those, run it with --trace off".into(),
            );
        }
        if let Some(program) = untraced.programs.values().next() {
            let count = untraced.programs.len();
            sender.lose(count as u64, format!(
                "Browsers that gave no trace: {count}, such as {program}. A browser needs a debugging \
                 port or pipe, our user, and {DRIVER_NEEDS}",
            ));
        } else if traces.is_empty() {
            sender.notice("The command started no Chromium, so --browsers found nothing".into());
        }
    }
}

struct BrowserDelivery<'a> {
    request: TraceRequest,
    asked: &'a [String],
    maps: SourceMaps,
    sender: &'a ReportSender,
}

impl BrowserDelivery<'_> {
    fn deliver(&mut self, trace: &BrowserTrace) -> io::Result<()> {
        let mut launches = String::new();
        for file in trace.files.values() {
            for pid in self.deliver_file(file)? {
                let ancestors = suite::join_ids(&trace.ancestors);
                let arguments = json!({ suite::LAUNCHED_KEY: pid, suite::ANCESTORS_KEY: ancestors, suite::BROWSER_KEY: true });
                let ts = clock::monotonic_ns() / 1000;
                let event = json!({ "ph": "I", "cat": METADATA, "name": suite::LAUNCH, "pid": pid, "tid": pid, "ts": ts, "args": arguments });
                launches += &format!("{event}\n");
            }
        }
        if !launches.is_empty() {
            self.deliver_own_events(launches.as_bytes())?;
        }
        if let Some(mut file) = trace.screenshots.as_ref() {
            file.rewind()?;
            self.deliver_own_events(file)?;
        }
        Ok(())
    }

    /// They are not masked, since a picture would be taken for a secret.
    fn deliver_own_events(&self, lines: impl Read) -> io::Result<()> {
        let mut archive = Archive::default();
        import::files::read("", lines, &mut archive).map_err(io::Error::other)?;
        self.sender.deliver(&mut archive.play()?, |_, event, chunk| chunk.push(event))
    }

    /// Gives the pids of the processes that had pages.
    fn deliver_file(&mut self, mut file: &File) -> io::Result<HashSet<u32>> {
        let Self { request, asked, maps, sender } = self;
        file.rewind()?;
        let mut archive = Archive::default().masked_by(&request.mask);
        let tally = import::files::read("browser", file, &mut archive).map_err(io::Error::other)?;
        let mut playback = archive.play()?;
        let (selection, trace) = BrowserEventFilter::of(&mut playback, &request.filter, asked)?;
        sender.deliver(&mut playback, |site, event, chunk| match event.body {
            _ if !selection.includes(site, event) => {}
            Body::Sample(sample) => {
                let frames: Vec<_> =
                    sample.frames.iter().map(|frame| maps.original(frame)).collect();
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
            sender.lose(
                count,
                "A browser could not write all of its events, as on an overloaded machine".into(),
            );
        }
        Ok(selection.page_pids)
    }
}
