//! The command line: arguments in, text and an exit status out.

mod client;
mod list;
mod serve;
mod table;

use std::{
    fmt::Display,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use clap::{Args, Parser, Subcommand};

use self::list::Listing;
use crate::probe::link::socket_path;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Press Record in Chrome DevTools on programs that are not browsers.
#[derive(Parser)]
#[command(version, name = "cdp-trace")]
struct Cli {
    /// The daemon's Unix socket [default: $CDP_TRACE_SOCKET, else a path of the user's own]
    #[arg(long, global = true, value_name = "PATH")]
    socket: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon, which programs join and DevTools records from
    Serve(serve::Arguments),
    /// List the programs that have joined, and those that ended recently
    ListTargets(ListArguments),
    /// List the processes that have joined
    ListProviders(ListArguments),
    /// List the categories that can be recorded
    ListCategories(ListArguments),
}

#[derive(Args)]
struct ListArguments {
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

/// Exits with 1 on a failure, and with 2 on bad usage.
#[doc(hidden)]
pub fn main() -> ExitCode {
    let Cli { socket, command } = Cli::parse();
    let socket = socket.or_else(socket_path::from_environment);
    let outcome = match command {
        Command::Serve(arguments) => serve::run(arguments, socket),
        Command::ListTargets(it) => Listing::TARGETS.print(socket, it.json),
        Command::ListProviders(it) => Listing::PROVIDERS.print(socket, it.json),
        Command::ListCategories(it) => Listing::CATEGORIES.print(socket, it.json),
    };
    outcome.map_or_else(
        |error| {
            say(format_args!("cdp-trace: {error}"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Prints a line on stderr in one write. Unlike `eprintln!`, it does not mind a closed pipe.
fn say(line: impl Display) {
    _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Prints on stdout, and stops quietly if the reader has, as `head` does.
fn print(text: &str) -> Result {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn parse_seconds(text: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("expected a number of seconds, such as 5 or 0.5")
}
