//! Runs the browser, and ends it as its test ends the stand-in.

use std::{
    ffi::OsString,
    io::{self, Read},
    path::Path,
    process::{Command, ExitStatus, Stdio},
    sync::Arc,
    thread,
    time::Duration,
};

use tokio::sync::mpsc;

use super::{pipe::PipeRelay, port::PortRelay, session::KeeperSession, tracer::KeeperTracer};
use crate::{
    os::{
        self, signals,
        socket::{self, Stream},
    },
    probe::link::wire,
    sources::{browsers::reports::KeeperReport, process_family},
};

/// The browser's helpers may keep its pipe and its stderr open after it has ended.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_millis(100);

/// The process that the test has started in place of its browser.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StandIn {
    Parent,
    ThisProcess,
}

enum KeeperInterrupt {
    /// The stand-in was sent this.
    Signal(i32),
    StandInDied,
    RecordingStopped,
}

/// Without a recorder it only passes everything on.
pub(super) fn run(socket: &Path, words: &[OsString], stand_in: StandIn) -> io::Result<ExitStatus> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut arguments = arguments.to_vec();
    // This comes first, since it takes over two descriptors by their numbers.
    let pipe = PipeRelay::if_asked(&mut arguments)?;
    let port = PortRelay::if_asked(&mut arguments);
    // This saves each launch the start of a process.
    add_feature(&mut arguments, "TracingServiceInProcess");
    let recorder = socket::connect(socket).ok();
    let categories = recorder.as_ref().and_then(|socket| wire::receive(socket).ok());
    let ancestors = process_family::ancestors(std::process::id())
        .skip(usize::from(stand_in == StandIn::Parent))
        .collect();

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let status = runtime.block_on(async {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null());
        command.stderr(if port.is_some() { Stdio::piped() } else { Stdio::inherit() });
        os::browser::lead_group(&mut command)?;
        let mut browser = tokio::process::Command::from(command).spawn()?;
        let group = browser.id().ok_or(io::ErrorKind::NotFound)?;
        let mut endings = listen_for_endings(recorder.as_ref(), stand_in)?;
        let (session, commands) = KeeperSession::new();
        let tracer = Arc::new(KeeperTracer::new(session, recorder, categories));
        tracer.report(&KeeperReport::Started { group, ancestors });

        let mut commands = Some(commands);
        let mut outputs = Vec::new();
        if let Some(pipe) = pipe
            && let Some(commands) = commands.take()
        {
            outputs.push(pipe.start(tracer.clone(), commands)?);
        }
        if let Some((port, stderr)) = port.zip(browser.stderr.take()) {
            outputs.push(tokio::spawn(port.run(stderr, tracer.clone(), commands.take())));
        }
        let end_when_asked = async {
            while let Some(ending) = endings.recv().await {
                tracer.finish(!matches!(ending, KeeperInterrupt::RecordingStopped)).await;
                match ending {
                    KeeperInterrupt::Signal(signal) => os::browser::send_to_group(group, signal),
                    KeeperInterrupt::StandInDied => {
                        os::browser::send_to_group(group, signals::KILL)
                    }
                    KeeperInterrupt::RecordingStopped => {}
                }
            }
            std::future::pending().await
        };
        let status = tokio::select! {
            status = browser.wait() => status,
            never = end_when_asked => never,
        };
        tracer.note_exit();
        _ = tokio::time::timeout(LAST_OUTPUT_TIMEOUT, futures_util::future::join_all(outputs))
            .await;
        status
    });
    runtime.shutdown_background();
    status
}

/// Chromium heeds only its last list of features.
fn add_feature(arguments: &mut Vec<OsString>, feature: &str) {
    const FLAG: &str = "--enable-features=";
    match arguments.iter_mut().rfind(|word| word.as_encoded_bytes().starts_with(FLAG.as_bytes())) {
        Some(list) => list.push(format!(",{feature}")),
        None => arguments.insert(0, format!("{FLAG}{feature}").into()),
    }
}

fn listen_for_endings(
    recorder: Option<&Stream>,
    stand_in: StandIn,
) -> io::Result<mpsc::UnboundedReceiver<KeeperInterrupt>> {
    let (sender, endings) = mpsc::unbounded_channel();
    if let Some(recorder) = recorder {
        let (mut recorder, sender) = (recorder.try_clone()?, sender.clone());
        thread::Builder::new().spawn(move || {
            // It asks for the trace, or has gone.
            _ = recorder.read_exact(&mut [0]);
            _ = sender.send(KeeperInterrupt::RecordingStopped);
        })?;
    }
    if stand_in == StandIn::Parent {
        thread::Builder::new().spawn(move || {
            for signal in io::stdin().lock().bytes().map_while(Result::ok) {
                _ = sender.send(KeeperInterrupt::Signal(signal.into()));
            }
            _ = sender.send(KeeperInterrupt::StandInDied);
        })?;
    }
    Ok(endings)
}
