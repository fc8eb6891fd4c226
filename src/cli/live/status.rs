//! `status`: the recordings that are running, and what became of the latest ones.

use std::{path::PathBuf, time::Duration};

use clap::Args;

use super::{
    client::ServerClient,
    list::{self, ListArguments},
    trigger,
};
use crate::{
    cli::{Result, escape, print, say, units},
    recording::{EarlierFile, Reason},
    server::{
        Choice,
        api::{
            Seconds,
            recording::{self, GetHistory, PastFile, RecordingEntry, RecordingHistory},
        },
    },
};

/// Of the files that were written well, only this many are shown. Failures always are.
const SHOWN_SUCCESSES: usize = 5;

#[derive(Args)]
pub(in crate::cli) struct StatusArguments {
    #[command(flatten)]
    list: ListArguments,
    /// With --json, print the recordings that have ended, the snapshots and the failures instead
    #[arg(long, requires = "json")]
    history: bool,
}

impl StatusArguments {
    pub fn run(self, socket: Option<PathBuf>) -> Result {
        let mut client = self.list.endpoint.connect(socket)?;
        let entries = entries(&mut client)?;
        let history = client.call(&GetHistory {})?;
        if self.history {
            return print(&escape::json(&history));
        }
        if entries.is_empty() && !self.list.json {
            print("Nothing is being recorded\n")?;
        } else {
            let heading =
                ["TARGET", "FILE", "MODE", "EVENTS", "DURATION", "LEFT", "CATEGORIES", "TRIGGERS"];
            list::print(&entries, self.list.json, heading, cells)?;
        }
        if self.list.json {
            for line in history_lines(&history, 0) {
                say(line);
            }
        } else if let lines @ [_, ..] = &history_lines(&history, SHOWN_SUCCESSES)[..] {
            let lines = lines.iter().map(|line| escape::text(line) + "\n");
            print(&format!("\n{}", lines.collect::<String>()))?;
        }
        Ok(())
    }
}

pub(super) fn entries(client: &mut ServerClient) -> Result<Vec<RecordingEntry>> {
    let get_next = client.call(&recording::GetStatus {})?;
    let mut entries = Vec::new();
    loop {
        let page = client.call(&get_next)?.entries;
        if page.is_empty() {
            return Ok(entries);
        }
        entries.extend(page);
    }
}

fn cells(entry: &RecordingEntry) -> [String; 8] {
    let seconds = |time: Option<Seconds>| {
        time.map_or("-".into(), |time| format!("{:.1}s", time.0.as_secs_f64()))
    };
    [
        entry.target.nodename.clone(),
        entry.output_file.clone(),
        entry.config.buffering_mode.unwrap_or_default().name().into(),
        entry.event_count.to_string(),
        seconds(entry.duration),
        seconds(entry.remaining_runtime),
        entry.config.categories.as_deref().unwrap_or_default().join(" "),
        entry.triggers.iter().map(trigger::describe).collect::<Vec<_>>().join(" "),
    ]
}

/// The newest comes first.
fn history_lines(history: &RecordingHistory, mut successes: usize) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(failure) = &history.last_failure {
        lines.push(format!("{}: {}", ago(failure.seconds_ago), failure.error));
    }
    for file in history.files.iter().rev() {
        if file.report.error.is_none() {
            let Some(fewer) = successes.checked_sub(1) else { continue };
            successes = fewer;
        }
        lines.push(describe(file));
    }
    lines
}

pub(super) fn describe(PastFile { seconds_ago, is_snapshot, report }: &PastFile) -> String {
    let when = ago(*seconds_ago);
    let what = if *is_snapshot { "a snapshot" } else { "the recording" };
    let subject = format!("{when}: {what} of {:?}", report.target.nodename);
    if let Some(error) = &report.error {
        return format!("{subject} FAILED. {error}");
    }
    let happened = if *is_snapshot { "was taken" } else { "ended" };
    let why = match &report.reason {
        Reason::Trigger(trigger) => format!("on the trigger {}", trigger::describe(trigger)),
        Reason::Duration => "after its duration".into(),
        Reason::Shutdown => "at shutdown".into(),
        _ => "on request".into(),
    };
    let size = units::size(report.file_size.unwrap_or(0));
    let lost = match report.lost_event_count {
        0 => String::new(),
        count => format!(", and lost {count} more"),
    };
    let place = match (report.held_file_id, report.earlier_file) {
        (Some(_), _) => "is held until `cdp-trace stop` fetches it:",
        (_, Some(EarlierFile::Kept)) => "was left as it was, since the trace had",
        _ => "has",
    };
    let content = format!("{} in {size}{lost}", units::counted(report.event_count, "event"));
    let is_there = report.held_file_id.is_none() && !report.is_empty;
    let hint = if is_there {
        format!(". {}", crate::cli::open::hint(&report.output_file))
    } else {
        String::new()
    };
    format!("{subject} {happened} {why}. {} {place} {content}{hint}", report.output_file)
}

fn ago(Seconds(time): Seconds) -> String {
    format!("{} ago", humantime::format_duration(Duration::from_secs(time.as_secs())))
}
