//! Tells each recording, as it stops, which spans of the command's processes it lacks.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{sender::instant_at, senders::Senders};
use crate::collector::{Arrival, Sink, Source, SourceInfo, Stop};

/// It has no events, only losses.
pub(super) struct MissingSpansSource(pub Arc<Mutex<Senders>>);

impl Source for MissingSpansSource {
    fn info(&self) -> SourceInfo {
        SourceInfo { arrival: Arrival::Late, ..SourceInfo::default() }
    }

    fn has_news(&self) -> bool {
        false
    }

    fn drain(&mut self, _: &mut Sink) -> bool {
        false
    }

    /// A gap may close while the stop waits, as a request is answered or an export comes.
    fn flush(&mut self, stop: &Stop, sink: &mut Sink) -> bool {
        let stopped = instant_at(stop.asked_ns);
        let senders = self.0.lock();
        let gaps = senders.gaps(stopped);
        if stop.is_overdue {
            for gap in &gaps {
                sink.lose(None, gap.cause, 0);
                sink.notice(&gap.notice);
            }
        }
        gaps.is_empty() && senders.running().next().is_none()
    }
}
