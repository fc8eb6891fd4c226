//! Reads the stacks that the kernel does not give: those of blocked threads, and Python's.
//!
//! What it reads joins the kernel's records, so the switches around it show which wait it belongs to.

use std::{io, time::Duration};

use foldhash::HashSet;

#[cfg(feature = "cli")]
use super::python::Pythons;
use super::{
    blocked,
    record::{PerfBody, PerfRecord},
    tasks::Tasks,
    timeline::LOOK_INTERVAL_NS,
};
use crate::{event::clock, model};

/// The kernel's rings must not fill meanwhile.
const MAX_WAITS_IN_A_LOOK: usize = 128;

#[derive(Default)]
pub(super) struct StackPoller {
    /// A program that embeds the server is spared the building of py-spy.
    #[cfg(feature = "cli")]
    pythons: Pythons,
    due_ns: u64,
    /// The processes whose memory may not be read.
    forbidden_pids: HashSet<u32>,
    has_given_notice: bool,
}

impl StackPoller {
    pub fn look_if_due(&mut self, tasks: &mut Tasks, records: &mut Vec<PerfRecord>) {
        let now_ns = clock::monotonic_ns();
        if now_ns < self.due_ns {
            return;
        }
        // An even interval would keep step with a program's own loops, and see only part of them.
        self.due_ns = now_ns + LOOK_INTERVAL_NS / 2 + model::hash(now_ns) % LOOK_INTERVAL_NS;
        #[cfg(feature = "cli")]
        self.pythons.read_stacks(tasks, records);
        self.read_waits(tasks, records);
    }

    pub fn time_to_next_look(&self) -> Duration {
        Duration::from_nanos(self.due_ns.saturating_sub(clock::monotonic_ns()))
    }

    #[cfg(feature = "cli")]
    pub fn fork(&mut self, pid: u32, parent_pid: u32) {
        self.pythons.fork(pid, parent_pid);
    }

    /// For a process that has ended, or that runs another program now.
    pub fn forget(&mut self, pid: u32) {
        #[cfg(feature = "cli")]
        self.pythons.forget(pid);
        self.forbidden_pids.remove(&pid);
    }

    fn read_waits(&mut self, tasks: &mut Tasks, records: &mut Vec<PerfRecord>) {
        let mut waits = tasks.unseen_waits();
        waits.retain(|(_, pid, _)| !self.forbidden_pids.contains(pid));
        for (_, pid, tid) in waits.into_iter().take(MAX_WAITS_IN_A_LOOK) {
            let since_ns = clock::monotonic_ns();
            match blocked::read(pid, tid) {
                Ok(Some((wait, sample))) => {
                    let body = PerfBody::Blocked { since_ns, wait, sample };
                    records.push(PerfRecord { pid, tid, ns: clock::monotonic_ns(), body });
                }
                Err(error) if is_forbidden(&error, pid, tid) => {
                    self.forbidden_pids.insert(pid);
                    if !std::mem::replace(&mut self.has_given_notice, true) {
                        tasks.notice(format!(
                            "The waits of process {pid} have no stacks, because its memory may not be read. \
                             Have cdp-trace start it, or allow that with `sysctl kernel.yama.ptrace_scope=0`"
                        ));
                    }
                }
                // It has woken, or gone.
                Ok(None) | Err(_) => {}
            }
        }
    }
}

/// The files of a thread that is exiting belong to root.
fn is_forbidden(error: &io::Error, pid: u32, tid: u32) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied && super::proc::has_memory(pid, tid)
}
