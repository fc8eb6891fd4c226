//! A simulated kernel runs threads and samples them, so that the truth is known exactly.

use proptest::prelude::*;

use super::*;
use crate::model::{Process, ThreadId, example::seeded};

const US: u64 = 1000;
const MS: u64 = 1_000_000;
/// As by default, it is no round number.
const PERIOD_NS: u64 = 1_003_009;

/// A sample or a piece: its moment and its weight.
type Weighed = (u64, u64);

struct Kernel {
    time: RunningTime,
    ledger: CpuLedger,
    now_ns: u64,
    cpu: usize,
    /// How long each CPU's timer has left.
    timers_ns: [u64; 4],
    samples: Vec<Weighed>,
}

impl Kernel {
    fn new(period_ns: u64, start_ns: u64) -> Self {
        let thread = Thread::of(&Process::new(1, ""), ThreadId::Number(1), "");
        let mut kernel = Self {
            time: RunningTime::new(thread, period_ns),
            ledger: CpuLedger::new(0, period_ns),
            now_ns: start_ns,
            cpu: 0,
            timers_ns: [period_ns; 4],
            samples: Vec::new(),
        };
        kernel.sleep(0, 0);
        kernel
    }

    /// Returns the time that this took.
    fn run(&mut self, ns: u64, is_sampled: bool) -> Range<u64> {
        let run = self.now_ns..self.now_ns + ns;
        while self.now_ns + self.timers_ns[self.cpu] < run.end {
            self.now_ns += std::mem::replace(&mut self.timers_ns[self.cpu], self.time.period_ns);
            if is_sampled {
                let weight_ns = self.time.weigh_sample(self.now_ns, &mut self.ledger);
                self.samples.extend(weight_ns.map(|weight_ns| (self.now_ns, weight_ns)));
            }
        }
        self.timers_ns[self.cpu] -= run.end - self.now_ns;
        self.now_ns = run.end;
        run
    }

    fn sleep(&mut self, ns: u64, next_cpu: usize) {
        self.time.switch_out(self.now_ns, &mut self.ledger);
        (self.now_ns, self.cpu) = (self.now_ns + ns, next_cpu);
        self.time.switch_in(next_cpu as u32, self.now_ns, &mut self.ledger);
    }

    fn read_clock(&mut self, clock_ns: u64) {
        self.time.count_until(self.now_ns, &mut self.ledger);
        self.ledger.reconcile(clock_ns..clock_ns);
    }

    /// Returns the samples and the unsampled pieces.
    fn exit(mut self) -> (Vec<Weighed>, Vec<Weighed>) {
        self.time.finish(self.now_ns, &mut self.ledger);
        let pieces = self.ledger.take_all().map(|piece| (piece.at_ns, piece.duration_ns));
        (self.samples, pieces.collect())
    }
}

fn total_ns(weighed: &[Weighed]) -> u64 {
    weighed.iter().map(|(_, weight_ns)| weight_ns).sum()
}

fn total_ns_within(weighed: &[Weighed], spans: &[Range<u64>]) -> u64 {
    let is_within = |(at_ns, _): &&Weighed| spans.iter().any(|span| span.contains(at_ns));
    weighed.iter().filter(is_within).map(|(_, weight_ns)| weight_ns).sum()
}

#[track_caller]
fn assert_near(found_ns: u64, true_ns: u64, percent: u64) {
    assert!(found_ns.abs_diff(true_ns) <= true_ns * percent / 100, "{found_ns} for {true_ns}");
}

#[test]
fn a_thread_that_computes_has_under_two_periods_unsampled_and_one_more_for_each_other_cpu() {
    let mut kernel = Kernel::new(PERIOD_NS, 0);
    for round in 0..1000 {
        kernel.run(300 * US + random_below(3 * MS, round), true);
        kernel.sleep(MS, random_below(4, round) as usize);
    }
    let (_, pieces) = kernel.exit();
    assert!(total_ns(&pieces) < 5 * PERIOD_NS, "{pieces:?}");
}

#[test]
fn short_system_calls_get_all_the_unsampled_time_and_the_code_between_them_gets_none() {
    let mut kernel = Kernel::new(PERIOD_NS, 0);
    let (mut computing, mut calls) = (Vec::new(), Vec::new());
    for round in 0..3000 {
        computing.push(kernel.run(200 * US, true));
        calls.push(kernel.run(350 * US, false));
        kernel.sleep(MS, random_below(4, round) as usize);
    }
    let (samples, pieces) = kernel.exit();
    assert_near(total_ns(&samples), 600 * MS, 5);
    assert_near(total_ns_within(&pieces, &calls), 1050 * MS, 5);
    assert!(total_ns_within(&pieces, &computing) < 6 * PERIOD_NS);
}

#[test]
fn a_part_of_many_short_threads_gets_its_share() {
    for life_ns in [600 * US, 1500 * US] {
        let mut first_third_ns = 0;
        for index in 0..3000 {
            let mut kernel = Kernel::new(PERIOD_NS, index * 7 * MS);
            let first_third = [kernel.run(life_ns / 3, true)];
            kernel.run(2 * life_ns / 3, true);
            let (samples, pieces) = kernel.exit();
            first_third_ns += total_ns_within(&[samples, pieces].concat(), &first_third);
        }
        assert_near(first_third_ns, 1000 * life_ns, 10);
    }
}

#[test]
fn a_span_gets_its_time_at_the_lowest_rate() {
    let mut kernel = Kernel::new(1000 * MS, 0);
    kernel.run(1200 * MS, true);
    let span = [kernel.run(500 * MS, true)];
    kernel.run(1500 * MS, true);
    let (samples, pieces) = kernel.exit();
    assert_near(total_ns_within(&pieces, &span), 500 * MS, 3);
    assert_eq!(total_ns(&samples), 210 * MS);
}

#[test]
fn stolen_time_is_taken_from_the_unsampled_time_first_and_then_from_samples() {
    let mut kernel = Kernel::new(MS, 0);
    kernel.run(10 * MS + 1, true);
    kernel.run(20 * MS, false);
    kernel.run(10 * MS, true);
    kernel.read_clock(15 * MS + 1);
    kernel.run(10 * MS, true);
    let (samples, pieces) = kernel.exit();
    assert_eq!(total_ns(&pieces), 0);
    assert_near(total_ns(&samples), 25 * MS, 1);
}

#[test]
fn time_that_only_the_clock_shows_is_placed_where_the_thread_woke() {
    let mut kernel = Kernel::new(MS, 5 * MS);
    kernel.read_clock(3 * MS);
    assert_eq!(kernel.exit().1, [(5 * MS, MS); 3]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn weights_add_up_to_the_running_time_and_lie_within_it(
        period_ns in prop::sample::select(vec![100 * US, PERIOD_NS, 50 * MS, 1000 * MS]),
        steps in prop::collection::vec((1..400u64, any::<bool>(), 0..4usize, 0..200u64), 1..60),
    ) {
        let mut kernel = Kernel::new(period_ns, MS);
        let mut runs = Vec::new();
        for (percent, is_sampled, cpu, timer_percent) in steps {
            runs.push(kernel.run(period_ns * percent / 100, is_sampled));
            kernel.sleep(MS, cpu);
            // Half of the time it has traded timers with another thread.
            if timer_percent < 100 {
                kernel.timers_ns[cpu] = period_ns * timer_percent / 100;
            }
        }
        let running_ns: u64 = runs.iter().map(|run| run.end - run.start).sum();
        let (samples, pieces) = kernel.exit();
        let weighed = [&samples[..], &pieces[..]].concat();
        // Samples that were ahead of the running time are not taken back when nothing follows them.
        let ahead_ns = if pieces.is_empty() { MAX_WEIGHTS_AHEAD as u64 * period_ns } else { 0 };
        prop_assert!(total_ns(&weighed) >= running_ns);
        prop_assert!(total_ns(&weighed) <= running_ns + ahead_ns);
        prop_assert_eq!(total_ns_within(&weighed, &runs), total_ns(&weighed));
        prop_assert!(weighed.iter().all(|&(_, weight_ns)| weight_ns <= period_ns));
    }
}
