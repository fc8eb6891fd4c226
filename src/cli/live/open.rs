//! `cdp-trace open`: shows a file, or the Performance panel of a running server.

use std::{
    env,
    path::{self, PathBuf},
};

use clap::Args;

use super::client::{self, Endpoint};
use crate::{
    cli::{
        Result,
        open::{Viewer, show_file, show_live, stop_on_signals},
        say,
    },
    collector::Target,
    probe::link::socket_path,
    server::{
        self,
        api::inventory::{GetPanelUrl, PanelUrl},
    },
};

#[derive(Args)]
pub(in crate::cli) struct Open {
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

impl Open {
    pub fn run(self, socket: Option<PathBuf>) -> Result {
        if let Some(path) = &self.file {
            if self.viewer == Some(Viewer::Perfetto) && !self.source_dirs.is_empty() {
                say("Notice: Perfetto's UI shows no source files, so --source-dir has no effect");
            }
            return show_file(path, self.viewer, &self.source_dirs);
        }
        self.panel.open(&self.source_dirs, socket)
    }
}

/// The flags that `open` takes in place of a file.
#[derive(Args)]
#[command(mut_arg("port", |port| port.conflicts_with_all(["file", "source_dirs"])))]
struct PanelArguments {
    /// The program to record, or a part of its name [default: all]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["file", "port"])]
    target: Option<String>,
    #[command(flatten)]
    endpoint: Endpoint,
}

impl PanelArguments {
    fn open(self, source_dirs: &[PathBuf], socket: Option<PathBuf>) -> Result {
        // The daemon offers our sources for as long as this client stays.
        let mut client = self.endpoint.connect(socket.or_else(socket_path::from_environment))?;
        let panel = match self.endpoint.port {
            Some(port) => {
                let host = format!("127.0.0.1:{port}");
                let url =
                    server::devtools_url(&(host.clone() + &client::token_path()), &Target::All);
                PanelUrl { public_url: server::devtools_url(&host, &Target::All), url, host }
            }
            None => {
                let folders = source_dirs.iter().map(path::absolute).chain([env::current_dir()]);
                let source_dirs =
                    folders.map(|folder| client.path_for(&folder?)).collect::<Result<_>>()?;
                client.call(&GetPanelUrl { target: self.target, source_dirs })?
            }
        };
        show_live(&panel, &stop_on_signals()?)
    }
}
