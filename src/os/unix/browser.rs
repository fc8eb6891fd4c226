use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, PipeReader, PipeWriter},
    os::{
        fd::{FromRawFd, OwnedFd, RawFd},
        unix::process::{CommandExt, ExitStatusExt},
    },
    path::Path,
    process::{Child, Command, ExitStatus},
};

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, geteuid, getpgid, kill_process_group, waitid,
};

const COMMANDS: RawFd = 3;
const ANSWERS: RawFd = 4;

/// The browser wants its pipe as descriptors 3 and 4, which `Command` has no safe way to set.
const WITH_PIPE: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;

/// `configure` adds the flags and the like. The browser reads `commands`, and writes `replies`.
pub(crate) fn spawn(
    program: &OsStr,
    commands: PipeReader,
    replies: PipeWriter,
    configure: impl FnOnce(&mut Command),
) -> io::Result<Child> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", WITH_PIPE]).arg(program).stdin(commands).stdout(replies);
    configure(&mut command);
    // Its sandbox refuses to start for root.
    if geteuid().is_root() {
        command.arg("--no-sandbox");
    }
    // In a group of its own it does not get the terminal's Ctrl-C, and can be closed in order.
    command.process_group(0).spawn()
}

/// The process is not reaped, so that no other can take its group's number.
pub(crate) fn exit_status(browser: &mut Child) -> io::Result<Option<ExitStatus>> {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let status = waitid(WaitId::Pid(Pid::from_child(browser)), options)?;
    Ok(status.map(|status| {
        let exited = status.exit_status().unwrap_or(0) << 8;
        ExitStatus::from_raw(status.terminating_signal().unwrap_or(exited))
    }))
}

pub(crate) fn describe(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("signal {signal}"),
        None => format!("status {}", status.code().unwrap_or_default()),
    }
}

/// Ends its helper processes too.
pub(crate) fn kill(browser: &mut Child) {
    _ = kill_process_group(Pid::from_child(browser), Signal::KILL);
}

/// A driver's ends of the pipe, as the browser that it has started would have them.
pub(crate) struct InheritedPipe {
    commands: File,
    answers: File,
    /// They have the numbers that a browser wants.
    places: [OwnedFd; 2],
}

impl InheritedPipe {
    /// Call it before this process opens anything.
    pub fn take() -> io::Result<Option<Self>> {
        // SAFETY: The call only asks whether the descriptor is open.
        let is_open = |descriptor| unsafe { libc::fcntl(descriptor, libc::F_GETFD) } >= 0;
        if !(is_open(COMMANDS) && is_open(ANSWERS)) {
            return Ok(None);
        }
        // SAFETY: Both are open, were inherited, and have no other owner.
        let places = [COMMANDS, ANSWERS].map(|it| unsafe { OwnedFd::from_raw_fd(it) });
        Ok(Some(Self {
            commands: places[0].try_clone()?.into(),
            answers: places[1].try_clone()?.into(),
            places,
        }))
    }

    /// Has the next browser that is started with these arguments get another pipe. Gives the driver's commands
    /// and the way for its answers, and then what must be kept until the browser has started.
    pub fn replace(
        self,
        commands: PipeReader,
        answers: PipeWriter,
        _arguments: &mut Vec<OsString>,
    ) -> io::Result<(File, File, BrowsersEnds)> {
        let mut places = self.places;
        rustix::io::dup2(commands, &mut places[0])?;
        rustix::io::dup2(answers, &mut places[1])?;
        Ok((self.commands, self.answers, places))
    }
}

pub(crate) type BrowsersEnds = [OwnedFd; 2];

/// This program under another name, out of reach of the signals to our group. It gives nothing where a driver
/// would kill that process too.
pub(crate) fn keeper(own_path: &Path, name: &str) -> io::Result<Option<Command>> {
    let mut keeper = Command::new(fs::canonicalize(own_path)?);
    keeper.arg0(own_path.with_file_name(name)).process_group(0);
    Ok(Some(keeper))
}

/// The browser and its helpers then are a group, whose number is the browser's pid.
pub(crate) fn lead_group(browser: &mut Command) -> io::Result<()> {
    browser.process_group(0);
    Ok(())
}

pub(crate) fn group_of(pid: u32) -> Option<u32> {
    Some(getpgid(Some(Pid::from_raw(pid.cast_signed())?)).ok()?.as_raw_pid().cast_unsigned())
}

pub(crate) fn send_to_group(group: u32, signal: i32) {
    if let (Some(group), Some(signal)) =
        (Pid::from_raw(group.cast_signed()), Signal::from_named_raw(signal))
    {
        _ = kill_process_group(group, signal);
    }
}
