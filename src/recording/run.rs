//! One recording's thread. Everything that could end it arrives here, so it ends exactly once.

use std::{
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::Duration,
};

use super::{
    Recorder,
    destination::Destination,
    error::{ErrorKind, Result},
    request::{Action, Plan, Reason, Report},
    schedule::{Due, Schedule},
    trace_file::TraceFile,
};
use crate::{
    analysis::summary::Summary,
    collector::{SessionHandle, Target},
    event::{category_filter::METADATA, clock},
    model::{EventOrder, Trace},
};

const TICK: Duration = Duration::from_millis(5);

pub(super) enum Order {
    Stop(Reason, Sender<Report>),
    /// Without a destination it goes beside the recording's own file.
    Snapshot(Option<Destination>, Sender<Result<Report>>),
}

pub(super) struct Run {
    pub recorder: Recorder,
    pub target: Target,
    pub session: Arc<SessionHandle>,
    pub is_streaming: bool,
    pub orders: Receiver<Order>,
}

/// The parts of a trace, as they become due. Waiting for the next is what runs the recording.
struct Parts<'a> {
    run: &'a Run,
    destination: Destination,
    schedule: Schedule,
    /// Why it is to end and where its file begins, while late events are awaited.
    closing: Option<(Reason, Option<u64>)>,
    ending: Option<Reason>,
    stopper: Option<Sender<Report>>,
}

impl Run {
    pub fn finish(self, file: TraceFile, plan: Plan) {
        let (destination, wants_summary) = (file.destination.clone(), plan.wants_summary);
        let schedule = Schedule::new(plan, clock::monotonic_ns());
        let mut parts =
            Parts { run: &self, destination, schedule, closing: None, ending: None, stopper: None };
        let mut report = self.write(file, &mut parts, wants_summary);
        let Parts { ending, stopper, .. } = parts;
        report.reason = ending.unwrap_or(Reason::Error);
        self.session.try_stop();
        self.recorder.remove(&self.target);
        self.recorder.announce(&report);
        if let Some(stopper) = stopper {
            _ = stopper.send(report);
        }
    }

    fn write(
        &self,
        file: TraceFile,
        parts: impl Iterator<Item = Trace>,
        wants_summary: bool,
    ) -> Report {
        let (mut summary, mut last) =
            (wants_summary.then(|| Summary::new(EventOrder::Any)), Trace::default());
        let mut is_empty = true;
        let path = file.destination.path.clone();
        let outcome = file.write(&mut parts.inspect(|part| {
            summary.iter_mut().for_each(|summary| summary.add(part));
            is_empty = is_empty && part.events().all(|event| event.site.category == METADATA);
            last = part.clone().without_events();
        }));
        let outcome = outcome.map(|(size, written)| {
            last = written;
            size
        });
        Report {
            target: self.target.clone(),
            reason: Reason::Requested,
            is_snapshot: false,
            path,
            outcome,
            event_count: last.event_count,
            is_empty,
            losses: last.losses,
            notices: last.notices,
            summary: summary.map(Summary::into_tables),
        }
    }
}

impl Iterator for Parts<'_> {
    type Item = Trace;

    fn next(&mut self) -> Option<Trace> {
        let session = &self.run.session;
        while self.ending.is_none() {
            // A stream that has fallen behind does not pause.
            let is_behind = self.run.is_streaming && session.usage().fraction > 0.25;
            let pause = if is_behind { Duration::ZERO } else { TICK };
            match self.closing {
                Some(_) => thread::sleep(pause),
                None => self.closing = self.wait(pause),
            }
            if let Some((reason, from_ns)) = self.closing.take_if(|_| session.try_stop()) {
                return Some(self.end(reason, from_ns));
            }
            if self.run.is_streaming && session.usage().bytes > 0 {
                return Some(session.take_part());
            }
        }
        None
    }
}

impl Parts<'_> {
    /// Carries out what comes due meanwhile. If that is the end, says why and where the file begins.
    fn wait(&mut self, pause: Duration) -> Option<(Reason, Option<u64>)> {
        match self.run.orders.recv_timeout(pause) {
            Ok(Order::Stop(reason, stopper)) => {
                self.stopper = Some(stopper);
                return Some((reason, None));
            }
            Ok(Order::Snapshot(to, reply)) => {
                _ = reply.send(self.snapshot(to, Reason::Requested, None))
            }
            Err(RecvTimeoutError::Disconnected) => return Some((Reason::Shutdown, None)),
            Err(RecvTimeoutError::Timeout) => {}
        }
        self.fire_triggers();
        while let Some(due) = self.schedule.next_due(clock::monotonic_ns()) {
            if let Some(ending) = self.act(due) {
                return Some(ending);
            }
        }
        None
    }

    fn fire_triggers(&mut self) {
        for (index, at_ns) in self.run.session.conditions_met() {
            self.schedule.fire(index, at_ns);
        }
    }

    /// Takes a snapshot, or says why the recording is to end and where its file begins.
    fn act(&self, Due { action, reason, from_ns }: Due) -> Option<(Reason, Option<u64>)> {
        if action == Action::Terminate {
            return Some((reason, from_ns));
        }
        if let Err(error) = self.snapshot(None, reason, from_ns) {
            self.run.session.notice(&format!("A snapshot failed. {}", error.message));
        }
        None
    }

    /// Triggers that have fired still have their way, as a crash just before a stop would.
    fn end(&mut self, mut reason: Reason, mut from_ns: Option<u64>) -> Trace {
        self.fire_triggers();
        while let Some(due) = self.schedule.next_fired() {
            if let Some(ending) = self.act(due).filter(|_| !matches!(reason, Reason::Trigger(_))) {
                (reason, from_ns) = ending;
            }
        }
        self.ending = Some(reason);
        if let skipped @ 1.. = self.schedule.snapshots_skipped {
            let notice =
                format!("Snapshots skipped for the limits on their rate and number: {skipped}");
            self.run.session.notice(&notice);
        }
        self.run.session.stop().starting_at(from_ns)
    }

    fn snapshot(
        &self,
        to: Option<Destination>,
        reason: Reason,
        from_ns: Option<u64>,
    ) -> Result<Report> {
        let trace = self.run.session.snapshot().starting_at(from_ns);
        let mut numbered =
            (1..).map(|number| self.destination.labelled(&format!("snapshot-{number}")));
        let is_free =
            |it: &Destination| !it.path.exists() && !self.run.recorder.is_writing(&it.path);
        let to = to.or_else(|| numbered.find(is_free)).unwrap_or_else(|| self.destination.clone());
        let file = TraceFile::create(to).map_err(|it| ErrorKind::RecordingStart.because(it))?;
        let report = Report {
            reason,
            is_snapshot: true,
            ..self.run.write(file, [trace].into_iter(), false)
        };
        self.run.recorder.announce(&report);
        report.outcome.clone().map(|_| report).map_err(|it| ErrorKind::RecordingStop.because(it))
    }
}
