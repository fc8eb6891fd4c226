//! Events that a session's owner wants to hear of, whether or not the buffer has room for them.

use std::time::Duration;

use super::event::{Event, Shape};
use crate::event::{
    args::{Arg, Args},
    category_filter::METADATA,
    site::Site,
    value::Value,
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

    pub(super) fn is_met_by(&self, event: &Event, site: &Site) -> bool {
        self.concerns(site)
            && match (self, event.shape, Args(event.args).next()) {
                (Self::Alert(wanted), _, Some(Arg::Field(_, Value::Str(name)))) => name == wanted,
                (Self::Crash, _, Some(Arg::Field(_, Value::Bool(has_crashed)))) => has_crashed,
                (Self::SlowSpan { name, limit }, Shape::Span { duration_ns, .. }, first) => {
                    Duration::from_nanos(duration_ns) > *limit
                        && (site.name == *name || first == Some(Arg::Name(name)))
                }
                _ => false,
            }
    }
}
