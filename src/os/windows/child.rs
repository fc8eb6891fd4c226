use std::{
    ffi::{OsStr, OsString},
    io,
    os::windows::{io::AsRawHandle, process::CommandExt},
    process::{self, Child, Command, ExitStatus},
    sync::OnceLock,
};

use windows_sys::Win32::System::Threading::{PROCESS_TERMINATE, TerminateProcess};

use super::{job::Job, resident::Gauge, signals};
use crate::os::handles::open_process;

static DESCENDANTS: OnceLock<Job> = OnceLock::new();

#[derive(Clone, Copy)]
pub(crate) struct Reaped {
    pub pid: u32,
    pub status: ExitStatus,
    /// It is the process's own.
    pub peak_bytes: u64,
}

pub(crate) fn raise_descriptor_limit() {}

pub(crate) fn command(program: &OsStr, arguments: &[OsString]) -> Command {
    // `Command` looks only for an `.exe`, and npm's commands are scripts.
    let mut command = Command::new(which::which(program).unwrap_or_else(|_| program.into()));
    match arguments {
        // The shell has rules of its own for quotes. With `/s` it drops the outer pair, and leaves the rest alone.
        [flag, script] if program == "cmd" && flag == "/c" => command
            .args(["/d", "/s", "/c"])
            .raw_arg([OsStr::new("\""), script, OsStr::new("\"")].join(OsStr::new(""))),
        _ => command.args(arguments),
    };
    command
}

pub(crate) fn shell_words(script: &OsStr) -> [OsString; 3] {
    ["cmd".into(), "/c".into(), script.into()]
}

/// Its shells have no backslash escapes, and its paths have no quotes.
pub(crate) fn quote(text: &str) -> String {
    format!(r#""{text}""#)
}

pub(crate) fn is_found(program: &OsStr) -> bool {
    which::which(program).is_ok()
}

pub(crate) fn follow_descendants() -> io::Result<()> {
    // Without a job, each search for new processes lists them all.
    if let Ok(job) = Job::around_this_process(0) {
        _ = DESCENDANTS.set(job);
    }
    Ok(())
}

pub(crate) fn start_count() -> Option<u64> {
    DESCENDANTS.get()?.process_count().ok().map(u64::from)
}

pub(crate) fn reap(command: &mut Child) -> io::Result<Option<Reaped>> {
    let pid = command.id();
    let peak_bytes = || Gauge::open(pid).and_then(|gauge| gauge.peak_after_exit()).unwrap_or(0);
    Ok(command.try_wait()?.map(|status| Reaped { pid, status, peak_bytes: peak_bytes() }))
}

pub(crate) fn reap_orphan() -> Option<Reaped> {
    None
}

/// A process cannot be asked to stop, so it is ended at once. Its status is the one that a shell would give.
pub(crate) fn send(pid: u32, signal: i32) {
    if let (signals::TERMINATE | signals::KILL, Ok(process)) =
        (signal, open_process(pid, PROCESS_TERMINATE))
    {
        // SAFETY: The handle is open.
        unsafe { TerminateProcess(process.as_raw_handle(), 128 + signal.cast_unsigned()) };
    }
}

pub(crate) fn run_in_our_place(command: &mut Command) -> io::Result<ExitStatus> {
    // Ctrl-C is for the program to act on.
    let _unheeded = signals::Signals::listen(&signals::stops())?;
    command.status()
}

pub(crate) fn exit_like(status: ExitStatus) -> ! {
    process::exit(status.code().unwrap_or(1))
}
