//! `cdp-trace open`, and the `--open` of `serve` and `record`.

mod advice;
mod browser;
mod devtools;
mod file;
mod installation;
mod live_panel;
mod page;
mod perfetto;
mod pipe;
mod replay_server;

use std::{
    io,
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum};

pub(super) use self::{live_panel::show_live, pipe::StopFlag};
use super::{Result, live::PanelArguments, say, shell_word};
use crate::{os::signals, panel::SourceDirs};

pub(super) const CLOSING_HINT: &str = "Close the window, or press Ctrl-C, when you are done";

#[derive(Args)]
pub(super) struct Open {
    /// Any trace that `summary` reads. Without one, the panel opens on the daemon, ready to record
    file: Option<PathBuf>,
    /// [default: devtools, or perfetto for a file that is too large for it]
    #[arg(long, requires_if("perfetto", "file"))]
    viewer: Option<Viewer>,
    /// Show source files from this folder, as well as from the working directory
    #[arg(long = "source-dir", value_name = "DIR")]
    source_dirs: Vec<PathBuf>,
    #[command(flatten)]
    panel: PanelArguments,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Viewer {
    /// The Performance panel of Chrome DevTools
    Devtools,
    /// Perfetto's UI, which is loaded from the web
    Perfetto,
}

impl Open {
    pub fn run(self, socket: Option<PathBuf>) -> Result {
        if let Some(path) = &self.file {
            if self.viewer == Some(Viewer::Perfetto) && !self.source_dirs.is_empty() {
                say("Notice: Perfetto's UI shows no source files, so --source-dir has no effect");
            }
            return file::show(path, self.viewer, &source_dirs(&self.source_dirs)?);
        }
        self.panel.open(&self.source_dirs, socket)
    }
}

/// Returns when the user closes the viewer.
pub(super) fn show_file(path: &Path) -> Result {
    file::show(path, None, &source_dirs(&[])?)
}

/// The line that follows any news of a finished file.
pub(super) fn hint(path: &str) -> String {
    format!("To see it: cdp-trace open {}", shell_word(path))
}

/// The folders that a browser of ours may read sources from.
pub(super) fn source_dirs(named: &[PathBuf]) -> io::Result<SourceDirs> {
    SourceDirs::new(named.iter().map(PathBuf::as_path).chain([Path::new(".")]))
}

/// A signal then closes the browser in order, where it would have left its profile behind.
pub(super) fn stop_on_signals() -> io::Result<StopFlag> {
    let stop = StopFlag::default();
    for signal in signals::stops() {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    Ok(stop)
}
