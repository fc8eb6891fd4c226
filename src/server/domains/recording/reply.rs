//! Puts what the recorder says into the protocol's terms.

use std::time::Instant;

use crate::{
    analysis::summary::Summary,
    model::Loss,
    recording::{RecordingReport, RecordingStatus},
    server::api::{
        Seconds,
        recording::{
            FileReport, PastFailure, PastFile, RecordingEntry, RecordingHistory, ReportedLoss,
        },
    },
};

pub(super) fn entry(
    RecordingStatus { recording, elapsed, usage }: &RecordingStatus,
) -> RecordingEntry {
    let duration = recording.plan.duration;
    RecordingEntry {
        target: (&recording.target).into(),
        output_file: recording.destination.path.to_string_lossy().into(),
        duration: duration.map(Seconds),
        remaining_runtime: duration.map(|duration| Seconds(duration.saturating_sub(*elapsed))),
        config: recording.config.clone(),
        triggers: recording.plan.triggers.clone(),
        elapsed: Seconds(*elapsed),
        event_count: usage.events,
        percent_full: usage.fraction,
    }
}

pub(super) fn history(
    reports: &[RecordingReport],
    last_failure: Option<(Instant, String)>,
) -> RecordingHistory {
    let past_file = |report: &RecordingReport| PastFile {
        seconds_ago: Seconds(report.ended.elapsed()),
        is_snapshot: report.is_snapshot,
        report: file_report(report),
    };
    let past_failure =
        |(when, error): (Instant, _)| PastFailure { seconds_ago: Seconds(when.elapsed()), error };
    RecordingHistory {
        files: reports.iter().map(past_file).collect(),
        last_failure: last_failure.map(past_failure),
    }
}

pub(crate) fn file_report(report: &RecordingReport) -> FileReport {
    let written = report.outcome.as_ref().ok();
    let mut file_report = FileReport {
        target: (&report.target).into(),
        output_file: report.path.to_string_lossy().into(),
        reason: report.reason.clone(),
        file_size: written.map(|file| file.size),
        error: report.outcome.as_ref().err().map(ToString::to_string),
        earlier_file: written.and_then(|file| file.earlier_file),
        held_file_id: report.held_file_id,
        held_copy_id: report.held_copy_id,
        event_count: report.event_count,
        is_empty: report.is_empty,
        lost_event_count: Loss::total_events(&report.losses),
        data_loss_occurred: !report.is_complete,
        losses: report.losses.iter().map(ReportedLoss::from).collect(),
        notices: report.notices.clone(),
        summary: None,
        functions: None,
        function_times: Vec::new(),
        summary_error: None,
        crashes: Vec::new(),
        unlisted_crashes: None,
    };
    match &report.summary {
        Some(Ok(summary)) => file_report.add_summary(summary),
        Some(Err(error)) => {
            file_report.add_summary(&Summary::default());
            file_report.summary_error = Some(error.to_string());
        }
        None => {}
    }
    file_report
}

impl From<&Loss> for ReportedLoss {
    fn from(loss: &Loss) -> Self {
        Self {
            cause: loss.cause,
            category: loss.category.clone(),
            count: loss.count,
            pid: loss.pid,
            message: loss.cause.explanation().into(),
        }
    }
}
