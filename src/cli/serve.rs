//! `cdp-trace serve`.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use futures_util::future::OptionFuture;
use rustix::process::{Pid, Signal};
use tokio::{
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use super::{
    Result, ignores_hangup,
    limits::LimitFlags,
    recordings::EMPTY_HINT,
    report, say,
    units::{parse_hertz, parse_seconds},
};
use crate::{
    collector::Target,
    daemon::{self, Daemon, Settings},
    server::{self, Options, TOKEN_VARIABLE, Token},
    sources::attach::{self, Address},
};

/// How long the command has to end when the daemon does.
const GRACE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct Arguments {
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
    attach: Vec<Address>,
    /// Make a target of this process, which needs no instrumentation to be sampled
    #[arg(long = "pid", value_name = "PID")]
    pids: Vec<u32>,
    /// How many times a second stacks are sampled, unless a client says [default: 997]
    #[arg(long, value_name = "HZ", value_parser = parse_hertz)]
    sample_rate: Option<u32>,
    /// A program to run, already joined. Nothing is recorded until a client asks: see also `record`
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    limits: LimitFlags,
}

pub(super) fn run(arguments: Arguments, socket: Option<PathBuf>) -> Result {
    daemon::runtime()?.block_on(serve(arguments, socket))
}

async fn serve(arguments: Arguments, socket: Option<PathBuf>) -> Result {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut hangup = (!ignores_hangup()).then(|| signal(SignalKind::hangup())).transpose()?;
    let usual = Options::default();
    let options = Options {
        start_timeout: arguments.start_timeout.unwrap_or(usual.start_timeout),
        flush_timeout: arguments.flush_timeout.unwrap_or(usual.flush_timeout),
        lossless: arguments.lossless,
        sample_hz: arguments.sample_rate.unwrap_or(usual.sample_hz),
        limits: arguments.limits.0,
        ..usual
    };
    // Not by clap, whose error would repeat it.
    let token = arguments.token.map(|token| token.parse::<Token>()).transpose()?;
    let (address, has_token) = ((arguments.host, arguments.port).into(), token.is_some());
    let output_folder = arguments.output_dir;
    let daemon = Daemon::bind(Settings { address, token, socket, output_folder, options })?;
    let (mut guests, mut warnings) = (BTreeMap::new(), Vec::new());
    for address in arguments.attach {
        let asked = address.clone();
        let identified = tokio::task::spawn_blocking(move || attach::identify(&asked)).await?;
        let target = identified.unwrap_or_else(|reason| {
            warnings.push(format!("Warning: {reason}. It is tried again for each trace"));
            Target::program(&address.to_string())
        });
        guests.insert(target.clone(), daemon.context.attach(address, &target)?);
    }
    for &pid in &arguments.pids {
        tokio::spawn(daemon.context.watch(pid, None)?.1);
    }

    let host = daemon.context.local_host();
    say(format_args!("DevTools listening on {}", server::browser_url(&daemon.context, &host)));
    say(server::devtools_url(&host, &Target::All));
    say(format_args!("Programs join at {}", daemon.socket_path().display()));
    warnings.extend(
        has_token.then(|| "These URLs lack the token: put /token/TOKEN after the port".into()),
    );
    warnings.iter().for_each(say);

    let mut child = launch(&arguments.command, &daemon)?;
    // The kernel may not have renamed it yet.
    let name =
        arguments.command.first().and_then(|program| Path::new(program).file_name()?.to_str());
    if let Some((_, life)) =
        child.as_ref().and_then(|child| daemon.context.watch(child.id()?, name).ok())
    {
        tokio::spawn(life);
    }
    tokio::select! {
        () = daemon.run() => {}
        () = report_exit(child.as_mut()) => {}
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        Some(_) = OptionFuture::from(hangup.as_mut().map(|it| it.recv())) => {}
    }
    tracing::info!("shutting down");
    if let Some(child) = &mut child
        && let Some(pid) = child.id().and_then(|pid| Pid::from_raw(pid.cast_signed()))
    {
        _ = rustix::process::kill_process(pid, Signal::TERM);
        if timeout(GRACE, child.wait()).await.is_err() {
            say(format_args!("The command (pid {pid}) ignored SIGTERM, and is still running"));
        }
    }
    for report in server::shut_down(&daemon.context).await {
        report::print(&server::report_json(&report), false, EMPTY_HINT).unwrap_or_else(say);
    }
    Ok(())
}

fn launch(command: &[OsString], daemon: &Daemon) -> Result<Option<Child>> {
    let [program, ..] = command else { return Ok(None) };
    let child = Command::from(daemon::joined_command(
        command,
        daemon.socket_path(),
        &daemon.context.with_token(&daemon.context.local_host()),
    ))
    .spawn();
    Ok(Some(child.map_err(|error| format!("cannot run {}: {error}", program.display()))?))
}

/// Never completes.
async fn report_exit(child: Option<&mut Child>) {
    if let Some(child) = child
        && let Ok(status) = child.wait().await
    {
        say(format_args!("The command has ended ({status}). Still serving; press Ctrl-C to stop"));
    }
    std::future::pending().await
}
