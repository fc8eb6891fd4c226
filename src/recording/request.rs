//! What a recording is asked to do, and what it says when it has.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{
    config::RecordingConfig, destination::AllowedPaths, error::RecordingError,
    summary::SummaryError, trace_file::FinishedFile,
};
use crate::{
    analysis::summary::Summary,
    bounded::Permit,
    collector::{Condition, SessionConfig, Target},
    formats::json::Flavor,
    model::Loss,
};

pub(crate) struct RecordingRequest {
    pub target_query: String,
    /// The query is then a whole name, and its program need not have started.
    pub waits_for_target: bool,
    pub output_file: String,
    pub allowed_paths: AllowedPaths,
    /// Whether its client can take the file, if there is no output folder.
    pub may_hold_file: bool,
    pub keeps_previous_file: bool,
    /// The recorder fills in the target and the conditions.
    pub session: SessionConfig,
    pub start_timeout: Duration,
    pub plan: RecordingPlan,
    pub config: RecordingConfig,
    /// What all of this has been charged.
    pub memory: Permit,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Started {
    pub target: TargetName,
    pub output_file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_file_id: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TargetName {
    pub nodename: String,
    pub target_id: String,
}

impl From<&Target> for TargetName {
    fn from(target: &Target) -> Self {
        Self { nodename: target.name().into(), target_id: target.page_id() }
    }
}

#[derive(Clone)]
pub(crate) struct RecordingPlan {
    pub duration: Option<Duration>,
    pub triggers: Vec<Trigger>,
    /// The limits on snapshots that triggers take.
    pub snapshot_interval: Duration,
    pub max_snapshots: u64,
    pub flavor: Flavor,
    pub wants_summary: bool,
    /// A finished file that has a name is also held, for a client that cannot open it.
    pub holds_copy: bool,
    pub keeps_earlier_file_if_empty: bool,
}

impl RecordingPlan {
    pub const DEFAULT_SNAPSHOT_INTERVAL: Duration = Duration::from_secs(10);
    pub const DEFAULT_MAX_SNAPSHOTS: u64 = 10;
}

#[derive(Clone, Debug)]
pub(crate) struct Trigger {
    pub condition: Condition,
    pub action: TriggerAction,
    /// How long to record on before acting.
    pub delay: Duration,
    /// How much to keep from before the condition was met. By default, all there is.
    pub lookback: Option<Duration>,
}

impl Trigger {
    pub fn needs_the_past(&self) -> bool {
        self.action == TriggerAction::Snapshot || self.lookback.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TriggerAction {
    Terminate,
    Snapshot,
}

/// Why a file was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "reason", content = "trigger", rename_all = "lowercase")]
pub(crate) enum Reason {
    Requested,
    Duration,
    Trigger(Trigger),
    Shutdown,
    /// The file could not be written, or the collector failed.
    Error,
}

impl Reason {
    pub(super) fn condition_text(&self) -> Option<String> {
        let Self::Trigger(trigger) = self else { return None };
        Some(trigger.condition.to_string())
    }
}

/// A file that has been written, or given up.
#[derive(Clone, Debug)]
pub(crate) struct RecordingReport {
    pub target: Target,
    pub reason: Reason,
    /// Otherwise the recording is over.
    pub is_snapshot: bool,
    pub path: PathBuf,
    pub held_file_id: Option<u64>,
    pub held_copy_id: Option<u64>,
    pub ended: Instant,
    pub outcome: Result<FinishedFile, RecordingError>,
    pub event_count: u64,
    /// Whether it has nothing but the server's own marks.
    pub is_empty: bool,
    pub is_complete: bool,
    pub losses: Vec<Loss>,
    pub notices: Vec<String>,
    pub summary: Option<Result<Summary, Arc<SummaryError>>>,
}

impl RecordingReport {
    /// For the client that asked for the file.
    pub(super) fn into_result(self) -> Result<Self, RecordingError> {
        match &self.outcome {
            Ok(_) => Ok(self),
            Err(error) => Err(error.clone()),
        }
    }
}
