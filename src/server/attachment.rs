//! One client's view of one target. Its trace and its streams go when it does.

use super::{
    domains::{io::Streams, recording::RecordingState, tracing::TracingState},
    message::AttachmentId,
    target_info::TargetInfo,
};

pub(super) struct Attachment {
    pub target: TargetInfo,
    /// The attachment that made this one, and is told when it goes.
    pub parent: AttachmentId,
    pub tracing: TracingState,
    pub streams: Streams,
    pub recording: RecordingState,
    /// Whether it is told of new targets.
    pub discovers: bool,
    /// Whether it is attached to new targets.
    pub auto_attaches: bool,
}

impl Attachment {
    pub fn new(target: TargetInfo, parent: AttachmentId) -> Self {
        let (tracing, streams, recording) = Default::default();
        Self { target, parent, tracing, streams, recording, discovers: false, auto_attaches: false }
    }

    /// Whether detaching would discard something.
    pub fn is_busy(&self) -> bool {
        self.tracing.is_busy() || !self.streams.is_empty()
    }
}
