//! Follows one recording until it ends, showing progress on a terminal.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use super::request::OutputChoice;
use crate::{
    cli::{
        Result,
        live::{
            client::{RecordingEvent, ServerClient},
            download::{self, Download},
            report, status,
        },
        units,
    },
    recording::{Reason, Started},
    server::api::recording::{DiscardFile, FileReport, RecordingEntry, StopRecording},
};

/// Where progress is shown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ProgressPlace {
    Line,
    /// A command has the screen, and a line of ours would spoil its own.
    Title,
}

const CLEAR_LINE: &str = "\r\x1b[K";
const SAVE_TITLE: &str = "\x1b[22;2t";
const RESTORE_TITLE: &str = "\x1b[23;2t";
/// How long one tick may copy a held file, before the user's keys are looked at again.
const DOWNLOAD_TIME: Duration = Duration::from_millis(500);

pub(super) struct RecordingWatch<'a> {
    client: &'a mut ServerClient,
    started: Started,
    output: OutputChoice,
    /// A held file is copied as it grows, so that what has been streamed outlives the server.
    download: Option<Download>,
    outcome: Option<Result<FileReport>>,
    display: Option<ProgressPlace>,
    is_showing: bool,
}

impl<'a> RecordingWatch<'a> {
    pub fn new(
        client: &'a mut ServerClient,
        started: Started,
        output: OutputChoice,
        display: ProgressPlace,
    ) -> Result<Self> {
        let download = start_download(client, &started, &output)?;
        let display = io::stderr().is_terminal().then_some(display);
        Ok(Self { client, started, output, download, outcome: None, display, is_showing: false })
    }

    /// Returns whether the recording is still running.
    pub fn tick(&mut self) -> bool {
        if self.outcome.is_none() {
            let entries = self.copy_held_file().and_then(|()| status::entries(self.client));
            self.read_events();
            let is_own = |entry: &RecordingEntry| entry.output_file == self.started.output_file;
            match entries.map(|entries| entries.into_iter().find(is_own)) {
                _ if self.outcome.is_some() => self.show(""),
                Ok(Some(entry)) => self.show(&progress(&entry)),
                Ok(None) => {}
                Err(error) => self.outcome = Some(Err(error)),
            }
        }
        self.outcome.is_none()
    }

    fn copy_held_file(&mut self) -> Result {
        let deadline = Instant::now() + DOWNLOAD_TIME;
        if let Some(download) = &mut self.download {
            while !download.advance(self.client)? && Instant::now() < deadline {}
        }
        Ok(())
    }

    /// Stops the recording unless it has ended, and returns the server's report.
    pub fn finish(&mut self) -> Result<FileReport> {
        // A held file is for this client alone, so its recording must not go on without it.
        if self.outcome.as_ref().is_none_or(|outcome| outcome.is_err() && self.download.is_some()) {
            self.show("Finishing the file");
            // Whatever the reply, an event says how the recording ended.
            _ = self.client.call(&StopRecording { name: self.started.output_file.clone() });
        }
        let outcome = self.wait_for_outcome();
        self.show("");
        match (outcome, self.download.take()) {
            (Ok(report), None) => Ok(report),
            (Ok(mut report), Some(download)) => {
                download.finish(self.client, &mut report)?;
                Ok(report)
            }
            (Err(error), Some(download)) => Err(download.give_up(&error).into()),
            (Err(error), None) => Err(format!(
                "{error}. Look for a .partial file beside {:?}",
                self.started.output_file
            )
            .into()),
        }
    }

    fn wait_for_outcome(&mut self) -> Result<FileReport> {
        loop {
            self.read_events();
            if let Some(outcome) = self.outcome.take() {
                return outcome;
            }
            self.client.receive()?;
        }
    }

    fn read_events(&mut self) {
        while let Some(event) = self.client.events.pop_front() {
            match event {
                RecordingEvent::RecordingFinished(report)
                    if report.output_file == self.started.output_file =>
                {
                    self.outcome.get_or_insert(Ok(report));
                }
                RecordingEvent::SnapshotTaken(report)
                    if report.target.target_id == self.started.target.target_id =>
                {
                    self.show("");
                    self.take_snapshot(report);
                }
                _ => {}
            }
        }
    }

    /// A held snapshot that another client asked for is that client's to fetch.
    fn take_snapshot(&mut self, mut report: FileReport) {
        if report.held_file_id.is_some() {
            if !matches!(report.reason, Reason::Trigger(_)) {
                return;
            }
            if let Err(error) = download::fetch_beside(self.client, &mut report, &self.output.path)
            {
                report.error = Some(error.to_string());
            }
        }
        report::say_snapshot(&report);
    }

    /// An empty line takes it away.
    fn show(&mut self, line: &str) {
        let was_showing = std::mem::replace(&mut self.is_showing, !line.is_empty());
        let text = match (self.display, was_showing, self.is_showing) {
            (None, ..) | (_, false, false) => return,
            (Some(ProgressPlace::Line), ..) => format!("{CLEAR_LINE}{line}"),
            (_, true, false) => RESTORE_TITLE.into(),
            _ => format!("{}\x1b]2;{line}\x07", if was_showing { "" } else { SAVE_TITLE }),
        };
        _ = io::stderr().write_all(text.as_bytes());
    }
}

/// If the file cannot be created here, the recording is given up.
fn start_download(
    client: &mut ServerClient,
    started: &Started,
    output: &OutputChoice,
) -> Result<Option<Download>> {
    let Some(held_file_id) = started.held_file_id else { return Ok(None) };
    let download = download::destination(&output.path).and_then(|mut destination| {
        destination.keeps_previous = output.is_default;
        Download::new(held_file_id, destination)
    });
    if download.is_err() {
        _ = client.call(&StopRecording { name: started.output_file.clone() });
        _ = client.call(&DiscardFile { held_file_id });
    }
    download.map(Some)
}

fn progress(entry: &RecordingEntry) -> String {
    let seconds = entry.elapsed.0.as_secs_f64();
    let percent = entry.percent_full * 100.0;
    let events = units::counted(entry.event_count, "event");
    format!("Recording: {seconds:.1}s, {events}, buffer {percent:.0}%")
}
