//! The commands that record programs or talk to a server.

mod browser_keeper;
mod client;
mod download;
#[cfg_attr(not(sampler), path = "no_heap_setup.rs")]
mod heap_setup;
mod help;
mod helpers;
mod limits;
mod list;
mod open;
mod preloading;
mod record;
mod recordings;
mod report;
mod runtime_setup;
mod rust_tests;
mod serve;
mod status;
mod supervisor;
pub(super) mod trigger;

use std::path::PathBuf;

use clap::Subcommand;

use self::list::ListArguments;
pub(super) use self::{
    helpers::run_helper,
    open::Open,
    record::{CaptureArguments, Companions, Launcher, Mode, RequestArguments},
    runtime_setup::RuntimeSetupFlag,
};
use super::{Result, Status};
use crate::probe::link::socket_path;

#[derive(Subcommand)]
pub(super) enum LiveCommand {
    /// Run the daemon, which programs join and DevTools records from
    #[command(after_help = help::SERVE)]
    Serve(serve::ServeArguments),
    /// Record a command, or else the running daemon until Enter, Ctrl-C, a duration or a trigger
    #[command(after_help = help::RECORD)]
    Record(record::RecordArguments),
    /// Start a recording in the daemon
    #[command(after_help = help::START)]
    Start(record::StartArguments),
    /// Stop a recording, and finish its file
    #[command(after_help = help::STOP)]
    Stop(recordings::RecordingChoice),
    /// Save what a recording holds, without stopping it
    #[command(after_help = help::SNAPSHOT)]
    Snapshot(recordings::RecordingChoice),
    /// List the recordings that are running, and say how the latest ones ended
    Status(status::StatusArguments),
    /// List the programs that have joined, and those that ended recently
    ListTargets(ListArguments),
    /// List the processes that have joined
    ListProviders(ListArguments),
    /// List the categories that can be recorded
    ListCategories(ListArguments),
}

impl LiveCommand {
    pub fn run(self, socket: Option<PathBuf>) -> Result<Status> {
        let socket = socket.or_else(socket_path::from_environment);
        match self {
            Self::Serve(arguments) => return serve::run(arguments, socket),
            Self::Record(record) => return record.run(socket),
            Self::Start(start) => return start.run(socket),
            Self::Stop(choice) => choice.stop(socket)?,
            Self::Snapshot(choice) => choice.snapshot(socket)?,
            Self::Status(status) => status.run(socket)?,
            Self::ListTargets(list) => {
                list::print_targets(list.endpoint.connect(socket)?, list.json)?
            }
            Self::ListProviders(list) => {
                list::print_providers(list.endpoint.connect(socket)?, list.json)?
            }
            Self::ListCategories(list) => {
                list::print_categories(list.endpoint.connect(socket)?, list.json)?
            }
        }
        Ok(0)
    }
}
