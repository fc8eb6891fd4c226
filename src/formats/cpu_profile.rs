//! A trace's samples as one of V8's CPU profiles, which is what `Profiler.stop` gives.
//!
//! Such a profile has one thread, and a sample there lasts until the next. So samples that were
//! taken at one time on several threads are put one after another. Every function then has its true
//! CPU time, though the profile may last longer than the recording did.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use crate::{
    model::{Body, Frame, Sample, SampleState, Trace},
    schema::json::{script_id, script_url},
};

/// Ids count from 1.
const ROOT: usize = 1;
const IDLE: usize = 2;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CpuProfile<'a> {
    nodes: Vec<CpuProfileNode>,
    start_time: u64,
    end_time: u64,
    samples: Vec<usize>,
    time_deltas: Vec<u64>,
    #[serde(skip)]
    last_sample_us: u64,
    /// By the caller's id, and the function's name, path, line and column.
    #[serde(skip)]
    ids: HashMap<(usize, &'a str, &'a str, u32, u32), usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CpuProfileNode {
    id: usize,
    call_frame: WrittenCallFrame,
    hit_count: u64,
    children: Vec<usize>,
    /// By line.
    #[serde(serialize_with = "serialize_ticks", skip_serializing_if = "BTreeMap::is_empty")]
    position_ticks: BTreeMap<u32, u64>,
}

/// The protocol's `Runtime.CallFrame`, which profiles of the heap have too.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WrittenCallFrame {
    pub function_name: String,
    pub script_id: String,
    pub url: String,
    /// These two count from zero, and -1 is unknown.
    pub line_number: i64,
    pub column_number: i64,
}

/// Returns JSON.
pub(crate) fn encode(trace: &Trace) -> String {
    let mut samples: Vec<_> = trace
        .events()
        .filter_map(|event| match event.body {
            Body::Sample(sample) if sample.state == SampleState::Running => {
                Some((event.start_ns, sample))
            }
            _ => None,
        })
        .collect();
    samples.sort_by_key(|&(start_ns, _)| start_ns);

    let mut profile = CpuProfile::new(trace.started_ns / 1000);
    let mut busy_until_ns = trace.started_ns;
    for (start_ns, sample) in samples {
        // Samples come unevenly. A gap that is shorter than one is closed, and not called idle.
        if start_ns > busy_until_ns.saturating_add(sample.weight.ns) {
            profile.push(IDLE, busy_until_ns);
            busy_until_ns = start_ns;
        }
        profile.add(&sample, busy_until_ns);
        busy_until_ns = busy_until_ns.saturating_add(sample.weight.ns);
    }
    profile.push(IDLE, busy_until_ns);
    profile.end_time = busy_until_ns.max(trace.ended_ns) / 1000;
    // Encoding plain data into memory cannot fail.
    serde_json::to_string(&profile).unwrap_or_default()
}

impl<'a> CpuProfile<'a> {
    fn new(start_us: u64) -> Self {
        let node = |id, name| CpuProfileNode::new(id, WrittenCallFrame::new(name, "", 0, 0));
        Self {
            nodes: vec![
                CpuProfileNode { children: vec![IDLE], ..node(ROOT, "(root)") },
                node(IDLE, "(idle)"),
            ],
            start_time: start_us,
            end_time: start_us,
            samples: Vec::new(),
            time_deltas: Vec::new(),
            last_sample_us: start_us,
            ids: HashMap::default(),
        }
    }

    fn node(&mut self, id: usize) -> &mut CpuProfileNode {
        &mut self.nodes[id - 1]
    }

    fn add(&mut self, sample: &Sample<'a>, at_ns: u64) {
        let id = sample.frames.iter().rev().fold(ROOT, |caller, frame| self.callee(caller, frame));
        if let Some(innermost) = sample.frames.first().filter(|frame| frame.current_line > 0) {
            *self.node(id).position_ticks.entry(innermost.current_line).or_default() += 1;
        }
        self.push(id, at_ns);
    }

    fn callee(&mut self, caller: usize, frame: &'a Frame) -> usize {
        let new_id = self.nodes.len() + 1;
        let Frame { ref function, line, column, .. } = *frame;
        let id = *self.ids.entry((caller, function, frame.path(), line, column)).or_insert(new_id);
        if id == new_id {
            self.nodes.push(CpuProfileNode::new(
                id,
                WrittenCallFrame::new(function, frame.path(), line, column),
            ));
            self.node(caller).children.push(id);
        }
        id
    }

    fn push(&mut self, id: usize, at_ns: u64) {
        self.node(id).hit_count += 1;
        self.samples.push(id);
        self.time_deltas.push(at_ns / 1000 - self.last_sample_us);
        self.last_sample_us = at_ns / 1000;
    }
}

impl CpuProfileNode {
    fn new(id: usize, call_frame: WrittenCallFrame) -> Self {
        Self { id, call_frame, hit_count: 0, children: Vec::new(), position_ticks: BTreeMap::new() }
    }
}

impl WrittenCallFrame {
    fn new(function_name: &str, path: &str, line: u32, column: u32) -> Self {
        Self {
            function_name: function_name.into(),
            script_id: script_id(path).to_string(),
            url: script_url(path),
            line_number: i64::from(line) - 1,
            column_number: if line > 0 { column.saturating_sub(1).into() } else { -1 },
        }
    }
}

fn serialize_ticks<S: serde::Serializer>(
    by_line: &BTreeMap<u32, u64>,
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_seq(
        by_line.iter().map(|(line, ticks)| serde_json::json!({ "line": line, "ticks": ticks })),
    )
}
