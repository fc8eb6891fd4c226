//! A process's descendants, from `/proc`.

use std::{
    fs,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use procfs::process;

use super::{
    process_status,
    tcp_sockets::{self, Holder},
};

/// The pid of a child that we have started for ourselves, or zero.
static HELPER: AtomicU32 = AtomicU32::new(0);

/// That child is then nobody's descendant.
#[cfg(daemon)]
pub(crate) fn set_helper(pid: Option<u32>) {
    HELPER.store(pid.unwrap_or(0), Relaxed);
}

pub(super) fn is_helper(pid: u32) -> bool {
    pid == HELPER.load(Relaxed)
}

/// These processes and all their descendants, each once.
///
/// We are left out as a descendant, since a server is often started by what it traces.
pub(crate) fn with_descendants(pids: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut family: Vec<_> = pids.into_iter().collect();
    family.sort_unstable();
    family.dedup();
    let mut others = parents();
    others.retain(|(pid, _)| {
        *pid != std::process::id() && !is_helper(*pid) && family.binary_search(pid).is_err()
    });
    let mut next = 0;
    while let Some(&pid) = family.get(next) {
        family.extend(
            others.extract_if(.., |&mut (_, parent)| parent == pid).map(|(child, _)| child),
        );
        next += 1;
    }
    family
}

/// Whether one of our descendants has this socket. Only root can look at another user's sockets, so
/// for anyone else it is enough that a descendant runs as that user, who could make it do anything.
pub(crate) fn descendant_holds(socket: Holder) -> bool {
    with_descendants([std::process::id()]).into_iter().any(|pid| {
        let is_of_user = process_status::read(pid).is_some_and(|it| it.fuid == socket.uid);
        let is_hidden = || fs::read_dir(format!("/proc/{pid}/fd")).is_err();
        is_of_user
            && (tcp_sockets::inodes_of(pid).any(|inode| inode == socket.inode) || is_hidden())
    })
}

/// Each process, and its parent.
fn parents() -> Vec<(u32, u32)> {
    let processes = process::all_processes().into_iter().flatten().flatten();
    // The main thread's own file is read, because the process's sums the times of every thread.
    let stats = processes.filter_map(|process| process.task_main_thread().ok()?.stat().ok());
    stats.map(|stat| (stat.pid.cast_unsigned(), stat.ppid.cast_unsigned())).collect()
}

/// The first is its parent. The last is 0, unless one of them ends meanwhile.
#[cfg(daemon)]
pub(crate) fn ancestors(pid: u32) -> impl Iterator<Item = u32> {
    let parent = |pid: u32| {
        let stat = process::Process::new(pid.cast_signed()).and_then(|process| process.stat());
        stat.ok().map(|stat| stat.ppid.cast_unsigned())
    };
    std::iter::successors(parent(pid), move |&pid| parent(pid))
}

/// The thread of its parent that started it.
#[cfg(daemon)]
pub(crate) fn launching_thread(pid: u32) -> Option<u32> {
    let parent = process::Process::new(ancestors(pid).next()?.cast_signed()).ok()?;
    let mut threads = parent.tasks().ok()?.flatten();
    let thread = threads.find(|it| it.children().is_ok_and(|children| children.contains(&pid)))?;
    Some(thread.tid.cast_unsigned())
}
