//! The list of commands, and `main`.

use std::{env, io, path::PathBuf, process::ExitCode};

use clap::{
    CommandFactory, FromArgMatches, Parser, Subcommand,
    error::{ContextKind, ContextValue, ErrorKind},
};
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

use super::{
    Result, Status, compare, conflicts, convert, explain, flag_groups, help, live, print,
    status_of, summarise,
};
use crate::os::signals;

/// Record a program or a test suite, and find out what got slower or used more memory, and where.
#[derive(Parser)]
#[command(version, name = "cdp-trace", after_help = help::GENERAL)]
pub(super) struct Cli {
    /// The daemon's socket [default: $CDP_TRACE_SOCKET, else a path of the user's own]
    #[arg(long, global = true, value_name = "PATH", display_order = 100)]
    socket: Option<PathBuf>,
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    #[command(flatten)]
    Live(live::LiveCommand),
    /// Show a trace file in the Performance panel, or open the panel on the daemon
    #[command(after_help = help::OPEN)]
    Open(live::Open),
    /// Merge trace files, and write them in any format
    #[command(after_help = help::CONVERT)]
    Convert(convert::Convert),
    /// Print the figures for each span in a trace file, and check budgets
    #[command(after_help = help::SUMMARY)]
    Summary(summarise::Summarise),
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

#[doc(hidden)]
pub fn main() -> ExitCode {
    if let Some(status) = live::run_helper() {
        return ExitCode::from(status);
    }
    signals::init();
    let matches = flag_groups::apply(Cli::command())
        .try_get_matches()
        .unwrap_or_else(|error| with_advice(error).exit());
    let Cli { socket, command } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Some(conflict) = conflicts::find(&matches) {
        Cli::command().error(ErrorKind::ArgumentConflict, conflict).exit();
    }
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::WARN.into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter.from_env_lossy());
    logs.with_writer(io::stderr).with_ansi(false).log_internal_errors(false).init();
    ExitCode::from(status_of(run(command, socket)))
}

/// The likeliest mistake is a command with no `--` before it, for which clap would blame one of the command's words.
fn with_advice(mut error: clap::Error) -> clap::Error {
    let has = |words: &[&str]| env::args_os().any(|it| words.iter().any(|word| it == *word));
    let is_stray = error.kind() == ErrorKind::UnknownArgument
        && error.get(ContextKind::SuggestedArg).is_none();
    if is_stray && has(&["record", "serve"]) && !has(&["--"]) {
        let advice = "a command to run goes after `--`, as in `cdp-trace record -- pytest -q`";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![advice.into()]));
    }
    error
}

fn run(command: CliCommand, socket: Option<PathBuf>) -> Result<Status> {
    match command {
        CliCommand::Live(command) => return command.run(socket),
        CliCommand::Summary(summary) => return summary.run(),
        CliCommand::Compare(compare) => return compare.run(),
        CliCommand::Explain(explain) => explain.run()?,
        CliCommand::Open(open) => open.run(socket)?,
        CliCommand::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cdp-trace", &mut script);
            print(&String::from_utf8_lossy(&script))?;
        }
        CliCommand::Convert(convert) => convert.run()?,
    }
    Ok(0)
}

/// As each kind of value that flags take.
#[cfg(any(test, fuzzing))]
pub(crate) fn parse_values(text: &str) {
    if let Ok(budget) = text.parse::<super::budget::Budget>() {
        budget.judge(&Default::default(), &Default::default(), &Default::default());
    }
    if let Ok(selector) = text.parse::<crate::analysis::select::Selector>() {
        assert!(text.starts_with(&selector.name));
        assert_eq!(selector.to_string().parse(), Ok(selector));
    }
    _ = compare::parse_gate(text);
    if let Ok(trigger) = live::trigger::parse(text) {
        live::trigger::describe(&trigger);
    }
    _ = (
        super::units::parse_seconds(text),
        text.parse::<crate::sources::attach::DebuggingAddress>(),
    );
}
