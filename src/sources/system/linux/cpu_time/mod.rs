//! Makes the weights of the running samples add up to the CPU time that the kernel counts.
//!
//! Stack samples alone fall short. The kernel takes none in a system call unless we are root, and none
//! in a thread's first sampling period. So three kinds of reading are combined:
//!
//! - The context switches say when each thread was on a CPU. [`RunningTime`] divides that time among
//!   the stack samples, and calls the rest unsampled.
//! - A process's CPU clock says how much of that time was real. It leaves out what a hypervisor stole,
//!   and it has the cost of waking and switching. [`CpuLedger`] corrects for both.
//! - The kernel stops reporting a process before it frees that process's memory. That time shows only
//!   in what the parent has reaped, which [`Exits`] watches.

mod exits;
mod ledger;
mod running_time;
mod unsampled;

use std::{ops::Range, process, sync::Arc};

use foldhash::HashMap;

use self::{exits::Exits, ledger::CpuLedger, running_time::RunningTime, unsampled::Unsampled};
use super::{
    kernel,
    names::Work,
    proc,
    record::{PerfBody, PerfRecord},
};
use crate::{event::clock, model::Thread};

/// A reading that took longer was interrupted, so its time is not known well enough to use it.
const MAX_READING_NS: u64 = 500_000;

/// What the kernel has counted for a process.
#[derive(Clone, Copy)]
pub(super) struct ProcessClocks {
    /// Of all the threads that it has had.
    pub own_ns: Option<u64>,
    /// Of the children that it has reaped, and of those that they had.
    pub reaped_ns: Option<u64>,
}

pub(super) struct CpuTime {
    period_ns: u64,
    /// How far the clock of a running thread can be behind.
    clock_lag_ns: u64,
    processes: HashMap<u32, ProcessTime>,
    exits: Exits,
    /// Unsampled time that no correction can take back.
    settled: Vec<Unsampled>,
}

struct ProcessTime {
    threads: HashMap<u32, RunningTime>,
    ledger: CpuLedger,
    /// One of its threads has run since its clocks were read.
    has_run: bool,
}

impl CpuTime {
    pub fn new(period_ns: u32) -> Self {
        Self {
            period_ns: period_ns.into(),
            clock_lag_ns: kernel::clock_lag_ns(),
            processes: HashMap::default(),
            exits: Exits::default(),
            settled: Vec::new(),
        }
    }

    /// For a process that has just been forked.
    pub fn begin_process(&mut self, pid: u32) {
        self.open_ledger(pid, 0);
    }

    /// For a process that was there before we were. Its time so far is no part of the trace.
    pub fn adopt_process(&mut self, pid: u32) {
        self.open_ledger(pid, kernel::cpu_time_ns(pid).unwrap_or(0));
        self.exits.adopt(pid, reaped_time_ns(pid).unwrap_or(0));
    }

    /// For one that cannot be followed, such as a zombie. Its parent has yet to reap its time so far.
    pub fn pass_over_process(&mut self, pid: u32) {
        let times_ns = [kernel::cpu_time_ns(pid), reaped_time_ns(pid)];
        self.exits.pass_over(pid, times_ns.into_iter().flatten().sum());
    }

    fn open_ledger(&mut self, pid: u32, clock_ns: u64) {
        let ledger = CpuLedger::new(clock_ns, self.period_ns);
        let process = ProcessTime { threads: HashMap::default(), ledger, has_run: false };
        self.processes.insert(pid, process);
    }

    /// Adds what a process ran while we were attaching to it. Its clock showed `clock_ns` before that.
    pub fn add_time_before_adoption(&mut self, pid: u32, clock_ns: u64, during: Range<u64>) {
        let Some(ProcessTime { threads, ledger, .. }) = self.processes.get_mut(&pid) else {
            return;
        };
        if pid != process::id()
            && let Some(time) = threads.get(&pid).or_else(|| threads.values().next())
        {
            let missed_ns = ledger.opening_ns().saturating_sub(clock_ns);
            self.settled.extend(unsampled::spread(&time.thread, missed_ns, during, self.period_ns));
        }
    }

    pub fn begin_thread(&mut self, pid: u32, tid: u32, thread: &Arc<Thread>) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.threads.insert(tid, RunningTime::new(thread.clone(), self.period_ns));
        }
    }

    /// The thread runs on that CPU from now on, or else on none.
    pub fn switch(&mut self, pid: u32, tid: u32, cpu: Option<u32>, ns: u64) {
        let Some((time, ledger)) = self.thread_that_ran(pid, tid) else { return };
        match cpu {
            Some(cpu) => time.switch_in(cpu, ns, ledger),
            None => time.switch_out(ns, ledger),
        }
    }

    /// How much time a stack sample stands for. It gives nothing if others have had all there was.
    pub fn weigh_sample(&mut self, pid: u32, tid: u32, ns: u64) -> Option<u64> {
        let (time, ledger) = self.thread_that_ran(pid, tid)?;
        time.weigh_sample(ns, ledger)
    }

    fn thread_that_ran(
        &mut self,
        pid: u32,
        tid: u32,
    ) -> Option<(&mut RunningTime, &mut CpuLedger)> {
        let process = self.processes.get_mut(&pid)?;
        process.has_run = true;
        Some((process.threads.get_mut(&tid)?, &mut process.ledger))
    }

    pub fn end_thread(&mut self, pid: u32, tid: u32, ns: u64) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let Some(time) = process.threads.remove(&tid) else { return };
        if process.threads.is_empty() {
            self.exits.note_moment(&time.thread, ns);
        }
        process.ledger.note_switch(&time.thread, ns);
        time.finish(ns, &mut process.ledger);
    }

    /// Its threads have all ended. `parent_pid` is the process that is to reap it, if that is known.
    pub fn end_process(&mut self, pid: u32, parent_pid: Option<u32>) {
        let is_parent_followed = parent_pid.is_none_or(|parent_pid| {
            self.processes.contains_key(&parent_pid) || self.exits.has_just_ended(parent_pid)
        });
        let Some(ProcessTime { mut ledger, .. }) = self.processes.remove(&pid) else { return };
        self.settled.extend(ledger.take_all());
        if is_parent_followed {
            self.exits.end_inside(pid, ledger.reported_ns());
        } else {
            self.exits.end_outside(pid);
        }
    }

    /// The readings join the kernel's records, so that they are compared with the switches so far.
    pub fn read_clocks(&mut self, records: &mut Vec<PerfRecord>, is_last: bool) {
        for (&pid, process) in &mut self.processes {
            let is_ours = pid == process::id();
            let has_run = std::mem::take(&mut process.has_run)
                || process.threads.values().any(RunningTime::is_running);
            if !(has_run || is_ours || is_last) {
                continue;
            }
            let reaped_ns = if self.exits.has_any() { reaped_time_ns(pid) } else { None };
            let started_ns = clock::monotonic_ns();
            // Our own clock also counts the threads of the server, which are not followed.
            let own_ns = if is_ours { None } else { kernel::cpu_time_ns(pid) };
            let ns = clock::monotonic_ns();
            let own_ns = if ns - started_ns <= MAX_READING_NS { own_ns } else { None };
            let body = PerfBody::Clocks(ProcessClocks { own_ns, reaped_ns });
            records.push(PerfRecord { pid, tid: pid, ns, body });
        }
    }

    pub fn see_clocks(&mut self, pid: u32, clocks: ProcessClocks, ns: u64) {
        let Some(ProcessTime { threads, ledger, .. }) = self.processes.get_mut(&pid) else {
            return;
        };
        let mut lag_ns = 0;
        for time in threads.values_mut() {
            time.count_until(ns, ledger);
            lag_ns += time.present_run_ns(ns).min(self.clock_lag_ns);
        }
        if let Some(own_ns) = clocks.own_ns {
            ledger.reconcile(own_ns..own_ns + lag_ns);
        }
        if let Some(reaped_ns) = clocks.reaped_ns {
            self.settled.extend(self.exits.reconcile(pid, reaped_ns, self.period_ns));
        }
    }

    /// For the end of the recording.
    pub fn finish(&mut self, ns: u64) {
        for (_, ProcessTime { threads, mut ledger, .. }) in self.processes.drain() {
            for time in threads.into_values() {
                time.finish(ns, &mut ledger);
            }
            self.settled.extend(ledger.take_all());
        }
    }

    /// Hands on the unsampled time that has waited long enough for its corrections.
    pub fn report(&mut self, now_ns: u64, work: &mut Vec<Work>) {
        for process in self.processes.values_mut() {
            self.settled.extend(process.ledger.take_settled(now_ns));
        }
        work.extend(self.settled.drain(..).map(Unsampled::into_work));
    }

    /// How many pieces of unsampled time are still waiting.
    pub fn held_count(&self) -> usize {
        self.processes.values().map(|process| process.ledger.held_count()).sum()
    }
}

/// Only our own can be read exactly. `/proc` rounds the others' down to hundredths of a second.
fn reaped_time_ns(pid: u32) -> Option<u64> {
    if pid == process::id() { kernel::own_reaped_time_ns() } else { proc::reaped_time_ns(pid) }
}
