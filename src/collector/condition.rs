//! Events that a session's owner wants to hear of, whether or not the buffer has room for them.

use std::time::Duration;

use crate::{
    event::{category_filter::METADATA, site::Site},
    model::{Body, StoredEvent, Value},
};

pub(super) const PROCESS_ENDED: &str = "process_ended";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Condition {
    Alert(String),
    Crash,
    /// It is met when the span ends.
    SlowSpan {
        name: String,
        limit: Duration,
    },
}

impl Condition {
    /// Whether any event of this site could meet it.
    pub(super) fn concerns(&self, site: &Site) -> bool {
        match self {
            Self::Alert(_) => site.category == METADATA && site.name == "alert",
            Self::Crash => site.category == METADATA && site.name == PROCESS_ENDED,
            Self::SlowSpan { name, .. } => site.name.is_empty() || site.name == *name,
        }
    }

    pub(super) fn is_met_by(&self, event: &StoredEvent, site: &Site) -> bool {
        if !self.concerns(site) {
            return false;
        }
        let first_value = || event.annotations.fields(site).next().map(|(_, value)| value);
        match (self, event.body) {
            (Self::Alert(name), _) => first_value() == Some(Value::Str(name)),
            (Self::Crash, _) => first_value() == Some(Value::Bool(true)),
            (Self::SlowSpan { name, limit }, Body::Span(span)) => {
                let has_name = site.name == *name || event.annotations.name() == Some(name);
                has_name && Duration::from_nanos(span.duration_ns) > *limit
            }
            (Self::SlowSpan { .. }, _) => false,
        }
    }
}
