//! Follows one recording until it ends, showing progress on a terminal.

use std::io::{self, IsTerminal, Write};

use serde_json::{Value, json};

use crate::cli::{Result, client::Client, recordings, say};

/// Where progress is shown.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Display {
    Line,
    /// A command has the screen, and a line of ours would spoil its own.
    Title,
}

const CLEAR_LINE: &str = "\r\x1b[K";
const SAVE_TITLE: &str = "\x1b[22;2t";
const RESTORE_TITLE: &str = "\x1b[23;2t";

pub(super) struct Watch {
    pub client: Client,
    file: Value,
    outcome: Option<Result<Value>>,
    display: Option<Display>,
    is_showing: bool,
}

impl Watch {
    pub fn new(client: Client, started: &Value, display: Display) -> Self {
        let display = io::stderr().is_terminal().then_some(display);
        Self {
            client,
            file: started["outputFile"].clone(),
            outcome: None,
            display,
            is_showing: false,
        }
    }

    /// Returns whether the recording is still running.
    pub fn tick(&mut self) -> bool {
        if self.outcome.is_none() {
            let entries = recordings::entries(&mut self.client);
            self.read_events();
            match entries.map(|it| it.into_iter().find(|entry| entry["outputFile"] == self.file)) {
                _ if self.outcome.is_some() => self.show(""),
                Ok(Some(entry)) => self.show(&progress(&entry)),
                Ok(None) => {}
                Err(error) => self.outcome = Some(Err(error)),
            }
        }
        self.outcome.is_none()
    }

    /// Stops the recording unless it has ended, and returns the server's report.
    pub fn finish(&mut self) -> Result<Value> {
        if self.outcome.is_none() {
            self.show("Finishing the file");
            // Whatever the reply, an event says how the recording ended.
            _ = self.client.call("Recording.stopRecording", json!({ "name": self.file }));
        }
        loop {
            self.read_events();
            if let Some(outcome) = self.outcome.take() {
                self.show("");
                return outcome.map_err(|error| {
                    format!("{error}. Look for a .partial file beside {}", self.file).into()
                });
            }
            match self.client.receive() {
                Ok(event) => self.client.events.push_back(event),
                Err(error) => self.outcome = Some(Err(error)),
            }
        }
    }

    fn read_events(&mut self) {
        while let Some(mut event) = self.client.events.pop_front() {
            let report = event["params"].take();
            if event["method"] == "Recording.recordingFinished" && report["outputFile"] == self.file
            {
                self.outcome = Some(Ok(report));
            } else if event["method"] == "Recording.snapshotTaken" && report.get("error").is_none()
            {
                self.show("");
                say(format_args!(
                    "Saved the snapshot {}",
                    report["outputFile"].as_str().unwrap_or_default()
                ));
            }
        }
    }

    /// An empty line takes it away.
    fn show(&mut self, line: &str) {
        let was_showing = std::mem::replace(&mut self.is_showing, !line.is_empty());
        let text = match (self.display, was_showing, self.is_showing) {
            (None, ..) | (_, false, false) => return,
            (Some(Display::Line), ..) => format!("{CLEAR_LINE}{line}"),
            (_, true, false) => RESTORE_TITLE.into(),
            _ => format!("{}\x1b]2;{line}\x07", if was_showing { "" } else { SAVE_TITLE }),
        };
        _ = io::stderr().write_all(text.as_bytes());
    }
}

fn progress(entry: &Value) -> String {
    let number = |key: &str| entry[key].as_f64().unwrap_or_default();
    let (seconds, percent) = (number("elapsed"), number("percentFull") * 100.0);
    format!("Recording: {seconds:.1}s, {} events, buffer {percent:.0}%", entry["eventCount"])
}
