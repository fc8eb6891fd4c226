//! What a recording is asked to do, and what it says when it has.

use std::{path::PathBuf, time::Duration};

use crate::{
    analysis::summary::Tables,
    collector::{Condition, SessionConfig, Target},
    formats::json::Flavor,
    model::Loss,
};

pub(crate) struct Request {
    pub target_query: String,
    pub output_file: String,
    /// The recorder fills in the owner, the target and the conditions.
    pub session: SessionConfig,
    pub start_timeout: Duration,
    pub plan: Plan,
    /// The request in its maker's own words, for the status to repeat.
    pub echo: serde_json::Value,
}

#[derive(Clone)]
pub(crate) struct Plan {
    pub duration: Option<Duration>,
    pub triggers: Vec<Trigger>,
    /// The limits on snapshots that triggers take.
    pub snapshot_interval: Duration,
    pub max_snapshots: u64,
    pub flavor: Flavor,
    pub wants_summary: bool,
}

impl Plan {
    pub const DEFAULT_SNAPSHOT_INTERVAL: Duration = Duration::from_secs(10);
    pub const DEFAULT_MAX_SNAPSHOTS: u64 = 10;
}

#[derive(Clone, Debug)]
pub(crate) struct Trigger {
    pub condition: Condition,
    pub action: Action,
    /// How long to record on before acting.
    pub delay: Duration,
    /// How much to keep from before the condition was met. By default, all there is.
    pub lookback: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    Terminate,
    Snapshot,
}

/// Why a file was written.
#[derive(Clone, Debug)]
pub(crate) enum Reason {
    Requested,
    Duration,
    Trigger(Trigger),
    Shutdown,
    /// Streaming failed.
    Error,
}

/// A file that has been written, or given up.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub target: Target,
    pub reason: Reason,
    /// Otherwise the recording is over.
    pub is_snapshot: bool,
    pub path: PathBuf,
    /// Its size in bytes.
    pub outcome: Result<u64, String>,
    pub event_count: u64,
    /// Whether it has nothing but the server's own marks.
    pub is_empty: bool,
    pub losses: Vec<Loss>,
    pub notices: Vec<String>,
    pub summary: Option<Tables>,
}
