//! Recordings, after ffx: sessions that the server owns and writes to files.
//!
//! The recorder's lock is never held while waiting for the collector or for a disk, so listing the
//! recordings is always quick.

mod config;
mod destination;
mod dumps;
pub(crate) mod earlier_file;
mod error;
mod held_file;
mod open_spans;
mod output_file;
mod registry;
mod request;
mod run;
mod schedule;
mod state;
mod summary;
pub(crate) mod target_query;
mod trace_file;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use tokio::sync::broadcast;

#[cfg(feature = "cli")]
pub(crate) use self::trace_file::FinishedFile;
pub(crate) use self::{
    config::{Hertz, ProviderSpec, RecordingConfig},
    destination::{AllowedPaths, Destination},
    error::RecordingError,
    registry::{Recording, RecordingStatus},
    request::{
        Reason, RecordingPlan, RecordingReport, RecordingRequest, Started, TargetName, Trigger,
        TriggerAction,
    },
    trace_file::{EarlierFile, TraceFile},
};
use self::{
    error::{ErrorKind, Result},
    held_file::HeldPiece,
    registry::RecordingOrder,
    run::RecordingThread,
    state::RecorderState,
};
use crate::{
    bounded::Quota,
    collector::{Collector, FillPolicy, RefusalKind, SessionConfig},
    formats::{flavor_notice, json::Flavor},
    real_path,
};

#[derive(Clone)]
pub(crate) struct Recorder {
    state: Arc<RecorderState>,
    max_recordings: Quota,
}

impl Recorder {
    pub fn new(collector: Collector, max_recordings: Quota, held_file_bytes: Quota) -> Self {
        Self { state: Arc::new(RecorderState::new(collector, held_file_bytes)), max_recordings }
    }

    /// The folder is made when it is first needed.
    pub fn set_output_folder(&self, folder: &Path) {
        let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
        self.state.registry().output_folder = Some(folder);
    }

    fn output_folder(&self) -> Option<PathBuf> {
        self.state.registry().output_folder.clone()
    }

    /// Hears of each recording that ends, and each snapshot.
    pub fn subscribe(&self) -> broadcast::Receiver<Arc<RecordingReport>> {
        self.state.reports.subscribe()
    }

    pub fn status(&self) -> Vec<RecordingStatus> {
        self.state.registry().status()
    }

    /// The latest recordings that have ended, and snapshots, oldest first and without summaries.
    pub fn history(&self) -> Vec<RecordingReport> {
        self.state.registry().history()
    }

    /// How many files it has had to give up.
    pub fn failure_count(&self) -> u64 {
        self.state.registry().failure_count
    }

    /// Returns once the target's producers are recording.
    pub fn start(&self, request: RecordingRequest) -> Result<Started> {
        let RecordingRequest { mut session, plan, .. } = request;
        let target = if request.waits_for_target {
            target_query::exactly(&request.target_query)
        } else {
            target_query::resolve(&request.target_query, self.state.collector.directory())?
        };
        self.state.registry().check_not_recorded(&target)?;
        let mut destination = self.destination(
            &request.output_file,
            request.allowed_paths,
            request.may_hold_file,
            plan.flavor,
        )?;
        destination.keeps_previous = request.keeps_previous_file;
        let is_streaming = session.policy == FillPolicy::Stream;
        if is_streaming && plan.triggers.iter().any(Trigger::needs_the_past) {
            let message =
                "Snapshots and lookback need a circular recording; a stream keeps no past";
            return Err(ErrorKind::RecordingStart.because(message));
        }
        session.notices.extend(
            flavor_notice(plan.flavor, Some(destination.encoding.format)).map(String::from),
        );
        let conditions = plan.triggers.iter().map(|trigger| trigger.condition.clone()).collect();
        let session = SessionConfig { target: target.clone(), conditions, ..session };
        let recording = Arc::new(Recording {
            target,
            destination,
            plan,
            is_streaming,
            config: request.config,
            _memory: request.memory,
        });
        let (orders, inbox) = mpsc::channel();
        self.state.registry().add(recording.clone(), orders, &self.max_recordings)?;
        self.launch(recording.clone(), session, request.start_timeout, inbox)
            .inspect_err(|_| drop(self.state.registry().remove(&recording.target)))
    }

    /// The file comes last, so that no refusal leaves one behind.
    fn launch(
        &self,
        recording: Arc<Recording>,
        config: SessionConfig,
        start_timeout: Duration,
        orders: mpsc::Receiver<RecordingOrder>,
    ) -> Result<Started> {
        let session = self
            .state
            .collector
            .start(config)
            .map_err(|error| ErrorKind::RecordingStart.because(error))?;
        let session = Arc::new(session);
        self.state.registry().set_session(&recording.target, session.clone());
        session.wait_for_producers(start_timeout).map_err(|refusal| match refusal.kind {
            RefusalKind::Busy => ErrorKind::RecordingAlreadyStarted.because(refusal.message),
            RefusalKind::Unreachable => ErrorKind::TargetProxyOpen.because(refusal.message),
            RefusalKind::Forbidden => ErrorKind::RecordingStart.because(refusal.message),
        })?;
        let notices = session.near_misses();
        let recording_thread = RecordingThread {
            recorder: self.state.clone(),
            recording: recording.clone(),
            session,
            orders,
        };
        let (file_sender, files) = mpsc::channel();
        thread::Builder::new()
            .name("cdp-trace-file".into())
            .spawn(move || files.recv().map(|file| recording_thread.run(file)))
            .map_err(|error| ErrorKind::RecordingStart.because(error))?;
        let file = self.state.create_file(recording.destination.clone())?;
        self.state.registry().set_file(&recording.target, file.partial_path(), Instant::now());
        let started = Started {
            target: (&recording.target).into(),
            output_file: recording.destination.path.to_string_lossy().into(),
            held_file_id: file.held_file_id(),
            notices,
        };
        _ = file_sender.send(file);
        Ok(started)
    }

    fn destination(
        &self,
        file: &str,
        allowed: AllowedPaths,
        may_hold: bool,
        flavor: Flavor,
    ) -> Result<Destination> {
        let destination = match self.output_folder() {
            Some(folder) => Destination::new(file, &folder, allowed, flavor),
            None if may_hold => Destination::held(file, flavor),
            None => Err(ErrorKind::RecordingStart
                .because("The program has not named an output folder with Server::set_output_dir")),
        }?;
        self.state.registry().check_not_written(&destination.path)?;
        Ok(destination)
    }

    /// Returns once the file is finished.
    pub fn stop(&self, name: &str) -> Result<RecordingReport> {
        let (stopper, reports) = mpsc::channel();
        let as_path = self.as_path(name);
        _ = self
            .state
            .registry()
            .find(name, &as_path)?
            .orders
            .send(RecordingOrder::Stop(Reason::Requested, stopper));
        reports.recv().map_err(|_| has_just_ended(name))?.into_result()
    }

    pub fn snapshot(
        &self,
        name: &str,
        file: Option<&str>,
        allowed: AllowedPaths,
    ) -> Result<RecordingReport> {
        let as_path = self.as_path(name);
        let running = self.state.registry().find(name, &as_path)?.clone();
        let Recording { destination: own, plan, is_streaming, .. } = &*running.recording;
        if *is_streaming {
            let so_far = running.partial_path.as_ref().unwrap_or(&own.path).display();
            let message = format!("It is a stream, so it is all in {so_far} already");
            return Err(ErrorKind::RecordingStart.because(message));
        }
        let destination = match file {
            Some(file) => Some(self.destination(file, allowed, own.is_held, plan.flavor)?),
            // It goes beside the recording's own file, which another client may have put anywhere.
            None => {
                own.check_allowed(allowed)?;
                None
            }
        };
        let (reply, report) = mpsc::channel();
        _ = running.orders.send(RecordingOrder::Snapshot(destination, reply));
        drop(running);
        report.recv().map_err(|_| has_just_ended(name))?
    }

    /// The file that a recording's name would mean.
    fn as_path(&self, name: &str) -> PathBuf {
        let resolved =
            self.output_folder().and_then(|folder| real_path::resolve(&folder.join(name)).ok());
        resolved.unwrap_or_else(|| name.into())
    }

    pub fn read_held_file(&self, id: u64, offset: u64) -> Result<HeldPiece> {
        let file = self.state.registry().held_file(id)?;
        file.read(offset).map_err(|error| ErrorKind::NoSuchTraceFile.because(error))
    }

    pub fn discard_held_file(&self, id: u64) -> Result<()> {
        let file = self.state.registry().release(id);
        file.map(drop)
    }

    /// Whether a client has yet to read one of these.
    pub fn holds_any_of(&self, reports: &[RecordingReport]) -> bool {
        let registry = self.state.registry();
        reports
            .iter()
            .filter_map(|report| report.held_file_id)
            .any(|id| registry.held_file(id).is_ok())
    }

    /// Finishes every recording, and starts no more. None waits for its producers for longer than
    /// `max_timeout`. Returns how they went.
    pub fn shut_down(&self, max_timeout: Duration) -> Vec<RecordingReport> {
        let (stopper, reports) = mpsc::channel();
        for running in self.state.registry().shut_down(max_timeout) {
            _ = running.orders.send(RecordingOrder::Stop(Reason::Shutdown, stopper.clone()));
        }
        drop(stopper);
        reports.into_iter().collect()
    }
}

fn has_just_ended(name: &str) -> RecordingError {
    ErrorKind::NoSuchTraceFile.because(format!("The recording {name:?} has just ended by itself"))
}
