//! `cdp-trace open`, and the `--open` of `serve` and `record`.

mod advice;
mod browser;
mod devtools;
mod file;
mod perfetto;
mod pipe;
mod replay_server;

use std::{
    env,
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
};

use clap::{Args, ValueEnum};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tempfile::TempDir;

use self::browser::{Installation, Network};
pub(super) use self::pipe::StopFlag;
use super::{
    Result,
    client::{self, Endpoint},
    ignores_hangup, say, shell_word,
};
use crate::{
    collector::Target,
    panel::SourceDirs,
    server::{
        self,
        api::inventory::{GetPanelUrl, PanelUrl},
    },
};

const CLOSING_HINT: &str = "Close the window, or press Ctrl-C, when you are done";

#[derive(Args)]
pub(super) struct Open {
    /// Any trace that `summary` reads. Without one, the panel opens on the daemon, ready to record
    #[arg(conflicts_with_all = ["target", "port"])]
    file: Option<PathBuf>,
    /// The program to record, or a part of its name [default: all]
    #[arg(long, value_name = "NAME", conflicts_with = "port")]
    target: Option<String>,
    /// [default: devtools, or perfetto for a file that is too large for it]
    #[arg(long, requires_if("perfetto", "file"))]
    viewer: Option<Viewer>,
    /// Show source files from this folder, as well as from the working directory
    #[arg(long = "source-dir", value_name = "DIR", conflicts_with = "port")]
    source_dirs: Vec<PathBuf>,
    #[command(flatten)]
    endpoint: Endpoint,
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
        // The daemon offers our sources for as long as this client stays.
        let mut client = self.endpoint.connect(socket)?;
        let panel = match self.endpoint.port {
            Some(port) => {
                let host = format!("127.0.0.1:{port}");
                let url =
                    server::devtools_url(&(host.clone() + &client::token_path()), &Target::All);
                PanelUrl { public_url: server::devtools_url(&host, &Target::All), url, host }
            }
            None => {
                let folders =
                    self.source_dirs.iter().map(path::absolute).chain([env::current_dir()]);
                let source_dirs =
                    folders.map(|folder| client.path_for(&folder?)).collect::<Result<_>>()?;
                client.call(&GetPanelUrl { target: self.target, source_dirs })?
            }
        };
        show_live(&panel, &stop_on_signals()?)
    }
}

/// Opens the panel on a running server. Returns when the user closes it, or `stop` is set.
pub(super) fn show_live(panel: &PanelUrl, stop: &StopFlag) -> Result {
    let shown = Installation::find().and_then(|browser| {
        browser.show(Network::LoopbackOnly, stop, |page| {
            devtools::open_panel(page, &panel.url)?;
            say(format_args!("The Performance panel is open; press Record there. {CLOSING_HINT}"));
            Ok(())
        })
    });
    shown.map_err(|reason| advice::for_server(reason, &panel.host, &panel.public_url))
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

/// Other users must see neither a trace, nor the secrets in a browser's history.
fn private_folder(prefix: &str) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(prefix).permissions(Permissions::from_mode(0o700)).tempdir()
}

/// A signal then closes the browser in order, where it would have left its profile behind.
fn stop_on_signals() -> io::Result<StopFlag> {
    let stop = StopFlag::default();
    for signal in [SIGINT, SIGTERM].into_iter().chain((!ignores_hangup()).then_some(SIGHUP)) {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    Ok(stop)
}
