//! `stop`, `snapshot` and `status`: commands for recordings that are running.

use std::path::PathBuf;

use clap::Args;
use serde_json::{Value, json};

use super::{
    Result,
    client::{Client, Endpoint},
    report, table, trigger,
};

pub(super) const EMPTY_HINT: &str = "Was a program running and joined, and do the categories match? See `cdp-trace list-categories`.";

#[derive(Args)]
pub(super) struct Which {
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

impl Which {
    pub fn stop(self, socket: Option<PathBuf>) -> Result {
        let mut client = self.endpoint.connect(socket)?;
        let name = match (&self.output, self.name.or(self.target)) {
            (Some(file), None) => client.path_for(file)?,
            (None, name) => name_for(name, &mut client)?,
            _ => return Err("name the recording once: by its target, or with --output".into()),
        };
        report::print(
            &client.call("Recording.stopRecording", json!({ "name": name }))?,
            self.json,
            EMPTY_HINT,
        )
    }

    pub fn snapshot(self, socket: Option<PathBuf>) -> Result {
        let mut client = self.endpoint.connect(socket)?;
        let file = self.output.map(|file| client.path_for(&file)).transpose()?;
        let params = json!({ "name": name_for(self.name.or(self.target), &mut client)?, "outputFile": file });
        report::print(&client.call("Recording.snapshot", params)?, self.json, EMPTY_HINT)
    }
}

/// The server would look for a file in its output folder, not where the user is.
fn name_for(name: Option<String>, client: &mut Client) -> Result<String> {
    let entries = entries(client)?;
    let target =
        |entry: &Value| entry["target"]["nodename"].as_str().unwrap_or_default().to_owned();
    let Some(name) = name else {
        return match &entries[..] {
            [only] => Ok(target(only)),
            [] => Err("nothing is being recorded".into()),
            _ => Err(format!(
                "say which recording: {}",
                Vec::from_iter(entries.iter().map(target)).join(", ")
            )
            .into()),
        };
    };
    let as_file = client.path_for(name.as_ref()).unwrap_or_default();
    let is_file = entries.iter().any(|it| it["outputFile"] == as_file)
        && !entries.iter().any(|it| target(it).contains(&name));
    Ok(if is_file { as_file } else { name })
}

pub(super) fn entries(client: &mut Client) -> Result<Vec<Value>> {
    let (iterator, mut entries) = (client.call("Recording.status", json!({}))?, Vec::new());
    while let Value::Array(page) =
        client.call("Recording.getNext", iterator.clone())?["entries"].take()
        && !page.is_empty()
    {
        entries.extend(page);
    }
    Ok(entries)
}

pub(super) fn print_status(mut client: Client, as_json: bool) -> Result {
    let entries = entries(&mut client)?;
    if as_json {
        return super::print(&table::json(&entries.into()));
    } else if entries.is_empty() {
        return super::print("Nothing is being recorded\n");
    }
    let row = |entry: &Value| {
        let text = |value: &Value, otherwise: &str| value.as_str().unwrap_or(otherwise).to_owned();
        let seconds = |key: &str| entry[key].as_f64().map_or("-".into(), |it| format!("{it:.1}s"));
        let join = |list: &Value, show: &dyn Fn(&Value) -> String| {
            Vec::from_iter(list.as_array().into_iter().flatten().map(show)).join(" ")
        };
        vec![
            text(&entry["target"]["nodename"], ""),
            text(&entry["outputFile"], ""),
            text(&entry["config"]["bufferingMode"], "oneshot"),
            entry["eventCount"].to_string(),
            seconds("duration"),
            seconds("remainingRuntime"),
            join(&entry["config"]["categories"], &|it| text(it, "")),
            join(&entry["triggers"], &trigger::describe),
        ]
    };
    let heading =
        ["TARGET", "FILE", "MODE", "EVENTS", "DURATION", "LEFT", "CATEGORIES", "TRIGGERS"];
    super::print(&table::render(
        [heading.map(String::from).to_vec()].into_iter().chain(entries.iter().map(row)),
    ))
}
