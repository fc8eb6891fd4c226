//! Runs commands under a daemon of their own, and records each from its start to its end.

use std::{
    ffi::OsString,
    io,
    path::Path,
    process::{self, Command, ExitStatus},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::Receiver,
    },
    thread,
    time::{Duration, Instant},
};

use super::{
    TICK,
    capture::CaptureArguments,
    interrupts::{self, Interrupt},
    private_daemon::PrivateDaemon,
    request::OutputFile,
    watch::{Display, Watch},
};
use crate::{
    cli::{
        Result, Status,
        live::{
            browser_keeper::Diversion,
            client::Client,
            heap_setup::HeapSetup,
            runtime_setup::{RuntimeSetup, RuntimeSetupFlag},
        },
        say,
    },
    collector::Ending,
    daemon::CommandSetup,
    os::{child, process::is_alive, signals, witness::Witness},
    probe::link::launcher_socket,
    server::api::{
        inventory::{GetProviders, GetTargets},
        recording::{FileReport, Started},
    },
    sources::{browsers::Browsers, descendants::Descendants},
};

/// A script may end just after it has signalled or started a process of its own.
const STRAGGLER_TIMEOUT: Duration = Duration::from_secs(1);
const STRAGGLER_POLL_INTERVAL: Duration = Duration::from_millis(10);

const CANNOT_EXECUTE: Status = 126;
pub(super) const NOT_FOUND: Status = 127;

pub(in crate::cli) struct Launcher {
    pub client: Client,
    daemon: PrivateDaemon,
    command_setup: CommandSetup,
    descendants: Arc<Descendants>,
    relay: SignalRelay,
    uses_system: bool,
    runtime_setup: RuntimeSetup,
    heap_setup: Option<HeapSetup>,
    browsers: Option<(Browsers, Diversion)>,
}

/// Passes our signals on to the command.
struct SignalRelay {
    interrupts: Receiver<Interrupt>,
    witness: Witness,
    /// The latest signal to stop, or 0. The handler itself sets it, so it is there before its interrupt.
    latest_stop: Arc<AtomicUsize>,
}

impl SignalRelay {
    fn start() -> io::Result<Self> {
        let (interrupts, latest_stop) = (interrupts::listen_for_command()?, Arc::default());
        for signal in signals::stops() {
            signal_hook::flag::register_usize(signal, Arc::clone(&latest_stop), signal as usize)?;
        }
        Ok(Self { interrupts, witness: Witness::start(), latest_stop })
    }

    fn pass_on(&mut self, number: i32, command: u32) {
        let has_reached_command = self.witness.has_reached(command, number);
        // If it came again meanwhile, it was sent both to us and to the group.
        let meanwhile = self.interrupts.try_iter().filter_map(|interrupt| match interrupt {
            Interrupt::Signal(other) if other != number => Some(other),
            _ => None,
        });
        let others: Vec<_> = meanwhile.collect();
        if !has_reached_command {
            child::send(command, number);
        }
        for other in others {
            self.pass_on(other, command);
        }
    }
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
        let relay = SignalRelay::start()?;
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
            relay,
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
        output: OutputFile,
    ) -> Result<Outcome> {
        let mut watch = Watch::new(&mut self.client, started, output, Display::Title)?;
        let mut was_interrupted = false;
        self.descendants.begin_run();
        let supervised = supervise(
            &mut command,
            &mut watch,
            &mut self.relay,
            &self.descendants,
            &mut was_interrupted,
        );
        let supervised = supervised.map(|(pid, status)| {
            wait_for_stragglers(&self.descendants, &self.runtime_setup);
            self.descendants.end_run(pid, &program_name(&command), status);
            Ending::of_status(status).shell_status().unwrap_or(1)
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
        Ok(Outcome { status, was_interrupted, report })
    }

    /// The latest signal to stop that this process has been sent. Unless a command was interrupted, none took it.
    pub fn late_signal(&self) -> Option<i32> {
        Some(self.relay.latest_stop.load(SeqCst) as i32).filter(|&signal| signal != 0)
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

/// Runs the command to its end, passing signals on, and returns its pid and its status.
fn supervise(
    command: &mut Command,
    watch: &mut Watch,
    relay: &mut SignalRelay,
    descendants: &Descendants,
    was_interrupted: &mut bool,
) -> io::Result<(u32, ExitStatus)> {
    let mut running = command.spawn()?;
    descendants.note_started(running.id(), &program_name(command));
    let mut is_recording = true;
    loop {
        while let Some(reaped) = child::reap(&mut running)? {
            descendants.note_reaped(reaped);
            if reaped.pid == running.id() {
                return Ok((reaped.pid, reaped.status));
            }
        }
        match relay.interrupts.recv_timeout(TICK) {
            Ok(Interrupt::Signal(number)) => {
                *was_interrupted = true;
                relay.pass_on(number, running.id());
            }
            Ok(Interrupt::ChildEnded) => {}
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

fn program_name(command: &Command) -> String {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy();
    name.strip_suffix(std::env::consts::EXE_SUFFIX).unwrap_or(&name).into()
}

fn wait_for_stragglers(descendants: &Descendants, runtime_setup: &RuntimeSetup) {
    let deadline = Instant::now() + STRAGGLER_TIMEOUT;
    loop {
        while let Some(orphan) = child::reap_orphan() {
            descendants.note_reaped(orphan);
        }
        runtime_setup.catch_up();
        if !descendants.is_worth_waiting() || Instant::now() >= deadline {
            return;
        }
        thread::sleep(STRAGGLER_POLL_INTERVAL);
    }
}
