//! A process in a container knows itself and its threads by other numbers than we do. Traces use
//! ours, which are also those that the kernel gives with our samples.

use std::{fs, io};

use foldhash::HashMap;
use procfs::process::Process;

use crate::os::process;

/// Our number for the process that `asker` calls `pid`.
pub(crate) fn resolve(pid: u32, asker: u32) -> io::Result<u32> {
    if asker == 0 {
        return Err(io::Error::other("the daemon cannot see the processes of this PID namespace"));
    }
    let depth = process::numbers_in_namespaces(asker).len();
    if depth <= 1 {
        return Ok(pid);
    }
    let namespace = |pid: u32| fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
    let askers_namespace = namespace(asker);
    let processes = procfs::process::all_processes().into_iter().flatten().flatten();
    let mut candidates = processes.map(|process| process.pid.cast_unsigned());
    let found = candidates.find(|&own| {
        namespace(own) == askers_namespace
            && process::numbers_in_namespaces(own).get(depth - 1) == Some(&pid)
    });
    found.ok_or_else(|| io::Error::other(format!("there is no process {pid}")))
}

/// Our numbers for the threads of a process in another namespace.
pub(crate) struct ThreadNumbers {
    pid: u32,
    /// By the number that the process uses.
    ours: HashMap<u32, u32>,
}

impl ThreadNumbers {
    /// It is `None` if the process uses our numbers.
    pub fn of(pid: u32) -> Option<Self> {
        if process::check_visible().is_err() || process::numbers_in_namespaces(pid).len() <= 1 {
            return None;
        }
        let mut thread_numbers = Self { pid, ours: HashMap::default() };
        thread_numbers.update();
        Some(thread_numbers)
    }

    /// It is `None` for a thread that ended before it could be looked up.
    pub fn translate(&mut self, theirs: u32) -> Option<u32> {
        if !self.ours.contains_key(&theirs) {
            self.update();
        }
        self.ours.get(&theirs).copied()
    }

    fn update(&mut self) {
        // What is known of a process that has ended is all there will be.
        let Ok(tasks) = Process::new(self.pid.cast_signed()).and_then(|process| process.tasks())
        else {
            return;
        };
        let known: HashMap<_, _> = self.ours.drain().map(|(theirs, ours)| (ours, theirs)).collect();
        for ours in tasks.flatten().map(|task| task.tid.cast_unsigned()) {
            let theirs =
                known.get(&ours).copied().or_else(|| process::numbers_in_namespaces(ours).pop());
            self.ours.extend(theirs.map(|theirs| (theirs, ours)));
        }
    }
}
