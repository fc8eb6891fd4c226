//! `record` and `start`.

mod capture;
mod launcher;
mod memory_only;
mod private_daemon;
mod request;
mod stop_requests;
mod watch;

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use clap::Args;
use tempfile::TempPath;

pub(in crate::cli) use self::{
    capture::{CaptureArguments, Mode},
    launcher::{Companions, Launcher},
    request::RequestArguments,
};
use self::{
    launcher::{NOT_FOUND, RecordedCommand},
    private_daemon::PrivateDaemon,
    watch::{ProgressPlace, RecordingWatch},
};
use super::{
    client::{Endpoint, NoDaemon, ServerClient},
    download,
    recordings::EMPTY_HINT,
    report,
    runtime_setup::RuntimeSetupFlag,
    supervisor::TICK,
};
use crate::{
    cli::{
        Result, Status, escape, is_found, open, progress::ProgressBars, reading, say, shell_word,
        status_of, status_of_signal, stop_signals::StopSignals, summary::SummaryArguments,
    },
    import::Archive,
    model::add_notice,
    os::process::is_alive,
    recording::{EarlierFile, Started},
    server::api::recording::FileReport,
};

#[derive(Args)]
pub(super) struct RecordingArguments {
    #[command(flatten)]
    request: RequestArguments,
    #[command(flatten)]
    endpoint: Endpoint,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(in crate::cli) struct StartArguments {
    #[command(flatten)]
    common: RecordingArguments,
    /// Return at once, as it also does with no duration and no terminal to press Enter in
    #[arg(long)]
    background: bool,
}

#[derive(Args)]
pub(in crate::cli) struct RecordArguments {
    #[command(flatten)]
    common: RecordingArguments,
    #[command(flatten)]
    summary: SummaryArguments,
    /// Also record the Chromium or `node --inspect` that has this debugging port
    #[arg(long, value_name = "URL", conflicts_with = "port")]
    attach: Vec<String>,
    /// Also record every Chromium that the command starts, with all its tabs
    #[arg(long, requires = "command")]
    browsers: bool,
    /// Sample this process and its descendants, for as long as it runs
    #[arg(long = "pid", value_name = "PID", conflicts_with_all = ["port", "target"])]
    pids: Vec<u32>,
    #[command(flatten)]
    runtime_setup: RuntimeSetupFlag,
    /// Show the trace in the Performance panel afterwards
    #[arg(long)]
    open: bool,
    /// A program to run and record, with its descendants. No daemon is needed then
    #[arg(last = true, conflicts_with_all = ["port", "target"])]
    command: Vec<OsString>,
}

impl StartArguments {
    pub fn run(self, socket: Option<PathBuf>) -> Result<Status> {
        let RecordingArguments { request, endpoint, json } = &self.common;
        if !self.background && (request.capture.duration.is_some() || io::stdin().is_terminal()) {
            let client = endpoint.connect(socket)?;
            let summary = SummaryArguments::default();
            let (mut report, _) =
                self.common.record_daemon(client, Mode::Oneshot, &summary, &[])?;
            return self.common.conclude(&mut report, None, &summary, EMPTY_HINT);
        }
        let started = request.start(&mut endpoint.connect(socket)?, Mode::Oneshot, false, &[])?;
        if *json {
            crate::cli::print(&escape::json(&started))?;
        } else {
            let port = endpoint.port.map(|port| format!(" --port {port}")).unwrap_or_default();
            say(format_args!("{}; `cdp-trace stop{port}` ends it", announcement(&started)));
        }
        Ok(0)
    }
}

impl RecordArguments {
    pub fn run(self, socket: Option<PathBuf>) -> Result<Status> {
        let must_open = self.open;
        let (status, report) = self.record(socket)?;
        let Some(report) = report.filter(|report| must_open && !report.is_empty) else {
            return Ok(status);
        };
        Ok(first_failure(
            status,
            open::show_file(Path::new(&report.output_file), None, &[]).map(|()| 0),
        ))
    }

    /// The report comes back if its file was finished.
    fn record(self, socket: Option<PathBuf>) -> Result<(Status, Option<FileReport>)> {
        let Self {
            mut common, mut summary, attach, browsers, pids, runtime_setup, command, ..
        } = self;
        common.request.capture.sample |= !pids.is_empty();
        summary.output.check_apart_from_traces(&common.request.output_file().path)?;
        summary.check(!common.json)?;
        let [program, ..] = &command[..] else {
            let (mut client, private_daemon) = match common.endpoint.connect(socket) {
                Err(_) if !attach.is_empty() || !pids.is_empty() => {
                    PrivateDaemon::start().map(|(client, daemon)| (client, Some(daemon)))?
                }
                Err(error) if error.is::<NoDaemon>() => {
                    return Err(format!("{error}. To record a command, put it after `--`").into());
                }
                connected => (connected?, None),
            };
            let mut targets = client.attach_all(&attach, &pids)?;
            if attach.is_empty() && pids.len() == 1 {
                common.request.target = targets.pop();
            }
            let (mut report, copy) =
                common.record_daemon(client, Mode::Streaming, &summary, &pids)?;
            drop(private_daemon);
            let _exit = StopSignals::hold()?.exit_at_once(None)?;
            return Ok((
                common.conclude(&mut report, copy.as_deref(), &summary, EMPTY_HINT)?,
                Some(report),
            ));
        };
        // Now, so that a typing mistake does not replace a good trace with an empty one.
        if !is_found(program) {
            say(format_args!("cdp-trace: cannot run {}: not found", program.display()));
            return Ok((NOT_FOUND, None));
        }
        let request = &common.request;
        let companions = Companions { urls: &attach, pids: &pids, browsers };
        let mut launcher = Launcher::start(&request.capture, &runtime_setup, companions)?;
        let started = request.start(&mut launcher.client, Mode::Streaming, false, &command)?;
        let RecordedCommand { status, mut report, was_interrupted } =
            launcher.run(launcher.command(&command), started, request.output_file())?;
        let stop_signals = StopSignals::hold()?;
        // A signal that the command took may have reached us a moment after it ended.
        let late_signal = if was_interrupted { None } else { launcher.late_signal() };
        let (stragglers, empty_hint) = (launcher.stragglers()?, launcher.empty_hint()?);
        let copy = match &mut report {
            Ok(report) => memory_only::rescue(&mut launcher.client, report)?,
            Err(_) => None,
        };
        // Its temporary files must be gone before a signal may end us.
        drop(launcher);
        if let Some(signal) = late_signal {
            report::print(&report?, common.json, empty_hint)?;
            return Ok((status_of_signal(signal), None));
        }
        let _exit = stop_signals.exit_at_once(None)?;
        let concluded = report.and_then(|mut report| {
            if !stragglers.is_empty() {
                report.notices.push(format!(
                    "These processes outlived the command, and were cut off: {stragglers:?}"
                ));
            }
            Ok((common.conclude(&mut report, copy.as_deref(), &summary, empty_hint)?, report))
        });
        // The command's own failure is what a job most needs to hear of.
        Ok(match concluded {
            Ok((own_status, report)) => (first_failure(status, Ok(own_status)), Some(report)),
            Err(error) => (first_failure(status, Err(error)), None),
        })
    }
}

/// An error in the later step is printed, whichever status counts.
fn first_failure(status: Status, later: Result<Status>) -> Status {
    let later_status = status_of(later);
    if status == 0 { later_status } else { status }
}

impl RecordingArguments {
    /// If a summary is wanted of a file that is on the server's side, it also returns a copy of that.
    fn record_daemon(
        &self,
        mut client: ServerClient,
        usual_mode: Mode,
        summary: &SummaryArguments,
        pids: &[u32],
    ) -> Result<(FileReport, Option<TempPath>)> {
        let stops = stop_requests::listen()?;
        // A server at a port may be on another machine, where we cannot read its file.
        let wants_copy = summary.is_wanted() && !client.is_local;
        let started = self.request.start(&mut client, usual_mode, wants_copy, &[])?;
        let needs_copy = wants_copy && started.held_file_id.is_none();
        let announcement = announcement(&started);
        let mut watch = RecordingWatch::new(
            &mut client,
            started,
            self.request.output_file(),
            ProgressPlace::Line,
        )?;
        say(format_args!("{announcement}; press Enter or Ctrl-C to stop"));
        let has_subject = || pids.is_empty() || pids.iter().any(|&pid| is_alive(pid));
        while watch.tick() && has_subject() && stops.recv_timeout(TICK).is_err() {}
        let mut report = watch.finish()?;
        drop(watch);
        let has_file = report.error.is_none() && report.earlier_file != Some(EarlierFile::Kept);
        let copy = (needs_copy && has_file).then(|| download::copy(&mut client, &mut report));
        Ok((report, copy.transpose()?))
    }

    fn conclude(
        &self,
        report: &mut FileReport,
        copy: Option<&Path>,
        summary: &SummaryArguments,
        empty_hint: &str,
    ) -> Result<Status> {
        if !summary.is_wanted() || report.error.is_some() {
            return report::print(report, self.json, empty_hint).map(|()| 0);
        }
        let table = match report.earlier_file {
            // The file is then not this recording's, whose trace was empty.
            Some(EarlierFile::Kept) if copy.is_none() => {
                Archive::for_table().into_table().map_err(Into::into)
            }
            _ => reading::read_table(
                &[copy.unwrap_or(report.output_file.as_ref()).into()],
                ProgressBars::Shown,
            ),
        };
        let judged = table.and_then(|mut table| {
            report.data_loss_occurred |= !table.trace.is_complete();
            table.trace.is_finished &= !report.data_loss_occurred;
            // A reader finds more to say, once it has both the pages and their backend.
            for notice in &table.trace.notices {
                add_notice(&mut report.notices, notice);
            }
            let file = shell_word(&report.output_file);
            Ok((summary.judge(&table, &file, self.request.secrets.mask())?, table))
        });
        // The trace is there, whatever was wrong with the question.
        let (judged, table) =
            judged.inspect_err(|_| _ = report::print(report, self.json, empty_hint))?;
        report.add_summary(&judged.summary);
        report.is_empty &=
            !judged.question.asks_about_memory() || report.earlier_file == Some(EarlierFile::Kept);
        report::print_with_summary(report, Some(&judged), self.json, empty_hint)?;
        summary.print(&judged, &table, !self.json)
    }
}

fn announcement(started: &Started) -> String {
    format!("Recording {:?} to {:?}", started.target.nodename, started.output_file)
}
