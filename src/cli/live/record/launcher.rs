//! Runs commands under a daemon of their own, and records each from its start to its end.

use std::{
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt,
    process::{self, Command},
    sync::mpsc::Receiver,
};

use rustix::process::{Pid, Signal};

use super::{
    TICK, attach_all,
    capture::CaptureArguments,
    interrupts::{self, Interrupt},
    is_alive,
    private_daemon::PrivateDaemon,
    request::OutputFile,
    watch::{Display, Watch},
};
use crate::{
    cli::{
        Result, Status,
        live::{
            KILLED,
            client::Client,
            runtime_setup::{RuntimeSetup, RuntimeSetupFlag, add_flags},
        },
        say,
    },
    server::api::{
        inventory::{GetProviders, GetTargets},
        recording::{FileReport, Started},
    },
    sources::browsers::Browsers,
};

/// Chromium adds these flags to its own command line.
const CHROMIUM_FLAGS_VARIABLE: &str = "CHROME_EXTRA_FLAGS";
/// The script that Node preloads adds these to that of any browser which it launches.
const PRELOAD_FLAGS_VARIABLE: &str = "CDP_TRACE_BROWSER_FLAGS";

const CANNOT_EXECUTE: Status = 126;
pub(super) const NOT_FOUND: Status = 127;

pub(in crate::cli) struct Launcher {
    pub client: Client,
    daemon: PrivateDaemon,
    interrupts: Receiver<Interrupt>,
    uses_system: bool,
    runtime_setup: RuntimeSetup,
    browsers: Option<Browsers>,
}

/// What is recorded along with each command.
pub(in crate::cli) struct Companions<'a> {
    /// Debugging ports.
    pub urls: &'a [String],
    pub pids: &'a [u32],
    /// The browsers that the command starts.
    pub browsers: bool,
}

pub(in crate::cli) struct Outcome {
    /// The command's, as a shell would give it.
    pub status: Status,
    /// This process was sent a signal, which the command got too.
    pub was_interrupted: bool,
    pub report: Result<FileReport>,
}

impl Launcher {
    pub fn start(
        capture: &CaptureArguments,
        runtime_setup: &RuntimeSetupFlag,
        Companions { urls, pids, browsers }: Companions,
    ) -> Result<Self> {
        let interrupts = interrupts::listen(true)?;
        let (mut client, daemon) = PrivateDaemon::start()?;
        let uses_system = capture.uses_system();
        // Through this process a command is followed from its first instruction.
        let own_pid = uses_system.then(process::id);
        attach_all(&mut client, urls, &pids.iter().copied().chain(own_pid).collect::<Vec<_>>())?;
        let runtime_setup = runtime_setup.start(&daemon.context, capture.samples());
        let browsers = browsers.then(|| Browsers::join(&daemon.context.collector)).transpose();
        let browsers = browsers.map_err(|error| format!("cannot record browsers: {error}"))?;
        Ok(Self { client, daemon, interrupts, uses_system, runtime_setup, browsers })
    }

    pub fn command(&self, words: &[OsString]) -> Command {
        let mut command = self.daemon.command(words);
        self.runtime_setup.apply_to(&mut command);
        if let Some(browsers) = &self.browsers {
            let flags = browsers.flags.join(" ");
            add_flags(&mut command, CHROMIUM_FLAGS_VARIABLE, &flags);
            command.env(PRELOAD_FLAGS_VARIABLE, flags);
        }
        command
    }

    /// Runs the command to its end, and then finishes the recording that was started for it.
    pub fn run(
        &mut self,
        mut command: Command,
        started: Started,
        output: OutputFile,
    ) -> Result<Outcome> {
        let mut watch = Watch::new(&mut self.client, started, output, Display::Title)?;
        let mut was_interrupted = false;
        let supervised =
            supervise(&mut command, &mut watch, &self.interrupts, &mut was_interrupted);
        let status = supervised.unwrap_or_else(|error| {
            say(format_args!("cdp-trace: cannot run {}: {error}", command.get_program().display()));
            if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE }
        });
        self.runtime_setup.catch_up();
        let has_ended_early = !watch.tick();
        let mut report = watch.finish();
        if let (Ok(report), true) = (&mut report, has_ended_early) {
            report.notices.push("The recording ended before the command did".into());
        }
        was_interrupted |= self
            .interrupts
            .try_iter()
            .any(|interrupt| matches!(interrupt, Interrupt::Signal { .. }));
        Ok(Outcome { status, was_interrupted, report })
    }

    /// The traced processes that have outlived the command.
    pub fn stragglers(&mut self) -> Result<Vec<u32>> {
        let providers = self.client.call(&GetProviders {})?.providers;
        Ok(providers.iter().map(|provider| provider.pid).filter(|&pid| is_alive(pid)).collect())
    }

    /// The likely reason why a trace is empty.
    pub fn empty_hint(&mut self) -> Result<&'static str> {
        // The target `all` is always there, and so is that of the browsers.
        let standing_count = 1 + usize::from(self.browsers.is_some());
        let has_anyone_joined = self.client.call(&GetTargets {})?.targets.len() > standing_count;
        Ok(if self.uses_system {
            "Unless a notice says why, the command used too little CPU to be sampled."
        } else if has_anyone_joined {
            "A process joined, but reached no span of the categories that were recorded."
        } else {
            "No process joined. Does the command use cdp_trace's macros or layer, or send to \
             $CDP_TRACE_URL? Any program can be recorded with --sample."
        })
    }
}

/// Runs the command to its end, passing signals on, and returns its status as a shell would.
fn supervise(
    command: &mut Command,
    watch: &mut Watch,
    interrupts: &Receiver<Interrupt>,
    was_interrupted: &mut bool,
) -> io::Result<Status> {
    let mut child = command.spawn()?;
    let mut is_recording = true;
    loop {
        if let Some(status) = child.try_wait()? {
            let killed = status.signal().map(|signal| KILLED + signal as Status);
            return Ok(killed.unwrap_or(status.code().unwrap_or(1) as Status));
        }
        match interrupts.recv_timeout(TICK) {
            Ok(Interrupt::Signal { number, is_from_terminal }) => {
                *was_interrupted = true;
                if let Some(signal) = Signal::from_named_raw(number).filter(|_| !is_from_terminal) {
                    _ = rustix::process::kill_process(Pid::from_child(&child), signal);
                }
            }
            Ok(_) => {}
            Err(_) if is_recording => {
                is_recording = watch.tick();
                if !is_recording {
                    say("cdp-trace: the recording has ended; waiting for the command");
                }
            }
            Err(_) => {}
        }
    }
}
