//! The watcher: the thread that follows processes through `perf_event_open`, without privilege.

mod binary;
mod events;
mod functions;
mod gauges;
mod jit_map;
mod kernel;
mod namer;
mod proc;
mod record;
mod tasks;
mod unwind;

use std::{
    process,
    sync::mpsc::{self, Receiver, SyncSender, TryRecvError},
    thread,
    time::{Duration, Instant},
};

use self::{
    events::Events,
    gauges::Share,
    kernel::Interest,
    namer::{Namer, Work},
    record::{Body, Record},
    tasks::Tasks,
};
use super::Report;
use crate::{
    collector::{SystemConfig, catch_panic},
    event::clock,
    model::{Process, Thread, ThreadId},
    sources::{pid_namespace, process_family},
};

const ROUND: Duration = Duration::from_millis(10);
const TIDY_INTERVAL: Duration = Duration::from_secs(1);
/// How many rounds the namer may fall behind.
const BACKLOG: usize = 4096;
/// Ours, in a program that embeds the server.
const OWN_THREADS: [&str; 11] = [
    "cdp-trace",
    "cdp-trace-work",
    "cdp-trace-drain",
    "cdp-trace-file",
    "cdp-trace-free",
    "cdp-trace-echo",
    "cdp-trace-dump",
    "cdp-trace-perf",
    "cdp-trace-names",
    "cdp-trace-link",
    "cdp-trace-fetch",
];

/// Its threads end when `pids` does.
pub(super) fn start(
    config: SystemConfig,
    is_embedded: bool,
    pids: Receiver<Vec<u32>>,
    reports: SyncSender<Vec<Report>>,
) -> Result<(), String> {
    pid_namespace::check_proc()?;
    let (work, backlog) = mpsc::sync_channel(BACKLOG);
    let watch = move || {
        let interest = Interest {
            period_ns: config.sample_hz.map(|_| config.sample_period_ns()),
            switches: config.scheduling,
            counts_losses: true,
            kernel: config.sample_hz.is_some(),
        };
        match Events::new(interest) {
            Ok(events) => {
                let mut tasks = Tasks::default();
                (tasks.hidden_pid, tasks.reports_states) =
                    ((!is_embedded).then(process::id), config.scheduling);
                Watcher { config, events, tasks, records: Vec::new(), has_lost_track: false }
                    .run(&pids, &work);
            }
            Err(reason) => _ = work.send(vec![Work::Pass(Report::Started(Err(reason)))]),
        }
    };
    let name = {
        let reports = reports.clone();
        || Namer::default().run(backlog, reports)
    };
    spawn("cdp-trace-names", name, reports.clone())?;
    spawn("cdp-trace-perf", watch, reports)
}

fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
    reports: SyncSender<Vec<Report>>,
) -> Result<(), String> {
    let run = move || {
        if let Err(message) = catch_panic(work) {
            _ = reports.send(vec![Report::Panicked(message)]);
        }
    };
    thread::Builder::new().name(name.into()).spawn(run).map(drop).map_err(|error| error.to_string())
}

struct Watcher {
    config: SystemConfig,
    events: Events,
    tasks: Tasks,
    /// Those that another CPU may yet have an earlier one than.
    records: Vec<Record>,
    has_lost_track: bool,
}

impl Watcher {
    fn run(mut self, orders: &Receiver<Vec<u32>>, work: &SyncSender<Vec<Work>>) {
        let Ok(first) = orders.recv() else { return };
        let failures = self.follow(&first);
        let is_futile =
            !first.is_empty() && first.iter().all(|pid| failures.iter().any(|it| it.0 == *pid));
        let outcome = failures
            .first()
            .filter(|_| is_futile)
            .map_or(Ok(()), |(pid, reason)| Err(format!("process {pid}: {reason}")));
        self.tasks.work.insert(0, Work::Pass(Report::Started(outcome)));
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
                periods[at]
                    .filter(|_| now >= due[at])
                    .map(|period| due[at] = now + period)
                    .is_some()
            });
            if processes {
                self.tasks.read_gauges(ns);
            }
            for (gauge, value) in
                machine.then(|| gauges::of_machine(&mut machine_cpu)).into_iter().flatten()
            {
                self.tasks.work.push(Work::Pass(Report::Reading(server.clone(), ns, gauge, value)));
            }
            if tidying {
                self.tidy(ns);
            }
            let batch = std::mem::take(&mut self.tasks.work);
            if !batch.is_empty() && work.send(batch).is_err() || is_last {
                return;
            }
            self.events.wait(ROUND);
            match orders.try_recv() {
                Ok(mut pids) => {
                    pids.extend(orders.try_iter().flatten());
                    let failures = self.follow(&pids);
                    self.complain(failures);
                }
                Err(TryRecvError::Empty) => {}
                Err(TryRecvError::Disconnected) => {
                    self.events.stop(&mut self.records);
                    is_last = true;
                }
            }
        }
    }

    fn catch_up(&mut self, until_ns: u64) {
        self.events.read(&mut self.records);
        self.records.sort_by_key(|record| record.ns);
        for record in
            self.records.drain(..self.records.partition_point(|record| record.ns <= until_ns))
        {
            self.has_lost_track |= matches!(record.body, Body::Lost(_));
            self.tasks.apply(record);
        }
    }

    fn tidy(&mut self, ns: u64) {
        self.events.tidy();
        if std::mem::take(&mut self.has_lost_track) {
            // Threads that started meanwhile have inherited their events, and need only be known.
            let pids = self.tasks.reconcile(ns);
            self.visit(&pids, false);
        }
    }

    /// Follows processes with their descendants. Returns those that cannot be, and why.
    fn follow(&mut self, pids: &[u32]) -> Vec<(u32, String)> {
        let failures = self.visit(pids, true);
        // A thread that began during the first visit, before its parent was followed, was missed.
        self.visit(pids, true);
        failures
    }

    fn visit(&mut self, pids: &[u32], opens_events: bool) -> Vec<(u32, String)> {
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
                let Some(status) = status.filter(|it| it.state != 'Z' && !is_ours(&it.name)) else {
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
        }
        failures
    }

    fn complain(&mut self, failures: Vec<(u32, String)>) {
        for (pid, reason) in failures {
            let notice = format!("Process {pid} cannot be wholly sampled or traced: {reason}");
            self.tasks.work.push(Work::Pass(Report::Notice(notice)));
        }
    }
}
