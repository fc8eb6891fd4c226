use std::{
    env,
    ffi::{OsStr, OsString},
    fs, io, mem,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::Path,
    process::{Child, Command, ExitStatus},
    sync::LazyLock,
};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};

use super::signals;

const ANY_CHILD: i32 = -1;
/// The unit of `ru_maxrss`.
const PEAK_UNIT_BYTES: u64 = if cfg!(target_vendor = "apple") { 1 } else { 1024 };
/// macOS refuses a higher limit on descriptors, even where it says that there is none.
const MAX_DESCRIPTORS: Option<u64> =
    if cfg!(target_vendor = "apple") { Some(10_240) } else { None };

static GIVEN_LIMIT: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

#[derive(Clone, Copy)]
pub(crate) struct Reaped {
    pub pid: u32,
    pub status: ExitStatus,
    /// The most resident memory that it had, or any descendant that was waited for.
    pub peak_bytes: u64,
}

/// Each producer takes two descriptors, and the usual soft limit is 1024 or less.
pub(crate) fn raise_descriptor_limit() {
    let most = [GIVEN_LIMIT.maximum, MAX_DESCRIPTORS].into_iter().flatten().min();
    if GIVEN_LIMIT.current.is_some_and(|current| most.is_none_or(|most| current < most)) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: most, ..*GIVEN_LIMIT });
    }
}

/// It has the limit on descriptors and the ignored signals that it would have had without us.
pub(crate) fn command(program: &OsStr, arguments: &[OsString]) -> Command {
    let (mut command, limit, ignored) =
        (Command::new(program), *GIVEN_LIMIT, signals::ignored_at_start());
    command.args(arguments);
    // SAFETY: The closure makes only system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(move || {
            for &signal in ignored {
                libc::signal(signal, libc::SIG_IGN);
            }
            Ok(setrlimit(Resource::Nofile, limit)?)
        })
    };
    command
}

/// The words that have the system's shell run a script.
pub(crate) fn shell_words(script: &OsStr) -> [OsString; 3] {
    ["sh".into(), "-c".into(), script.into()]
}

/// The text as one word for that shell.
pub(crate) fn quote(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| text.into(), Into::into)
}

/// A file that exists but cannot be executed counts as found, so that its status is 126 and not 127.
/// The `which` crate gives the same error for both.
pub(crate) fn is_found(program: &OsStr) -> bool {
    let in_path = |path| env::split_paths(&path).any(|folder| folder.join(program).exists());
    if Path::new(program).components().count() > 1 {
        Path::new(program).exists()
    } else {
        env::var_os("PATH").is_none_or(in_path)
    }
}

/// Call it before starting a command whose descendants are to be followed. On Linux we then adopt the orphans among
/// them, and must [`reap`] those.
pub(crate) fn follow_descendants() -> io::Result<()> {
    #[cfg(linux_back_end)]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(())
}

/// A number that changes whenever a descendant starts. It is much cheaper than a list of the processes.
pub(crate) fn start_count() -> Option<u64> {
    fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?.trim().parse().ok()
}

/// Takes the status of the command or of an adopted orphan, if one has ended. It does not wait.
pub(crate) fn reap(command: &mut Child) -> io::Result<Option<Reaped>> {
    reap_pid(if cfg!(linux_back_end) { ANY_CHILD } else { command.id().cast_signed() })
}

/// For when the command has been reaped.
pub(crate) fn reap_orphan() -> Option<Reaped> {
    if cfg!(linux_back_end) { reap_pid(ANY_CHILD).ok()? } else { None }
}

fn reap_pid(wanted: i32) -> io::Result<Option<Reaped>> {
    // SAFETY: The structure has only integers.
    let (mut status, mut usage) = (0, unsafe { mem::zeroed::<libc::rusage>() });
    // SAFETY: Both pointers are to values that outlive the call.
    match unsafe { libc::wait4(wanted, &mut status, libc::WNOHANG, &mut usage) } {
        ..0 => Err(io::Error::last_os_error()),
        0 => Ok(None),
        pid => Ok(Some(Reaped {
            pid: pid.cast_unsigned(),
            status: ExitStatus::from_raw(status),
            peak_bytes: usage.ru_maxrss as u64 * PEAK_UNIT_BYTES,
        })),
    }
}

pub(crate) fn send(pid: u32, signal: i32) {
    if let (Some(pid), Some(signal)) =
        (Pid::from_raw(pid.cast_signed()), Signal::from_named_raw(signal))
    {
        _ = kill_process(pid, signal);
    }
}

/// The program takes this process's place, where the system can do that.
pub(crate) fn run_in_our_place(command: &mut Command) -> io::Result<ExitStatus> {
    Err(command.exec())
}

/// Ends this process as that one ended.
pub(crate) fn exit_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // That one has dumped its own core, if it was to.
        #[cfg(linux_back_end)]
        let _ =
            rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
        _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    std::process::exit(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
}
