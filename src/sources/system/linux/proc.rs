//! What `/proc` says. A process may go at any moment, and then has nothing to say.

use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt, path::PathBuf};

use procfs::process::{Process, StatFlags};

use super::record::Mapping;
use crate::{os, secrets::Mask};

pub(super) struct ThreadStatus {
    pub name: String,
    pub state: char,
    /// The one that it last ran on.
    pub cpu: u32,
}

pub(super) fn threads(pid: u32) -> Vec<u32> {
    let tasks = Process::new(pid.cast_signed()).and_then(|process| process.tasks());
    tasks.into_iter().flatten().flatten().map(|task| task.tid.cast_unsigned()).collect()
}

pub(super) fn open_descriptors() -> usize {
    Process::myself().and_then(|process| process.fd_count()).unwrap_or(0)
}

pub(super) fn status(pid: u32, tid: u32) -> Option<ThreadStatus> {
    let process = Process::new(pid.cast_signed()).ok()?;
    let stat = process.task_from_tid(tid.cast_signed()).ok()?.stat().ok()?;
    Some(ThreadStatus {
        name: stat.comm,
        state: stat.state,
        cpu: stat.processor.unwrap_or(0).cast_unsigned(),
    })
}

/// `procfs` is not used here: it gives no mappings at all if one path is not UTF-8, trims spaces
/// from the end of a path, and panics on a short path that begins with `/SYSV`.
pub(super) fn code_mappings(pid: u32) -> Vec<Mapping> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    maps.split(|&byte| byte == b'\n').filter_map(parse_code_mapping).collect()
}

fn parse_code_mapping(line: &[u8]) -> Option<Mapping> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let mut columns = line.splitn(6, |&byte| byte == b' ');
    let mut next_text = || str::from_utf8(columns.next()?).ok();
    let (start, end) = next_text()?.split_once('-')?;
    let is_executable = next_text()?.contains('x');
    let file_offset = hex(next_text()?)?;
    let _device = next_text()?;
    let inode = next_text()?.parse().ok()?;
    let path = OsStr::from_bytes(columns.next().unwrap_or_default().trim_ascii_start()).into();
    is_executable.then_some(Mapping {
        start: hex(start)?,
        end: hex(end)?,
        file_offset,
        inode,
        path,
    })
}

/// The ids of the CPUs that are online. `procfs` gives only their count, and the ids may have gaps.
pub(super) fn cpus() -> Vec<u32> {
    let stat = fs::read_to_string("/proc/stat").unwrap_or_default();
    stat.lines()
        .filter_map(|line| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok())
        .collect()
}

pub(super) fn paranoia() -> Option<i32> {
    fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?.trim().parse().ok()
}

/// Such a CPU has a tick of the scheduler only once a second while one thread has it to itself.
pub(super) fn has_tickless_cpus() -> bool {
    let list = fs::read_to_string("/sys/devices/system/cpu/nohz_full").unwrap_or_default();
    list.contains(|character: char| character.is_ascii_digit())
}

/// It is false once that thread has begun to exit.
pub(super) fn is_main_thread_alive(pid: u32) -> bool {
    let task = Process::new(pid.cast_signed()).and_then(|process| process.task_main_thread());
    let stat = task.and_then(|task| task.stat());
    stat.is_ok_and(|stat| stat.flags & StatFlags::PF_EXITING.bits() == 0)
}

/// The CPU time of the children that it has reaped, and of those that they had.
pub(super) fn reaped_time_ns(pid: u32) -> Option<u64> {
    let stat = Process::new(pid.cast_signed()).ok()?.task_main_thread().ok()?.stat().ok()?;
    let ticks = u64::try_from(stat.cutime + stat.cstime).ok()?;
    Some(ticks * (1_000_000_000 / procfs::ticks_per_second()))
}

/// A thread that is exiting has none.
pub(super) fn has_memory(pid: u32, tid: u32) -> bool {
    let task = Process::new(pid.cast_signed())
        .and_then(|process| process.task_from_tid(tid.cast_signed()));
    task.and_then(|task| task.stat()).is_ok_and(|stat| stat.vsize > 0)
}

/// It is empty if the process has ended.
pub(super) fn command_line(pid: u32, mask: &Mask) -> Vec<String> {
    // A script may have given it secrets that we do not have ourselves.
    let environment = os::process::environment(pid).unwrap_or_default();
    let entries: Vec<_> = environment.iter().map(|entry| entry.to_string_lossy()).collect();
    let variables = entries.iter().filter_map(|entry| entry.split_once('='));
    mask.with_environment(variables).command(&os::process::arguments(pid))
}

/// In a container it has another `/tmp`, and knows itself by another pid.
pub(super) fn temporary_file(pid: u32, name: impl Fn(u32) -> String) -> PathBuf {
    let own_pid = os::process::numbers_in_namespaces(pid).pop().unwrap_or(pid);
    format!("/proc/{pid}/root/tmp/{}", name(own_pid)).into()
}

/// Our id for the thread that knows itself by `inner_tid` in a container.
#[cfg(feature = "cli")]
pub(super) fn outer_tid(pid: u32, inner_tid: u32) -> Option<u32> {
    let innermost_id = |tid| os::process::numbers_in_namespaces(tid).pop();
    threads(pid).into_iter().find(|&tid| innermost_id(tid) == Some(inner_tid))
}
