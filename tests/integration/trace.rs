//! Questions to ask of a recorded trace.

use std::{fs, io, ops::Range, path::Path};

use flate2::read::GzDecoder;
use serde_json::Value;

#[derive(Debug)]
pub struct Trace {
    pub events: Vec<Value>,
    pub data_loss: bool,
}

impl Trace {
    /// Reads a JSON file, which may be gzip.
    #[track_caller]
    pub fn load(path: impl AsRef<Path>) -> Self {
        let mut bytes = fs::read(path).unwrap();
        if bytes.starts_with(b"\x1f\x8b") {
            bytes = io::read_to_string(GzDecoder::new(&bytes[..])).unwrap().into();
        }
        let mut document: Value = serde_json::from_slice(&bytes).unwrap();
        let data_loss = document["metadata"]["cdp-trace"]["losses"].get(0).is_some();
        Self { events: serde_json::from_value(document["traceEvents"].take()).unwrap(), data_loss }
    }

    /// The events of this phase and name, by time.
    pub fn all(&self, phase: &str, name: &str) -> Vec<&Value> {
        let matches = |event: &&Value| event["ph"] == phase && event["name"] == name;
        let mut events: Vec<_> = self.events.iter().filter(matches).collect();
        events.sort_by_key(|event| ns(&event["ts"]));
        events
    }

    #[track_caller]
    pub fn one(&self, phase: &str, name: &str) -> &Value {
        let events = self.all(phase, name);
        assert_eq!(events.len(), 1, "expected one {phase} {name} in {:#?}", self.events);
        events[0]
    }

    /// The names of the program's own events, in the order in which they were delivered.
    pub fn names(&self) -> Vec<&str> {
        let own = self.events.iter().filter(|event| event["cat"] != "__metadata");
        own.map(|event| event["name"].as_str().unwrap()).collect()
    }

    /// The time between the only `b` and `e` of this name.
    #[track_caller]
    pub fn async_range(&self, name: &str) -> Range<u64> {
        let (begin, end) = (self.one("b", name), self.one("e", name));
        assert_eq!(begin["id"], end["id"]);
        ns(&begin["ts"])..ns(&end["ts"])
    }

    pub fn thread_name(&self, event: &Value) -> &str {
        let labels = self.all("M", "thread_name");
        let label = labels.into_iter().find(|label| label["tid"] == event["tid"]).unwrap();
        label["args"]["name"].as_str().unwrap()
    }

    pub fn lost(&self, category: &str) -> u64 {
        let losses = self.all("I", "data_loss").into_iter().map(|event| &event["args"]);
        let losses = losses.filter(|loss| loss["category"] == category);
        losses.map(|loss| loss["count"].as_u64().unwrap()).sum()
    }

    pub fn notices(&self) -> Vec<&str> {
        let notices = self.all("I", "notice").into_iter();
        notices.map(|event| event["args"]["message"].as_str().unwrap()).collect()
    }
}

pub fn ns(microseconds: &Value) -> u64 {
    (microseconds.as_f64().unwrap() * 1000.0).round() as u64
}

/// The time that an `X` event covers.
pub fn range(span: &Value) -> Range<u64> {
    ns(&span["ts"])..ns(&span["ts"]) + ns(&span["dur"])
}

pub fn is_inside(inner: &Range<u64>, outer: &Range<u64>) -> bool {
    outer.start < inner.start && inner.end < outer.end
}
