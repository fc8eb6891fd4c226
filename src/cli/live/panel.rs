//! Opens the Performance panel on a running server.

use std::{
    env,
    path::{self, PathBuf},
};

use clap::Args;

use super::client::{self, Endpoint};
use crate::{
    cli::{
        Result,
        open::{show_live, stop_on_signals},
    },
    collector::Target,
    probe::link::socket_path,
    server::{
        self,
        api::inventory::{GetPanelUrl, PanelUrl},
    },
};

/// The flags that `open` takes in place of a file.
#[derive(Args)]
#[command(mut_arg("port", |port| port.conflicts_with_all(["file", "source_dirs"])))]
pub(in crate::cli) struct PanelArguments {
    /// The program to record, or a part of its name [default: all]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["file", "port"])]
    target: Option<String>,
    #[command(flatten)]
    endpoint: Endpoint,
}

impl PanelArguments {
    pub fn open(self, source_dirs: &[PathBuf], socket: Option<PathBuf>) -> Result {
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
