//! Follows one recording until it ends, showing progress on a terminal.

use std::io::{self, IsTerminal, Write};

use serde_json::{Value, json};

use crate::cli::{Result, client::Client, recordings, say, table};

/// The cursor goes back to the start, so that the command's own output overwrites the line.
const CLEAR_LINE: &str = "\r\x1b[K";

pub(super) struct Watch {
    pub client: Client,
    file: Value,
    outcome: Option<Result<Value>>,
    is_on_terminal: bool,
}

impl Watch {
    pub fn new(client: Client, started: &Value) -> Self {
        Self {
            client,
            file: started["outputFile"].clone(),
            outcome: None,
            is_on_terminal: io::stderr().is_terminal(),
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
                return outcome;
            }
            let event = self.client.receive().inspect_err(|_| self.show(""))?;
            self.client.events.push_back(event);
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
                say(table::escape(&format!(
                    "Saved the snapshot {}",
                    report["outputFile"].as_str().unwrap_or_default()
                )));
            }
        }
    }

    fn show(&self, line: &str) {
        if self.is_on_terminal {
            _ = io::stderr().write_all(format!("{CLEAR_LINE}{line}\r").as_bytes());
        }
    }
}

fn progress(entry: &Value) -> String {
    let number = |key: &str| entry[key].as_f64().unwrap_or_default();
    let (seconds, percent) = (number("elapsed"), number("percentFull") * 100.0);
    format!("Recording: {seconds:.1}s, {} events, buffer {percent:.0}%", entry["eventCount"])
}
