//! Stack samples as V8 writes them: for each thread a `Profile`, and then `ProfileChunk`s.
//!
//! They go on a made-up thread beside the real one, where spans would cut the stacks in pieces.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    io, mem,
    sync::{Arc, LazyLock},
};

use foldhash::HashMap;
use serde_json::{Value, json};

use super::{
    event_writer::{EventWriter, Head, JsonPhase},
    source_links::SourceLinks,
};
use crate::{
    event::category_filter::METADATA,
    formats::drawing::Place,
    model::{Event, Frame, FrameId, Sample, SampleState, Track},
    schema::{
        json as text,
        marks::{Marks, WeightMark},
        remarks::{FIRST_SAMPLE, LAST_SAMPLE},
    },
};

const SAMPLES_IN_CHUNK: usize = 500;
/// Readers limit the size of an event, and one deep stack can add thousands of nodes.
const NODES_IN_CHUNK: usize = 2000;
/// In a stream without end, profiles are finished and begun again so as to forget old threads.
const MAX_NODES: usize = 1 << 20;
/// What a profile itself takes, counted in nodes.
const NODES_PER_PROFILE: usize = 16;
/// The panel has a sample last until the next. So that it adds up the right times, a sample is put
/// where the one before it ends, if that moves it by no more than this. Its marks keep its time.
const MAX_SHIFT_US: u64 = 1000;
const ROOT: u64 = 1;
const IDLE: u64 = 2;

/// It ends the stack of a thread that had no CPU, or that time would be the last function's own.
static WAIT_FOR_CPU: LazyLock<Arc<Frame>> =
    LazyLock::new(|| Frame::new(text::WAIT_FOR_CPU.into(), String::new(), 0, String::new()));

#[derive(Default)]
pub(super) struct Profiles {
    /// By pid and tid.
    open: BTreeMap<(u32, u32), ThreadProfile>,
    count: u64,
    node_count: usize,
    links: SourceLinks,
}

#[derive(Default)]
struct ThreadProfile {
    id: u64,
    /// Its pid and tid.
    thread: (u32, u32),
    /// By parent and frame.
    nodes: HashMap<(u64, FrameId), u64>,
    /// The time of the sample that was written last, from which the next one's is counted.
    written_us: u64,
    /// The time of the latest sample. One may come after a later one, as V8's own do.
    last_us: u64,
    /// When the latest sample ends.
    end_us: u64,
    chunk: ProfileChunk,
}

/// What is yet to be written.
#[derive(Default)]
struct ProfileChunk {
    nodes: Vec<Value>,
    samples: Vec<u64>,
    deltas_us: Vec<i64>,
    marks: Marks,
}

impl Profiles {
    pub fn with_links(links: SourceLinks) -> Self {
        Self { links, ..Self::default() }
    }

    pub fn add(
        &mut self,
        event: &Event,
        sample: &Sample,
        place: &Place,
        out: &mut EventWriter,
    ) -> io::Result<()> {
        if self.node_count > MAX_NODES {
            self.finish(out)?;
        }
        let ns = event.start_ns.saturating_sub(out.origin_ns());
        let mut us = ns / 1000;
        let thread = (place.pid, place.tid);
        let profile = match self.open.entry(thread) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(room) => {
                self.count += 1;
                self.node_count += NODES_PER_PROFILE;
                room.insert(ThreadProfile::begin(self.count, thread, us, out)?)
            }
        };
        if us.abs_diff(profile.end_us) <= MAX_SHIFT_US {
            us = profile.end_us;
        } else if us > profile.end_us {
            profile.push(IDLE, profile.end_us);
        }
        if us >= profile.last_us {
            profile.end_us = us.saturating_add(sample.weight.ns.div_ceil(1000).max(1));
        }

        let wait_for_cpu = (sample.state == SampleState::Preempted).then_some(&*WAIT_FOR_CPU);
        let mut node = ROOT;
        for frame in sample.frames.iter().rev().chain(wait_for_cpu) {
            let parent = node;
            let new_id = IDLE + 1 + profile.nodes.len() as u64;
            node = *profile.nodes.entry((parent, frame.id)).or_insert(new_id);
            if node == new_id {
                let mut call_frame = call_frame(frame);
                if let Some(link) = self.links.get(&frame.file) {
                    call_frame["scriptId"] = link.script_id.into();
                    call_frame["@source"] = link.to_line(frame.line).into();
                }
                profile
                    .chunk
                    .nodes
                    .push(json!({ "id": node, "parent": parent, "callFrame": call_frame }));
                self.node_count += 1;
            }
        }
        profile.push(node, us);
        let chunk = &mut profile.chunk;
        chunk.marks.times_ns.push(ns);
        chunk.marks.weights.push(WeightMark::new(sample.weight, sample.state));
        if chunk.samples.len() >= SAMPLES_IN_CHUNK || chunk.nodes.len() >= NODES_IN_CHUNK {
            profile.flush(out)?;
        }
        Ok(())
    }

    pub fn flush(&mut self, out: &mut EventWriter) -> io::Result<()> {
        self.open.values_mut().try_for_each(|profile| profile.flush(out))
    }

    pub fn finish(&mut self, out: &mut EventWriter) -> io::Result<()> {
        self.node_count = 0;
        for mut profile in mem::take(&mut self.open).into_values() {
            profile.push(IDLE, profile.end_us);
            profile.flush(out)?;
            profile.mark_time(LAST_SAMPLE, out)?;
        }
        Ok(())
    }
}

fn call_frame(frame: &Frame) -> Value {
    let path = frame.path();
    let mut call_frame = json!({
        "functionName": frame.function,
        "scriptId": text::script_id(path),
        "url": text::script_url(path),
        "lineNumber": i64::from(frame.line) - 1,
    });
    if frame.column > 0 {
        call_frame["columnNumber"] = (frame.column - 1).into();
    }
    if !frame.binary.is_empty() {
        call_frame["binary"] = frame.binary.as_str().into();
    }
    if frame.current_line > 0 {
        call_frame["currentLine"] = frame.current_line.into();
    }
    call_frame
}

impl ThreadProfile {
    fn begin(id: u64, thread: (u32, u32), us: u64, out: &mut EventWriter) -> io::Result<Self> {
        let frame =
            |name| json!({ "functionName": name, "scriptId": 0, "url": "", "lineNumber": -1 });
        let mut profile =
            Self { id, thread, written_us: us, last_us: us, end_us: us, ..Self::default() };
        profile.chunk.nodes = vec![
            json!({ "id": ROOT, "callFrame": frame("(root)") }),
            json!({ "id": IDLE, "parent": ROOT, "callFrame": frame("(idle)") }),
        ];
        profile.write("Profile", json!({ "startTime": us }), None, out)?;
        profile.mark_time(FIRST_SAMPLE, out)?;
        Ok(profile)
    }

    fn push(&mut self, node: u64, us: u64) {
        self.chunk.samples.push(node);
        self.chunk.deltas_us.push(us.wrapping_sub(self.written_us).cast_signed());
        self.written_us = us;
        self.last_us = self.last_us.max(us);
    }

    fn flush(&mut self, out: &mut EventWriter) -> io::Result<()> {
        if self.chunk.samples.is_empty() {
            return Ok(());
        }
        let ProfileChunk { nodes, samples, deltas_us, mut marks } = mem::take(&mut self.chunk);
        // The last weight holds for the samples that have none.
        while let [.., before, last] = marks.weights[..]
            && before == last
        {
            marks.weights.pop();
        }
        let data = json!({ "cpuProfile": { "nodes": nodes, "samples": samples }, "timeDeltas": deltas_us });
        self.write("ProfileChunk", data, Some(&marks), out)
    }

    fn write(
        &self,
        name: &str,
        data: Value,
        marks: Option<&Marks>,
        out: &mut EventWriter,
    ) -> io::Result<()> {
        let head =
            Head { marks, ..Head::new(name, Sample::CATEGORY, self.thread, self.last_ns(out)) };
        // The id is apart from those of an attached browser, and of any other process.
        let id = u64::from(self.thread.0) << 32 | self.id;
        out.event_with(head, JsonPhase::Profile { id }, |out| {
            text::tree(out, &json!({ "data": data }))
        })
    }

    /// The panel's time range takes no account of samples.
    fn mark_time(&self, name: &str, out: &mut EventWriter) -> io::Result<()> {
        let head = Head::new(name, METADATA, self.thread, self.last_ns(out));
        out.bare(head, JsonPhase::Instant(Track::Thread))
    }

    fn last_ns(&self, out: &EventWriter) -> u64 {
        self.last_us.saturating_mul(1000).saturating_add(out.origin_ns())
    }
}
