//! `cdp-trace serve`.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    net::IpAddr,
    ops::ControlFlow,
    path::{Path, PathBuf},
    pin::pin,
    process::{Child, Command, ExitStatus},
    sync::atomic::Ordering::Relaxed,
    thread::{self, JoinHandle},
    time::Duration,
};

use futures_util::future::OptionFuture;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{
    heap_setup::HeapSetup,
    limits::LimitFlags,
    recordings::EMPTY_HINT,
    report,
    runtime_setup::{RuntimeSetup, RuntimeSetupFlag},
    supervisor::{Supervisor, Terminator, program_name},
};
use crate::{
    cli::{
        Result, Status, escape,
        masking::SecretsFlag,
        open::{self, StopFlag},
        say, status_of_signal,
        stop_signals::StopSignals,
        units::{parse_hertz, parse_seconds},
    },
    collector::Target,
    daemon::{CommandSetup, Daemon, Settings},
    panel::SourceDirs,
    probe::link::launcher_socket,
    server::{self, Access, Options, TOKEN_VARIABLE, Token, private_panel},
    sources::attach::{self, DebuggingAddress},
};

/// How long the command has to end when the daemon does.
const GRACE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(in crate::cli) struct ServeArguments {
    /// The port for DevTools and other clients; 0 picks a free one
    #[arg(long, default_value_t = 9222)]
    port: u16,
    /// The address to listen on. Any but a loopback one needs a token
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    host: IpAddr,
    /// A secret that TCP clients must show. Prefer the variable, which other users cannot read
    #[arg(long, env = TOKEN_VARIABLE, hide_env_values = true)]
    token: Option<String>,
    /// Where recordings go. Clients that come over TCP cannot write anywhere else
    #[arg(long, value_name = "DIR", default_value = "traces")]
    output_dir: PathBuf,
    /// Make a thread whose ring is full wait for room, instead of dropping events
    #[arg(long)]
    lossless: bool,
    /// How long the start of a trace waits for each program to begin recording [default: 5]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    start_timeout: Option<Duration>,
    /// How long the end of a trace waits for programs that send events in batches [default: 2]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    flush_timeout: Option<Duration>,
    /// Make a target of the Chromium or `node --inspect` that has this debugging port
    #[arg(long, value_name = "URL")]
    attach: Vec<DebuggingAddress>,
    /// Make a target of this process, which needs no instrumentation to be sampled
    #[arg(long = "pid", value_name = "PID")]
    pids: Vec<u32>,
    /// How many times a second stacks are sampled, unless a client says [default: 997]
    #[arg(long, value_name = "HZ", value_parser = parse_hertz)]
    sample_rate: Option<u32>,
    /// Keep the frames of interpreters, executors and the standard library in sampled stacks
    #[arg(long)]
    all_frames: bool,
    /// Sample the command's allocations, for the Memory panel and for `record --memory`
    #[arg(long, requires = "command")]
    memory: bool,
    #[command(flatten)]
    runtime_setup: RuntimeSetupFlag,
    #[command(flatten)]
    secrets: SecretsFlag,
    /// Open the Performance panel, and stop serving when it is closed
    #[arg(long)]
    open: bool,
    /// Let any client read the source files in this folder that its traces name
    #[arg(long = "source-dir", value_name = "DIR")]
    source_dirs: Vec<PathBuf>,
    /// A program to run, already joined. Nothing is recorded until a client asks: see also `record`
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    limits: LimitFlags,
}

pub(super) fn run(arguments: ServeArguments, socket: Option<PathBuf>) -> Result<Status> {
    let runtime = server::runtime()?;
    let status = runtime.block_on(serve(arguments, socket));
    // Work for clients that have been hung up on is not waited for.
    runtime.shutdown_background();
    status
}

/// The signals that end the daemon.
fn listen_for_stops() -> io::Result<mpsc::UnboundedReceiver<i32>> {
    let (sender, stops) = mpsc::unbounded_channel();
    StopSignals::hold()?.forward(move |signal| {
        _ = sender.send(signal);
        ControlFlow::Continue(())
    })?;
    Ok(stops)
}

/// The browser of `--open`. Dropping it closes that.
struct PanelWindow {
    stop: StopFlag,
    was_closed: oneshot::Receiver<()>,
    thread: Option<JoinHandle<()>>,
}

impl PanelWindow {
    fn open(daemon: &Daemon) -> io::Result<Self> {
        let (url, offer) = private_panel(&daemon.context, &Target::All, open::source_dirs(&[])?);
        let stop = StopFlag::default();
        let (tell_closed, was_closed) = oneshot::channel();
        let thread_stop = stop.clone();
        let thread = thread::Builder::new().spawn(move || {
            let _offer = offer;
            match open::show_live(&url, &thread_stop) {
                Ok(()) => _ = tell_closed.send(()),
                Err(error) => {
                    say(format_args!("Warning: {error}. Still serving; press Ctrl-C to stop"))
                }
            }
        })?;
        Ok(Self { stop, was_closed, thread: Some(thread) })
    }

    /// Never completes if it could not be opened.
    async fn closed(&mut self) {
        if (&mut self.was_closed).await.is_err() {
            std::future::pending().await
        }
    }
}

impl Drop for PanelWindow {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn serve(arguments: ServeArguments, socket: Option<PathBuf>) -> Result<Status> {
    let mut stops = listen_for_stops()?;
    let usual = Options::default();
    let options = Options {
        start_timeout: arguments.start_timeout.unwrap_or(usual.start_timeout),
        flush_timeout: arguments.flush_timeout.unwrap_or(usual.flush_timeout),
        lossless: arguments.lossless,
        sample_hz: arguments.sample_rate.unwrap_or(usual.sample_hz),
        all_frames: arguments.all_frames,
        keeps_secrets: arguments.secrets.keep_secrets,
        has_command: !arguments.command.is_empty(),
        limits: arguments.limits.0,
    };
    // Not by clap, whose error would repeat it.
    let token = arguments.token.map(|token| token.parse::<Token>()).transpose()?;
    let (address, has_token) = ((arguments.host, arguments.port).into(), token.is_some());
    let output_folder = arguments.output_dir;
    let log_failure: Option<fn(&str)> = Some(|text| tracing::error!("{}", escape::text(text)));
    let daemon = Daemon::bind(Settings {
        address,
        tcp_access: Access::Client,
        token,
        socket,
        output_folder,
        options,
        log_failure,
    })?;
    daemon.context.source_offers.offer_to_everyone(&SourceDirs::new(&arguments.source_dirs)?);
    let mut attached = BTreeMap::new();
    let mut warnings = Vec::new();
    for address in arguments.attach {
        let asked = address.clone();
        let identified = tokio::task::spawn_blocking(move || attach::identify(&asked)).await?;
        let target = identified.unwrap_or_else(|reason| {
            warnings.push(format!("Warning: {reason}. It is tried again for each trace"));
            Target::program(&address.to_string())
        });
        attached.insert(target.clone(), daemon.context.attach(address, &target)?);
    }
    for &pid in &arguments.pids {
        tokio::spawn(daemon.context.watch(pid, None, None)?.1);
    }

    let host = daemon.context.local_host();
    say(format_args!("DevTools listening on {}", server::browser_url(&daemon.context, &host)));
    say(server::devtools_url(&host, &Target::All));
    say(format_args!("Programs join at {}", daemon.socket_path().display()));
    warnings.extend(
        has_token.then(|| "These URLs lack the token: put /token/TOKEN after the port".into()),
    );
    for line in &warnings {
        say(line);
    }

    let runtime_setup = match arguments.command[..] {
        [] => RuntimeSetup::default(),
        _ => arguments.runtime_setup.start(&daemon.context, true),
    };
    let heap_setup = arguments.memory.then(|| HeapSetup::start(&daemon.context)).transpose();
    let heap_setup = heap_setup.map_err(|error| format!("cannot sample allocations: {error}"))?;
    let command = joined_command(&arguments.command, &daemon, &runtime_setup, heap_setup.as_ref())?;
    let mut command = command.map(|command| ServedCommand::start(command, &daemon)).transpose()?;
    let mut panel = arguments.open.then(|| PanelWindow::open(&daemon)).transpose()?;
    let mut serving = pin!(daemon.run());
    let signal = tokio::select! {
        () = &mut serving => None,
        Some(()) = OptionFuture::from(panel.as_mut().map(PanelWindow::closed)) => None,
        () = report_exit(&mut command) => None,
        signal = stops.recv() => signal,
    };
    tracing::info!("shutting down");
    drop(panel);
    let ending = async {
        if let Some(command) = command {
            command.stop(signal).await;
        }
        shut_down(&daemon).await
    };
    tokio::select! {
        // The command may send its last events as it stops.
        () = serving => Ok(0),
        status = ending => Ok(status),
        Some(signal) = stops.recv() => {
            say("Stopped at once. A recording that was not finished is in its .partial file");
            Ok(status_of_signal(signal))
        }
    }
}

/// The status is a failure if any file could not be finished, now or earlier.
async fn shut_down(daemon: &Daemon) -> Status {
    let recorder = &daemon.context.recorder;
    if !recorder.status().is_empty() {
        say("Finishing the recordings; a second signal stops at once");
    }
    for report in server::shut_down(&daemon.context).await {
        // A failure has been logged already.
        _ = report::print(&server::file_report(&report), false, EMPTY_HINT);
    }
    if let Some(forwarder) = daemon.context.forwarder.get()
        && let Some(warning) = forwarder.finish().await
    {
        say(format_args!("Warning: {warning}"));
    }
    match recorder.failure_count() {
        0 => 0,
        count => {
            say(format_args!("cdp-trace: files that could not be finished: {count}"));
            1
        }
    }
}

fn joined_command(
    command: &[OsString],
    daemon: &Daemon,
    runtime_setup: &RuntimeSetup,
    heap_setup: Option<&HeapSetup>,
) -> Result<Option<Command>> {
    if command.is_empty() {
        return Ok(None);
    }
    // A `record` above this process cannot have the command's spans too.
    launcher_socket::report_absence();
    let setup =
        CommandSetup::new(&daemon.context, daemon.socket_path(), daemon.open_command_port()?);
    let mut command = setup.command(command);
    runtime_setup.apply_to(&mut command);
    if let Some(heap_setup) = heap_setup {
        heap_setup.apply_to(&mut command);
    }
    Ok(Some(command))
}

/// The command after `--`, while it runs.
struct ServedCommand {
    pid: u32,
    terminator: Terminator,
    exit: oneshot::Receiver<ExitStatus>,
}

impl ServedCommand {
    fn start(mut command: Command, daemon: &Daemon) -> Result<Self> {
        // A signal stops the daemon, which then stops the command, so none is passed on.
        let (mut supervisor, terminator) = Supervisor::start(&[])?;
        let child = command.spawn();
        let program = Path::new(command.get_program());
        let mut child =
            child.map_err(|error| format!("cannot run {}: {error}", program.display()))?;
        let pid = child.id();
        if let Ok((_, life)) = daemon.context.watch(pid, None, Some(&program_name(&command))) {
            tokio::spawn(life);
        }
        let (tell_exit, exit) = oneshot::channel();
        thread::Builder::new().spawn(move || {
            if let Ok(exit) = supervisor.wait(&mut child, Child::try_wait, || {}) {
                _ = tell_exit.send(exit.status);
            }
        })?;
        Ok(Self { pid, terminator, exit })
    }

    async fn stop(self, our_signal: Option<i32>) {
        let Self { pid, terminator, exit } = self;
        terminator.terminate(our_signal);
        if timeout(GRACE, exit).await.is_err() {
            say(format_args!("The command (pid {pid}) was told to stop, and is still running"));
        }
    }
}

/// Takes the command away once it has ended. Never completes.
async fn report_exit(command: &mut Option<ServedCommand>) {
    if let Some(running) = command {
        if let Ok(status) = (&mut running.exit).await {
            say(format_args!(
                "The command has ended ({status}). Still serving; press Ctrl-C to stop"
            ));
        }
        *command = None;
    }
    std::future::pending().await
}
