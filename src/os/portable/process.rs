//! All of it comes from `sysinfo`.
//!
//! These systems let no process adopt the orphans among its descendants. So a command is given a variable, and a process
//! that has it, and whose ancestors have not, is taken for our child.

use std::{
    ffi::OsString,
    io, iter,
    path::PathBuf,
    process::{self, Command},
    sync::LazyLock,
    time::Duration,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, Uid, UpdateKind,
};

use super::{Running, Usage};

/// Its value is our pid.
const MARK_VARIABLE: &str = "CDP_TRACE_ANCESTOR";

/// The processes as they were last listed.
static LIST: LazyLock<Option<Mutex<List>>> = LazyLock::new(|| {
    Some(Mutex::new(List { system: System::new().ok()?, parents: HashMap::default() }))
});

struct List {
    system: System,
    parents: HashMap<u32, u32>,
}

impl List {
    fn update(&mut self) {
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, basics());
        let own_pid = Pid::from_u32(process::id());
        let own_start = self.system.process(own_pid).map_or(0, Process::start_time);
        let processes = self.system.processes().values();
        let younger: Vec<_> =
            processes.filter(|it| it.start_time() >= own_start).map(Process::pid).collect();
        let environment = basics().with_environ(UpdateKind::OnlyIfNotSet);
        self.system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&younger),
            false,
            environment,
        );

        // Windows goes on naming a parent that has ended, whose number may be another's by now.
        let true_parent = |process: &Process| {
            let named = self.system.process(process.parent()?)?;
            (named.start_time() <= process.start_time() && named.pid() != process.pid())
                .then_some(named)
        };
        let mark = OsString::from(format!("{MARK_VARIABLE}={own_pid}"));
        let is_marked = |process: &Process| process.environ().contains(&mark);
        let is_orphan = |process: &Process| {
            // An ancestor may have been started without the variable, or may hide its environment.
            let ancestors =
                iter::successors(true_parent(process), |ancestor| true_parent(ancestor));
            let mut ancestors = ancestors.take(self.system.processes().len());
            is_marked(process)
                && !ancestors.any(|ancestor| ancestor.pid() == own_pid || is_marked(ancestor))
        };
        let parent_of = |process| match is_orphan(process) {
            true => own_pid.as_u32(),
            false => true_parent(process).map_or(0, |parent| parent.pid().as_u32()),
        };
        let processes =
            self.system.processes().values().filter(|process| process.pid().as_u32() != 0);
        self.parents =
            processes.map(|process| (process.pid().as_u32(), parent_of(process))).collect();
    }
}

fn basics() -> ProcessRefreshKind {
    ProcessRefreshKind::nothing().without_tasks()
}

/// It looks afresh, since a process may have started another program.
fn inspect<T>(
    pid: u32,
    kind: ProcessRefreshKind,
    read: impl FnOnce(&Process) -> Option<T>,
) -> Option<T> {
    let (mut system, pid) = (System::new().ok()?, Pid::from_u32(pid));
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, kind);
    let has_ended =
        |process: &Process| matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead);
    system.process(pid).filter(|process| !has_ended(process)).and_then(read)
}

pub(crate) fn check_visible() -> io::Result<()> {
    LIST.as_ref()
        .map(drop)
        .ok_or_else(|| io::Error::other("this system does not list its processes"))
}

pub(crate) fn pids() -> Vec<u32> {
    parents().into_iter().map(|(pid, _)| pid).collect()
}

pub(crate) fn parent(pid: u32) -> Option<u32> {
    let mut list = LIST.as_ref()?.lock();
    if pid != 0 && !list.parents.contains_key(&pid) {
        list.update();
    }
    list.parents.get(&pid).copied()
}

pub(crate) fn parents() -> Vec<(u32, u32)> {
    let Some(mut list) = LIST.as_ref().map(Mutex::lock) else { return Vec::new() };
    list.update();
    list.parents.clone().into_iter().collect()
}

pub(crate) fn mark_descendants(command: &mut Command) {
    command.env(MARK_VARIABLE, process::id().to_string());
}

pub(crate) fn launching_thread(_: u32) -> Option<u32> {
    None
}

pub(crate) fn of_thread(pid: u32) -> Option<u32> {
    is_alive(pid).then_some(pid)
}

pub(crate) fn running(pid: u32) -> Option<Running> {
    inspect(pid, basics().with_cpu(), |process| {
        Some(Running {
            short_name: name_of(process),
            cpu_time: Duration::from_millis(process.accumulated_cpu_time()),
            is_fork: false,
            is_dying: false,
        })
    })
}

pub(crate) fn is_alive(pid: u32) -> bool {
    inspect(pid, basics(), |_| Some(())).is_some()
}

pub(crate) fn usage(pid: u32) -> Option<Usage> {
    inspect(pid, basics().with_cpu().with_memory(), |process| {
        Some(Usage {
            user_time: Duration::from_millis(process.accumulated_cpu_time()),
            kernel_time: Duration::ZERO,
            resident_bytes: process.memory(),
            peak_resident_bytes: process.memory(),
        })
    })
}

pub(crate) fn name(pid: u32) -> Option<String> {
    inspect(pid, basics(), |process| Some(name_of(process)))
}

/// A budget that names a process then holds on every system.
fn name_of(process: &Process) -> String {
    let name = process.name().to_string_lossy();
    name.strip_suffix(".exe").unwrap_or(&name).into()
}

pub(crate) fn executable(pid: u32) -> Option<PathBuf> {
    inspect(pid, basics().with_exe(UpdateKind::Always), |process| process.exe().map(PathBuf::from))
}

pub(crate) fn arguments(pid: u32) -> Vec<String> {
    let words = |process: &Process| {
        Some(process.cmd().iter().map(|word| word.to_string_lossy().into()).collect())
    };
    inspect(pid, basics().with_cmd(UpdateKind::Always), words).unwrap_or_default()
}

pub(crate) fn environment(pid: u32) -> Option<Vec<OsString>> {
    // One that we may not read is empty.
    let entries =
        |process: &Process| Some(process.environ().to_vec()).filter(|entries| !entries.is_empty());
    inspect(pid, basics().with_environ(UpdateKind::Always), entries)
}

pub(crate) fn environments() -> impl Iterator<Item = Vec<OsString>> {
    let Ok(mut system) = System::new() else { return Vec::new().into_iter() };
    system.refresh_processes_specifics(
        ProcessesToUpdate::All,
        false,
        basics().with_environ(UpdateKind::Always),
    );
    let all: Vec<_> =
        system.processes().values().map(|process| process.environ().to_vec()).collect();
    all.into_iter()
}

pub(crate) fn thread_names(_: u32) -> Vec<String> {
    Vec::new()
}

pub(crate) fn mapped_files(_: u32) -> Vec<String> {
    Vec::new()
}

/// Whether it is our own user's or root's.
pub(in crate::os) fn is_trusted(pid: u32) -> bool {
    let user_of = |pid| {
        let user = |process: &Process| process.effective_user_id().or(process.user_id()).cloned();
        inspect(pid, basics().with_user(UpdateKind::Always), user)
    };
    let root = "0".parse::<Uid>().ok();
    user_of(pid).is_some_and(|user| [root, user_of(process::id())].contains(&Some(user)))
}
