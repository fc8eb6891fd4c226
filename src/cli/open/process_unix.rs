//! Starts a browser with a debugging pipe, and ends it, on Linux and macOS.

use std::{
    ffi::OsStr,
    io::{self, PipeReader, PipeWriter},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command, ExitStatus},
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, geteuid, kill_process_group, waitid};

/// The browser wants its pipe as descriptors 3 and 4, which `Command` has no safe way to set.
const WITH_PIPE: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;

/// `configure` adds the flags and the like. The browser reads `commands`, and writes `replies`.
pub(super) fn spawn(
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
pub(super) fn exit_status(browser: &mut Child) -> io::Result<Option<ExitStatus>> {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let status = waitid(WaitId::Pid(Pid::from_child(browser)), options)?;
    Ok(status.map(|status| {
        let exited = status.exit_status().unwrap_or(0) << 8;
        ExitStatus::from_raw(status.terminating_signal().unwrap_or(exited))
    }))
}

pub(super) fn describe(status: ExitStatus) -> String {
    match status.signal() {
        Some(signal) => format!("signal {signal}"),
        None => format!("status {}", status.code().unwrap_or_default()),
    }
}

/// Ends its helper processes too.
pub(super) fn kill(browser: &mut Child) {
    _ = kill_process_group(Pid::from_child(browser), Signal::KILL);
}
