//! Accounts for the points of flows that end up in no arrow, since no format can hold them.

use crate::model::{Loss, LossCause, Trace};

#[derive(Clone, Copy)]
pub(super) enum PointKind {
    /// An event of its own, which a producer has sent and was told is accepted.
    Posted,
    /// It comes from a file or a browser, or is only a part of a span.
    Other,
}

#[derive(Default)]
pub(super) struct LoosePoints {
    posted: u64,
    other: u64,
}

impl LoosePoints {
    pub fn add(&mut self, kind: PointKind, count: u64) {
        *self.count_of(kind) += count;
    }

    pub fn note_joined(&mut self, kind: PointKind) {
        *self.count_of(kind) -= 1;
    }

    fn count_of(&mut self, kind: PointKind) -> &mut u64 {
        match kind {
            PointKind::Posted => &mut self.posted,
            PointKind::Other => &mut self.other,
        }
    }

    pub fn report(&self, trace: &mut Trace) {
        if self.other > 0 {
            let text = "Flow events that join no two spans, and are left out";
            trace.notices.push(format!("{text}: {}", self.other));
        }
        if self.posted > 0 {
            trace.event_count = trace.event_count.saturating_sub(self.posted);
            trace.losses.push(Loss {
                pid: 0,
                cause: LossCause::LooseFlow,
                category: String::new(),
                count: self.posted,
                at_ns: trace.ended_ns,
            });
        }
    }
}
