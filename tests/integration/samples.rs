//! The stack samples in a recorded trace.

use std::collections::HashMap;

use serde_json::Value;

use crate::trace::Trace;

pub struct Sample {
    pub thread: String,
    /// The innermost first.
    pub frames: Vec<Value>,
}

impl Sample {
    pub fn names(&self) -> Vec<&str> {
        self.frames.iter().map(|frame| frame["functionName"].as_str().unwrap()).collect()
    }
}

pub fn samples(trace: &Trace) -> Vec<Sample> {
    let (mut nodes, mut samples) = (HashMap::new(), Vec::new());
    for chunk in trace.all("P", "ProfileChunk") {
        let (profile, key) =
            (&chunk["args"]["data"]["cpuProfile"], |id: &Value| format!("{} {id}", chunk["id"]));
        nodes.extend(
            profile["nodes"].as_array().unwrap().iter().map(|node| (key(&node["id"]), node)),
        );
        for leaf in profile["samples"].as_array().unwrap() {
            let path = std::iter::successors(nodes.get(&key(leaf)), |node| {
                nodes.get(&key(&node["parent"]))
            });
            let frames = path.map(|node| node["callFrame"].clone()).collect();
            samples.push(Sample { thread: trace.thread_name(chunk).into(), frames });
        }
    }
    samples
}

/// The share of the samples, idle ones aside, that begin with these frames.
pub fn percent(samples: &[Sample], frames: &[&str]) -> f64 {
    let busy = samples.iter().map(Sample::names).filter(|names| names[0] != "(idle)");
    100.0 * busy.clone().filter(|names| names.starts_with(frames)).count() as f64
        / busy.count() as f64
}
