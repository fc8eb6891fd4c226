//! One recording's thread. Everything that could end it arrives here, so it ends exactly once.

use std::{
    collections::VecDeque,
    fs, io,
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use foldhash::HashMap;

use super::{
    destination::Destination,
    error::{ErrorKind, Result},
    held_file::HeldFile,
    open_spans::OpenSpanWatch,
    output_file::OutputFile,
    registry::{Recording, RecordingOrder},
    request::{Reason, RecordingReport, TriggerAction},
    schedule::{Due, Schedule, SnapshotSeries},
    state::RecorderState,
    summary::PendingSummary,
    trace_file::EarlierFile,
};
use crate::{
    collector::SessionHandle,
    event::{category_filter::METADATA, clock, memory_dump::MEMORY_INFRA},
    model::{Trace, memory},
};

const TICK: Duration = Duration::from_millis(5);

pub(super) struct RecordingThread {
    pub recorder: Arc<RecorderState>,
    pub recording: Arc<Recording>,
    pub session: Arc<SessionHandle>,
    pub orders: Receiver<RecordingOrder>,
}

/// Why a recording is to end, and where its file begins if not with all there is.
struct RecordingEnd {
    reason: Reason,
    from_ns: Option<u64>,
}

/// The parts of a trace, as they become due. Waiting for the next is what runs the recording.
struct RecordingParts<'a> {
    owner: &'a RecordingThread,
    schedule: Schedule,
    open_span_watch: Option<OpenSpanWatch>,
    /// It is set while late events are awaited.
    closing: Option<RecordingEnd>,
    ended_for: Option<Reason>,
    stopper: Option<Sender<RecordingReport>>,
    last_snapshot_number: u64,
    /// The files that triggers have written, the oldest first.
    snapshots: HashMap<SnapshotSeries, VecDeque<PathBuf>>,
    removed_snapshot_count: u64,
}

impl RecordingThread {
    pub fn run(self, file: OutputFile) {
        if self.session.names_category(MEMORY_INFRA) {
            super::dumps::keep_taking(&self.session);
        }
        let mut parts = RecordingParts {
            owner: &self,
            schedule: Schedule::new(self.recording.plan.clone(), clock::monotonic_ns()),
            open_span_watch: OpenSpanWatch::for_triggers(&self.recording.plan.triggers),
            closing: None,
            ended_for: None,
            stopper: None,
            last_snapshot_number: 0,
            snapshots: HashMap::default(),
            removed_snapshot_count: 0,
        };
        let mut report = self.report(file.destination(), Reason::Error, false);
        self.write(file, &mut parts, &mut report);
        report.reason = parts.ended_for.unwrap_or(Reason::Error);
        self.session.try_stop();
        self.recorder.announce(&report);
        if let Some(stopper) = parts.stopper {
            _ = stopper.send(report);
        }
    }

    /// The report on a file that has not been written yet.
    fn report(
        &self,
        destination: &Destination,
        reason: Reason,
        is_snapshot: bool,
    ) -> RecordingReport {
        RecordingReport {
            target: self.recording.target.clone(),
            reason,
            is_snapshot,
            path: destination.path.clone(),
            held_file_id: None,
            held_copy_id: None,
            ended: Instant::now(),
            outcome: Err(ErrorKind::RecordingStop.because("It has not been written")),
            event_count: 0,
            is_empty: true,
            is_complete: false,
            losses: Vec::new(),
            notices: Vec::new(),
            summary: None,
        }
    }

    fn write(
        &self,
        mut file: OutputFile,
        parts: impl Iterator<Item = Trace>,
        report: &mut RecordingReport,
    ) {
        let plan = &self.recording.plan;
        let wants_summary = plan.wants_summary && !report.is_snapshot;
        let event_bytes = &self.recorder.collector.quotas().event_bytes;
        let mut summary = wants_summary.then(|| PendingSummary::new(event_bytes));
        let mut last = Trace::default();
        let mut memory_event_count = 0;
        report.held_file_id = file.held_file_id();
        let written = file.write(parts.inspect(|part| {
            if let Some(summary) = &mut summary {
                summary.add(part);
            }
            report.is_empty =
                report.is_empty && part.events().all(|event| event.site.category == METADATA);
            memory_event_count += memory::count_resident_events(part);
            last = part.clone().without_events();
        }));
        let write_failure = written.as_ref().err().map(io::Error::to_string);
        let failure = write_failure.as_deref().or(self.session.failure());
        let may_be_dropped = report.is_empty && plan.keeps_earlier_file_if_empty;
        // Even then it has its command's memory, which a client may want to judge.
        let unnamed = match &file {
            OutputFile::Named(file)
                if may_be_dropped && last.event_count > 0 && !last.command.is_empty() =>
            {
                HeldFile::of_finished(&file.partial_path, &self.recorder.held_file_bytes).ok()
            }
            _ => None,
        };
        report.outcome = match failure {
            Some(reason) => Err(file.give_up(reason)),
            None => file.finish(may_be_dropped),
        };
        let last = written.unwrap_or(last);
        report.is_complete = report.outcome.is_ok() && last.is_complete();
        report.event_count = last.event_count.saturating_sub(memory_event_count);
        report.losses = last.losses;
        report.notices = last.notices;
        report.summary =
            summary.map(|summary| summary.finish(&mut report.notices).map_err(Arc::new));
        let is_dropped =
            report.outcome.as_ref().is_ok_and(|file| file.earlier_file == Some(EarlierFile::Kept));
        if is_dropped {
            report.held_copy_id = unnamed.map(|copy| self.recorder.registry().hold(Arc::new(copy)));
        } else if plan.holds_copy
            && !report.is_snapshot
            && report.held_file_id.is_none()
            && report.outcome.is_ok()
        {
            match HeldFile::of_finished(&report.path, &self.recorder.held_file_bytes) {
                Ok(copy) => {
                    report.held_copy_id = Some(self.recorder.registry().hold(Arc::new(copy)))
                }
                Err(error) => report.notices.push(format!("The file cannot be read back: {error}")),
            }
        }
        report.ended = Instant::now();
    }
}

impl Iterator for RecordingParts<'_> {
    type Item = Trace;

    fn next(&mut self) -> Option<Trace> {
        let session = &self.owner.session;
        let is_streaming = self.owner.recording.is_streaming;
        while self.ended_for.is_none() {
            // A stream that has fallen behind does not pause.
            let is_behind = is_streaming && session.usage().fraction > 0.25;
            let pause = if is_behind { Duration::ZERO } else { TICK };
            match self.closing {
                Some(_) => thread::sleep(pause),
                None => self.closing = self.wait(pause),
            }
            if let Some(ending) = self.closing.take_if(|_| session.try_stop()) {
                return Some(self.end(ending));
            }
            if is_streaming && session.usage().bytes > 0 {
                return Some(session.take_part());
            }
        }
        None
    }
}

impl RecordingParts<'_> {
    /// Carries out what comes due meanwhile, which may be the end.
    fn wait(&mut self, pause: Duration) -> Option<RecordingEnd> {
        let whole = |reason| Some(RecordingEnd { reason, from_ns: None });
        match self.owner.orders.recv_timeout(pause) {
            Ok(RecordingOrder::Stop(reason, stopper)) => {
                self.stopper = Some(stopper);
                return whole(reason);
            }
            Ok(RecordingOrder::Snapshot(destination, reply)) => {
                _ = reply.send(self.requested_snapshot(destination));
            }
            Err(RecvTimeoutError::Disconnected) => return whole(Reason::Shutdown),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if self.owner.session.failure().is_some() {
            return whole(Reason::Error);
        }
        if let Some(watch) = &mut self.open_span_watch {
            watch.look_if_due(&self.owner.session);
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
        for (index, at_ns) in self.owner.session.conditions_met() {
            self.schedule.fire(index, at_ns);
        }
    }

    /// Takes a snapshot, or gives the ending.
    fn act(&mut self, Due { action, reason, from_ns }: Due) -> Option<RecordingEnd> {
        if action == TriggerAction::Terminate {
            return Some(RecordingEnd { reason, from_ns });
        }
        let destination = self.next_snapshot_destination();
        let mut report = self.owner.report(&destination, reason, true);
        match self.owner.recorder.create_file(destination) {
            Ok(file) => self.write_snapshot(file, from_ns, &mut report),
            Err(error) => report.outcome = Err(error),
        }
        match (&report.outcome, &report.reason) {
            (Err(error), _) => self.owner.session.notice(&format!("A snapshot failed. {error}")),
            // The server's history bounds the files that it holds.
            (Ok(_), Reason::Trigger(trigger)) if report.held_file_id.is_none() => {
                self.keep_latest(SnapshotSeries::of(trigger), report.path.clone());
            }
            _ => {}
        }
        self.owner.recorder.announce(&report);
        None
    }

    fn keep_latest(&mut self, series: SnapshotSeries, path: PathBuf) {
        let paths = self.snapshots.entry(series).or_default();
        paths.push_back(path);
        if paths.len() as u64 > self.owner.recording.plan.max_snapshots
            && let Some(oldest) = paths.pop_front()
        {
            self.removed_snapshot_count += u64::from(fs::remove_file(oldest).is_ok());
        }
    }

    /// Triggers that have fired still have their way, as a crash just before a stop would.
    fn end(&mut self, mut ending: RecordingEnd) -> Trace {
        self.fire_triggers();
        while let Some(due) = self.schedule.next_fired() {
            let is_by_trigger = matches!(ending.reason, Reason::Trigger(_));
            if let Some(triggered) = self.act(due)
                && !is_by_trigger
            {
                ending = triggered;
            }
        }
        let trigger = ending.reason.condition_text();
        self.ended_for = Some(ending.reason);
        if let count @ 1.. = self.removed_snapshot_count {
            let notice = format!("Snapshots that were removed, to keep the latest: {count}");
            self.owner.session.notice(&notice);
        }
        Trace { trigger, ..self.owner.session.stop().starting_at(ending.from_ns) }
    }

    /// If its file cannot be created, only the client that asked hears of it.
    fn requested_snapshot(&mut self, destination: Option<Destination>) -> Result<RecordingReport> {
        let destination = destination.unwrap_or_else(|| self.next_snapshot_destination());
        let mut report = self.owner.report(&destination, Reason::Requested, true);
        let file = self.owner.recorder.create_file(destination)?;
        self.write_snapshot(file, None, &mut report);
        self.owner.recorder.announce(&report);
        report.into_result()
    }

    fn write_snapshot(&self, file: OutputFile, from_ns: Option<u64>, report: &mut RecordingReport) {
        let trace = self.owner.session.snapshot().starting_at(from_ns);
        let trace = Trace { trigger: report.reason.condition_text(), ..trace };
        self.owner.write(file, [trace].into_iter(), report);
    }

    fn next_snapshot_destination(&mut self) -> Destination {
        loop {
            self.last_snapshot_number += 1;
            let label = format!("snapshot-{}", self.last_snapshot_number);
            let destination = self.owner.recording.destination.labelled(&label);
            let exists = !destination.is_held && destination.path.exists();
            if !exists
                && self.owner.recorder.registry().check_not_written(&destination.path).is_ok()
            {
                return destination;
            }
        }
    }
}
