//! The words that tell one slow request from another, in the title of its lane.

use std::time::Duration;

use crate::{
    analysis::forest::Node,
    model::{Event, Trace, Value},
    schema::json,
};

const MAX_CHARS: usize = 60;

/// Such as `path=/search/a · 561.20ms, from 1.20s`. The start is counted from `first_ns`.
pub(super) fn of(request: &Node, trace: &Trace, first_ns: u64) -> String {
    let event = trace.events().nth(request.event_index);
    let arguments = Vec::from_iter(event.iter().flat_map(Event::own_fields).map(argument));
    let is_unfinished =
        event.is_some_and(|event| event.span().is_some_and(|span| span.is_unfinished));
    let at_least = if is_unfinished { "≥" } else { "" };
    let duration = Duration::from_nanos(request.duration_ns());
    let start = Duration::from_nanos(request.start_ns.saturating_sub(first_ns));
    let times = format!("· {at_least}{duration:.2?}, from {start:.2?}");
    if arguments.is_empty() {
        times
    } else {
        format!("{} {times}", shortened(&arguments.join(" ")))
    }
}

fn argument((key, value): (&str, Value)) -> String {
    let mut text = Vec::new();
    match value {
        Value::Str(string) => text.extend(string.bytes()),
        _ => json::value(&mut text, value),
    }
    format!("{key}={}", String::from_utf8_lossy(&text))
}

pub(super) fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
