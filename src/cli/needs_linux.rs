//! Stands in for `live` on other systems, so that its commands say what they need.

use std::{ffi::OsString, path::PathBuf};

use clap::{Args, Subcommand};

use super::{Result, Status, masking::SecretsFlag};
use crate::analysis::compare::{Criteria, Runs};

#[derive(Subcommand)]
pub(super) enum LiveCommand {
    /// Record programs and talk to a daemon. These commands need Linux
    #[command(visible_aliases = [
        "serve", "start", "stop", "snapshot", "status", "list-targets", "list-providers", "list-categories",
    ])]
    Record {
        #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
        _arguments: Vec<OsString>,
    },
}

impl LiveCommand {
    pub fn run(self, _socket: Option<PathBuf>) -> Result<Status> {
        refuse("this command")
    }
}

#[derive(Args)]
pub(super) struct RoundArguments {
    /// Run BASE and HEAD as shell commands, and record them. It needs Linux
    #[arg(long)]
    pub run: bool,
}

impl RoundArguments {
    pub fn looks(&self) -> usize {
        1
    }

    pub fn record(
        &self,
        _commands: [&OsString; 2],
        _criteria: &Criteria,
        _secrets: SecretsFlag,
    ) -> Result<Runs> {
        refuse("`compare --run`")
    }
}

#[derive(Args)]
pub(super) struct PanelArguments {}

impl PanelArguments {
    pub fn open(self, _source_dirs: &[PathBuf], _socket: Option<PathBuf>) -> Result {
        refuse("`open` without a file")
    }
}

fn refuse<T>(what: &str) -> Result<T> {
    let reason = format!(
        "{what} needs Linux. Here summary, convert, explain, compare and open work on trace files, \
         and a Rust program can be recorded from DevTools if it calls cdp_trace::serve"
    );
    Err(reason.into())
}
