//! The stack samples in a recorded trace.

use std::collections::HashMap;

use serde_json::Value;

use crate::trace::Trace;

pub const UNSAMPLED: &str = "(not sampled)";

pub struct Sample {
    pub thread: String,
    /// The innermost first.
    pub frames: Vec<Value>,
    /// For a CPU, or for anything else.
    pub is_waiting: bool,
    /// An idle one has none.
    pub weight_ns: u64,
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
            let weight = if frames[0]["functionName"] == "(idle)" {
                &Value::Null
            } else {
                unused_weights.next().or(weights.last()).unwrap_or(&Value::Null)
            };
            samples.push(Sample {
                thread: names[&thread_of(chunk)].as_str().unwrap().into(),
                frames,
                is_waiting: weight["waiting"] == true,
                weight_ns: weight["ns"].as_u64().unwrap_or(0),
            });
        }
    }
    samples
}

/// The share of the sampled running time whose stacks begin with these frames.
pub fn percent(samples: &[Sample], frames: &[&str]) -> f64 {
    let time_ns = |frames: &[&str]| -> u64 {
        let running = samples.iter().filter(|sample| !sample.is_waiting);
        let matching = running.filter(|sample| sample.names().starts_with(frames));
        matching.map(|sample| sample.weight_ns).sum()
    };
    100.0 * time_ns(frames) as f64 / (time_ns(&[]) - time_ns(&[UNSAMPLED])) as f64
}
