//! The resident memory of each process of a command, read from outside.
//!
//! The kernel keeps a process's peak, so no spike falls between two looks. It forgets that at the exit, though, and
//! tells only whoever reaps a process the highest peak among it and its descendants. So a process that is growing
//! is looked at more often, and that highest peak settles what the last look could not.

mod curve;

use std::{
    mem,
    sync::{Arc, Weak},
    thread,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::Mutex;

use self::curve::{CurvePoint, ResidentCurve};
use super::{family::ProcessFamily, pacing::Pacing};
use crate::{
    collector::{Arrival, Collector, Sink, Source, SourceInfo},
    event::{category_filter::METADATA, clock, value::RecordedValue},
    model::{Body, Process, ProducerKind, Thread, ThreadId, VALUE_KEY, memory, overall},
    os::{
        child, process,
        resident::{self, Gauge},
    },
    probe::thread::mark_as_server_thread,
    sources::{fixed_sites::FixedSites, process_family::SeenProcess},
};

const LOOK_INTERVAL: Duration = Duration::from_millis(10);
const LOOK_INTERVAL_WHILE_GROWING: Duration = Duration::from_millis(2);
const MAX_CPU_SHARE: f64 = 0.02;
/// Less than this between two looks is no growth. The kernel's counts are not much finer.
const NOISE_BYTES: u64 = 512 << 10;
const SITES: FixedSites =
    FixedSites { category: METADATA, names: &[memory::RESIDENT, memory::PEAK, memory::GROWTH] };

#[derive(Clone)]
pub(super) struct ResidentMemory(Arc<Mutex<ResidentState>>);

#[derive(Default)]
struct ResidentState {
    family: ProcessFamily,
    /// What [`child::start_count`] was at the last search for new processes.
    start_count: Option<u64>,
    running: HashMap<u32, RunningProcess>,
    ended: Vec<ResidentFigures>,
    /// The highest peak that reaping has told of.
    reaped_peak_bytes: u64,
    /// A child of ours begins as a copy of us, so a peak below our own may not be the command's.
    own_peak_bytes: u64,
    points: Vec<(Arc<Thread>, CurvePoint)>,
}

struct RunningProcess {
    gauge: Gauge,
    thread: Arc<Thread>,
    program: Vec<u8>,
    curve: ResidentCurve,
    peak_bytes: u64,
    is_growing: bool,
}

#[derive(Clone)]
struct ResidentFigures {
    thread: Arc<Thread>,
    start_ns: u64,
    watched_ns: u64,
    peak_bytes: u64,
    growth_bytes: u64,
    /// It ended while it grew, so its peak may have been higher.
    is_partial: bool,
}

impl ResidentMemory {
    pub fn join(collector: &Collector) -> Self {
        let this = Self(Arc::default());
        collector.add_unlisted_source(Box::new(this.clone()));
        this
    }

    pub fn keep_looking(&self) -> std::io::Result<()> {
        let state = Arc::downgrade(&self.0);
        let builder = thread::Builder::new().name("cdp-trace-rss".into());
        builder.spawn(move || keep_looking(&state)).map(drop)
    }

    pub fn processes(&self) -> Vec<SeenProcess> {
        let state = self.0.lock();
        let ended = state.ended.iter().map(|ended| (&ended.thread, ended.watched_ns));
        let running = state.running.values().map(|running| (&running.thread, running.watched_ns()));
        let describe = |(thread, watched_ns): (&Arc<Thread>, u64)| {
            let process = thread.process.as_ref()?;
            Some(SeenProcess { pid: process.pid, name: process.label.name(), watched_ns })
        };
        ended.chain(running).filter_map(describe).collect()
    }

    pub fn forget_ended(&self) {
        let mut state = self.0.lock();
        state.ended.clear();
        state.reaped_peak_bytes = 0;
    }

    pub fn note_started(&self, pid: u32, name: &str) {
        let mut state = self.0.lock();
        let own = Gauge::open(std::process::id()).and_then(|mut gauge| gauge.read());
        state.own_peak_bytes = own.map_or(0, |reading| reading.peak_bytes);
        state.add(pid);
        if !state.running.contains_key(&pid) {
            let (thread, start_ns) =
                (Thread::main_of(&Process::new(pid, name)), clock::monotonic_ns());
            let unseen = ResidentFigures {
                thread,
                start_ns,
                watched_ns: 0,
                peak_bytes: 0,
                growth_bytes: 0,
                is_partial: true,
            };
            state.ended.push(unseen);
        }
    }

    /// `peak_bytes` is the highest among that process and the descendants that it has waited for.
    pub fn note_reaped(&self, pid: u32, peak_bytes: u64) {
        let mut state = self.0.lock();
        state.look(|_| true);
        state.reaped_peak_bytes = state.reaped_peak_bytes.max(peak_bytes);
        let seen_bytes = state.ended.iter().map(|ended| ended.peak_bytes).max().unwrap_or(0);
        if peak_bytes <= state.own_peak_bytes.max(seen_bytes) {
            return;
        }
        // No look saw that peak. It is the largest process's among those that ended growing, and failing
        // that, it is the reaped one's, as `time` would have it.
        let is_near = |ended: &ResidentFigures| ended.peak_bytes + NOISE_BYTES >= peak_bytes;
        let is_reaped = |ended: &ResidentFigures| ended.thread.id == ThreadId::Number(pid);
        let candidates =
            state.ended.iter_mut().filter(|it| it.is_partial || is_near(it) || is_reaped(it));
        let Some(largest) =
            candidates.max_by_key(|it| (it.is_partial || is_near(it), it.peak_bytes))
        else {
            return;
        };
        (largest.peak_bytes, largest.is_partial) = (peak_bytes, false);
    }
}

fn keep_looking(state: &Weak<Mutex<ResidentState>>) {
    mark_as_server_thread();
    let mut pacing = Pacing::new(MAX_CPU_SHARE);
    let mut next_search = Instant::now();
    while let Some(shared) = state.upgrade() {
        let mut state = shared.lock();
        let is_due = Instant::now() >= next_search;
        if is_due {
            state.find_new();
        }
        state.look(|running| is_due || running.is_growing);
        let is_any_growing = state.running.values().any(|running| running.is_growing);
        drop(state);
        if is_due {
            next_search = Instant::now() + LOOK_INTERVAL;
        }
        pacing.rest(if is_any_growing { LOOK_INTERVAL_WHILE_GROWING } else { LOOK_INTERVAL });
    }
}

impl ResidentState {
    fn find_new(&mut self) {
        // Listing the processes takes much longer than asking whether any has been started.
        let count = child::start_count();
        if count.is_some() && mem::replace(&mut self.start_count, count) == count {
            return;
        }
        for pid in self.family.update(Instant::now()) {
            self.add(pid);
        }
    }

    fn add(&mut self, pid: u32) {
        if !self.running.contains_key(&pid)
            && let Some(mut gauge) = Gauge::open(pid)
            && let Some(status) = gauge.read()
        {
            let reading = CurvePoint { ns: clock::monotonic_ns(), bytes: status.resident_bytes };
            let running = RunningProcess {
                gauge,
                thread: Thread::main_of(&Process::new(
                    pid,
                    &process::name(pid).unwrap_or_default(),
                )),
                program: status.program,
                curve: ResidentCurve::new(reading),
                peak_bytes: status.peak_bytes,
                is_growing: true,
            };
            self.running.insert(pid, running);
        }
    }

    fn look(&mut self, is_wanted: impl Fn(&RunningProcess) -> bool) {
        let mut points = Vec::new();
        self.running.retain(|&pid, running| {
            if !is_wanted(running) {
                return true;
            }
            let status = running.gauge.read();
            let is_alive = status.is_some();
            match status {
                Some(status) => running.update(pid, status, &mut points),
                None => {
                    let true_peak = running.gauge.peak_after_exit();
                    running.peak_bytes = running.peak_bytes.max(true_peak.unwrap_or(0));
                    self.ended.push(running.figures(running.is_growing && true_peak.is_none()));
                    let end = CurvePoint { ns: clock::monotonic_ns(), bytes: 0 };
                    points.extend(running.curve.is_drawn().then_some(end));
                }
            }
            self.points.extend(points.drain(..).map(|point| (running.thread.clone(), point)));
            is_alive
        });
    }
}

impl RunningProcess {
    fn update(&mut self, pid: u32, status: resident::Reading, points: &mut Vec<CurvePoint>) {
        let reading = CurvePoint { ns: clock::monotonic_ns(), bytes: status.resident_bytes };
        if status.program != self.program {
            self.program = status.program;
            if let (Some(own), Some(name)) = (&self.thread.process, process::name(pid)) {
                own.label.set_name(&name);
            }
        }
        // It runs another program now. What it had before was mostly a copy of its parent.
        let is_new_program = status.peak_bytes + NOISE_BYTES < self.peak_bytes;
        if is_new_program {
            self.curve = ResidentCurve::new(reading);
        }
        // A spike has come and gone since the last look.
        if status.peak_bytes > self.peak_bytes.max(reading.bytes) + NOISE_BYTES {
            let ns = self.curve.end_ns.midpoint(reading.ns);
            self.curve.add(CurvePoint { ns, bytes: status.peak_bytes }, points);
        }
        self.is_growing = is_new_program || reading.bytes > self.curve.latest_bytes() + NOISE_BYTES;
        self.peak_bytes = status.peak_bytes;
        self.curve.add(reading, points);
    }

    fn watched_ns(&self) -> u64 {
        self.curve.end_ns.saturating_sub(self.curve.start_ns())
    }

    fn figures(&self, is_partial: bool) -> ResidentFigures {
        ResidentFigures {
            thread: self.thread.clone(),
            start_ns: self.curve.start_ns(),
            watched_ns: self.watched_ns(),
            peak_bytes: self.peak_bytes,
            growth_bytes: self.curve.growth_bytes(),
            is_partial,
        }
    }
}

impl Source for ResidentMemory {
    fn info(&self) -> SourceInfo {
        SourceInfo::new(Arrival::Late, ProducerKind::Kernel)
    }

    fn drain(&mut self, sink: &mut Sink) -> bool {
        SITES.describe(sink);
        // A look may be under way, and the collector must not wait for it.
        let points = self.0.try_lock().map(|mut state| mem::take(&mut state.points));
        push_points(points.unwrap_or_default(), sink);
        false
    }

    fn report_open_spans(&mut self, sink: &mut Sink) {
        let mut state = self.0.lock();
        state.look(|_| true);
        push_points(state.points.clone(), sink);
        let running = state.running.values().map(|running| running.figures(false));
        for figures in state.ended.iter().cloned().chain(running) {
            let ResidentFigures { thread, start_ns, peak_bytes, growth_bytes, is_partial, .. } =
                figures;
            let value = |bytes| (VALUE_KEY, RecordedValue::Unsigned(bytes));
            let mut peak = vec![value(peak_bytes)];
            if is_partial && state.reaped_peak_bytes > peak_bytes {
                peak.push((overall::PARTIAL_KEY, RecordedValue::Bool(true)));
                peak.push((overall::AT_MOST_KEY, RecordedValue::Unsigned(state.reaped_peak_bytes)));
            }
            SITES.push(memory::PEAK, Body::INSTANT, &thread, start_ns, peak, sink);
            SITES.push(
                memory::GROWTH,
                Body::INSTANT,
                &thread,
                start_ns,
                [value(growth_bytes)],
                sink,
            );
        }
    }
}

fn push_points(points: Vec<(Arc<Thread>, CurvePoint)>, sink: &mut Sink) {
    for (thread, CurvePoint { ns, bytes }) in points {
        let fields = [(VALUE_KEY, RecordedValue::Unsigned(bytes))];
        SITES.push(memory::RESIDENT, Body::Counter, &thread, ns, fields, sink);
    }
}
