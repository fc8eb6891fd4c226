//! Tells of the tests that `cargo test` and nextest run, neither of which has a plug-in.
//!
//! Both start a test program through Cargo's *runner* for the target, so we are that. The program is given a
//! library that logs its threads and its requests, and the log is read when the program has ended.

mod harness;
mod log;

use std::{
    env,
    ffi::OsString,
    fs::File,
    io::{self, Write},
    os::{fd::AsRawFd, unix::process::CommandExt},
    path::Path,
    process::{self, Command, ExitStatus},
    thread,
};

use rustix::{
    fs::{Mode, OFlags},
    process::{Pid, Signal},
};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM},
    iterator::Signals,
};

use self::{harness::Harness, log::Log};
use super::{
    preloading,
    runtime_setup::{PIPE_VARIABLE, ScriptFolder},
};
use crate::{
    event::clock,
    sources::suite::{LINE_PREFIX, LOG_VARIABLE, SuiteNews},
};

pub(super) const RUNNER_NAME: &str = "cdp-trace-test-runner";
const LIBRARY_NAME: &str = "watch_tests.so";
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/watch_tests.so"));

/// The files that make us a command's runner.
pub(super) struct TestRunner(ScriptFolder);

impl TestRunner {
    pub fn create() -> io::Result<Self> {
        let folder = ScriptFolder::for_programs()?;
        folder.add_file(LIBRARY_NAME, LIBRARY)?;
        folder.add_link_to_us(RUNNER_NAME)?;
        Ok(Self(folder))
    }

    /// A runner that the variable names already comes after ours, unless it is that of a recording around this one.
    pub fn apply_to(&self, command: &mut Command) {
        let mut runner = self.0.path().join(RUNNER_NAME).into_os_string();
        if let Ok(own) = env::var(runner_variable()) {
            for word in own.split_whitespace().filter(|word| !word.ends_with(RUNNER_NAME)) {
                runner.push(format!(" {word}"));
            }
        }
        command.env(runner_variable(), runner);
    }
}

fn target() -> String {
    format!("{}-unknown-linux-gnu", env::consts::ARCH)
}

fn runner_variable() -> String {
    format!("CARGO_TARGET_{}_RUNNER", target().to_uppercase().replace('-', "_"))
}

/// `words` are a program and its arguments. Cargo runs `cargo run` and benchmarks in this way too.
pub(super) fn run(own_path: &Path, words: &[OsString]) -> io::Result<ExitStatus> {
    let words = [&runner_in_settings(), words].concat();
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(arguments);
    let Some(harness) = Harness::of(&words) else { return Err(command.exec()) };

    let log = tempfile::tempfile()?;
    command.env(LOG_VARIABLE, format!("/proc/{}/fd/{}", process::id(), log.as_raw_fd()));
    preloading::add(&mut command, &own_path.with_file_name(LIBRARY_NAME));
    let start_ns = clock::monotonic_ns();
    let mut child = command.spawn()?;
    outlive_signals(Pid::from_child(&child))?;
    let status = child.wait()?;
    let log = Log::read(log, child.id(), start_ns..clock::monotonic_ns())?;
    // The tests have run, whether or not a recorder still listens.
    _ = tell(harness.tests(&log, status).into_iter().chain(log.requests));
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
        let runner = settings.runner(&*target()).ok()??;
        Some([runner.path.into()].into_iter().chain(runner.args).collect())
    };
    find().unwrap_or_default()
}

/// Ctrl-C and nextest signal the whole group, so the program has those signals too. Only SIGTERM
/// may have been meant for it alone.
fn outlive_signals(program: Pid) -> io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let pass_on = move || {
        for _ in signals.forever().filter(|&signal| signal == SIGTERM) {
            _ = rustix::process::kill_process(program, Signal::TERM);
        }
    };
    thread::Builder::new().spawn(pass_on).map(drop)
}

fn tell(all_news: impl Iterator<Item = SuiteNews>) -> io::Result<()> {
    let path = env::var_os(PIPE_VARIABLE).unwrap_or_default();
    // Opening it would wait for ever if it had no reader.
    let mut pipe =
        File::from(rustix::fs::open(path, OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty())?);
    rustix::fs::fcntl_setfl(&pipe, OFlags::WRONLY)?;
    for news in all_news {
        pipe.write_all(format!("{LINE_PREFIX}{}\n", serde_json::to_string(&news)?).as_bytes())?;
    }
    Ok(())
}
