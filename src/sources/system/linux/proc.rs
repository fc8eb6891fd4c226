//! What `/proc` says. A process may go at any moment, and then has nothing to say.

use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt};

use super::record::Mapping;

pub(super) struct Status {
    pub name: String,
    pub state: char,
    pub parent: u32,
}

fn read(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into()
}

fn numbers_in(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(super) fn threads(pid: u32) -> Vec<u32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

pub(super) fn open_descriptors() -> usize {
    numbers_in("/proc/self/fd").len()
}

pub(super) fn status(pid: u32, tid: u32) -> Option<Status> {
    let stat = read(&format!("/proc/{pid}/task/{tid}/stat"));
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let parent = rest.split(' ').nth(1)?.parse().ok()?;
    Some(Status { name: name.into(), state: rest.chars().next()?, parent })
}

/// Each process, and its parent.
pub(super) fn parents() -> Vec<(u32, u32)> {
    numbers_in("/proc")
        .into_iter()
        .filter_map(|pid| Some((pid, status(pid, pid)?.parent)))
        .collect()
}

pub(super) fn code_mappings(pid: u32) -> Vec<Mapping> {
    let parse = |line: &[u8]| {
        let mut columns = line.splitn(6, |&byte| byte == b' ');
        let [range, permissions, offset, _, inode] =
            [(); 5].map(|()| str::from_utf8(columns.next()?).ok());
        let (hex, (start, end)) =
            (|text| u64::from_str_radix(text, 16).ok(), range?.split_once('-')?);
        let path = OsStr::from_bytes(columns.next().unwrap_or_default().trim_ascii_start()).into();
        let (start, end, file_offset, inode) =
            (hex(start)?, hex(end)?, hex(offset?)?, inode?.parse().ok()?);
        permissions?.contains('x').then_some(Mapping { start, end, file_offset, inode, path })
    };
    fs::read(format!("/proc/{pid}/maps"))
        .unwrap_or_default()
        .split(|&byte| byte == b'\n')
        .filter_map(parse)
        .collect()
}

/// The numbers on the line that begins with `key`.
pub(super) fn numbers(path: &str, key: &str) -> Vec<u64> {
    let text = read(path);
    let line = text.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
    line.split_whitespace().map_while(|word| word.parse().ok()).collect()
}

/// The ids of the CPUs that are online.
pub(super) fn cpus() -> Vec<u32> {
    let stat = read("/proc/stat");
    stat.lines()
        .filter_map(|line| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok())
        .collect()
}

pub(super) fn paranoia() -> Option<i32> {
    read("/proc/sys/kernel/perf_event_paranoid").trim().parse().ok()
}

/// Whether it is running, with other rights than its user's.
pub(super) fn is_privileged(pid: u32) -> bool {
    let differs = |key| matches!(numbers(&format!("/proc/{pid}/status"), key)[..], [real, effective, ..] if real != effective);
    differs("Uid:") || differs("Gid:")
}
