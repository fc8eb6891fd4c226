//! Tells of the tests that `cargo test` and nextest run, neither of which has a plug-in.
//!
//! Both start a test program through Cargo's *runner* for the target, so we are that. On Linux the program is given a
//! library that logs its threads and its requests, and the log is read when the program has ended. Without that only
//! nextest's tests, which are processes, can be told apart.

mod harness;
mod log;

use std::{
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
    thread,
};

use self::{harness::Harness, log::Log};
use super::{preloading, runtime_setup::ScriptFolder};
use crate::{
    cli::say,
    event::clock,
    os::{
        child, libraries,
        signals::{self, Signals},
    },
    sources::{
        script_pipe,
        suite::{LINE_PREFIX, LOG_VARIABLE},
    },
};

pub(super) const RUNNER_NAME: &str = "cdp-trace-test-runner";
const LIBRARY_NAME: &str = "follow_harness.so";
/// The tests are taken to be built for the one that we were.
const TARGET: &str = env!("CDP_TRACE_TARGET");

/// The files that make us a command's runner.
pub(super) struct TestRunner {
    program: PathBuf,
    _folder: ScriptFolder,
}

impl TestRunner {
    pub fn create() -> io::Result<Self> {
        let folder = ScriptFolder::for_programs()?;
        if let Some(library) = libraries::FOLLOW_HARNESS {
            folder.add_file(LIBRARY_NAME, library)?;
        }
        Ok(Self { program: folder.add_link_to_us(RUNNER_NAME)?, _folder: folder })
    }

    /// A runner that the variable names already comes after ours, unless it is that of a recording around this one.
    pub fn apply_to(&self, command: &mut Command) {
        let mut runner = self.program.clone().into_os_string();
        if let Ok(own) = env::var(runner_variable()) {
            for word in own.split_whitespace().filter(|word| !word.contains(RUNNER_NAME)) {
                runner.push(format!(" {word}"));
            }
        }
        command.env(runner_variable(), runner);
    }
}

fn runner_variable() -> String {
    format!("CARGO_TARGET_{}_RUNNER", TARGET.to_uppercase().replace('-', "_"))
}

/// `words` are a program and its arguments. Cargo runs `cargo run` and benchmarks in this way too.
pub(super) fn run(own_path: &Path, words: &[OsString]) -> io::Result<ExitStatus> {
    let words = [&runner_in_settings(), words].concat();
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments);
    let Some(harness) = Harness::of(&words) else { return child::run_in_our_place(&mut command) };

    let log = tempfile::tempfile()?;
    // The variable also tells the recorder that a process was started by a test.
    command.env(LOG_VARIABLE, libraries::path_of_open_file(&log));
    if libraries::FOLLOW_HARNESS.is_some() {
        preloading::add(&mut command, &own_path.with_file_name(LIBRARY_NAME));
    } else if !harness.runs_one_test() {
        say(
            "cdp-trace: only Linux tells the tests of `cargo test` apart. Use `cargo nextest run` for that",
        );
    }
    let start_ns = clock::monotonic_ns();
    let mut program = command.spawn()?;
    outlive_signals(program.id())?;
    let status = program.wait()?;
    let log = Log::read(log, program.id(), start_ns..clock::monotonic_ns())?;
    let all_news = harness.tests(&log, status).into_iter().chain(log.requests);
    let lines = all_news
        .filter_map(|news| Some(format!("{LINE_PREFIX}{}", serde_json::to_string(&news).ok()?)));
    // The tests have run, whether or not a recorder still listens.
    _ = script_pipe::tell(lines);
    Ok(status)
}

/// The runner that Cargo's files name, which our variable has hidden.
fn runner_in_settings() -> Vec<OsString> {
    let find = || {
        if env::var(runner_variable()).ok()?.contains(' ') {
            return None;
        }
        let others = env::vars_os().filter(|(name, _)| *name != *runner_variable());
        let options = cargo_config2::ResolveOptions::default().env(others);
        let settings =
            cargo_config2::Config::load_with_options(env::current_dir().ok()?, options).ok()?;
        let runner = settings.runner(TARGET).ok()??;
        Some([runner.path.into()].into_iter().chain(runner.args).collect())
    };
    find().unwrap_or_default()
}

/// Ctrl-C and nextest signal the whole group, so the program has those signals too. Only SIGTERM
/// may have been meant for it alone.
fn outlive_signals(program: u32) -> io::Result<()> {
    let signals = Signals::listen(&[&signals::stops(), signals::FOR_COMMAND].concat())?;
    let pass_on = move || {
        for signal in signals.filter(|&signal| signal == signals::TERMINATE) {
            child::send(program, signal);
        }
    };
    thread::Builder::new().spawn(pass_on).map(drop)
}
