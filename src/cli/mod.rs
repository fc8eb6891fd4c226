//! The command line: arguments in, text and an exit status out.

mod budget;
mod client;
mod compare;
mod crashes;
mod download;
mod explain;
mod files;
mod help;
mod html;
mod limits;
mod list;
mod markdown;
mod open;
mod output;
mod reading;
mod record;
mod recordings;
mod report;
mod runtime_setup;
mod serve;
mod status;
mod summary;
mod table;
mod trigger;
mod units;

use std::{
    env,
    ffi::OsStr,
    fmt::Display,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use clap::{Args, CommandFactory, Parser, Subcommand};
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

use self::client::Endpoint;
use crate::probe::link::socket_path;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

type Status = u8;

/// A budget failed, or a gated span is slower.
const CHECK_FAILED: Status = 3;
/// A shell adds the signal's number to this.
const KILLED: Status = 128;

/// Press Record in Chrome DevTools on programs that are not browsers.
#[derive(Parser)]
#[command(version, name = "cdp-trace", after_help = help::GENERAL)]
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
    #[command(after_help = help::SERVE)]
    Serve(serve::Arguments),
    /// Record a command, or else the running daemon until Enter, Ctrl-C, a duration or a trigger
    #[command(after_help = help::RECORD)]
    Record(record::Record),
    /// Show a trace file in the Performance panel, or open the panel on the daemon
    #[command(after_help = help::OPEN)]
    Open(open::Open),
    /// Start a recording in the daemon
    #[command(after_help = help::START)]
    Start(record::Start),
    /// Stop a recording, and finish its file
    #[command(after_help = help::STOP)]
    Stop(recordings::Which),
    /// Save what a recording holds, without stopping it
    #[command(after_help = help::SNAPSHOT)]
    Snapshot(recordings::Which),
    /// List the recordings that are running, and say how the latest ones ended
    Status(status::Status),
    /// List the programs that have joined, and those that ended recently
    ListTargets(ListArguments),
    /// List the processes that have joined
    ListProviders(ListArguments),
    /// List the categories that can be recorded
    ListCategories(ListArguments),
    /// Merge trace files, and write them in any format
    #[command(after_help = help::CONVERT)]
    Convert(files::Convert),
    /// Print the figures for each span in a trace file, and check budgets
    #[command(after_help = help::SUMMARY)]
    Summary(files::Summarise),
    /// Say why a traced program died, and why its slowest spans were slow
    #[command(after_help = help::EXPLAIN)]
    Explain(explain::Explain),
    /// Say whether a change made any span slower, from many runs with it and without it
    #[command(after_help = help::COMPARE)]
    Compare(compare::Compare),
    /// Print a script that completes these commands in a shell
    #[command(after_help = help::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct ListArguments {
    #[command(flatten)]
    endpoint: Endpoint,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[doc(hidden)]
pub fn main() -> ExitCode {
    let Cli { socket, command } = Cli::parse();
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::WARN.into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter.from_env_lossy());
    logs.with_writer(io::stderr).with_ansi(false).log_internal_errors(false).init();
    // A write past `ulimit -f` then fails with an error. Unlike ignoring or blocking the signal,
    // handling it is not inherited by the commands that are run.
    _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
    ExitCode::from(status_of(run(command, socket.or_else(socket_path::from_environment))))
}

/// An error is printed, and is a failure.
fn status_of(outcome: Result<Status>) -> Status {
    outcome.unwrap_or_else(|error| {
        say(format_args!("cdp-trace: {error}"));
        1
    })
}

fn run(command: Command, socket: Option<PathBuf>) -> Result<Status> {
    match command {
        Command::Record(record) => return record.run(socket),
        Command::Start(start) => return start.run(socket),
        Command::Summary(summary) => return summary.run(),
        Command::Compare(compare) => return compare.run(),
        Command::Explain(explain) => explain.run()?,
        Command::Open(open) => open.run(socket)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cdp-trace", &mut script);
            print(&String::from_utf8_lossy(&script))?;
        }
        Command::Convert(convert) => convert.run()?,
        Command::Serve(arguments) => return serve::run(arguments, socket),
        Command::Stop(which) => which.stop(socket)?,
        Command::Snapshot(which) => which.snapshot(socket)?,
        Command::Status(status) => status.run(socket)?,
        Command::ListTargets(list) => {
            list::print_targets(list.endpoint.connect(socket)?, list.json)?
        }
        Command::ListProviders(list) => {
            list::print_providers(list.endpoint.connect(socket)?, list.json)?
        }
        Command::ListCategories(list) => {
            list::print_categories(list.endpoint.connect(socket)?, list.json)?
        }
    }
    Ok(0)
}

/// Prints a line on stderr in one write, safe for a terminal. It does not mind a closed pipe.
fn say(line: impl Display) {
    _ = io::stderr().write_all((table::escape(&line.to_string()) + "\n").as_bytes());
}

/// Prints on stdout, and stops quietly if the reader has, as `head` does.
fn print(text: &str) -> Result {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// A file that exists but cannot be executed counts as found, so that its status is 126 and not 127.
/// The `which` crate gives the same error for both.
fn is_found(program: &OsStr) -> bool {
    let in_path = |path| env::split_paths(&path).any(|folder| folder.join(program).exists());
    if program.as_encoded_bytes().contains(&b'/') {
        Path::new(program).exists()
    } else {
        env::var_os("PATH").is_none_or(in_path)
    }
}

/// The text as one word for a shell.
fn shell_word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.into(), Into::into)
}

/// Whether we were started with `nohup`. Handling the signal would undo that, for a command too.
fn ignores_hangup() -> bool {
    let stat = procfs::process::Process::myself().and_then(|process| process.stat());
    stat.is_ok_and(|stat| stat.sigignore & (1 << (libc::SIGHUP - 1)) != 0)
}

/// As each kind of value that flags take.
#[cfg(any(test, fuzzing))]
pub(crate) fn parse_values(text: &str) {
    text.parse::<budget::Budget>()
        .iter()
        .for_each(|budget| drop(budget.judge(&Default::default(), true)));
    trigger::parse(text).iter().for_each(|trigger| drop(trigger::describe(trigger)));
    _ = (units::parse_seconds(text), text.parse::<crate::sources::attach::Address>());
}
