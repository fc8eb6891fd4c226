//! Events that a session's owner wants to hear of, whether or not the buffer has room for them.

use std::{collections::BTreeMap, fmt, mem, time::Duration};

use crate::{
    event::{
        category_filter::METADATA,
        endings::{PANIC, PROCESS_ENDED},
        site::Site,
    },
    model::{
        Body, OTEL_CATEGORY, StoredEvent, Value, is_error_level, is_failed_status, is_name_of,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Condition {
    Alert(String),
    Crash,
    Panic,
    /// An instant whose argument `level` is `ERROR`, or a span of OpenTelemetry's that failed.
    Error,
    /// It is met when the span ends.
    SlowSpan {
        name: String,
        limit: Duration,
    },
    /// It is met at the moment when the span has been open for that long.
    OpenSpan {
        name: String,
        limit: Duration,
    },
}

/// As `--trigger` has it.
impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Alert(alert) => out.write_str(alert),
            Self::SlowSpan { name, limit } => {
                write!(out, "@span:{name}>{:?}s", limit.as_secs_f64())
            }
            Self::OpenSpan { name, limit } => {
                write!(out, "@open:{name}>{:?}s", limit.as_secs_f64())
            }
            Self::Crash => out.write_str("@crash"),
            Self::Panic => out.write_str("@panic"),
            Self::Error => out.write_str("@error"),
        }
    }
}

impl Condition {
    /// Those that are only a word, which begins with `@`.
    pub const BUILT_IN: [Self; 3] = [Self::Crash, Self::Panic, Self::Error];

    /// Whether any event of this site could meet it.
    pub(super) fn concerns(&self, site: &Site) -> bool {
        let is_mark = |name| site.category == METADATA && site.name == name;
        match self {
            Self::Alert(_) => site.is_alert(),
            Self::Crash => is_mark(PROCESS_ENDED),
            Self::Panic => is_mark(PANIC),
            Self::Error => true,
            Self::SlowSpan { name, .. } | Self::OpenSpan { name, .. } => {
                site.name.is_empty() || is_name_of(name, &site.category, &site.name)
            }
        }
    }

    /// When the event met it, if it did.
    fn met_at_ns(&self, event: &StoredEvent, site: &Site) -> Option<u64> {
        let first_value = || event.annotations.fields(site).next().map(|(_, value)| value);
        let has_name = |name| {
            let mut own_names = [site.name.as_str()].into_iter().chain(event.annotations.name());
            own_names.any(|own_name| is_name_of(name, &site.category, own_name))
        };
        // Few spans are slow, so names are compared last.
        let is_slow = |name, limit: Duration| {
            u128::from(event.body.duration_ns()) > limit.as_nanos()
                && self.concerns(site)
                && has_name(name)
        };
        let is_met = match (self, event.body) {
            (Self::Alert(name), _) => alert_name(event, site) == Some(name),
            (Self::Crash, _) => self.concerns(site) && first_value() == Some(Value::Bool(true)),
            (Self::Panic, _) => self.concerns(site),
            (Self::Error, Body::Instant { .. }) => {
                event.annotations.fields(site).any(is_error_level)
            }
            (Self::Error, Body::Span(_)) => {
                site.category == OTEL_CATEGORY
                    && event.annotations.fields(site).any(is_failed_status)
            }
            (Self::SlowSpan { name, limit }, Body::Span(_)) => is_slow(name, *limit),
            (Self::OpenSpan { name, limit }, Body::Span(span)) => {
                // A poll has its future's name, and would meet the condition a second time.
                let is_overdue = !span.is_poll && is_slow(name, *limit);
                return is_overdue.then(|| event.start_ns.saturating_add(limit.as_nanos() as u64));
            }
            _ => false,
        };
        is_met.then(|| event.end_ns())
    }
}

/// Gives nothing for an event that is no alert.
pub(super) fn alert_name<'a>(event: &StoredEvent<'a>, site: &'a Site) -> Option<&'a str> {
    if site.is_alert() { event.annotations.fields(site).next()?.1.as_str() } else { None }
}

/// Which of a session's conditions have been met. They are known by their indexes.
#[derive(Default)]
pub(super) struct MetConditions {
    /// When each was first met since the owner last asked.
    untold_ns: BTreeMap<usize, u64>,
    /// The last time at which each [`Condition::OpenSpan`] was met. A span that stays open is seen
    /// again and again, and counts once.
    last_overdue_ns: BTreeMap<usize, u64>,
}

impl MetConditions {
    pub fn check(&mut self, conditions: &[Condition], event: &StoredEvent, site: &Site) {
        for (index, condition) in conditions.iter().enumerate() {
            let Some(at_ns) = condition.met_at_ns(event, site) else { continue };
            if let Condition::OpenSpan { .. } = condition {
                let last_ns = self.last_overdue_ns.entry(index).or_default();
                if at_ns <= *last_ns {
                    continue;
                }
                *last_ns = at_ns;
            }
            self.untold_ns.entry(index).or_insert(at_ns);
        }
    }

    pub fn take(&mut self) -> BTreeMap<usize, u64> {
        mem::take(&mut self.untold_ns)
    }
}
