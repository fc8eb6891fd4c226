//! Runs commands under a daemon of their own, and records each from its start to its end.

use std::{
    ffi::OsString,
    io,
    process::{self, Child, Command, ExitStatus},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use super::{
    capture::CaptureArguments,
    private_daemon::PrivateDaemon,
    request::OutputChoice,
    watch::{ProgressPlace, RecordingWatch},
};
use crate::{
    cli::{
        Result, Status,
        live::{
            browser_keeper::Diversion,
            client::ServerClient,
            heap_setup::HeapSetup,
            runtime_setup::{RuntimeSetup, RuntimeSetupFlag},
            supervisor::{Supervisor, program_name},
        },
        say,
    },
    collector::Ending,
    daemon::CommandSetup,
    os::{child, process::is_alive, signals},
    probe::link::launcher_socket,
    recording::Started,
    server::api::{
        inventory::{GetProviders, GetTargets},
        recording::FileReport,
    },
    sources::{browsers::Browsers, descendants::Descendants},
};

/// A script may end just after it has signalled or started a process of its own.
const LATE_SENDER_TIMEOUT: Duration = Duration::from_secs(1);
const LATE_SENDER_POLL_INTERVAL: Duration = Duration::from_millis(10);

const CANNOT_EXECUTE: Status = 126;
pub(super) const NOT_FOUND: Status = 127;

pub(in crate::cli) struct Launcher {
    pub client: ServerClient,
    daemon: PrivateDaemon,
    command_setup: CommandSetup,
    descendants: Arc<Descendants>,
    supervisor: Supervisor,
    /// The latest signal to stop, or 0. The handler itself sets it, so it is there before the supervisor hears.
    latest_stop: Arc<AtomicUsize>,
    uses_system: bool,
    runtime_setup: RuntimeSetup,
    heap_setup: Option<HeapSetup>,
    browsers: Option<(Browsers, Diversion)>,
}

/// What is recorded along with each command.
pub(in crate::cli) struct Companions<'a> {
    /// Debugging ports.
    pub urls: &'a [String],
    pub pids: &'a [u32],
    /// The browsers that the command starts.
    pub browsers: bool,
}

pub(in crate::cli) struct RecordedCommand {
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
        let (supervisor, _) =
            Supervisor::start(&[&signals::stops(), signals::FOR_COMMAND].concat())?;
        let latest_stop = Arc::default();
        for signal in signals::stops() {
            signal_hook::flag::register_usize(signal, Arc::clone(&latest_stop), signal as usize)?;
        }
        let (mut client, mut daemon) = PrivateDaemon::start()?;
        let descendants = daemon.watch_descendants()?;
        let uses_system = capture.uses_system();
        // Through this process a command is followed from its first instruction.
        let own_pid = uses_system.then(process::id);
        client.attach_all(urls, &pids.iter().copied().chain(own_pid).collect::<Vec<_>>())?;
        let heap_setup =
            capture.samples_heaps().then(|| HeapSetup::start(&daemon.context)).transpose();
        let heap_setup =
            heap_setup.map_err(|error| format!("cannot sample allocations: {error}"))?;
        let runtime_setup =
            runtime_setup.start(&daemon.context, capture.samples() || heap_setup.is_some());
        let record_browsers = || -> io::Result<_> {
            let (collector, diversion) = (&daemon.context.collector, Diversion::create()?);
            Ok((
                Browsers::join(
                    collector,
                    diversion.socket(),
                    &capture.categories,
                    capture.samples(),
                )?,
                diversion,
            ))
        };
        let browsers = browsers.then(record_browsers).transpose();
        let browsers = browsers.map_err(|error| format!("cannot record browsers: {error}"))?;
        let command_setup = daemon.command_setup();
        Ok(Self {
            client,
            daemon,
            command_setup,
            descendants,
            supervisor,
            latest_stop,
            uses_system,
            runtime_setup,
            heap_setup,
            browsers,
        })
    }

    pub fn command(&self, words: &[OsString]) -> Command {
        let mut command = self.command_setup.command(words);
        command.env(launcher_socket::LAUNCHER_VARIABLE, &self.daemon.socket);
        self.runtime_setup.apply_to(&mut command);
        if let Some(heap_setup) = &self.heap_setup {
            heap_setup.apply_to(&mut command);
        }
        if let Some((_, diversion)) = &self.browsers {
            diversion.apply_to(&mut command);
        }
        command
    }

    /// Runs the command to its end, and then finishes the recording that was started for it.
    pub fn run(
        &mut self,
        mut command: Command,
        started: Started,
        output: OutputChoice,
    ) -> Result<RecordedCommand> {
        let mut watch =
            RecordingWatch::new(&mut self.client, started, output, ProgressPlace::Title)?;
        let mut was_interrupted = false;
        self.descendants.begin_run();
        let mut is_recording = true;
        let tick = || {
            if is_recording && !watch.tick() {
                is_recording = false;
                say("cdp-trace: the recording has ended; waiting for the command");
            }
        };
        let supervised = command.spawn().and_then(|mut running| {
            let (pid, name) = (running.id(), program_name(&command));
            self.descendants.note_started(pid, &name);
            let exit =
                self.supervisor.wait(&mut running, |it| reap(it, &self.descendants), tick)?;
            was_interrupted = exit.was_interrupted;
            wait_for_late_senders(&self.descendants, &self.runtime_setup);
            self.descendants.end_run(pid, &name, exit.status);
            Ok(Ending::of_status(exit.status).shell_status().unwrap_or(1))
        });
        if self.descendants.has_had_producer() {
            // A `record` above this one lacks what came here.
            launcher_socket::report_absence();
        }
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
        Ok(RecordedCommand { status, was_interrupted, report })
    }

    /// The latest signal to stop that this process has been sent. Unless a command was interrupted, none took it.
    pub fn late_signal(&self) -> Option<i32> {
        Some(self.latest_stop.load(SeqCst) as i32).filter(|&signal| signal != 0)
    }

    /// Keeps the spans that a command left open out of the next command's recording.
    pub fn forget_open_spans(&self) {
        self.daemon.context.end_posting_targets();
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
            "No process joined. A program needs an OpenTelemetry SDK, Node's performance.measure, or \
             cdp_trace's macros or layer, and a command that sets PYTHONPATH or NODE_OPTIONS must add \
             to what they hold. On Linux any program can be recorded with --sample."
        })
    }
}

/// Notes each process that has ended, and gives the command's status if it is one of them.
fn reap(command: &mut Child, descendants: &Descendants) -> io::Result<Option<ExitStatus>> {
    while let Some(reaped) = child::reap(command)? {
        descendants.note_reaped(reaped);
        if reaped.pid == command.id() {
            return Ok(Some(reaped.status));
        }
    }
    Ok(None)
}

fn wait_for_late_senders(descendants: &Descendants, runtime_setup: &RuntimeSetup) {
    let deadline = Instant::now() + LATE_SENDER_TIMEOUT;
    loop {
        while let Some(orphan) = child::reap_orphan() {
            descendants.note_reaped(orphan);
        }
        runtime_setup.catch_up();
        if !descendants.is_worth_waiting() || Instant::now() >= deadline {
            return;
        }
        thread::sleep(LATE_SENDER_POLL_INTERVAL);
    }
}
