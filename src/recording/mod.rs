//! Recordings, after ffx: sessions that the server owns and writes to files.

mod destination;
mod error;
mod request;
mod run;
mod schedule;
mod target_query;
mod trace_file;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::broadcast;

pub(crate) use self::{
    destination::{AllowedPaths, Destination},
    error::RecordingError,
    request::{Action, Plan, Reason, Report, Request, Trigger},
    trace_file::TraceFile,
};
use self::{
    error::{ErrorKind, Result},
    run::{Order, Run},
};
use crate::{
    bounded::Quota,
    collector::{
        BufferUsage, Collector, FillPolicy, RefusalKind, SessionConfig, SessionHandle, Target,
    },
    formats::{Format, json::Flavor},
};

/// How many reports a slow listener may fall behind before it misses some.
const REPORT_BACKLOG: usize = 256;

#[derive(Clone)]
pub(crate) struct Recorder {
    collector: Collector,
    max_recordings: Quota,
    state: Arc<Mutex<State>>,
    reports: broadcast::Sender<Arc<Report>>,
}

#[derive(Default)]
struct State {
    output_folder: Option<PathBuf>,
    is_shut_down: bool,
    active: Vec<Active>,
}

/// It is listed until its file is finished.
struct Active {
    target: Target,
    paths: [PathBuf; 2],
    plan: Plan,
    is_streaming: bool,
    echo: serde_json::Value,
    started: Instant,
    session: Arc<SessionHandle>,
    orders: mpsc::Sender<Order>,
}

pub(crate) struct Status {
    pub target: Target,
    pub path: PathBuf,
    pub duration: Option<Duration>,
    pub elapsed: Duration,
    pub usage: BufferUsage,
    pub echo: serde_json::Value,
}

impl Recorder {
    pub fn new(collector: Collector, max_recordings: Quota) -> Self {
        Self {
            collector,
            max_recordings,
            state: Arc::default(),
            reports: broadcast::Sender::new(REPORT_BACKLOG),
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Nothing can be recorded before this. The folder is made when it is first needed.
    pub fn set_output_folder(&self, folder: &Path) {
        self.lock().output_folder =
            Some(std::path::absolute(folder).unwrap_or_else(|_| folder.into()));
    }

    /// Hears of each recording that ends, and each snapshot.
    pub fn subscribe(&self) -> broadcast::Receiver<Arc<Report>> {
        self.reports.subscribe()
    }

    /// Returns once the target's producers are recording, with the target and the file's path.
    pub fn start(&self, request: Request, allowed: AllowedPaths) -> Result<(Target, PathBuf)> {
        let refuse = |reason: &dyn ToString| ErrorKind::RecordingStart.because(reason.to_string());
        let Request { target_query, output_file, mut session, start_timeout, plan, echo } = request;
        let target = target_query::resolve(&target_query, &self.collector)?;
        let mut state = self.lock();
        if let Some(active) = state.active.iter().find(|active| active.target == target) {
            let (name, path) = (target.name(), active.paths[0].display());
            let message = format!("{name:?} is being recorded already, to {path}; stop that first");
            return Err(ErrorKind::RecordingAlreadyStarted.because(message));
        }
        let destination = state.destination(&output_file, allowed, plan.flavor)?;
        let is_streaming = session.policy == FillPolicy::Stream;
        if is_streaming
            && plan.triggers.iter().any(|it| it.action == Action::Snapshot || it.lookback.is_some())
        {
            return Err(refuse(
                &"Snapshots and lookback need a circular recording; a stream keeps no past",
            ));
        }
        if plan.flavor == Flavor::DevTools
            && !matches!(destination.encoding.format, Format::Json(_))
        {
            session.notices.push("The DevTools flavour applies only to JSON".into());
        }
        self.max_recordings.check(state.active.len() + 1).map_err(|error| refuse(&error))?;
        let conditions = plan.triggers.iter().map(|trigger| trigger.condition.clone()).collect();
        let session = SessionConfig { target: target.clone(), conditions, ..session };
        let session = Arc::new(self.collector.start(session).map_err(|error| refuse(&error))?);

        let (orders, inbox) = mpsc::channel();
        let path = destination.path.clone();
        state.active.push(Active {
            target: target.clone(),
            paths: [path.clone(), path.clone()],
            plan: plan.clone(),
            is_streaming,
            echo,
            started: Instant::now(),
            session: session.clone(),
            orders,
        });
        drop(state);

        let (recorder, name) = (self.clone(), target.clone());
        let run = Run { recorder, target: name, session, is_streaming, orders: inbox };
        let launched = self.launch(run, destination, plan, start_timeout);
        launched.inspect_err(|_| self.remove(&target)).map(|()| (target, path))
    }

    /// The file comes last, so that no refusal leaves one behind.
    fn launch(&self, run: Run, to: Destination, plan: Plan, timeout: Duration) -> Result<()> {
        run.session.wait_for_producers(timeout).map_err(|refusal| match refusal.kind {
            RefusalKind::Busy => ErrorKind::RecordingAlreadyStarted.because(refusal.message),
            RefusalKind::Unreachable => ErrorKind::TargetProxyOpen.because(refusal.message),
            RefusalKind::Forbidden => ErrorKind::RecordingStart.because(refusal.message),
        })?;
        let (target, (go, ready)) = (run.target.clone(), mpsc::channel());
        let thread = thread::Builder::new().name("cdp-trace-file".into());
        let finish = move || ready.recv().map(|file| run.finish(file, plan));
        thread.spawn(finish).map_err(|error| ErrorKind::RecordingStart.because(error))?;
        let file = TraceFile::create(to).map_err(|it| ErrorKind::RecordingStart.because(it))?;
        for active in self.lock().active.iter_mut().filter(|it| it.target == target) {
            (active.paths[1], active.started) = (file.partial_path.clone(), Instant::now());
        }
        _ = go.send(file);
        Ok(())
    }

    /// Returns once the file is finished.
    pub fn stop(&self, name: &str) -> Result<Report> {
        let (stopper, report) = mpsc::channel();
        _ = self.lock().find(name)?.orders.send(Order::Stop(Reason::Requested, stopper));
        let report = report.recv().map_err(|_| has_just_ended(name))?;
        report.outcome.clone().map(|_| report).map_err(|it| ErrorKind::RecordingStop.because(it))
    }

    pub fn snapshot(
        &self,
        name: &str,
        file: Option<&str>,
        allowed: AllowedPaths,
    ) -> Result<Report> {
        let state = self.lock();
        let active = state.find(name)?;
        if active.is_streaming {
            let message =
                format!("It is a stream, so it is all in {} already", active.paths[1].display());
            return Err(ErrorKind::RecordingStart.because(message));
        }
        let to =
            file.map(|file| state.destination(file, allowed, active.plan.flavor)).transpose()?;
        if to.is_none() {
            // It goes beside the recording's own file, which another client may have put anywhere.
            state.check_allowed(&active.paths[0], allowed)?;
        }
        let (reply, report) = mpsc::channel();
        _ = active.orders.send(Order::Snapshot(to, reply));
        drop(state);
        report.recv().map_err(|_| has_just_ended(name))?
    }

    pub fn status(&self) -> Vec<Status> {
        let describe = |active: &Active| Status {
            target: active.target.clone(),
            path: active.paths[0].clone(),
            duration: active.plan.duration,
            elapsed: active.started.elapsed(),
            usage: active.session.usage(),
            echo: active.echo.clone(),
        };
        self.lock().active.iter().map(describe).collect()
    }

    /// Finishes every recording, and starts no more. Returns how those went.
    pub fn shut_down(&self) -> Vec<Report> {
        let (stopper, reports) = mpsc::channel();
        let mut state = self.lock();
        state.is_shut_down = true;
        for active in &state.active {
            _ = active.orders.send(Order::Stop(Reason::Shutdown, stopper.clone()));
        }
        drop((state, stopper));
        reports.into_iter().collect()
    }

    fn is_writing(&self, path: &Path) -> bool {
        self.lock().writer_of(path).is_some()
    }

    fn remove(&self, target: &Target) {
        self.lock().active.retain(|active| active.target != *target);
    }

    fn announce(&self, report: &Report) {
        _ = self.reports.send(Arc::new(report.clone()));
    }
}

fn has_just_ended(name: &str) -> RecordingError {
    ErrorKind::NoSuchTraceFile.because(format!("The recording {name:?} has just ended by itself"))
}

impl State {
    fn writer_of(&self, path: &Path) -> Option<&Active> {
        self.active.iter().find(|active| active.paths.iter().any(|it| it == path))
    }

    fn destination(
        &self,
        file: &str,
        allowed: AllowedPaths,
        flavor: Flavor,
    ) -> Result<Destination> {
        let destination = match &self.output_folder {
            _ if self.is_shut_down => Err("The server is shutting down".into()),
            None => {
                Err("The program has not named an output folder with Server::set_output_dir".into())
            }
            Some(folder) => Destination::new(file, folder, allowed, flavor),
        };
        let destination =
            destination.map_err(|reason| ErrorKind::RecordingStart.because(reason))?;
        self.writer_of(&destination.path).map_or(Ok(destination.clone()), |other| {
            let (name, path) = (other.target.name(), destination.path.display());
            Err(ErrorKind::DuplicateTraceFile
                .because(format!("The recording of {name:?} is writing {path}")))
        })
    }

    fn check_allowed(&self, path: &Path, allowed: AllowedPaths) -> Result<()> {
        // No recording starts before there is a folder.
        let Some(folder) = &self.output_folder else { return Ok(()) };
        let folder = destination::resolve(folder)
            .map_err(|error| ErrorKind::RecordingStart.because(error))?;
        allowed.check(path, &folder).map_err(|reason| ErrorKind::RecordingStart.because(reason))
    }

    /// By its target, and failing that by its file.
    fn find(&self, name: &str) -> Result<&Active> {
        let targets = self.active.iter().map(|active| &active.target);
        let by_target = match target_query::matches(name, targets.clone())[..] {
            [target] => self.active.iter().find(|active| active.target == *target),
            _ => None,
        };
        let by_file = || {
            self.writer_of(&destination::resolve(&self.output_folder.as_ref()?.join(name)).ok()?)
        };
        by_target.or_else(by_file).ok_or_else(|| {
            ErrorKind::NoSuchTraceFile.because(match target_query::list(targets).as_str() {
                "" => "Nothing is being recorded".into(),
                list => format!(
                    "{name:?} names no one recording's target or file; the targets are {list}"
                ),
            })
        })
    }
}
