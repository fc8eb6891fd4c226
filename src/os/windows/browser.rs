use std::{
    ffi::{OsStr, OsString, c_int},
    fs::File,
    io::{self, PipeReader, PipeWriter},
    mem,
    os::windows::io::{AsRawHandle, BorrowedHandle, RawHandle},
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
};

use windows_sys::Win32::{
    Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation},
    System::JobObjects::JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
};

use super::{child, job::Job};
use crate::os::handles::check;

unsafe extern "C" {
    fn _get_osfhandle(descriptor: c_int) -> RawHandle;
}

/// `configure` adds the flags and the like. The browser reads `commands`, and writes `replies`.
pub(crate) fn spawn(
    program: &OsStr,
    commands: PipeReader,
    replies: PipeWriter,
    configure: impl FnOnce(&mut Command),
) -> io::Result<Child> {
    let mut command = Command::new(program);
    configure(command.stdin(Stdio::null()).stdout(Stdio::null()));
    command.arg(pipe_flag(&commands, &replies)?).spawn()
}

/// Lets a child inherit the handles, by whose numbers both processes then know them.
fn pipe_flag(commands: &PipeReader, replies: &PipeWriter) -> io::Result<String> {
    let [commands, replies] = [commands.as_raw_handle(), replies.as_raw_handle()];
    for handle in [commands, replies] {
        // SAFETY: The handle is open, since its owner is borrowed.
        check(unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) })?;
    }
    Ok(format!("--remote-debugging-io-pipes={},{}", commands.addr(), replies.addr()))
}

pub(crate) fn exit_status(browser: &mut Child) -> io::Result<Option<ExitStatus>> {
    browser.try_wait()
}

pub(crate) fn describe(status: ExitStatus) -> String {
    status.to_string()
}

/// Its helper processes end with it.
pub(crate) fn kill(browser: &mut Child) {
    _ = browser.kill();
}

/// Node passes the pipe as the C runtime's descriptors 3 and 4.
pub(crate) struct InheritedPipe {
    commands: File,
    answers: File,
}

impl InheritedPipe {
    pub fn take() -> io::Result<Option<Self>> {
        // SAFETY: It only looks the descriptor up.
        let handles = [3, 4].map(|descriptor| unsafe { _get_osfhandle(descriptor) });
        if handles.iter().any(|handle| handle.addr().cast_signed() <= 0) {
            return Ok(None);
        }
        // SAFETY: The C runtime keeps both open.
        let [commands, answers] = handles
            .map(|handle| unsafe { BorrowedHandle::borrow_raw(handle) }.try_clone_to_owned());
        Ok(Some(Self { commands: commands?.into(), answers: answers?.into() }))
    }

    pub fn replace(
        self,
        commands: PipeReader,
        answers: PipeWriter,
        arguments: &mut Vec<OsString>,
    ) -> io::Result<(File, File, BrowsersEnds)> {
        arguments.insert(0, pipe_flag(&commands, &answers)?.into());
        Ok((self.commands, self.answers, (commands, answers)))
    }
}

pub(crate) type BrowsersEnds = (PipeReader, PipeWriter);

/// Drivers such as Playwright kill the whole tree of processes.
pub(crate) fn keeper(_own_path: &Path, _name: &str) -> io::Result<Option<Command>> {
    Ok(None)
}

/// The browser and its helpers then end when this process does, however that ends.
pub(crate) fn lead_group(_browser: &mut Command) -> io::Result<()> {
    Job::around_this_process(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE).map(mem::forget)
}

pub(crate) fn group_of(pid: u32) -> Option<u32> {
    Some(pid)
}

pub(crate) fn send_to_group(group: u32, signal: i32) {
    child::send(group, signal);
}
