//! The watcher: the thread that follows processes through `perf_event_open`, without privilege.

mod blocked;
mod code;
mod cpu_time;
mod events;
mod gauges;
pub(super) mod heap;
mod kernel;
mod names;
mod proc;
mod process_spans;
#[cfg(feature = "cli")]
mod python;
mod record;
mod rings;
mod stack;
mod stack_poller;
mod task;
mod tasks;
mod timeline;

use std::{
    io, process,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use self::{
    events::{EventError, Events},
    gauges::Share,
    kernel::PerfInterest,
    names::{Namer, Work},
    process_spans::ProcessSpans,
    record::{PerfBody, PerfRecord},
    stack_poller::StackPoller,
    tasks::Tasks,
};
use super::SystemReport;
use crate::{
    collector::{SystemConfig, catch_panic},
    event::clock,
    model::{Process, SampleState, Thread, ThreadId},
    os,
    secrets::Mask,
    sources::process_family,
};

const ROUND: Duration = Duration::from_millis(10);
/// A process's command line must be read before the process ends.
const ROUND_WITH_PROCESSES: Duration = Duration::from_millis(2);
const TIDY_INTERVAL: Duration = Duration::from_secs(1);
/// How many rounds the namer may fall behind.
const BACKLOG: usize = 4096;
/// Ours, in a program that embeds the server.
const OWN_THREADS: [&str; 15] = [
    "cdp-trace",
    "cdp-trace-work",
    "cdp-trace-drain",
    "cdp-trace-file",
    "cdp-trace-free",
    "cdp-trace-echo",
    "cdp-trace-dump",
    "cdp-trace-heap",
    "cdp-trace-perf",
    "cdp-trace-names",
    "cdp-trace-py",
    "cdp-trace-rings",
    "cdp-trace-tmp",
    "cdp-trace-link",
    "cdp-trace-fetch",
];

/// Its threads end when `pids` does. They keep the count of the running samples that they have made,
/// whether or not those have been reported yet, in `made_samples`.
pub(super) fn start(
    config: SystemConfig,
    is_embedded: bool,
    pids: Receiver<Vec<u32>>,
    reports: SyncSender<Vec<SystemReport>>,
    made_samples: Arc<AtomicU64>,
) -> io::Result<()> {
    os::process::check_visible()?;
    let (work, backlog) = mpsc::sync_channel(BACKLOG);
    let watch = move || {
        let interest = PerfInterest {
            period_ns: config.sample_hz.map(|_| config.sample_period_ns()),
            switches: config.scheduling || config.sample_hz.is_some(),
            counts_losses: true,
            kernel: config.sample_hz.is_some(),
        };
        match Events::new(interest) {
            Ok(events) => {
                let watcher = Watcher {
                    config,
                    events,
                    tasks: Tasks::new(config, (!is_embedded).then(process::id)),
                    stack_poller: StackPoller::default(),
                    processes: ProcessSpans::new(Mask::new(config.keeps_secrets)),
                    records: Vec::new(),
                    has_lost_track: false,
                    sent_samples: 0,
                    made_samples,
                };
                watcher.run(&pids, &work);
            }
            Err(error) => {
                _ = work.send(vec![Work::Pass(SystemReport::Started(Err(io::Error::other(error))))])
            }
        }
    };
    let name = {
        let reports = reports.clone();
        move || Namer::new(config.all_frames).run(backlog, reports)
    };
    spawn("cdp-trace-names", name, reports.clone())?;
    spawn("cdp-trace-perf", watch, reports)
}

fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
    reports: SyncSender<Vec<SystemReport>>,
) -> io::Result<()> {
    let run = move || {
        if let Err(panic) = catch_panic(work) {
            _ = reports.send(vec![SystemReport::Panicked(panic)]);
        }
    };
    thread::Builder::new().name(name.into()).spawn(run).map(drop)
}

struct Watcher {
    config: SystemConfig,
    events: Events,
    tasks: Tasks,
    stack_poller: StackPoller,
    processes: ProcessSpans,
    /// Records that wait until every CPU's ring has been read up to their time.
    records: Vec<PerfRecord>,
    has_lost_track: bool,
    /// These two count running samples.
    sent_samples: u64,
    made_samples: Arc<AtomicU64>,
}

impl Watcher {
    fn run(mut self, orders: &Receiver<Vec<u32>>, work: &SyncSender<Vec<Work>>) {
        let Ok(first) = orders.recv() else { return };
        let failures = self.follow(&first);
        let is_futile = !first.is_empty()
            && first.iter().all(|pid| failures.iter().any(|failure| failure.0 == *pid));
        let outcome = match failures.first() {
            Some((pid, reason)) if is_futile => {
                Err(io::Error::other(format!("process {pid}: {reason}")))
            }
            _ => Ok(()),
        };
        self.tasks.work.insert(0, Work::Pass(SystemReport::Started(outcome)));
        if !is_futile {
            self.complain(failures);
        }
        let server = Thread::of(&Process::new(process::id(), ""), ThreadId::Server, "");
        let (mut machine_cpu, mut due) = (Share::default(), [Instant::now(); 3]);
        let mut is_last = is_futile;
        loop {
            let (ns, now) = (clock::monotonic_ns(), Instant::now());
            self.catch_up(if is_last { u64::MAX } else { ns });
            let periods =
                [self.config.process_counters, self.config.machine_counters, Some(TIDY_INTERVAL)];
            let [processes, machine, tidying] = std::array::from_fn(|at| {
                let Some(period) = periods[at] else { return false };
                let is_due = now >= due[at];
                if is_due {
                    due[at] = now + period;
                }
                is_due
            });
            if processes {
                self.tasks.read_gauges(ns);
            }
            for (gauge, value) in
                machine.then(|| gauges::of_machine(&mut machine_cpu)).into_iter().flatten()
            {
                self.tasks.work.push(Work::Pass(SystemReport::Reading(
                    server.clone(),
                    ns,
                    gauge,
                    value,
                )));
            }
            if tidying {
                self.tidy(ns);
            }
            if self.config.sample_hz.is_some() {
                self.look_at_waits(ns, tidying, is_last);
                self.account_for_cpu_time(ns, is_last);
            }
            self.report_processes(ns, is_last);
            let batch = std::mem::take(&mut self.tasks.work);
            if !batch.is_empty() && work.send(batch).is_err() || is_last {
                return;
            }
            match orders.recv_timeout(self.time_to_next_round()) {
                Ok(mut pids) => {
                    pids.extend(orders.try_iter().flatten());
                    let failures = self.follow(&pids);
                    self.complain(failures);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    // A clock can be compared with the switches only while those are still recorded.
                    self.catch_up(clock::monotonic_ns());
                    self.tasks.cpu_time.read_clocks(&mut self.records, true);
                    self.events.stop(&mut self.records);
                    is_last = true;
                }
            }
        }
    }

    fn time_to_next_round(&self) -> Duration {
        let round = if self.config.scheduling { ROUND_WITH_PROCESSES } else { ROUND };
        if self.config.sample_hz.is_some() {
            round.min(self.stack_poller.time_to_next_look())
        } else {
            round
        }
    }

    fn catch_up(&mut self, until_ns: u64) {
        self.events.read(&mut self.records);
        self.records.sort_by_key(|record| record.ns);
        let due_count = self.records.partition_point(|record| record.ns <= until_ns);
        let mut records = std::mem::take(&mut self.records);
        for record in records.drain(..due_count) {
            self.apply(record);
        }
        self.records = records;
    }

    fn apply(&mut self, record: PerfRecord) {
        let PerfRecord { pid, tid, ns, .. } = record;
        match &record.body {
            PerfBody::Switch { state, .. } => self.processes.switch(pid, tid, Some(*state), ns),
            PerfBody::Exit { .. } => self.processes.switch(pid, tid, None, ns),
            PerfBody::Lost(_) => self.has_lost_track = true,
            PerfBody::Start { parent_pid, .. } if *parent_pid != pid => {
                self.fork(pid, *parent_pid, ns)
            }
            PerfBody::Rename { name, is_exec: true } => {
                self.processes.exec(pid, name);
                self.stack_poller.forget(pid);
            }
            _ => {}
        }
        let is_exit = matches!(record.body, PerfBody::Exit { .. });
        self.tasks.apply(record);
        if is_exit {
            self.forget_if_ended(pid, ns);
        }
    }

    fn fork(&mut self, pid: u32, parent_pid: u32, ns: u64) {
        #[cfg(feature = "cli")]
        self.stack_poller.fork(pid, parent_pid);
        if self.config.scheduling {
            self.processes.start(pid, parent_pid, ns);
        }
    }

    fn forget_if_ended(&mut self, pid: u32, ns: u64) {
        if !self.tasks.knows_process(pid) {
            self.processes.end(pid, ns);
            self.stack_poller.forget(pid);
        }
    }

    fn look_at_waits(&mut self, ns: u64, is_tidying: bool, is_last: bool) {
        if is_last {
            return self.tasks.report_waits(|timeline| timeline.report_until(ns, 1));
        }
        if is_tidying {
            self.tasks.report_waits(|timeline| timeline.report_long_wait(ns));
        }
        self.stack_poller.look_if_due(&mut self.tasks, &mut self.records);
    }

    fn account_for_cpu_time(&mut self, ns: u64, is_last: bool) {
        let Tasks { cpu_time, work, .. } = &mut self.tasks;
        if is_last {
            cpu_time.finish(ns);
        } else {
            cpu_time.read_clocks(&mut self.records, false);
        }
        cpu_time.report(ns, work);
        let is_running = |work: &&Work| matches!(work, Work::Sample(_, sample) if sample.state == SampleState::Running);
        self.sent_samples += work.iter().filter(is_running).count() as u64;
        self.made_samples.store(self.sent_samples + self.tasks.held_count() as u64, Relaxed);
    }

    fn report_processes(&mut self, ns: u64, is_last: bool) {
        let spans =
            if is_last { self.processes.take_rest(ns) } else { self.processes.take_finished(ns) };
        self.tasks
            .work
            .extend(spans.into_iter().map(|span| Work::Pass(SystemReport::Process(span.into()))));
    }

    fn tidy(&mut self, ns: u64) {
        self.events.tidy();
        if std::mem::take(&mut self.has_lost_track) {
            // Threads that started meanwhile have inherited their events, and need only be known.
            let pids = self.tasks.reconcile(ns);
            self.visit(&pids, false);
            for pid in self.processes.running_pids() {
                self.forget_if_ended(pid, ns);
            }
        }
    }

    /// Follows processes with their descendants. Returns those that cannot be, and why.
    fn follow(&mut self, pids: &[u32]) -> Vec<(u32, EventError)> {
        let started_ns = clock::monotonic_ns();
        let new_pids = pids.iter().copied().filter(|&pid| !self.tasks.knows_process(pid));
        let clocks: Vec<_> =
            new_pids.filter_map(|pid| Some((pid, kernel::cpu_time_ns(pid)?))).collect();
        let failures = self.visit(pids, true);
        for (pid, clock_ns) in clocks {
            let during = started_ns..clock::monotonic_ns();
            self.tasks.cpu_time.add_time_before_adoption(pid, clock_ns, during);
        }
        // A thread that began during the first visit, before its parent was followed, was missed.
        self.visit(pids, true);
        failures
    }

    fn visit(&mut self, pids: &[u32], opens_events: bool) -> Vec<(u32, EventError)> {
        let mut failures = Vec::new();
        for pid in process_family::with_descendants(pids.iter().copied()) {
            let threads = proc::threads(pid);
            self.catch_up(clock::monotonic_ns());
            let mut has_changed = !opens_events;
            for tid in threads {
                let is_ours =
                    |name: &str| pid == process::id() && tid != pid && OWN_THREADS.contains(&name);
                let status =
                    (!self.tasks.knows(pid, tid)).then(|| proc::status(pid, tid)).flatten();
                let Some(status) =
                    status.filter(|status| status.state != 'Z' && !is_ours(&status.name))
                else {
                    continue;
                };
                let ns = clock::monotonic_ns();
                match if opens_events { self.events.follow(tid) } else { Ok(true) } {
                    Ok(true) => {
                        self.tasks.adopt(pid, tid, &proc::status(pid, tid).unwrap_or(status), ns);
                        has_changed = true;
                    }
                    Ok(false) => {}
                    Err(reason) => {
                        failures.push((pid, reason));
                        break;
                    }
                }
            }
            if has_changed {
                self.tasks.read_mappings(pid);
            }
            if !self.tasks.knows_process(pid) {
                self.tasks.cpu_time.pass_over_process(pid);
            }
        }
        failures
    }

    fn complain(&mut self, failures: Vec<(u32, EventError)>) {
        for (pid, reason) in failures {
            self.tasks.lose_process(format!(
                "Process {pid} cannot be wholly sampled or traced: {reason}"
            ));
        }
    }
}
