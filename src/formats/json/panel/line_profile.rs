//! Has the Sources panel show a time beside each line.
//!
//! It takes those times from profiles, where it charges the gap before a sample to that sample's
//! line. In a real profile the gap may be idle time, and spans have no samples at all. So the times
//! go in a profile of their own, with one sample for each line. The panel does not draw it, because
//! its process has no other events.

use std::{collections::BTreeSet, io};

use serde_json::{Value, json};

use super::arrangement::LineTime;
use crate::{
    formats::json::event_writer::{EventWriter, Head, JsonPhase},
    model::Sample,
    schema::{json as text, marks::Marks},
};

const ROOT: u64 = 1;
const PROFILE: JsonPhase = JsonPhase::Profile { id: 1 };

pub(super) fn write(
    times: &[LineTime],
    pid: u32,
    at_ns: u64,
    out: &mut EventWriter,
) -> io::Result<()> {
    let Some(first) = times.first() else { return Ok(()) };
    // The panel passes over the first sample.
    let first = LineTime { ns: 0, ..*first };
    let samples = || [&first].into_iter().chain(times);

    let scripts: BTreeSet<_> = times.iter().map(|time| time.script_id).collect();
    let root = json!({ "id": ROOT, "callFrame": call_frame("(root)", 0) });
    let node = |&script_id| json!({ "id": node_id(script_id), "parent": ROOT, "callFrame": call_frame("lines", script_id) });
    let nodes: Vec<_> = [root].into_iter().chain(scripts.iter().map(node)).collect();
    let chunk = json!({
        "cpuProfile": {
            "nodes": nodes,
            "samples": samples().map(|time| node_id(time.script_id)).collect::<Vec<_>>(),
        },
        "timeDeltas": samples().map(|time| time.ns / 1000).collect::<Vec<_>>(),
        "lines": samples().map(|time| time.line).collect::<Vec<_>>(),
        "columns": samples().map(|_| 1).collect::<Vec<_>>(),
    });

    let marks = Marks::of_decoration();
    for (name, data) in [("Profile", json!({})), ("ProfileChunk", chunk)] {
        let head =
            Head { marks: Some(&marks), ..Head::new(name, Sample::CATEGORY, (pid, pid), at_ns) };
        out.event_with(head, PROFILE, |out| text::tree(out, &json!({ "data": data })))?;
    }
    Ok(())
}

fn node_id(script_id: u32) -> u64 {
    ROOT + u64::from(script_id)
}

fn call_frame(function: &str, script_id: u32) -> Value {
    json!({ "functionName": function, "scriptId": script_id, "url": "" })
}
