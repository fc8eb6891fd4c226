//! Shows a trace file, in the viewer that can take it.

use std::path::{self, Path, PathBuf};

use super::{
    CLOSING_HINT, Viewer, advice,
    browser::{Installation, Network},
    devtools, perfetto,
    pipe::StopFlag,
    replay_server::ReplayServer,
};
use crate::{
    cli::{
        Result,
        reading::{self, Progress, SortedTrace},
        say,
    },
    formats::{Encoding, Format, json::Flavor},
    import::Archive,
    panel::SourceDirs,
    recording::{AllowedPaths, Destination},
};

/// Beyond this the panel takes more than a minute and several gigabytes.
const MAX_PANEL_EVENTS: u64 = 1_000_000;

/// Without a `viewer`, the trace's size decides.
pub(super) fn show(path: &Path, viewer: Option<Viewer>, sources: &SourceDirs) -> Result {
    let cannot_show = |reason| advice::for_file(reason, path);
    // A mistyped name is the first thing to hear of.
    let mut trace = match viewer {
        Some(Viewer::Perfetto) if is_perfettos_own(path) => None,
        _ => Some(read(path)?),
    };
    let browser = Installation::find().map_err(cannot_show)?;
    let event_count = trace.as_ref().map_or(0, SortedTrace::event_count);
    let is_too_large = viewer.is_none() && event_count > MAX_PANEL_EVENTS;
    if is_too_large {
        say(format_args!(
            "The trace has {event_count} events, and the Performance panel is slow above {MAX_PANEL_EVENTS}, so \
             it goes to Perfetto's UI. `--viewer devtools` opens the panel anyway"
        ));
    }
    let stop = super::stop_on_signals()?;
    match &mut trace {
        Some(trace) if viewer != Some(Viewer::Perfetto) && !is_too_large => {
            show_in_panel(path, trace, sources, &browser, &stop)
        }
        _ => show_in_perfetto(path, trace.filter(|_| !is_perfettos_own(path)), &browser, &stop),
    }
    .map_err(cannot_show)
}

fn read(path: &Path) -> Result<SortedTrace> {
    let mut archive = Archive::for_possible_page();
    reading::read_into(&mut archive, path, Progress::Shown)?;
    Ok(SortedTrace::new(archive, Progress::Shown)?)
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
    trace: &mut SortedTrace,
    sources: &SourceDirs,
    browser: &Installation,
    stop: &StopFlag,
) -> Result {
    let trace = trace.load()?;
    reading::say_notices_and_losses(&trace);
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
    let folder = super::private_folder("cdp-trace-")?;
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
    reading::say_notices_and_losses(&trace.write_to(destination)?.0);
    Ok(path)
}
