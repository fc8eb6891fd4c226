//! Shows a trace file, in the viewer that can take it.

use std::{
    io,
    path::{self, Path, PathBuf},
};

use clap::ValueEnum;
use foldhash::HashSet;

use super::{
    advice::{self, CLOSING_HINT},
    browser::{Network, stop_on_signals},
    devtools,
    installation::Installation,
    perfetto,
    pipe::StopFlag,
    replay_server::ReplayServer,
};
use crate::{
    cli::{Result, progress::ProgressBars, reading, say, sorted_trace::SortedTrace, trace_notices},
    formats::{Encoding, Format, json::Flavor},
    import::Archive,
    model::{Trace, Track},
    panel::SourceDirs,
    recording::{AllowedPaths, Destination, TraceFile},
    temporary,
};

/// Beyond either of these the panel takes tens of seconds to open, and to follow the mouse.
const MAX_PANEL_EVENTS: u64 = 1_000_000;
const MAX_PANEL_THREADS: usize = 3000;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(in crate::cli) enum Viewer {
    /// The Performance panel of Chrome DevTools
    Devtools,
    /// Perfetto's UI, which is loaded from the web
    Perfetto,
}

/// The folders that a browser of ours may read sources from.
pub(in crate::cli) fn source_dirs(named: &[PathBuf]) -> io::Result<SourceDirs> {
    SourceDirs::new(named.iter().map(PathBuf::as_path).chain([Path::new(".")]))
}

/// Returns when the user closes the viewer. Without a `viewer`, the trace's size decides.
pub(in crate::cli) fn show_file(
    path: &Path,
    viewer: Option<Viewer>,
    named_dirs: &[PathBuf],
) -> Result {
    let sources = &source_dirs(named_dirs)?;
    let cannot_show = |reason| advice::for_file(reason, path);
    // A mistyped name is the first thing to hear of.
    let mut trace = match viewer {
        Some(Viewer::Perfetto) if is_perfettos_own(path) => None,
        _ => Some(read(path)?),
    };
    let browser = Installation::find().map_err(cannot_show)?;
    let for_panel = match (&mut trace, viewer) {
        (Some(trace), Some(Viewer::Devtools)) => Some(trace.load()?),
        (Some(trace), None) => load_if_small(trace)?,
        _ => None,
    };
    let stop = stop_on_signals()?;
    let shown = match for_panel {
        Some(whole) => {
            drop(trace);
            show_in_panel(path, whole, sources, &browser, &stop)
        }
        None if is_perfettos_own(path) => {
            drop(trace);
            show_in_perfetto(path, None, &browser, &stop)
        }
        None => show_in_perfetto(path, trace, &browser, &stop),
    };
    shown.map_err(cannot_show)
}

/// It says why if the trace is too large for the panel.
fn load_if_small(trace: &mut SortedTrace) -> Result<Option<Trace>> {
    let size = if trace.event_count() > MAX_PANEL_EVENTS {
        format!("{} events", trace.event_count())
    } else {
        let whole = trace.load()?;
        let on_threads = whole.events().filter(|event| !matches!(event.track, Track::Async(_)));
        let thread_count =
            on_threads.map(|event| (event.pid, event.thread.id)).collect::<HashSet<_>>().len();
        if thread_count <= MAX_PANEL_THREADS {
            return Ok(Some(whole));
        }
        format!("{thread_count} threads")
    };
    say(format_args!(
        "The trace has {size}, which would make the Performance panel slow, so it goes to Perfetto's UI. \
         `--viewer devtools` opens the panel anyway"
    ));
    Ok(None)
}

fn read(path: &Path) -> Result<SortedTrace> {
    let mut archive = Archive::for_possible_page();
    reading::read_into(&mut archive, path, ProgressBars::Shown)?;
    Ok(SortedTrace::new(archive, ProgressBars::Shown)?)
}

/// Such a file is handed over as it is, since Perfetto reads more of it than we do.
fn is_perfettos_own(path: &Path) -> bool {
    let encoding =
        Encoding::of_file(&path.to_string_lossy(), Flavor::Standard).map(|(encoding, _)| encoding);
    path.is_file()
        && encoding.is_some_and(|encoding| matches!(encoding.format, Format::Proto | Format::Fxt))
}

fn show_in_panel(
    path: &Path,
    trace: Trace,
    sources: &SourceDirs,
    browser: &Installation,
    stop: &StopFlag,
) -> Result {
    trace_notices::say_notices_and_losses(&trace);
    let server = ReplayServer::start(trace, sources)?;
    browser.show(Network::LoopbackOnly, stop, |page| {
        devtools::open_panel(page, &server.panel_url())?;
        devtools::record(page, &server.replay)?;
        say(format_args!("Showing {} in the Performance panel. {CLOSING_HINT}", path.display()));
        Ok(())
    })
}

/// `trace` is the file's, if the file needs converting.
fn show_in_perfetto(
    path: &Path,
    trace: Option<SortedTrace>,
    browser: &Installation,
    stop: &StopFlag,
) -> Result {
    let folder = temporary::private_folder()?;
    let file = match trace {
        Some(trace) => convert(trace, folder.path())?,
        None => path::absolute(path)?,
    };
    let title = path.file_name().unwrap_or_default().to_string_lossy();
    browser.show(Network::Open, stop, |page| {
        perfetto::load(page, &file, &title)?;
        say(format_args!(
            "Showing {} in Perfetto's UI, which uploads nothing. {CLOSING_HINT}",
            path.display()
        ));
        Ok(())
    })
}

fn convert(mut trace: SortedTrace, folder: &Path) -> Result<PathBuf> {
    let destination =
        Destination::new("trace.pftrace", folder, AllowedPaths::Anywhere, Flavor::Standard)?;
    let path = destination.path.clone();
    trace_notices::say_notices_and_losses(&trace.write_to(TraceFile::create(destination)?)?.0);
    Ok(path)
}
