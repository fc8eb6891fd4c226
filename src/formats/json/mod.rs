//! Trace Event JSON.

mod bars;
mod devtools;
mod event_writer;
mod memory_dump;
mod page_marker;
mod page_view;
pub(crate) mod panel;
mod profiles;
mod reserved_names;
mod source_links;
mod standard;
mod tabs;

use std::io;

use self::event_writer::EventWriter;
use super::{Output, drawing::Drawn};
use crate::{
    model::{Parts, Trace},
    schema::{
        json as text,
        manifest::{self, Manifest},
        marks::JSON_KEY,
    },
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Flavor {
    /// Async spans are `b` and `e` events, and counters are `C` events.
    #[default]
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
    write_events(parts, flavor, &mut EventWriter::new(&mut deliver)).map(|drawn| drawn.trace)
}

fn write_events(parts: Parts, flavor: Flavor, out: &mut EventWriter) -> io::Result<Drawn> {
    match flavor {
        Flavor::Standard => standard::write(parts, out),
        Flavor::DevTools => devtools::write(parts, out),
    }
}

/// Writes `{"traceEvents": [...], "metadata": {...}}`, with one event on each line.
pub(crate) fn write_document(
    parts: Parts,
    flavor: Flavor,
    out: &mut dyn Output,
) -> io::Result<Trace> {
    let unfinished_ending =
        format!("\n],\"metadata\":{{\"{JSON_KEY}\":{}}}}}\n", manifest::UNFINISHED);
    out.append(br#"{"traceEvents":["#, unfinished_ending.as_bytes())?;
    let mut separator = "\n";
    let mut deliver = |batch: &[u8]| {
        let bytes = [std::mem::replace(&mut separator, ",\n").as_bytes(), batch].concat();
        out.append(&bytes, unfinished_ending.as_bytes())
    };
    let mut events = EventWriter::new(&mut deliver);
    let drawn = write_events(parts, flavor, &mut events)?;
    let ending = ending(&drawn, events.origin_ns(), events.is_browser_only());
    let mut trace = drawn.trace;
    if events.origin_ns() > 0 {
        let seconds = events.origin_ns() / 1_000_000_000;
        trace.notices.push(format!("Times are {seconds} s earlier, so that a float can hold them"));
    }
    out.append(&ending, &[])?;
    Ok(trace)
}

/// All that follows the last event, for a trace whose times were written less `origin_ns`.
fn ending(drawn: &Drawn, origin_ns: u64, browser_only: bool) -> Vec<u8> {
    let mut trace = drawn.trace.clone();
    trace.clock = trace.clock.shifted(-(origin_ns as i64));
    let losses = trace.losses.iter_mut().map(|loss| &mut loss.at_ns);
    for ns in losses.chain([&mut trace.started_ns, &mut trace.ended_ns]) {
        *ns = ns.saturating_sub(origin_ns);
    }
    let manifest = Manifest { browser_only, ..Manifest::of(&trace, drawn.span_count) };
    let mut metadata = serde_json::json!({ JSON_KEY: manifest });
    if let Some(domain) = &trace.clock.domain {
        metadata["clock-domain"] = domain.as_str().into();
    }

    let mut ending = b"\n]".to_vec();
    if let Some(base_ns) = trace.clock.unix_offset_ns
        && origin_ns > 0
    {
        ending.extend(format!(r#","baseTimeNanoseconds":{base_ns}"#).bytes());
    }
    ending.extend(br#","metadata":"#);
    text::tree(&mut ending, &metadata);
    ending.extend(b"}\n");
    ending
}
