//! Stack samples, as Perfetto's own profiler writes them.

use foldhash::HashMap;

use super::{interning::define, packets::Packets, wire::Wire};
use crate::{
    formats::drawing::Place,
    model::{self, Event, Frame, FrameId, Sample, SampleState},
    schema::{
        marks::{Marks, WeightMark},
        perfetto::{
            fields::{callstack, frame, interned_data, mapping, perf_sample, trace_packet},
            trace_packet::SequenceFlags,
        },
    },
};

const MODE_USER: u32 = 2;
const NEEDS_INCREMENTAL_STATE: u32 = SequenceFlags::SeqNeedsIncrementalState as u32;
/// Beyond this they are forgotten, and defined again under new numbers.
const MAX_CALLSTACKS: usize = 1 << 16;
const MAX_FRAMES: usize = 1 << 18;

#[derive(Default)]
pub(super) struct SampleWriter {
    /// By a hash of their frames, since a stack may be thousands deep.
    callstacks: HashMap<u64, u64>,
    callstack_count: u64,
    frames: HashMap<FrameId, u64>,
    frame_count: u64,
    /// By their paths.
    mappings: HashMap<String, u64>,
    /// The time sampled so far.
    total_ns: u64,
    last_weight: Option<WeightMark>,
    new: Wire,
}

impl SampleWriter {
    pub fn write(&mut self, event: &Event, sample: &Sample, place: &Place, packets: &mut Packets) {
        let frames: Vec<_> = sample.frames.iter().rev().map(|frame| self.frame(frame)).collect();
        let key = model::hash(&frames);
        if self.callstacks.len() >= MAX_CALLSTACKS {
            self.callstacks.clear();
        }
        let iid = *self.callstacks.entry(key).or_insert_with(|| {
            self.callstack_count += 1;
            self.new.message(interned_data::CALLSTACKS, |out| {
                out.uint(callstack::IID, self.callstack_count);
                for &frame in &frames {
                    out.uint(callstack::FRAME_IDS, frame);
                }
            });
            self.callstack_count
        });
        // Perfetto's flame graph counts samples, and one wait may stand for any length of time.
        let field = if sample.state == SampleState::Running {
            self.total_ns = self.total_ns.saturating_add(sample.weight.ns);
            trace_packet::PERF_SAMPLE
        } else {
            trace_packet::CDP_TRACE_WAIT
        };
        let weight = WeightMark::new(sample.weight, sample.state);
        let has_new_weight = self.last_weight.replace(weight) != Some(weight);
        let marks = has_new_weight.then(|| Marks { weights: vec![weight], ..Marks::default() });
        packets.add(|packet| {
            packet.uint(trace_packet::TIMESTAMP, event.start_ns);
            packet.uint(trace_packet::SEQUENCE_FLAGS, NEEDS_INCREMENTAL_STATE);
            packet.marks(marks.as_ref());
            if !self.new.0.is_empty() {
                packet.bytes(trace_packet::INTERNED_DATA, std::mem::take(&mut self.new.0));
            }
            packet.message(field, |out| {
                out.uint(perf_sample::PID, place.pid);
                out.uint(perf_sample::TID, place.tid);
                out.uint(perf_sample::CALLSTACK_IID, iid);
                out.uint(perf_sample::CPU_MODE, MODE_USER);
                out.uint(perf_sample::TIMEBASE_COUNT, self.total_ns);
            });
        });
    }

    /// A frame's name and file have its own number.
    fn frame(&mut self, source: &Frame) -> u64 {
        if self.frames.len() >= MAX_FRAMES {
            self.frames.clear();
        }
        *self.frames.entry(source.id).or_insert_with(|| {
            self.frame_count += 1;
            let iid = self.frame_count;
            let path = source.binary.as_str();
            let next = self.mappings.len() as u64 + 1;
            let mapping = *self.mappings.entry(path.into()).or_insert_with(|| {
                define(
                    &mut self.new,
                    interned_data::MAPPING_PATHS,
                    next,
                    path.trim_start_matches('/'),
                );
                self.new.message(interned_data::MAPPINGS, |out| {
                    out.uint(mapping::IID, next);
                    out.uint(mapping::PATH_STRING_IDS, next);
                });
                next
            });
            define(&mut self.new, interned_data::FUNCTION_NAMES, iid, &source.function);
            if !source.file.is_empty() {
                define(&mut self.new, interned_data::SOURCE_PATHS, iid, &source.file);
            }
            self.new.message(interned_data::FRAMES, |out| {
                out.uint(frame::IID, iid);
                out.uint(frame::FUNCTION_NAME_ID, iid);
                out.uint(frame::MAPPING_ID, mapping);
                if !source.file.is_empty() {
                    out.uint(frame::SOURCE_PATH_IID, iid);
                }
                if source.line > 0 {
                    out.uint(frame::LINE_NUMBER, source.line);
                }
                if source.column > 0 {
                    out.uint(frame::CDP_TRACE_COLUMN, source.column);
                }
                if source.current_line > 0 {
                    out.uint(frame::CDP_TRACE_CURRENT_LINE, source.current_line);
                }
            });
            iid
        })
    }
}
