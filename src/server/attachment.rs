//! One client's view of one target. Its trace and its streams go when it does.

use super::{
    domains::{
        debugger::DebuggerState, heap_profiler::HeapProfilerState, io::Streams, page::PageState,
        profiler::ProfilerState, recording::RecordingState, tracing::TracingState,
    },
    message::AttachmentId,
    target_info::TargetInfo,
};
use crate::bounded::Permit;

pub(super) struct Attachment {
    pub target: TargetInfo,
    /// The attachment that made this one, and is told when it goes.
    pub parent: AttachmentId,
    pub tracing: TracingState,
    pub streams: Streams,
    pub recording: RecordingState,
    pub debugger: DebuggerState,
    pub profiler: ProfilerState,
    pub heap_profiler: HeapProfilerState,
    pub page: PageState,
    /// Whether its client is DevTools, where a person will look at its traces.
    pub is_devtools: bool,
    /// Whether it is told of new targets.
    pub discovers: bool,
    /// Whether it is attached to new targets.
    pub auto_attaches: bool,
    _memory: Permit,
}

impl Attachment {
    /// About what one takes, with its entry in its connection's table.
    pub const BYTES: usize = 2 * size_of::<Self>() + 256;

    pub fn new(target: TargetInfo, parent: AttachmentId, memory: Permit) -> Self {
        Self {
            target,
            parent,
            tracing: TracingState::default(),
            streams: Streams::default(),
            recording: RecordingState::default(),
            debugger: DebuggerState::default(),
            profiler: ProfilerState::default(),
            heap_profiler: HeapProfilerState::default(),
            page: PageState::default(),
            is_devtools: false,
            discovers: false,
            auto_attaches: false,
            _memory: memory,
        }
    }

    /// Whether detaching would discard something.
    pub fn is_busy(&self) -> bool {
        self.tracing.is_busy()
            || self.profiler.is_running()
            || self.heap_profiler.is_running()
            || !self.streams.is_empty()
    }
}
