//! One process that tells of its spans only after they end, and whether it told of them all.

use std::{
    process::ExitStatus,
    time::{Duration, Instant},
};

use super::requests::{Period, ServerRequests};
use crate::{
    event::clock,
    model::LossCause,
    os::{self, exit::ExitWatch, process, tcp},
};

/// How long a command's SDK is told to gather spans for one export. With much less, the exports
/// themselves would slow a busy program.
pub(crate) const EXPORT_DELAY: Duration = Duration::from_millis(50);
/// A server may end a request's span this long before it sends the answer.
const ANSWER_TOLERANCE: Duration = Duration::from_millis(10);
/// The kernel gives the time of an answer in ticks.
const TICK_TOLERANCE: Duration = Duration::from_millis(5);
/// An export may take this much longer than usual.
const EXPORT_TOLERANCE: Duration = Duration::from_millis(100);
/// Before its first export, an SDK may still have to load code and to find out about its host.
const FIRST_EXPORT_TIME: Duration = Duration::from_secs(1);
/// A user timing is written at once, but a process on a busy machine may not run between two looks.
const USER_TIMING_DELAY: Duration = Duration::from_millis(75);
/// The longest that a killed process takes to end, once its sockets have closed.
const DYING_TIME: Duration = Duration::from_millis(500);
/// A process is busy once it has used this much CPU time more than an idle one may. A runtime
/// that has fallen idle takes less to collect its garbage.
const BUSY_CPU_TIME: Duration = Duration::from_millis(150);
/// Timers take up to this share of a core in an idle server.
const IDLE_CPU_SHARE: f64 = 0.05;

const SERVING: &str = "It was serving a request";
const OPEN_WORK: &str = "It had a span open, or a request that it had not answered";
const HELD_SPANS: &str = "It had a span open, or its OpenTelemetry SDK had not exported one, as when its queue is full or an export fails";

/// What is known of one process.
///
/// Only Node and Python say whether they have spans open, and nothing shows that from outside. So one that is killed, or
/// that the recording leaves behind, has lost spans unless it is seen to be idle. Only a server can be: it
/// has no request waiting, it is not computing, and the spans of its last work have come or have
/// had the time to. Any other program may be asleep in the middle of a span.
pub(super) struct SendingProcess {
    pub pid: u32,
    name: String,
    exit: Option<ExitWatch>,
    /// Its spans wait in an OpenTelemetry SDK until they are exported.
    pub has_sdk: bool,
    /// It is Node, and will say so if it exits.
    pub announces_exit: bool,
    pub has_announced_exit: bool,
    /// How many of Node's threads have said that they are in the middle of a span or a request.
    pub working_threads: u32,
    /// What Python has last said of whether it has spans that are open or not exported.
    pub holds_spans: Option<bool>,
    /// It is a copy of its parent. Such a child usually leaves by `_exit`, which shuts no SDK down.
    is_fork: bool,
    last_export: Option<Instant>,
    /// It was started without the variables that lead its SDK here.
    pub lacks_endpoint: bool,
    /// Its open spans are in shared memory, so only those that it has yet to begin can be missed.
    pub has_probe: bool,
    pub has_children: bool,
    pub is_listening: bool,
    /// The last look at which it was listening.
    pub last_listening: Option<Instant>,
    pub requests: ServerRequests,
    /// The spans of what it did up to this time have come.
    pub covered_until: Option<Instant>,
    lateness: Lateness,
    cpu: CpuUse,
    /// The last look at which it was running.
    pub last_seen: Instant,
    pub has_ended: bool,
    pub status: Option<ExitStatus>,
}

/// How long the oldest span of each export took to come.
#[derive(Default)]
struct Lateness {
    total: Duration,
    longest: Duration,
    export_count: u32,
}

#[derive(Default)]
struct CpuUse {
    total: Option<Duration>,
    /// What it has used beyond an idle server's share, since its last spans came.
    excess: Duration,
    last_busy: Option<Instant>,
}

/// Why spans are missing.
pub(super) struct MissingSpans {
    pub cause: LossCause,
    pub notice: String,
}

impl SendingProcess {
    pub fn new(pid: u32) -> Self {
        let mut sender = Self {
            pid,
            name: "A process".into(),
            exit: ExitWatch::open(pid),
            has_sdk: false,
            announces_exit: false,
            has_announced_exit: false,
            working_threads: 0,
            holds_spans: None,
            is_fork: false,
            last_export: None,
            lacks_endpoint: false,
            has_probe: false,
            has_children: false,
            is_listening: false,
            last_listening: None,
            requests: ServerRequests::default(),
            covered_until: None,
            lateness: Lateness::default(),
            cpu: CpuUse::default(),
            last_seen: Instant::now(),
            has_ended: false,
            status: None,
        };
        if let Some(running) = process::running(pid) {
            (sender.is_fork, sender.name) = (running.is_fork, running.short_name);
        }
        sender
    }

    pub fn note_user_timing(&mut self) {
        self.covered_until = Some(Instant::now() + ANSWER_TOLERANCE);
        self.requests.last_announced = None;
        self.cpu = CpuUse::default();
    }

    /// The first of the spans ended `oldest_age` ago, and the last `newest_age` ago.
    pub fn note_export(&mut self, oldest_age: Duration, newest_age: Duration) {
        let now = Instant::now();
        let last_answer = (now + ANSWER_TOLERANCE).checked_sub(newest_age);
        self.covered_until = self.covered_until.max(last_answer.min(Some(now + TICK_TOLERANCE)));
        self.last_export = Some(now);
        self.lateness.add(oldest_age);
        self.cpu = CpuUse::default();
    }

    pub fn look(&mut self, now: Instant) {
        let Some(running) = process::running(self.pid) else {
            self.has_ended = true;
            let exit = self.exit.take();
            self.status = self.status.or_else(|| exit?.status());
            return;
        };
        self.cpu.update(running.cpu_time, now - self.last_seen, now);
        self.last_seen = now;
    }

    pub fn is_server(&self) -> bool {
        !self.requests.ports.is_empty()
    }

    /// Before Linux 6.15 the status is lost once a parent has reaped it. A server is then taken to
    /// have been killed, and any other program to have exited, as most of each kind are. On Windows
    /// any failure may be a kill.
    fn was_killed(&self) -> bool {
        match self.status.and_then(os::status::was_killed) {
            Some(was_killed) => was_killed,
            None if self.announces_exit => !self.has_announced_exit,
            None => self.is_server() || self.status.is_some(),
        }
    }

    /// What a recording that was stopped at that time lacks of this process. `covered_until` also
    /// counts the exports of the processes that share its port.
    pub fn gap(&self, covered_until: Option<Instant>, stopped: Instant) -> Option<MissingSpans> {
        let process = format!("{} (pid {})", self.name, self.pid);
        if self.lacks_endpoint && covered_until.is_none() {
            let notice = format!(
                "{process} has an OpenTelemetry SDK, but was started without the OTEL_ variables \
                 that lead it here"
            );
            return Some(MissingSpans { cause: LossCause::NotJoined, notice });
        }
        let (cause, event, work) = if !self.has_ended {
            let work = self.unseen_work(covered_until, stopped)?;
            (LossCause::CutOff, "was still running when the recording ended", work)
        } else if self.was_killed() {
            (LossCause::Unsent, "was killed", self.unseen_work(covered_until, stopped)?)
        } else {
            (LossCause::Unsent, "exited", self.work_left_at_exit(covered_until, stopped)?)
        };
        Some(MissingSpans { cause, notice: format!("{process} {event}. {work}") })
    }

    fn work_left_at_exit(
        &self,
        covered_until: Option<Instant>,
        stopped: Instant,
    ) -> Option<&'static str> {
        let last_request = self.requests.last_long_wait.map(Period::from);
        let has_flushed = self.holds_spans == Some(false)
            || self.last_export.is_some_and(|at| at + EXPORT_DELAY >= self.last_seen);
        if self.holds_spans == Some(true) {
            Some(HELD_SPANS)
        } else if self.working_threads > 0 {
            Some(OPEN_WORK)
        } else if self.is_unseen(last_request, covered_until, stopped)
            && (self.has_sdk || self.was_serving(stopped))
        {
            Some("No span came for the last request that it served")
        } else if self.is_fork && self.has_sdk && !self.is_server() && !has_flushed {
            Some("It was forked, and did not flush its OpenTelemetry SDK at its end")
        } else {
            None
        }
    }

    fn unseen_work(
        &self,
        covered_until: Option<Instant>,
        stopped: Instant,
    ) -> Option<&'static str> {
        if self.working_threads > 0 || self.holds_spans == Some(true) {
            return Some(match self.was_serving(stopped) {
                true => SERVING,
                false if self.working_threads > 0 => OPEN_WORK,
                false => HELD_SPANS,
            });
        }
        if self.has_ended && self.holds_spans == Some(false) && !self.is_server() {
            // Such as the idle workers of a pool, which are always killed.
            return None;
        }
        if !self.is_server() {
            // Such as `npm start`, when NODE_OPTIONS gives every Node process an SDK.
            let is_wrapper = self.has_children && covered_until.is_none() && !self.has_probe;
            return (!is_wrapper)
                .then_some("It listens on no TCP port, so nothing shows that it was idle");
        }
        if self.has_probe {
            return None;
        }
        if !tcp::SHOWS_TRAFFIC && !self.announces_exit && self.holds_spans.is_none() {
            return Some(
                "Only Linux shows whether such a server was idle. Have it shut its tracer down and exit",
            );
        }
        let is_unseen = |time| self.is_unseen(time, covered_until, stopped);
        // A short request may have been measured and answered since the last look at it.
        let may_have_finished = !self.has_sdk
            && self.requests.last_long_wait < self.last_listening
            && covered_until >= self.last_listening;
        let has_just_begun = self.has_ended && self.requests.last_announced > self.last_listening;
        if has_just_begun || self.was_serving(stopped) && !may_have_finished {
            Some(SERVING)
        } else if self.has_sdk && is_unseen(self.requests.last_answer) {
            Some("It had just finished some work, for which no span came")
        } else if is_unseen(self.cpu.last_busy.map(Period::from)) {
            Some("It had been computing since its last span came")
        } else {
            None
        }
    }

    fn was_serving(&self, stopped: Instant) -> bool {
        if !tcp::SHOWS_TRAFFIC {
            return self.requests.last_announced.is_some_and(|since| since <= stopped);
        }
        if !self.has_ended {
            return self.requests.waiting_since().is_some_and(|since| since <= stopped);
        }
        // On a busy machine its sockets close some looks before it has ended.
        self.requests.last_hang_up.is_some_and(|look| {
            Some(look) > self.last_listening && look + DYING_TIME > self.last_seen
        })
    }

    /// Whether the spans of what it did in that period may still have been inside it at the end.
    fn is_unseen(
        &self,
        period: Option<Period>,
        covered_until: Option<Instant>,
        stopped: Instant,
    ) -> bool {
        let time_to_send =
            if self.has_sdk { self.lateness.time_to_send() } else { USER_TIMING_DELAY };
        period.is_some_and(|Period { from, to }| {
            Some(from.min(stopped)) > covered_until
                && self.last_seen.saturating_duration_since(to) <= time_to_send
        })
    }
}

impl Lateness {
    fn add(&mut self, lateness: Duration) {
        self.total = self.total.saturating_add(lateness);
        self.longest = self.longest.max(lateness);
        self.export_count = self.export_count.saturating_add(1);
    }

    /// A program may have set its own delay, which a span waits half of on average. One export that
    /// a long computation has held up does not tell how long the next will take.
    fn time_to_send(&self) -> Duration {
        let Some(mean) = self.total.checked_div(self.export_count) else {
            return FIRST_EXPORT_TIME;
        };
        mean.saturating_mul(2).min(self.longest).max(EXPORT_DELAY).saturating_add(EXPORT_TOLERANCE)
    }
}

impl CpuUse {
    fn update(&mut self, total: Duration, elapsed: Duration, now: Instant) {
        let used = total.saturating_sub(self.total.replace(total).unwrap_or(total));
        let excess = (self.excess + used).saturating_sub(elapsed.mul_f64(IDLE_CPU_SHARE));
        self.excess = excess.min(2 * BUSY_CPU_TIME);
        if !used.is_zero() && self.excess >= BUSY_CPU_TIME {
            self.last_busy = Some(now);
        }
    }
}

pub(super) fn instant_at(monotonic_ns: u64) -> Instant {
    let now = Instant::now();
    let age = Duration::from_nanos(clock::monotonic_ns().saturating_sub(monotonic_ns));
    now.checked_sub(age).unwrap_or(now)
}
