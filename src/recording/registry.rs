//! The recordings that are running, and those that have ended lately.

use std::{
    collections::{BTreeMap, VecDeque},
    path::{Path, PathBuf},
    sync::{Arc, mpsc::Sender},
    time::{Duration, Instant},
};

use super::{
    config::RecordingConfig,
    destination::Destination,
    error::{ErrorKind, RecordingError, Result},
    held_file::HeldFile,
    request::{Reason, RecordingPlan, RecordingReport},
    target_query,
};
use crate::{
    bounded::{Permit, Quota},
    collector::{BufferUsage, SessionHandle, Target},
};

const MAX_HISTORY: usize = 32;

/// What stays the same about a recording while it runs.
pub(crate) struct Recording {
    pub target: Target,
    pub destination: Destination,
    pub plan: RecordingPlan,
    pub is_streaming: bool,
    pub config: RecordingConfig,
    pub(super) _memory: Permit,
}

pub(crate) struct RecordingStatus {
    pub recording: Arc<Recording>,
    pub elapsed: Duration,
    pub usage: BufferUsage,
}

/// What a recording's thread is told to do.
pub(super) enum RecordingOrder {
    Stop(Reason, Sender<RecordingReport>),
    /// Without a destination it goes beside the recording's own file.
    Snapshot(Option<Destination>, Sender<Result<RecordingReport>>),
}

/// It is listed from before its session starts until its file is finished.
#[derive(Clone)]
pub(super) struct RunningRecording {
    pub recording: Arc<Recording>,
    pub orders: Sender<RecordingOrder>,
    pub partial_path: Option<PathBuf>,
    session: Option<Arc<SessionHandle>>,
    started: Instant,
}

/// The running recordings are a short list, in which no two have the same target or the same file.
/// [`add`](Self::add) checks both and adds in one step, so two clients that start together cannot both
/// pass. The history keeps the latest reports, and a held file goes with the report that leads to it.
#[derive(Default)]
pub(super) struct RecordingRegistry {
    pub output_folder: Option<PathBuf>,
    pub failure_count: u64,
    running: Vec<RunningRecording>,
    history: VecDeque<RecordingReport>,
    held_files: BTreeMap<u64, Arc<HeldFile>>,
    last_held_file_id: u64,
    /// It is set at shutdown, to the longest that a recording may still wait for its producers.
    final_timeout: Option<Duration>,
}

impl RecordingRegistry {
    pub fn status(&self) -> Vec<RecordingStatus> {
        let describe = |running: &RunningRecording| RecordingStatus {
            recording: running.recording.clone(),
            elapsed: running.started.elapsed(),
            usage: running.session.as_ref().map(|session| session.usage()).unwrap_or_default(),
        };
        self.running.iter().map(describe).collect()
    }

    pub fn history(&self) -> Vec<RecordingReport> {
        let as_it_is_now = |report: &RecordingReport| RecordingReport {
            held_file_id: report.held_file_id.filter(|id| self.held_files.contains_key(id)),
            held_copy_id: None,
            ..report.clone()
        };
        self.history.iter().map(as_it_is_now).collect()
    }

    pub fn check_not_recorded(&self, target: &Target) -> Result<()> {
        let Some(running) = self.of_target(target) else { return Ok(()) };
        let name = target.name();
        let path = running.recording.destination.path.display();
        let message = format!("{name:?} is being recorded already, to {path}; stop that first");
        Err(ErrorKind::RecordingAlreadyStarted.because(message))
    }

    pub fn check_not_written(&self, path: &Path) -> Result<()> {
        let Some(writer) = self.writer_of(path) else { return Ok(()) };
        let name = writer.recording.target.name();
        let message = format!("The recording of {name:?} is writing {}", path.display());
        Err(ErrorKind::DuplicateTraceFile.because(message))
    }

    pub fn add(
        &mut self,
        recording: Arc<Recording>,
        orders: Sender<RecordingOrder>,
        max: &Quota,
    ) -> Result<()> {
        if self.final_timeout.is_some() {
            return Err(ErrorKind::RecordingStart.because("The server is shutting down"));
        }
        self.check_not_recorded(&recording.target)?;
        self.check_not_written(&recording.destination.path)?;
        max.check(self.running.len() + 1)
            .map_err(|exceeded| ErrorKind::RecordingStart.because(exceeded))?;
        self.running.push(RunningRecording {
            recording,
            orders,
            partial_path: None,
            session: None,
            started: Instant::now(),
        });
        Ok(())
    }

    pub fn set_session(&mut self, target: &Target, session: Arc<SessionHandle>) {
        if let Some(max) = self.final_timeout {
            session.cap_timeouts(max);
        }
        if let Some(index) = self.index_of(target) {
            self.running[index].session = Some(session);
        }
    }

    pub fn set_file(&mut self, target: &Target, partial_path: Option<PathBuf>, started: Instant) {
        if let Some(index) = self.index_of(target) {
            self.running[index].partial_path = partial_path;
            self.running[index].started = started;
        }
    }

    pub fn remove(&mut self, target: &Target) -> Option<RunningRecording> {
        Some(self.running.remove(self.index_of(target)?))
    }

    /// Gives the held file of the report that made room, since nobody could find it any more.
    pub fn remember(&mut self, report: &RecordingReport) -> Option<Arc<HeldFile>> {
        self.failure_count += u64::from(report.outcome.is_err());
        self.history.push_back(RecordingReport { summary: None, ..report.clone() });
        if self.history.len() <= MAX_HISTORY {
            return None;
        }
        let oldest = self.history.pop_front()?;
        self.held_files.remove(&oldest.held_file_id.or(oldest.held_copy_id)?)
    }

    /// Refuses new recordings from now on, and gives those that are running.
    pub fn shut_down(&mut self, max_timeout: Duration) -> &[RunningRecording] {
        self.final_timeout = Some(max_timeout);
        for session in self.running.iter().filter_map(|running| running.session.as_ref()) {
            session.cap_timeouts(max_timeout);
        }
        &self.running
    }

    /// Finds a recording by its target, and failing that by its file.
    pub fn find(&self, name: &str, as_path: &Path) -> Result<&RunningRecording> {
        let targets = self.running.iter().map(|running| &running.recording.target);
        let by_target = match target_query::matches(name, targets.clone(), Target::name)[..] {
            [target] => self.of_target(target),
            _ => None,
        };
        by_target.or_else(|| self.writer_of(as_path)).ok_or_else(|| {
            let message = match target_query::list(targets).as_str() {
                "" => "Nothing is being recorded".into(),
                list => format!(
                    "{name:?} names no one recording's target or file; the targets are {list}"
                ),
            };
            ErrorKind::NoSuchTraceFile.because(match self.failure_of(name, as_path) {
                Some(error) => format!("{message}. That recording has failed. {error}"),
                None => message,
            })
        })
    }

    /// Why the latest recording of that name failed, if it did.
    fn failure_of(&self, name: &str, as_path: &Path) -> Option<&RecordingError> {
        let mut endings = self.history.iter().filter(|report| !report.is_snapshot);
        let latest = endings
            .rfind(|report| report.target.name().contains(name) || report.path == as_path)?;
        latest.outcome.as_ref().err()
    }

    fn index_of(&self, target: &Target) -> Option<usize> {
        self.running.iter().position(|running| running.recording.target == *target)
    }

    fn of_target(&self, target: &Target) -> Option<&RunningRecording> {
        Some(&self.running[self.index_of(target)?])
    }

    fn writer_of(&self, path: &Path) -> Option<&RunningRecording> {
        self.running.iter().find(|running| {
            running.recording.destination.path == path
                || running.partial_path.as_deref() == Some(path)
        })
    }

    /// Returns the file's id.
    pub fn hold(&mut self, file: Arc<HeldFile>) -> u64 {
        self.last_held_file_id += 1;
        self.held_files.insert(self.last_held_file_id, file);
        self.last_held_file_id
    }

    pub fn held_file(&self, id: u64) -> Result<Arc<HeldFile>> {
        self.held_files.get(&id).cloned().ok_or_else(|| not_held(id))
    }

    pub fn release(&mut self, id: u64) -> Result<Arc<HeldFile>> {
        self.held_files.remove(&id).ok_or_else(|| not_held(id))
    }
}

fn not_held(id: u64) -> RecordingError {
    ErrorKind::NoSuchTraceFile.because(format!("No file is held under the id {id}"))
}
