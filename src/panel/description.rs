//! The words that tell one slow request from another, in the title of its lane.

use std::time::Duration;

use super::forest::ForestNode;
use crate::{
    event::category_filter::METADATA,
    model::{Event, Trace, Value},
    schema::json,
};

const MAX_CHARS: usize = 60;
/// These arguments are ids and the like, which tell a person nothing.
const OTEL_PREFIX: &str = "otel.";

/// Such as `path=/search/a · 561.20ms, from 1.20s`. The start is counted from `first_ns`. Where the
/// trace has several processes, it ends with the name of the request's.
pub(super) fn of(request: &ForestNode, trace: &Trace, first_ns: u64) -> String {
    let Some(event) = trace.events().nth(request.event_index) else { return String::new() };
    let fields = event.own_fields().filter(|(key, _)| !key.starts_with(OTEL_PREFIX));
    let arguments = shortened(&fields.map(argument).collect::<Vec<_>>().join(" "));

    let at_least = if event.span().is_some_and(|span| span.is_unfinished) { "≥" } else { "" };
    let duration = Duration::from_nanos(request.duration_ns());
    let start = Duration::from_nanos(request.start_ns.saturating_sub(first_ns));
    let mut text = format!("{arguments} · {at_least}{duration:.2?}, from {start:.2?}");

    let is_of_other_process =
        |other: Event| other.pid != event.pid && other.site.category != METADATA;
    if trace.events().any(is_of_other_process) {
        text += &format!(", in {}", shortened(&event.process_name()));
    }
    text.trim_start().into()
}

fn argument((key, value): (&str, Value)) -> String {
    format!("{key}={}", json::plain_text(value))
}

pub(super) fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
