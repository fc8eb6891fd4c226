//! The stack samples in a recorded trace.

use std::collections::HashMap;

use serde_json::Value;

use crate::trace::Trace;

pub struct Sample {
    pub thread: String,
    /// The innermost first.
    pub frames: Vec<Value>,
    /// For a CPU, or for anything else.
    pub is_waiting: bool,
}

impl Sample {
    pub fn names(&self) -> Vec<&str> {
        self.frames.iter().map(|frame| frame["functionName"].as_str().unwrap()).collect()
    }
}

pub fn samples(trace: &Trace) -> Vec<Sample> {
    let (mut nodes, mut samples) = (HashMap::new(), Vec::new());
    let thread_of = |event: &Value| (event["pid"].as_u64(), event["tid"].as_u64());
    let names = trace.all("M", "thread_name").into_iter();
    let names: HashMap<_, _> =
        names.map(|event| (thread_of(event), &event["args"]["name"])).collect();
    for chunk in trace.all("P", "ProfileChunk") {
        let (profile, key) =
            (&chunk["args"]["data"]["cpuProfile"], |id: &Value| format!("{} {id}", chunk["id"]));
        nodes.extend(
            profile["nodes"].as_array().unwrap().iter().map(|node| (key(&node["id"]), node)),
        );
        let weights = chunk["cdp-trace"]["weights"].as_array().cloned().unwrap_or_default();
        let mut unused_weights = weights.iter();
        for leaf in profile["samples"].as_array().unwrap() {
            let path = std::iter::successors(nodes.get(&key(leaf)), |node| {
                nodes.get(&key(&node["parent"]))
            });
            let frames: Vec<_> = path.map(|node| node["callFrame"].clone()).collect();
            let is_waiting = frames[0]["functionName"] != "(idle)"
                && unused_weights
                    .next()
                    .or(weights.last())
                    .is_some_and(|weight| weight["waiting"] == true);
            samples.push(Sample {
                thread: names[&thread_of(chunk)].as_str().unwrap().into(),
                frames,
                is_waiting,
            });
        }
    }
    samples
}

/// The share of the samples, idle and waiting ones aside, that begin with these frames.
pub fn percent(samples: &[Sample], frames: &[&str]) -> f64 {
    let running = samples.iter().filter(|sample| !sample.is_waiting);
    let busy = running.map(Sample::names).filter(|names| names[0] != "(idle)");
    100.0 * busy.clone().filter(|names| names.starts_with(frames)).count() as f64
        / busy.count() as f64
}
