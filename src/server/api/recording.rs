//! The messages of the `Recording` domain. They are ffx's, with its names in camelCase.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{NoReply, Seconds, deserialize_as_param, members, methods, parameters, replies};
use crate::{
    analysis::summary::{FunctionRow, Summary, SummaryRow},
    collector::FillPolicy,
    formats::json::Flavor,
    model::LossCause,
    recording::{
        EarlierFile, ProviderSpec, Reason, RecordingConfig, Started, TargetName, Trigger,
        TriggerAction,
    },
    server::params::Choice,
    table::crashes::Crash,
};

pub(crate) const RECORDING_FINISHED: &str = "Recording.recordingFinished";
pub(crate) const SNAPSHOT_TAKEN: &str = "Recording.snapshotTaken";

methods! {
    "Recording.startRecording": StartRecording -> Started;
    "Recording.stopRecording": StopRecording -> FileReport;
    "Recording.snapshot": Snapshot -> FileReport;
    "Recording.status": GetStatus -> GetNext;
    "Recording.getNext": GetNext -> RecordingEntries;
    "Recording.getHistory": GetHistory -> RecordingHistory;
    "Recording.readFile": ReadFile -> FilePiece;
    "Recording.discardFile": DiscardFile -> NoReply;
}

parameters! {
    struct StartRecording {
        target_query: Option<TargetQuery>,
        output_file: String,
        options: Option<TraceOptions>,
        target_config: Option<RecordingConfig>,
    }

    #[derive(Default)]
    struct TargetQuery {
        string_matcher: Option<String>,
        /// The matcher is then a whole name, and its program need not have started.
        wait_for_target: Option<bool>,
    }

    #[derive(Default)]
    struct TraceOptions {
        duration: Option<Seconds>,
        triggers: Option<Vec<Trigger>>,
        snapshot_interval: Option<Seconds>,
        max_snapshots: Option<u64>,
        flavor: Option<Flavor>,
        summary: Option<bool>,
        command: Option<Vec<String>>,
        /// Unless it is false, a trace without events replaces no file.
        keep_earlier_file_if_empty: Option<bool>,
        /// A trace that has the file's name is then renamed to `NAME.previous.EXT`.
        keep_previous_file: Option<bool>,
        /// A server without an output folder then holds the file, for a client to read.
        hold_file_if_no_folder: Option<bool>,
        /// A file that it writes into its output folder is then also held, once it is finished.
        hold_copy: Option<bool>,
    }

    struct StopRecording {
        name: String,
    }

    struct Snapshot {
        name: String,
        output_file: Option<String>,
    }

    struct GetStatus {}

    struct GetNext {
        iterator: String,
    }

    struct GetHistory {}

    struct ReadFile {
        held_file_id: u64,
        offset: u64,
    }

    struct DiscardFile {
        held_file_id: u64,
    }
}

replies! {
    struct RecordingEntries {
        entries: Vec<RecordingEntry>,
    }

    /// A recording that is running.
    struct RecordingEntry {
        target: TargetName,
        output_file: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        duration: Option<Seconds>,
        #[serde(skip_serializing_if = "Option::is_none")]
        remaining_runtime: Option<Seconds>,
        config: RecordingConfig,
        triggers: Vec<Trigger>,
        elapsed: Seconds,
        event_count: u64,
        percent_full: f64,
    }

    /// A file that has been written, or given up.
    struct FileReport {
        target: TargetName,
        output_file: String,
        #[serde(flatten)]
        reason: Reason,
        #[serde(skip_serializing_if = "Option::is_none")]
        file_size: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        earlier_file: Option<EarlierFile>,
        #[serde(skip_serializing_if = "Option::is_none")]
        held_file_id: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        held_copy_id: Option<u64>,
        event_count: u64,
        is_empty: bool,
        lost_event_count: u64,
        data_loss_occurred: bool,
        losses: Vec<ReportedLoss>,
        notices: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        summary: Option<Vec<SummaryRow>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        functions: Option<Vec<FunctionRow>>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        function_times: Vec<SummaryRow>,
        #[serde(skip_serializing_if = "Option::is_none")]
        summary_error: Option<String>,
        /// The last two come with a summary, if there are any.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        crashes: Vec<Crash>,
        #[serde(skip_serializing_if = "Option::is_none")]
        unlisted_crashes: Option<u64>,
    }

    struct ReportedLoss {
        cause: LossCause,
        category: String,
        count: u64,
        pid: u32,
        message: String,
    }

    struct RecordingHistory {
        /// The oldest comes first.
        files: Vec<PastFile>,
        #[serde(skip_serializing_if = "Option::is_none")]
        last_failure: Option<PastFailure>,
    }

    struct PastFile {
        seconds_ago: Seconds,
        is_snapshot: bool,
        #[serde(flatten)]
        report: FileReport,
    }

    /// A failure of one of the server's threads.
    struct PastFailure {
        seconds_ago: Seconds,
        error: String,
    }

    /// Both members are in base64.
    struct FilePiece {
        data: String,
        /// It is there if the piece is all that has been written so far. Added to the pieces, it
        /// makes a valid file of them.
        #[serde(skip_serializing_if = "Option::is_none")]
        ending: Option<String>,
    }
}

impl FileReport {
    pub fn add_summary(&mut self, summary: &Summary) {
        self.summary = Some(summary.spans.clone());
        self.functions = Some(summary.functions.clone());
        self.function_times.clone_from(&summary.function_times);
        self.crashes.clone_from(&summary.crashes.listed);
        self.unlisted_crashes = Some(summary.crashes.unlisted_count).filter(|&count| count > 0);
    }
}

members! {
    RecordingConfig {
        categories,
        buffer_size_megabytes_hint,
        buffering_mode,
        start_timeout_milliseconds,
        flush_timeout_milliseconds,
        provider_specs,
        lossless,
        enable_sampling,
        sampling_frequency,
        enable_systrace,
        all_frames,
        keep_secrets,
    }
}

members! {
    ProviderSpec { name, buffer_size_megabytes_hint, categories, }
}

macro_rules! choices {
    ($($kind:ty { $($name:literal => $variant:ident,)* })*) => {$(
        impl Choice for $kind {
            const CHOICES: &[(&str, Self)] = &[$(($name, Self::$variant)),*];
        }

        impl Serialize for $kind {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                out.serialize_str(self.name())
            }
        }

        impl<'a> Deserialize<'a> for $kind {
            fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
                deserialize_as_param(input, stringify!($kind))
            }
        }
    )*};
}

choices! {
    TriggerAction {
        "terminate" => Terminate,
        "snapshot" => Snapshot,
    }
    FillPolicy {
        "oneshot" => KeepOldest,
        "circular" => KeepNewest,
        "streaming" => Stream,
    }
    Flavor {
        "standard" => Standard,
        "devtools" => DevTools,
    }
    EarlierFile {
        "replaced" => Replaced,
        "kept" => Kept,
        "renamed" => Renamed,
    }
}
