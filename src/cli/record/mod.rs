//! `record` and `start`.

mod interrupts;
mod private_daemon;
mod request;
mod watch;

use std::{
    env,
    ffi::{OsStr, OsString},
    io::{self, IsTerminal},
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::Command,
    sync::mpsc::Receiver,
    time::Duration,
};

use clap::Args;
use rustix::process::{Pid, Signal};

use self::{
    interrupts::Interrupt,
    private_daemon::PrivateDaemon,
    request::{Mode, RequestArguments},
    watch::{Display, Watch},
};
use super::{
    KILLED, Result, Status,
    client::{Client, Endpoint},
    recordings::EMPTY_HINT,
    report, say,
    summary::SummaryArguments,
};
use crate::{
    analysis::summary::Tables,
    server::api::{
        inventory::{Attach, GetProviders, GetTargets},
        recording::{FileReport, Started},
    },
    sources::pid_namespace,
};

const TICK: Duration = Duration::from_millis(100);
const CANNOT_EXECUTE: Status = 126;
const NOT_FOUND: Status = 127;

#[derive(Args)]
pub(super) struct Common {
    #[command(flatten)]
    request: RequestArguments,
    #[command(flatten)]
    endpoint: Endpoint,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(super) struct Start {
    #[command(flatten)]
    common: Common,
    /// Return at once, as it also does with no duration and no terminal to press Enter in
    #[arg(long)]
    background: bool,
}

#[derive(Args)]
pub(super) struct Record {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    summary: SummaryArguments,
    /// Also record the Chromium or `node --inspect` that has this debugging port
    #[arg(long, value_name = "URL", conflicts_with = "port")]
    attach: Vec<String>,
    /// Sample this process and its descendants, for as long as it runs
    #[arg(long = "pid", value_name = "PID", conflicts_with_all = ["port", "target"])]
    pids: Vec<u32>,
    /// A program to run and record, with its descendants. No daemon is needed then
    #[arg(last = true, conflicts_with_all = ["port", "target"])]
    command: Vec<OsString>,
}

impl Start {
    pub fn run(self, socket: Option<PathBuf>) -> Result<Status> {
        let Common { request, endpoint, json } = &self.common;
        if !self.background && (request.duration.is_some() || io::stdin().is_terminal()) {
            let client = endpoint.connect(socket)?;
            return self.common.record_daemon(
                client,
                Mode::Oneshot,
                &SummaryArguments::default(),
                &[],
            );
        }
        let started = request.start(&mut endpoint.connect(socket)?, Mode::Oneshot, false, &[])?;
        if *json {
            super::print(&super::table::json(&started))?;
        } else {
            say(format_args!("{}; `cdp-trace stop` ends it", announcement(&started)));
        }
        Ok(0)
    }
}

impl Record {
    pub fn run(self, socket: Option<PathBuf>) -> Result<Status> {
        let Self { mut common, summary, attach, pids, command } = self;
        common.request.sample |= !pids.is_empty();
        summary.check_file()?;
        let [program, ..] = &command[..] else {
            let (mut client, _private) = match common.endpoint.connect(socket) {
                Err(_) if !attach.is_empty() || !pids.is_empty() => {
                    PrivateDaemon::start().map(|(it, own)| (it, Some(own)))?
                }
                client => (client?, None),
            };
            let mut targets = attach_all(&mut client, &attach, &pids)?;
            if attach.is_empty() && pids.len() == 1 {
                common.request.target = targets.pop();
            }
            return common.record_daemon(client, Mode::Streaming, &summary, &pids);
        };
        // Now, so that a typing mistake does not replace a good trace with an empty one.
        if !is_found(program) {
            say(format_args!("cdp-trace: cannot run {}: not found", program.display()));
            return Ok(NOT_FOUND);
        }
        let interrupts = interrupts::listen(true)?;
        let (mut client, daemon) = PrivateDaemon::start()?;
        // Through this process the command is followed from its first instruction.
        let launcher = common.request.uses_system().then(std::process::id);
        attach_all(&mut client, &attach, &Vec::from_iter(pids.into_iter().chain(launcher)))?;
        let started =
            common.request.start(&mut client, Mode::Streaming, summary.is_wanted(), &command)?;
        let mut watch = Watch::new(client, started, common.request.output_file(), Display::Title)?;

        let status =
            supervise(daemon.command(&command), &mut watch, &interrupts).unwrap_or_else(|error| {
                say(format_args!("cdp-trace: cannot run {}: {error}", program.display()));
                if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_EXECUTE }
            });
        let has_ended_early = !watch.tick();
        let concluded = watch.finish().and_then(|mut report| {
            if has_ended_early {
                report.notices.push("The recording ended before the command did".into());
            }
            report.notices.extend(stragglers(&mut watch.client)?);
            let targets = watch.client.call(&GetTargets {})?.targets;
            let hint = match targets.get(1) {
                _ if launcher.is_some() => "Unless a notice says why, the command used too little CPU to be sampled.",
                None => "No process joined. Does the command use cdp_trace's macros or layer, or send to $CDP_TRACE_URL? Any program can be recorded with --sample.",
                Some(_) => "A process joined, but reached no span of the categories that were recorded.",
            };
            common.conclude(&report, &summary, hint)
        });
        // The command's own failure is what a job most needs to hear of.
        match concluded {
            Err(error) if status != 0 => {
                say(format_args!("cdp-trace: {error}"));
                Ok(status)
            }
            concluded => concluded.map(|own| if status == 0 { own } else { status }),
        }
    }
}

impl Common {
    fn record_daemon(
        &self,
        mut client: Client,
        usual_mode: Mode,
        summary: &SummaryArguments,
        pids: &[u32],
    ) -> Result<Status> {
        let interrupts = interrupts::listen(false)?;
        let started = self.request.start(&mut client, usual_mode, summary.is_wanted(), &[])?;
        let announcement = announcement(&started);
        let mut watch = Watch::new(client, started, self.request.output_file(), Display::Line)?;
        say(format_args!("{announcement}; press Enter or Ctrl-C to stop"));
        let has_subject = || pids.is_empty() || pids.iter().any(|&pid| is_alive(pid));
        while watch.tick() && has_subject() && interrupts.recv_timeout(TICK).is_err() {}
        self.conclude(&watch.finish()?, summary, EMPTY_HINT)
    }

    fn conclude(
        &self,
        report: &FileReport,
        summary: &SummaryArguments,
        empty_hint: &str,
    ) -> Result<Status> {
        let is_missing = summary.is_wanted() && report.summary.is_none();
        let tables = Tables {
            spans: report.summary.clone().unwrap_or_default(),
            functions: report.functions.clone().unwrap_or_default(),
            error: report
                .summary_error
                .clone()
                .or(is_missing.then(|| "the server sent none".into())),
        };
        let is_complete = !report.data_loss_occurred;
        let verdicts = summary.judge(&tables, is_complete);
        report::print_with_budgets(report, &verdicts, self.json, empty_hint)?;
        summary.print(&tables, is_complete, &verdicts, !self.json)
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

/// Every thread is looked at, because a process may outlive its main thread.
fn is_alive(pid: u32) -> bool {
    if pid_namespace::check_proc().is_err() {
        let pid = Pid::from_raw(pid.cast_signed());
        return pid.is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok());
    }
    let process = i32::try_from(pid).ok().and_then(|pid| procfs::process::Process::new(pid).ok());
    let Some(Ok(threads)) = process.map(|process| process.tasks()) else { return false };
    // A thread gives up its address space as it begins to exit, before it becomes a zombie.
    threads.flatten().any(|thread| thread.stat().is_ok_and(|stat| stat.vsize > 0))
}

/// A notice about descendants that have outlived the command.
fn stragglers(client: &mut Client) -> Result<Option<String>> {
    let providers = client.call(&GetProviders {})?.providers;
    let alive =
        Vec::from_iter(providers.iter().map(|provider| provider.pid).filter(|&pid| is_alive(pid)));
    Ok((!alive.is_empty())
        .then(|| format!("These processes outlived the command, and were cut off: {alive:?}")))
}

fn announcement(started: &Started) -> String {
    format!("Recording {:?} to {:?}", started.target.nodename, started.output_file)
}

/// Returns the names of their targets.
fn attach_all(client: &mut Client, urls: &[String], pids: &[u32]) -> Result<Vec<String>> {
    let by_url = urls.iter().map(|url| Attach { url: Some(url.clone()), pid: None });
    let by_pid = pids.iter().map(|&pid| Attach { url: None, pid: Some(pid.into()) });
    by_url.chain(by_pid).map(|attach| Ok(client.call(&attach)?.name)).collect()
}

/// Runs the command to its end, passing signals on, and returns its status as a shell would.
fn supervise(
    mut command: Command,
    watch: &mut Watch,
    interrupts: &Receiver<Interrupt>,
) -> io::Result<Status> {
    let (mut child, mut is_recording) = (command.spawn()?, true);
    loop {
        if let Some(status) = child.try_wait()? {
            let killed = status.signal().map(|signal| KILLED + signal as Status);
            return Ok(killed.unwrap_or(status.code().unwrap_or(1) as Status));
        }
        match interrupts.recv_timeout(TICK) {
            Ok(Interrupt::Signal { number, is_from_terminal: false }) => {
                let pid = Pid::from_child(&child);
                _ = Signal::from_named_raw(number).map(|it| rustix::process::kill_process(pid, it));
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
