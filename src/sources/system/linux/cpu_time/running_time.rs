//! Divides one thread's time on CPUs between its stack samples and pieces that have none.

use std::{collections::VecDeque, ops::Range, sync::Arc};

use super::{
    ledger::CpuLedger,
    unsampled::{self, Unsampled, random_below},
};
use crate::model::Thread;

/// At a very low rate a sample says little about its period, so most of that is unsampled.
const MAX_WEIGHT_NS: u64 = 100_000_000;
/// A thread's first sample always comes at the same point of its life. It would give the whole first
/// period of every short thread to one function, so it stands for only this part of it.
const FIRST_WEIGHT_DIVISOR: u64 = 10;
/// A gap of more samples' weights than this is certain to have missed one.
const MAX_GAP_WEIGHTS: u64 = 3;
/// How far a thread's samples may be behind its running time, and how far ahead of it.
const MAX_WEIGHTS_BEHIND: i64 = 2;
const MAX_WEIGHTS_AHEAD: i64 = 4;

/// The kernel has a sampling timer for each thread on each CPU, which runs only while the thread is
/// there. So each CPU has a gap: the thread's running time there since that timer last fired. A sample
/// stands for one period of its gap. Each further period is a sample that the kernel withheld, and
/// becomes an unsampled piece at the moment when it was due. Samples and pieces together then fall
/// evenly on the running time, and each span gets its share of both.
///
/// Timers fire late, and threads that follow each other on a CPU trade theirs. So a gap is seldom a whole
/// number of periods. The differences mostly cancel out, and are carried forward in `balance_ns`.
pub(super) struct RunningTime {
    pub thread: Arc<Thread>,
    period_ns: u64,
    gaps: Vec<TimerGap>,
    /// The index of the gap of the CPU that it is on, or was last on.
    present_gap: usize,
    /// If it is on a CPU: since when, and until when that has been counted.
    present_run: Option<Range<u64>>,
    /// Running time that has left the gaps, less the weights that were given for it.
    balance_ns: i64,
    /// A moment of the gaps that raised the balance, chosen in proportion to how much each did.
    behind_at_ns: u64,
    has_sample: bool,
}

#[derive(Default)]
struct TimerGap {
    cpu: u32,
    /// The earliest comes first.
    runs: VecDeque<Range<u64>>,
    total_ns: u64,
}

impl RunningTime {
    pub fn new(thread: Arc<Thread>, period_ns: u64) -> Self {
        Self {
            thread,
            period_ns,
            gaps: vec![TimerGap::default()],
            present_gap: 0,
            present_run: None,
            balance_ns: 0,
            behind_at_ns: 0,
            has_sample: false,
        }
    }

    pub fn is_running(&self) -> bool {
        self.present_run.is_some()
    }

    /// How long it has been on its CPU.
    pub fn present_run_ns(&self, now_ns: u64) -> u64 {
        self.present_run.as_ref().map_or(0, |run| now_ns.saturating_sub(run.start))
    }

    pub fn switch_in(&mut self, cpu: u32, ns: u64, ledger: &mut CpuLedger) {
        self.present_gap = self.gaps.iter().position(|gap| gap.cpu == cpu).unwrap_or_else(|| {
            self.gaps.push(TimerGap { cpu, ..TimerGap::default() });
            self.gaps.len() - 1
        });
        self.present_run = Some(ns..ns);
        ledger.note_switch(&self.thread, ns);
    }

    pub fn switch_out(&mut self, ns: u64, ledger: &mut CpuLedger) {
        self.count_until(ns, ledger);
        self.present_run = None;
    }

    pub fn count_until(&mut self, ns: u64, ledger: &mut CpuLedger) {
        self.extend_gap(ns, ledger);
        while self.gap().total_ns > MAX_GAP_WEIGHTS * self.full_weight_ns() {
            if self.follows_timer() {
                self.cut_withheld_sample(ledger);
            } else {
                self.cut_at_random(unsampled::piece_ns(self.period_ns), ledger);
            }
        }
    }

    pub fn weigh_sample(&mut self, ns: u64, ledger: &mut CpuLedger) -> Option<u64> {
        // A sample shows that the thread is running, even if the record of its switch was lost.
        self.present_run.get_or_insert(ns..ns);
        self.count_until(ns, ledger);
        let weight_ns = if self.follows_timer() {
            self.weigh_period(ns, ledger)?
        } else {
            self.weigh_moment(ledger)?
        };
        (!ledger.absorbs_sample(weight_ns)).then_some(weight_ns)
    }

    pub fn finish(mut self, ns: u64, ledger: &mut CpuLedger) {
        self.switch_out(ns, ledger);
        for index in 0..self.gaps.len() {
            self.present_gap = index;
            self.cut_at_random(self.gap().total_ns, ledger);
        }
        let Ok(behind_ns) = u64::try_from(self.balance_ns) else {
            return ledger.add_excess(self.balance_ns.unsigned_abs());
        };
        let at_ns = self.behind_at_ns;
        for duration_ns in unsampled::lengths(behind_ns, self.period_ns) {
            ledger.add_unsampled(Unsampled { thread: self.thread.clone(), at_ns, duration_ns });
        }
    }

    fn gap(&self) -> &TimerGap {
        &self.gaps[self.present_gap]
    }

    fn full_weight_ns(&self) -> u64 {
        self.period_ns.min(MAX_WEIGHT_NS)
    }

    /// Whether the next sample stands for a whole period.
    fn follows_timer(&self) -> bool {
        self.has_sample && self.period_ns <= MAX_WEIGHT_NS
    }

    fn extend_gap(&mut self, ns: u64, ledger: &mut CpuLedger) {
        let Some(present_run) = self.present_run.as_mut().filter(|run| run.end < ns) else {
            return;
        };
        let run = present_run.end..ns;
        present_run.end = ns;
        ledger.add_run(&run);
        let gap = &mut self.gaps[self.present_gap];
        gap.total_ns += ns - run.start;
        gap.runs.push_back(run);
    }

    /// For a sample that stands for a whole period.
    fn weigh_period(&mut self, ns: u64, ledger: &mut CpuLedger) -> Option<u64> {
        let period_ns = self.period_ns.cast_signed();
        // The timer may have fired this much later for the sample before than for this one.
        let jitter_ns = period_ns / 4;
        while self.gap().total_ns.cast_signed() + self.balance_ns.min(0) + jitter_ns
            >= 2 * period_ns
        {
            self.cut_withheld_sample(ledger);
        }
        let gap = &mut self.gaps[self.present_gap];
        let difference_ns = gap.total_ns.cast_signed() - period_ns;
        self.balance_ns += difference_ns;
        if random_below(self.balance_ns.unsigned_abs(), ns).cast_signed() < difference_ns {
            self.behind_at_ns = gap.moment(random_below(gap.total_ns, ns));
        }
        gap.discard(gap.total_ns);
        if self.balance_ns > MAX_WEIGHTS_BEHIND * period_ns {
            self.balance_ns -= period_ns;
            let (thread, at_ns) = (self.thread.clone(), self.behind_at_ns);
            ledger.add_unsampled(Unsampled { thread, at_ns, duration_ns: self.period_ns });
        }
        if self.balance_ns < -MAX_WEIGHTS_AHEAD * period_ns {
            self.balance_ns += period_ns;
            return None;
        }
        Some(self.period_ns)
    }

    /// For a sample that stands for only the end of its gap.
    fn weigh_moment(&mut self, ledger: &mut CpuLedger) -> Option<u64> {
        let divisor = if self.has_sample { 1 } else { FIRST_WEIGHT_DIVISOR };
        let weight_ns = (self.full_weight_ns() / divisor).min(self.gap().total_ns);
        self.cut_at_random(self.gap().total_ns - weight_ns, ledger);
        self.gaps[self.present_gap].discard(weight_ns);
        self.has_sample = true;
        (weight_ns > 0).then_some(weight_ns)
    }

    fn cut_withheld_sample(&mut self, ledger: &mut CpuLedger) {
        self.cut(self.period_ns, self.period_ns - 1, ledger);
    }

    /// Makes pieces of the start of the gap, each at a random moment of the time that it stands for.
    fn cut_at_random(&mut self, total_ns: u64, ledger: &mut CpuLedger) {
        for duration_ns in unsampled::lengths(total_ns, self.period_ns) {
            self.cut(duration_ns, random_below(duration_ns, self.gap().moment(0)), ledger);
        }
    }

    fn cut(&mut self, duration_ns: u64, offset_ns: u64, ledger: &mut CpuLedger) {
        let at_ns = self.gap().moment(offset_ns);
        self.gaps[self.present_gap].discard(duration_ns);
        ledger.add_unsampled(Unsampled { thread: self.thread.clone(), at_ns, duration_ns });
    }
}

impl TimerGap {
    /// When the thread had run for this much of the gap.
    fn moment(&self, mut offset_ns: u64) -> u64 {
        for run in &self.runs {
            if offset_ns < run.end - run.start {
                return run.start + offset_ns;
            }
            offset_ns -= run.end - run.start;
        }
        self.runs.back().map_or(0, |run| run.end)
    }

    /// Removes this much from its start.
    fn discard(&mut self, mut ns: u64) {
        self.total_ns -= ns;
        while let Some(run) = self.runs.front_mut() {
            if ns < run.end - run.start {
                run.start += ns;
                return;
            }
            ns -= run.end - run.start;
            self.runs.pop_front();
        }
    }
}

#[cfg(test)]
mod tests;
