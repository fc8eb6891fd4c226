//! Relays `--remote-debugging-pipe`, on which each message ends with a NUL. Our own session shares it.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write},
    sync::Arc,
    thread,
};

use tokio::{
    runtime::Handle,
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    task::{self, JoinHandle},
};

use super::tracer::KeeperTracer;
use crate::os::browser::{BrowsersEnds, InheritedPipe};

pub(super) struct PipeRelay {
    from_test: File,
    to_test: File,
    to_browser: PipeWriter,
    from_browser: PipeReader,
    /// They are kept until the browser has inherited them.
    browsers_ends: BrowsersEnds,
}

impl PipeRelay {
    /// Call it before this process opens anything.
    pub fn if_asked(arguments: &mut Vec<OsString>) -> io::Result<Option<Self>> {
        if !arguments.iter().any(|word| word == "--remote-debugging-pipe") {
            return Ok(None);
        }
        let Some(inherited) = InheritedPipe::take()? else { return Ok(None) };
        let ((commands, to_browser), (from_browser, answers)) = (io::pipe()?, io::pipe()?);
        let (from_test, to_test, browsers_ends) =
            inherited.replace(commands, answers, arguments)?;
        Ok(Some(Self { from_test, to_test, to_browser, from_browser, browsers_ends }))
    }

    /// `own_commands` are our session's. The task ends once the test has all that the browser said.
    pub fn start(
        self,
        tracer: Arc<KeeperTracer>,
        mut own_commands: UnboundedReceiver<String>,
    ) -> io::Result<JoinHandle<()>> {
        let Self { from_test, mut to_test, mut to_browser, from_browser, browsers_ends } = self;
        drop(browsers_ends);
        let (commands, mut tests_commands) = mpsc::unbounded_channel();
        let (answers, mut tests_answers) = mpsc::unbounded_channel::<Vec<u8>>();
        let runtime = Handle::current();

        let (handle, shared) = (runtime.clone(), tracer.clone());
        thread::Builder::new()
            .spawn(move || pass_commands(from_test, &commands, &shared, &handle))?;
        let handle = runtime.clone();
        thread::Builder::new().spawn(move || {
            // Once the test has closed its end, so is the browser's, and it then exits.
            while let Some(command) = handle.block_on(async {
                tokio::select! {
                    Some(own) = own_commands.recv() => Some(own.into_bytes()),
                    command = tests_commands.recv() => command,
                }
            }) {
                _ = write_message(&mut to_browser, command);
            }
        })?;
        // This thread never waits for the tracer, which may itself be waiting for a reply.
        let session = tracer.session.clone();
        thread::Builder::new().spawn(move || {
            for message in messages(from_browser) {
                if !session.receive(&String::from_utf8_lossy(&message)) {
                    _ = answers.send(message);
                }
            }
        })?;
        Ok(task::spawn_blocking(move || {
            while let Some(message) = tests_answers.blocking_recv() {
                if runtime.block_on(tracer.before_answer(&String::from_utf8_lossy(&message))) {
                    _ = write_message(&mut to_test, message);
                }
            }
        }))
    }
}

fn pass_commands(
    from_test: File,
    commands: &UnboundedSender<Vec<u8>>,
    tracer: &Arc<KeeperTracer>,
    runtime: &Handle,
) {
    runtime.block_on(tracer.begin());
    for command in messages(from_test) {
        let changed = runtime.block_on(tracer.before_command(&String::from_utf8_lossy(&command)));
        _ = commands.send(changed.map_or(command, String::into_bytes));
    }
    runtime.block_on(tracer.finish(true));
}

fn messages(pipe: impl Read) -> impl Iterator<Item = Vec<u8>> {
    BufReader::with_capacity(1 << 16, pipe).split(0).map_while(Result::ok)
}

fn write_message(pipe: &mut impl Write, mut message: Vec<u8>) -> io::Result<()> {
    message.push(0);
    pipe.write_all(&message)
}
