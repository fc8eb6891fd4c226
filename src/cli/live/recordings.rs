//! `stop` and `snapshot`.

use std::path::PathBuf;

use clap::Args;

use super::{
    client::{Endpoint, ServerClient},
    download, report, status,
};
use crate::{
    cli::Result,
    recording::target_query,
    server::api::recording::{GetHistory, PastFile, RecordingEntry, Snapshot, StopRecording},
};

pub(super) const EMPTY_HINT: &str = "Was a program running and joined, and do the categories match? See `cdp-trace list-categories`.";

#[derive(Args)]
pub(in crate::cli) struct RecordingChoice {
    /// The recording's target or file; not needed if there is only one
    name: Option<String>,
    /// The recording's target
    #[arg(long, conflicts_with = "name")]
    target: Option<String>,
    /// For stop, the recording's file. For snapshot, where to save it [default: beside that file]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    endpoint: Endpoint,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl RecordingChoice {
    pub fn stop(self, socket: Option<PathBuf>) -> Result {
        let mut client = self.endpoint.connect(socket)?;
        let entries = status::entries(&mut client)?;
        let given = match (&self.output, self.name.or(self.target)) {
            (Some(file), None) => Some(client.path_for(file)?),
            (None, name) => name,
            _ => return Err("name the recording once: by its target, or with --output".into()),
        };
        let stopped = name_for(given.clone(), &entries, &mut client)
            .and_then(|name| client.call(&StopRecording { name }));
        let mut held = held_files(&mut client, given.as_deref())?;
        let mut report = match stopped {
            Ok(report) => report,
            // A recording that has ended by itself may have left its file with the server.
            Err(error) => held.pop_if(|file| !file.is_snapshot).ok_or(error)?.report,
        };
        for mut file in held.into_iter().filter(|file| file.is_snapshot) {
            download::fetch(&mut client, &mut file.report, None, true)?;
            report::say_snapshot(&file.report);
        }
        download::fetch(&mut client, &mut report, self.output.as_deref(), false)?;
        report::print(&report, self.json, EMPTY_HINT)
    }

    pub fn snapshot(self, socket: Option<PathBuf>) -> Result {
        let mut client = self.endpoint.connect(socket)?;
        let entries = status::entries(&mut client)?;
        let name = name_for(self.name.or(self.target), &entries, &mut client)?;
        let output_file = self.output.as_ref().map(|file| client.path_for(file)).transpose()?;
        let mut report = client.call(&Snapshot { name, output_file })?;
        download::fetch(&mut client, &mut report, self.output.as_deref(), true)?;
        report::print(&report, self.json, EMPTY_HINT)
    }
}

/// The finished files that the server holds for the recordings of this name.
fn held_files(client: &mut ServerClient, name: Option<&str>) -> Result<Vec<PastFile>> {
    if client.is_local {
        return Ok(Vec::new());
    }
    let files = client.call(&GetHistory {})?.files;
    // A snapshot has its recording's target, but a file name of its own.
    let by_file = files.iter().rfind(|file| Some(file.report.output_file.as_str()) == name);
    let named = match by_file.map(target_of).or(name) {
        Some(query) => target_query::matches(query, files.iter(), target_of),
        None => files.iter().collect(),
    };
    Ok(named.into_iter().filter(|file| file.report.held_file_id.is_some()).cloned().collect())
}

fn target_of(file: &PastFile) -> &str {
    &file.report.target.nodename
}

/// The server would look for a file in its output folder, not where the user is.
fn name_for(
    name: Option<String>,
    entries: &[RecordingEntry],
    client: &mut ServerClient,
) -> Result<String> {
    let targets: Vec<_> = entries.iter().map(|entry| entry.target.nodename.as_str()).collect();
    let Some(name) = name else {
        return match targets[..] {
            [only] => Ok(only.into()),
            [] => Err(nothing_is_recorded(client)?.into()),
            _ => Err(format!("say which recording: {}", targets.join(", ")).into()),
        };
    };
    let as_file = client.path_for(name.as_ref()).unwrap_or_default();
    let is_file = entries.iter().any(|entry| entry.output_file == as_file)
        && target_query::matches(&name, targets.iter(), |target| target).is_empty();
    Ok(if is_file { as_file } else { name })
}

fn nothing_is_recorded(client: &mut ServerClient) -> Result<String> {
    let history = client.call(&GetHistory {})?;
    let last = history.files.iter().rfind(|file| !file.is_snapshot);
    Ok(match last.map(status::describe) {
        Some(ending) => format!("nothing is being recorded. {ending}"),
        None => "nothing is being recorded".into(),
    })
}
