//! Samples and allocations in the format of pprof: a gzipped `perftools.profiles.Profile`.

use std::{
    io::{Read, Write},
    sync::Arc,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use foldhash::HashMap;
use prost::Message;

use super::{Result, stacks};
use crate::{
    analysis::{
        allocations::{self, HeapBytes},
        select::KeyValues,
    },
    model::{Frame, FrameId},
    schema::{text::is_never_in_text, wire::peek_fields},
    table::Table,
};

/// A sample has these as labels, which pprof's `-tagfocus` selects by.
const LABEL_KEYS: [&str; 3] = ["process", "route", "test"];
const SAMPLE_TYPES: [(&str, &str); 3] =
    [("samples", "count"), ("cpu", "nanoseconds"), ("waiting", "nanoseconds")];
/// They follow the others in a trace that has allocations. The first two have Go's names.
const HEAP_TYPES: [(&str, &str); 3] =
    [("alloc_space", "bytes"), ("inuse_space", "bytes"), ("peak_space", "bytes")];

/// In these messages a text is an index into `strings`, and an id is one more than an index.
#[derive(Message)]
struct PprofProfile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<PprofSample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<PprofLocation>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<PprofFunction>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    unix_start_ns: u64,
    #[prost(uint64, tag = "10")]
    duration_ns: u64,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct PprofSample {
    #[prost(uint64, repeated, tag = "1")]
    location_ids: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<PprofLabel>,
}

#[derive(Message)]
struct PprofLabel {
    #[prost(uint64, tag = "1")]
    key: u64,
    #[prost(uint64, tag = "2")]
    text: u64,
}

#[derive(Message)]
struct PprofLocation {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, optional, tag = "4")]
    line: Option<PprofLine>,
}

#[derive(Message)]
struct PprofLine {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(uint32, tag = "2")]
    line: u32,
}

#[derive(Message)]
struct PprofFunction {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
    #[prost(uint32, tag = "5")]
    start_line: u32,
}

#[derive(Default)]
struct ProfileBuilder {
    profile: PprofProfile,
    string_indexes: HashMap<String, u64>,
    location_ids: HashMap<FrameId, u64>,
}

/// Returns what it has written, in words.
pub(super) fn write(table: &Table, out: &mut impl Write) -> Result<usize> {
    let mut builder = ProfileBuilder::default();
    // The format wants the empty text first.
    builder.text("");
    let heap_types = if table.has_heaps() { &HEAP_TYPES[..] } else { &[] };
    for (name, unit) in SAMPLE_TYPES.iter().chain(heap_types) {
        let sample_type = ValueType { name: builder.text(name), unit: builder.text(unit) };
        builder.profile.sample_types.push(sample_type);
    }
    let [process, route, test] = LABEL_KEYS.map(|key| KeyValues::of(table, key));
    let labels = [process?, route?, test?];
    let labels_of = |index| labels.each_ref().map(|values| values.get(index));
    for total in stacks::totals(table, labels_of) {
        let mut values = vec![total.count, total.cpu_ns, total.waiting_ns];
        values.resize(builder.profile.sample_types.len(), 0);
        builder.add_sample(&total.frames, total.label, values);
    }
    for stack in
        allocations::by_stack(table, table.allocations().map(|index| (index, labels_of(index))))
    {
        let HeapBytes { allocated, live, at_peak } = stack.bytes;
        builder.add_sample(
            &stack.frames,
            stack.label,
            vec![0, 0, 0, allocated.bytes, live.bytes, at_peak],
        );
    }
    let trace = &table.trace;
    let profile = PprofProfile {
        default_sample_type: builder.text(if table.has_samples() { "cpu" } else { "inuse_space" }),
        unix_start_ns: trace.clock.unix_ns(trace.started_ns).unwrap_or(0),
        duration_ns: trace.ended_ns.saturating_sub(trace.started_ns),
        ..builder.profile
    };
    let mut gzip = GzEncoder::new(out, Compression::default());
    gzip.write_all(&profile.encode_to_vec())?;
    gzip.finish()?;
    Ok(profile.samples.len())
}

/// Whether these are the first bytes of a gzipped protobuf message that begins with its types of sample.
pub(super) fn begins_profile(head: &[u8]) -> bool {
    let mut start = Vec::new();
    // It fails at once if the bytes are not compressed.
    _ = GzDecoder::new(head).take(256).read_to_end(&mut start);
    matches!(peek_fields(&start, 1).as_deref(), Some([(1, Some(_))]))
        && start.iter().copied().any(is_never_in_text)
}

impl ProfileBuilder {
    fn add_sample(&mut self, frames: &[Arc<Frame>], labels: [Option<&str>; 3], values: Vec<u64>) {
        let present = LABEL_KEYS.iter().zip(labels).filter_map(|(key, text)| Some((key, text?)));
        let sample = PprofSample {
            labels: present
                .map(|(key, text)| PprofLabel { key: self.text(key), text: self.text(text) })
                .collect(),
            location_ids: frames.iter().map(|frame| self.location_id(frame)).collect(),
            values,
        };
        self.profile.samples.push(sample);
    }

    fn text(&mut self, text: &str) -> u64 {
        *self.string_indexes.entry(text.into()).or_insert_with(|| {
            self.profile.strings.push(text.into());
            self.profile.strings.len() as u64 - 1
        })
    }

    /// Each frame has a function of its own, since pprof merges those that are alike.
    fn location_id(&mut self, frame: &Frame) -> u64 {
        if let Some(&id) = self.location_ids.get(&frame.id) {
            return id;
        }
        let id = self.location_ids.len() as u64 + 1;
        self.location_ids.insert(frame.id, id);
        let (name, file) = (self.text(&frame.function), self.text(frame.path()));
        self.profile.functions.push(PprofFunction { id, name, file, start_line: frame.line });
        let line = frame.nearest_line();
        self.profile
            .locations
            .push(PprofLocation { id, line: Some(PprofLine { function_id: id, line }) });
        id
    }
}
