//! What the model knows of an event, and a file format has no means to say.
//!
//! Marks are one JSON object in every format, beside the event and never among its arguments.
//! Viewers pass over them. An event that its format describes in full has none.

use serde::{Deserialize, Serialize};

use crate::model::{SampleState, Weight};

/// The member of a JSON event that holds its marks, and of a document's metadata that holds its
/// manifest.
pub(crate) const JSON_KEY: &str = "cdp-trace";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Marks {
    #[serde(skip_serializing_if = "is_default")]
    pub id: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub poll: bool,
    /// Where the span is in the source code. It also holds for the later spans of the same category
    /// and name, until one of them has another.
    #[serde(skip_serializing_if = "is_default")]
    pub source: Option<SourceMark>,
    /// The event's own track, where it is drawn on another.
    #[serde(skip_serializing_if = "is_default")]
    pub track: Option<TrackMark>,
    /// The id that the spans of an async track share.
    #[serde(skip_serializing_if = "is_default")]
    pub work: Option<u64>,
    /// The event's own process, where it is drawn in a made-up one. On the label of a made-up
    /// process, it is the process that all its threads belong to.
    #[serde(skip_serializing_if = "is_default")]
    pub pid: Option<u32>,
    /// The event's own thread, where it is drawn apart from it.
    #[serde(skip_serializing_if = "is_default")]
    pub tid: Option<u32>,
    /// The event only draws the end of an arrow. That end belongs to the span `parent`. Without a
    /// `parent`, the arrow follows from the rest of the trace.
    #[serde(skip_serializing_if = "is_default")]
    pub arrow: bool,
    /// The event is there only for the viewer's sake, and says nothing that others do not.
    #[serde(skip_serializing_if = "is_default")]
    pub decoration: bool,
    /// How many of its first arguments are there only for the viewer's sake.
    #[serde(skip_serializing_if = "is_default")]
    pub added_args: usize,
    /// For a thread's label: what the thread was made up for.
    #[serde(skip_serializing_if = "is_default")]
    pub role: Option<ThreadRole>,

    /// The exact times of the samples in a JSON `ProfileChunk`, idle ones aside.
    #[serde(skip_serializing_if = "is_default")]
    pub times_ns: Vec<u64>,
    /// The weights of the event's samples. The last one holds until another is given.
    #[serde(skip_serializing_if = "is_default")]
    pub weights: Vec<WeightMark>,

    // The rest are for FXT alone.
    /// Frames for this sample and later ones to refer to.
    #[serde(skip_serializing_if = "is_default")]
    pub frames: Vec<FrameMark>,
    /// The indexes of a sample's frames, from the innermost out.
    #[serde(skip_serializing_if = "is_default")]
    pub stack: Vec<u32>,
    /// All the arguments as the text of a JSON object, where the record could not hold them.
    #[serde(skip_serializing_if = "is_default")]
    pub args: Option<String>,
    /// The start and the duration on the thread's own clock.
    #[serde(skip_serializing_if = "is_default")]
    pub thread_time_ns: Option<(u64, Option<u64>)>,
    /// For the label of a process or a thread.
    #[serde(skip_serializing_if = "is_default")]
    pub sort_index: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    pub note: String,
}

impl Marks {
    pub fn of_role(role: ThreadRole) -> Self {
        Self { role: Some(role), ..Self::default() }
    }

    pub fn of_decoration() -> Self {
        Self { decoration: true, ..Self::default() }
    }

    /// Appends them as JSON.
    pub fn write(&self, out: &mut Vec<u8>) {
        // Encoding plain data into memory cannot fail.
        _ = serde_json::to_writer(out, self);
    }
}

/// An empty file means that the location is unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SourceMark {
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum TrackMark {
    Thread,
    Async,
    Process,
    Global,
}

/// Each number is the tid of the real thread that the made-up one stands beside.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ThreadRole {
    Server,
    /// It has the spans that overlap others in part.
    Overlaps(u32),
    Stacks(u32),
    States(u32),
    /// It has async spans.
    Lane,
    /// It has the values of a counter as spans.
    Bars,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WeightMark {
    pub ns: u64,
    pub count: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting: bool,
    /// It was waiting for a CPU.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preempted: bool,
}

impl WeightMark {
    pub fn new(Weight { ns, count }: Weight, state: SampleState) -> Self {
        let waiting = state != SampleState::Running;
        Self { ns, count, waiting, preempted: state == SampleState::Preempted }
    }

    pub fn state(self) -> SampleState {
        match self {
            Self { preempted: true, .. } => SampleState::Preempted,
            Self { waiting: true, .. } => SampleState::Waiting,
            _ => SampleState::Running,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FrameMark {
    /// It replaces any earlier frame with this index.
    pub index: u32,
    pub function: String,
    pub file: String,
    pub line: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub column: u32,
    pub binary: String,
    #[serde(default, rename = "currentLine", skip_serializing_if = "is_default")]
    pub current_line: u32,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
