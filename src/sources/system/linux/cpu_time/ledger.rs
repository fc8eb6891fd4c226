//! Keeps the time that is reported for a process equal to its CPU clock.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use super::unsampled::{Moments, Unsampled};
use crate::model::Thread;

/// Stolen time looks like unsampled time until the clock has been read a few times.
const HOLD_NS: u64 = 100_000_000;
/// A smaller shortfall waits until it has grown, so that the trace does not fill with tiny pieces.
pub(super) const MIN_SHORTFALL_NS: u64 = 250_000;

/// One process's CPU time by its threads' switches, set against its clock.
///
/// Where the clock shows more, the difference was spent in waking, switching and exiting, and becomes
/// unsampled time at those moments. Where it shows less, a hypervisor or an interrupt had the CPU. That
/// excess is taken from unsampled time if there is any, because the sampling timer stops then too, and
/// otherwise from the stack samples that follow.
pub(super) struct CpuLedger {
    period_ns: u64,
    opening_ns: u64,
    /// What the clock should show.
    expected_ns: u64,
    /// Time that has been reported, but that the process did not have.
    excess_ns: u64,
    /// Each with the time when it was found. The latest comes last.
    held: VecDeque<(u64, Unsampled)>,
    latest_ns: u64,
    switches: Moments,
}

impl CpuLedger {
    pub fn new(clock_ns: u64, period_ns: u64) -> Self {
        Self {
            period_ns,
            opening_ns: clock_ns,
            expected_ns: clock_ns,
            excess_ns: 0,
            held: VecDeque::new(),
            latest_ns: 0,
            switches: Moments::default(),
        }
    }

    /// What the clock showed when the ledger was opened.
    pub fn opening_ns(&self) -> u64 {
        self.opening_ns
    }

    /// It includes the time from before the ledger was opened.
    pub fn reported_ns(&self) -> u64 {
        self.expected_ns + self.excess_ns
    }

    pub fn note_switch(&mut self, thread: &Arc<Thread>, ns: u64) {
        self.switches.note(thread, ns);
    }

    pub fn add_run(&mut self, run: &Range<u64>) {
        self.expected_ns += run.end - run.start;
        self.latest_ns = self.latest_ns.max(run.end);
    }

    pub fn add_unsampled(&mut self, mut piece: Unsampled) {
        self.excess_ns -= take_up_to(&mut piece.duration_ns, self.excess_ns);
        if piece.duration_ns > 0 {
            self.held.push_back((self.latest_ns, piece));
        }
    }

    pub fn add_excess(&mut self, ns: u64) {
        self.excess_ns += ns;
        while self.excess_ns > 0
            && let Some((_, piece)) = self.held.back_mut()
        {
            self.excess_ns -= take_up_to(&mut piece.duration_ns, self.excess_ns);
            if piece.duration_ns == 0 {
                self.held.pop_back();
            }
        }
    }

    /// Returns whether a stack sample of this weight is to be left out, to make up for the excess.
    pub fn absorbs_sample(&mut self, weight_ns: u64) -> bool {
        let is_absorbed = self.excess_ns >= weight_ns;
        if is_absorbed {
            self.excess_ns -= weight_ns;
        }
        is_absorbed
    }

    /// The process's true time is known to lie in this range, whose end is included.
    pub fn reconcile(&mut self, clock_ns: Range<u64>) {
        if self.expected_ns > clock_ns.end {
            self.add_excess(self.expected_ns - clock_ns.end);
            self.expected_ns = clock_ns.end;
        } else if self.expected_ns + MIN_SHORTFALL_NS <= clock_ns.start {
            let shortfall_ns = clock_ns.start - self.expected_ns;
            self.expected_ns = clock_ns.start;
            for piece in self.switches.share_out(shortfall_ns, self.period_ns) {
                self.add_unsampled(piece);
            }
        }
    }

    pub fn take_settled(&mut self, now_ns: u64) -> impl Iterator<Item = Unsampled> {
        let count = self.held.partition_point(|(found_ns, _)| found_ns + HOLD_NS <= now_ns);
        self.held.drain(..count).map(|(_, piece)| piece)
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Unsampled> {
        self.take_settled(u64::MAX)
    }

    pub fn held_count(&self) -> usize {
        self.held.len()
    }
}

/// Returns how much it took.
fn take_up_to(amount: &mut u64, limit: u64) -> u64 {
    let taken = limit.min(*amount);
    *amount -= taken;
    taken
}
