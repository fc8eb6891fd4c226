//! All of it is read from `/proc`.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::ffi::OsStringExt,
    path::PathBuf,
    process::{self, Command},
    time::Duration,
};

use procfs::{
    FromRead,
    process::{Process, StatFlags, Status, all_processes},
};
use rustix::process::Pid;

use super::{Running, Usage};

/// `/proc` shows the PID namespace of whoever mounted it. After `unshare --pid` without a new
/// mount, a number there means another process than it does to us.
pub(crate) fn check_visible() -> io::Result<()> {
    let own_entry = fs::read_link("/proc/self").unwrap_or_default();
    if own_entry.as_os_str() == process::id().to_string().as_str() {
        return Ok(());
    }
    Err(io::Error::other(
        "/proc is not of this PID namespace; mount a new one, as `unshare --mount-proc` does",
    ))
}

fn open(pid: u32) -> Option<Process> {
    Process::new(pid.cast_signed()).ok()
}

pub(crate) fn pids() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// It is 0 for a process that has none.
pub(crate) fn parent(pid: u32) -> Option<u32> {
    Some(open(pid)?.stat().ok()?.ppid.cast_unsigned())
}

/// Each process, and its parent.
pub(crate) fn parents() -> Vec<(u32, u32)> {
    let processes = all_processes().into_iter().flatten().flatten();
    // The main thread's own file is read, because the process's sums the times of every thread.
    let stats = processes.filter_map(|process| process.task_main_thread().ok()?.stat().ok());
    stats.map(|stat| (stat.pid.cast_unsigned(), stat.ppid.cast_unsigned())).collect()
}

/// The orphans among the command's descendants then have us for their [`parent`]. Here a subreaper has that anyway.
pub(crate) fn mark_descendants(_: &mut Command) {}

/// The thread of its parent that started it.
pub(crate) fn launching_thread(pid: u32) -> Option<u32> {
    let mut threads = open(parent(pid)?)?.tasks().ok()?.flatten();
    let thread = threads.find(|it| it.children().is_ok_and(|children| children.contains(&pid)))?;
    Some(thread.tid.cast_unsigned())
}

/// The process that has this thread. A process's number is also that of its main thread.
pub(crate) fn of_thread(tid: u32) -> Option<u32> {
    Some(status(tid)?.tgid.cast_unsigned())
}

pub(crate) fn running(pid: u32) -> Option<Running> {
    let stat = open(pid)?.stat().ok()?;
    // A process whose main thread has ended may have others.
    (stat.state != 'Z' || stat.num_threads > 1).then(|| Running {
        cpu_time: duration_of(stat.utime + stat.stime),
        is_fork: stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0,
        is_dying: stat.vsize == 0,
        short_name: stat.comm,
    })
}

/// Every thread is looked at, because a process may outlive its main thread.
pub(crate) fn is_alive(pid: u32) -> bool {
    if check_visible().is_err() {
        let pid = Pid::from_raw(pid.cast_signed());
        return pid.is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok());
    }
    let Some(Ok(threads)) = open(pid).map(|process| process.tasks()) else { return false };
    // A thread gives up its address space as it begins to exit, before it becomes a zombie.
    threads.flatten().any(|thread| thread.stat().is_ok_and(|stat| stat.vsize > 0))
}

pub(crate) fn usage(pid: u32) -> Option<Usage> {
    let (stat, status) = (open(pid)?.stat().ok()?, status(pid)?);
    Some(Usage {
        user_time: duration_of(stat.utime.saturating_add_signed(stat.cutime)),
        kernel_time: duration_of(stat.stime.saturating_add_signed(stat.cstime)),
        resident_bytes: status.vmrss.unwrap_or(0) * 1024,
        peak_resident_bytes: status.vmhwm.unwrap_or(0) * 1024,
    })
}

fn duration_of(ticks: u64) -> Duration {
    Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64)
}

/// A name that the kernel has cut is completed from the executable's. So is that which Node gives its main thread.
pub(crate) fn name(pid: u32) -> Option<String> {
    const KERNEL_NAME_BYTES: usize = 15;
    let process = open(pid)?;
    let name = process.stat().ok()?.comm;
    let Ok(executable) = process.exe() else { return Some(name) };
    let file_name = executable.file_name().unwrap_or_default().as_encoded_bytes();
    let is_cut = file_name
        .get(..KERNEL_NAME_BYTES)
        .is_some_and(|start| String::from_utf8_lossy(start) == name);
    let is_of_thread = name.ends_with("MainThread");
    Some(if is_cut || is_of_thread { String::from_utf8_lossy(file_name).into() } else { name })
}

pub(crate) fn executable(pid: u32) -> Option<PathBuf> {
    open(pid)?.exe().ok()
}

/// It is empty if the process has ended. `procfs` would give nothing if a word is not UTF-8.
pub(crate) fn arguments(pid: u32) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    text.trim_end_matches('\0').split_terminator('\0').map(String::from).collect()
}

/// What it was started with. Each entry is `NAME=VALUE`.
pub(crate) fn environment(pid: u32) -> Option<Vec<OsString>> {
    let bytes = fs::read(format!("/proc/{pid}/environ")).ok()?;
    // It is also empty once the process has ended.
    if bytes.is_empty() && open(pid)?.stat().ok()?.env_start <= Some(0) {
        return None;
    }
    Some(bytes.split(|&byte| byte == 0).map(|entry| OsString::from_vec(entry.into())).collect())
}

/// Those of all processes.
pub(crate) fn environments() -> impl Iterator<Item = Vec<OsString>> {
    pids().into_iter().filter_map(environment)
}

pub(crate) fn thread_names(pid: u32) -> Vec<String> {
    let threads =
        open(pid).and_then(|process| process.tasks().ok()).into_iter().flatten().flatten();
    threads.filter_map(|thread| Some(thread.stat().ok()?.comm)).collect()
}

pub(crate) fn mapped_files(pid: u32) -> Vec<String> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps)
        .lines()
        .filter_map(|line| Some(line[line.find('/')?..].into()))
        .collect()
}

/// `/proc/PID/status` of a process or a thread, which only Linux has.
///
/// Take the name from `stat` instead: `procfs` ends this one at its first colon.
pub(crate) fn status(pid: u32) -> Option<Status> {
    let bytes = fs::read(format!("/proc/{pid}/status")).ok()?;
    // `procfs` refuses the whole file unless it is UTF-8, and the kernel cuts a name at 15 bytes,
    // even inside a character.
    Status::from_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
}

/// A process's or a thread's numbers, from ours to that of its own PID namespace.
#[cfg(any(feature = "cli", sampler))]
pub(crate) fn numbers_in_namespaces(id: u32) -> Vec<u32> {
    let numbers = status(id).and_then(|status| status.nspid).unwrap_or_default();
    numbers.into_iter().map(i32::cast_unsigned).collect()
}
