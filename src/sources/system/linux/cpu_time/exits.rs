//! The time that processes spend in exiting, after the kernel's last record of them.

use std::{collections::VecDeque, sync::Arc};

use foldhash::HashMap;

use super::{
    ledger::MIN_SHORTFALL_NS,
    unsampled::{Moments, Unsampled},
};
use crate::model::Thread;

const REMEMBERED_PIDS: usize = 256;

/// Sets what the living processes have reaped against what was reported of those that have ended.
///
/// A process's whole time passes to its parent when it is reaped, along with all that it had reaped
/// itself. So the time of each one that has ended is in the count of at most one that lives. The sum of
/// those counts can be too low, since reaping may come late or never, and so only a shortfall of ours is
/// corrected.
#[derive(Default)]
pub(super) struct Exits {
    /// By the pid of the living process that reaped it.
    reaped_ns: HashMap<u32, u64>,
    /// What those should add up to, once all that have ended are reaped.
    expected_ns: u64,
    moments: Moments,
    /// The latest comes last.
    ended_pids: VecDeque<u32>,
}

impl Exits {
    pub fn has_any(&self) -> bool {
        !self.moments.is_empty()
    }

    pub fn has_just_ended(&self, pid: u32) -> bool {
        self.ended_pids.contains(&pid)
    }

    pub fn adopt(&mut self, pid: u32, reaped_ns: u64) {
        self.reaped_ns.insert(pid, reaped_ns);
        self.expected_ns += reaped_ns;
    }

    pub fn pass_over(&mut self, pid: u32, total_ns: u64) {
        if !self.has_just_ended(pid) {
            self.end_inside(pid, total_ns);
        }
    }

    /// A process's last thread has ended.
    pub fn note_moment(&mut self, thread: &Arc<Thread>, ns: u64) {
        self.moments.note(thread, ns);
    }

    /// For a process whose parent is followed too.
    pub fn end_inside(&mut self, pid: u32, reported_ns: u64) {
        self.forget(pid);
        self.expected_ns += reported_ns;
    }

    /// For a process that takes its time, and what it has reaped, out of our sight.
    pub fn end_outside(&mut self, pid: u32) {
        let reaped_ns = self.forget(pid);
        self.expected_ns = self.expected_ns.saturating_sub(reaped_ns);
    }

    /// Returns what it had reaped.
    fn forget(&mut self, pid: u32) -> u64 {
        if self.ended_pids.len() == REMEMBERED_PIDS {
            self.ended_pids.pop_front();
        }
        self.ended_pids.push_back(pid);
        self.reaped_ns.remove(&pid).unwrap_or(0)
    }

    pub fn reconcile(&mut self, pid: u32, reaped_ns: u64, period_ns: u64) -> Vec<Unsampled> {
        if reaped_ns == 0 || self.reaped_ns.insert(pid, reaped_ns) == Some(reaped_ns) {
            return Vec::new();
        }
        let shortfall_ns = self.reaped_ns.values().sum::<u64>().saturating_sub(self.expected_ns);
        if shortfall_ns < MIN_SHORTFALL_NS {
            return Vec::new();
        }
        self.expected_ns += shortfall_ns;
        self.moments.share_out(shortfall_ns, period_ns)
    }
}
