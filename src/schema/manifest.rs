//! What a file says of its trace as a whole. It is one JSON object in every format.
//!
//! A manifest ends the file. Until it has been written, the file has [`UNFINISHED`] instead: at its
//! end in JSON, and at its start in the binary formats, which have no brackets to show a cut.

use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::marks::is_default;
use crate::model::{Clock, Loss, LossCause, Trace};

pub(crate) const UNFINISHED: &str = r#"{"finished":false}"#;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Manifest {
    /// Of the program that wrote the file. Only [`UNFINISHED`] has none.
    pub version: Option<String>,
    /// The first release did not write it.
    pub finished: Option<bool>,
    pub events: u64,
    /// How many of the events are spans.
    pub spans: u64,
    pub lost_events: u64,
    pub losses: Vec<LossEntry>,
    pub notices: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub command: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub trigger: Option<String>,
    /// When the recording began, for people to read. It follows from the clock and the start.
    #[serde(skip_serializing_if = "is_default")]
    pub date: Option<String>,
    pub clock: Option<ClockEntry>,
    pub started_ns: Option<u64>,
    pub ended_ns: Option<u64>,
    /// All of its events are a browser's, as the browser wrote them.
    #[serde(skip_serializing_if = "is_default")]
    pub browser_only: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LossEntry {
    cause: LossCause,
    category: String,
    count: u64,
    pid: u32,
    #[serde(default)]
    at_ns: u64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClockEntry {
    domain: Option<String>,
    unix_offset_ns: Option<i64>,
    boot_offset_ns: Option<i64>,
}

impl Manifest {
    pub fn of(trace: &Trace, spans: u64) -> Self {
        let since_1970 = trace.clock.unix_ns(trace.started_ns).map(Duration::from_nanos);
        let date = since_1970.map(|time| UNIX_EPOCH + time);
        let Clock { domain, unix_offset_ns, boot_offset_ns } = trace.clock.clone();
        Self {
            version: Some(env!("CARGO_PKG_VERSION").into()),
            finished: Some(trace.is_finished),
            events: trace.event_count,
            spans,
            lost_events: Loss::total_events(&trace.losses),
            losses: trace.losses.iter().cloned().map(LossEntry::from).collect(),
            notices: trace.notices.clone(),
            command: trace.command.clone(),
            trigger: trace.trigger.clone(),
            date: date.map(|date| humantime::format_rfc3339_seconds(date).to_string()),
            clock: Some(ClockEntry { domain, unix_offset_ns, boot_offset_ns }),
            started_ns: Some(trace.started_ns),
            ended_ns: Some(trace.ended_ns),
            browser_only: false,
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        // Encoding plain data into memory cannot fail.
        serde_json::to_vec(self).unwrap_or_default()
    }
}

impl From<Loss> for LossEntry {
    fn from(Loss { pid, cause, category, count, at_ns }: Loss) -> Self {
        Self { cause, category, count, pid, at_ns }
    }
}

impl From<LossEntry> for Loss {
    fn from(LossEntry { cause, category, count, pid, at_ns }: LossEntry) -> Self {
        Self { pid, cause, category, count, at_ns }
    }
}

impl From<ClockEntry> for Clock {
    fn from(ClockEntry { domain, unix_offset_ns, boot_offset_ns }: ClockEntry) -> Self {
        Self { domain, unix_offset_ns, boot_offset_ns }
    }
}
