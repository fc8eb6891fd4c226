//! Trace Event JSON.

mod bars;
mod devtools;
mod event_writer;
mod memory_dump;
mod profiles;
mod standard;

use std::io;

use serde_json::json;

use self::event_writer::EventWriter;
use super::Output;
use crate::{
    collector::{Loss, Trace},
    event::{os::CLOCK_DOMAIN, value::Value},
    schema::json as text,
    timeline::Parts,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flavor {
    /// Async spans are `b` and `e` events, and counters are `C` events.
    Standard,
    /// Everything is put in a form that the Performance panel draws.
    DevTools,
}

/// Writes the events, giving `deliver` a comma-separated batch at a time. Returns the last part.
pub(crate) fn write_batches(
    parts: Parts,
    flavor: Flavor,
    mut deliver: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<Trace> {
    let mut out = EventWriter::new(&mut deliver);
    match flavor {
        Flavor::Standard => standard::write(parts, &mut out),
        Flavor::DevTools => devtools::write(parts, &mut out),
    }
}

/// Writes `{"traceEvents": [...], "metadata": {...}}`, with one event on each line.
pub(crate) fn write_document(
    parts: Parts,
    flavor: Flavor,
    out: &mut dyn Output,
) -> io::Result<Trace> {
    const ENDING: &[u8] = b"\n]}\n";
    out.append(br#"{"traceEvents":["#, ENDING)?;
    let mut separator = "\n";
    let trace = write_batches(parts, flavor, |batch| {
        out.append(&[std::mem::replace(&mut separator, ",\n").as_bytes(), batch].concat(), ENDING)
    })?;
    let mut tail = b"\n],\"metadata\":".to_vec();
    text::tree(&mut tail, &metadata(&trace));
    tail.extend(b"}\n");
    out.append(&tail, &[]).map(|()| trace)
}

/// Arguments as one JSON object, for a format that has no room for them all.
pub(super) fn object<'a>(arguments: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> String {
    let mut json = Vec::new();
    text::object(&mut json, arguments, text::value);
    String::from_utf8_lossy(&json).into_owned()
}

fn metadata(trace: &Trace) -> serde_json::Value {
    let losses = trace.losses.iter().map(|loss| {
        let (cause, category) = (loss.cause.name(), &loss.category);
        json!({ "cause": cause, "category": category, "count": loss.count, "pid": loss.pid })
    });
    json!({
        "clock-domain": CLOCK_DOMAIN,
        "cdp-trace": {
            "version": env!("CARGO_PKG_VERSION"),
            "events": trace.event_count,
            "lostEvents": Loss::total_events(&trace.losses),
            "losses": losses.collect::<Vec<_>>(),
            "notices": trace.notices,
        },
    })
}
