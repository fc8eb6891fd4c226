//! Decides when a recording looks for spans that have been open for too long. Nothing else would
//! tell it of them, since a span that hangs writes no record.

use std::time::{Duration, Instant};

use super::request::Trigger;
use crate::collector::{Condition, SessionHandle};

const MAX_INTERVAL: Duration = Duration::from_millis(100);
const LOOKS_FOR_EACH_LIMIT: u32 = 10;
/// A look takes longer the more spans are open, and holds up the collector meanwhile.
const PAUSE_FOR_EACH_LOOK_TIME: u32 = 20;

pub(super) struct OpenSpanWatch {
    interval: Duration,
    next_look: Instant,
}

impl OpenSpanWatch {
    /// There is none unless a trigger needs it.
    pub fn for_triggers(triggers: &[Trigger]) -> Option<Self> {
        let limits = triggers.iter().filter_map(|trigger| match trigger.condition {
            Condition::OpenSpan { limit, .. } => Some(limit),
            _ => None,
        });
        let interval = MAX_INTERVAL.min(limits.min()? / LOOKS_FOR_EACH_LIMIT);
        Some(Self { interval, next_look: Instant::now() })
    }

    pub fn look_if_due(&mut self, session: &SessionHandle) {
        if Instant::now() >= self.next_look {
            let look_time = session.check_open_spans();
            self.next_look =
                Instant::now() + self.interval.max(look_time * PAUSE_FOR_EACH_LOOK_TIME);
        }
    }
}
