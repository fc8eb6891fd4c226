//! What the recorder shares with the thread of each recording.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::broadcast;

use super::{
    destination::Destination, error::Result, held_file::HeldFile, output_file::OutputFile,
    registry::RecordingRegistry, request::RecordingReport, trace_file::TraceFile,
};
use crate::{bounded::Quota, collector::Collector};

/// How many reports a slow listener may fall behind before it misses some.
const REPORT_BACKLOG: usize = 256;

pub(super) struct RecorderState {
    pub collector: Collector,
    pub held_file_bytes: Quota,
    pub reports: broadcast::Sender<Arc<RecordingReport>>,
    registry: Mutex<RecordingRegistry>,
}

impl RecorderState {
    pub fn new(collector: Collector, held_file_bytes: Quota) -> Self {
        let reports = broadcast::Sender::new(REPORT_BACKLOG);
        Self { collector, held_file_bytes, reports, registry: Mutex::default() }
    }

    pub fn registry(&self) -> MutexGuard<'_, RecordingRegistry> {
        self.registry.lock()
    }

    pub fn create_file(&self, destination: Destination) -> Result<OutputFile> {
        if !destination.is_held {
            return TraceFile::create(destination).map(OutputFile::Named);
        }
        let file = Arc::new(HeldFile::create(&self.held_file_bytes)?);
        let id = self.registry().hold(file.clone());
        Ok(OutputFile::Held { id, file, destination })
    }

    /// Lets everyone know of a file that has been written, or given up.
    pub fn announce(&self, report: &RecordingReport) {
        if let Err(error) = &report.outcome {
            let what = if report.is_snapshot { "A snapshot" } else { "The recording" };
            self.collector
                .log_failure(&format!("{what} of {:?} failed. {error}", report.target.name()));
        }
        let mut registry = self.registry();
        let ended = (!report.is_snapshot).then(|| registry.remove(&report.target));
        let forgotten_file = registry.remember(report);
        // Before the lock is released, so that whoever misses the recording can hear why.
        _ = self.reports.send(Arc::new(report.clone()));
        drop(registry);
        drop((ended, forgotten_file));
    }
}
