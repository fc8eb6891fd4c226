//! Trace Event JSON.

mod bars;
mod devtools;
mod event_writer;
mod memory_dump;
mod standard;
mod text;

use std::io::{self, Write};

use serde_json::json;

use self::event_writer::EventWriter;
use crate::{collector::Trace, event::os::CLOCK_DOMAIN};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flavor {
    /// Async spans are `b` and `e` events, and counters are `C` events.
    Standard,
    /// Everything is put in a form that the Performance panel draws.
    DevTools,
}

/// Writes the events, giving `deliver` a comma-separated batch at a time.
pub(crate) fn write_batches(
    trace: &Trace,
    flavor: Flavor,
    mut deliver: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = EventWriter::new(&mut deliver);
    match flavor {
        Flavor::Standard => standard::write(trace, &mut out)?,
        Flavor::DevTools => devtools::write(trace, &mut out)?,
    }
    out.flush()
}

/// Writes `{"traceEvents": [...], "metadata": {...}}`, with one event on each line.
pub(crate) fn write_document(trace: &Trace, flavor: Flavor, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(br#"{"traceEvents":["#)?;
    let mut separator = "\n";
    write_batches(trace, flavor, |batch| {
        out.write_all(std::mem::replace(&mut separator, ",\n").as_bytes())?;
        out.write_all(batch)
    })?;
    let mut tail = b"\n],\"metadata\":".to_vec();
    text::tree(&mut tail, &metadata(trace));
    tail.extend(b"}\n");
    out.write_all(&tail)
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
            "lostEvents": trace.lost_event_count(),
            "losses": losses.collect::<Vec<_>>(),
            "notices": trace.notices,
        },
    })
}
