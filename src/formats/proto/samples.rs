//! Stack samples, as Perfetto's own profiler writes them.

use foldhash::HashMap;

use super::{NEEDS_INCREMENTAL_STATE, interning::define, packets::Packets, wire::Wire};
use crate::{
    event::{
        site::{Site, SiteId},
        stack,
    },
    schema::perfetto::fields::{
        callstack, frame, interned_data, mapping, perf_sample, trace_packet,
    },
    timeline::Event,
};

const MODE_USER: u32 = 2;
/// Beyond this they are forgotten, and defined again under new numbers.
const MAX_CALLSTACKS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Samples {
    callstacks: HashMap<Vec<u64>, u64>,
    callstack_count: u64,
    frames: HashMap<SiteId, u64>,
    /// By their paths.
    mappings: HashMap<String, u64>,
    /// The time sampled so far.
    total_ns: u64,
    new: Wire,
}

impl Samples {
    pub fn write(&mut self, event: &Event, packets: &mut Packets) {
        let (period_ns, frames) = event.stack();
        let frames = Vec::from_iter(frames.rev().map(|(id, site)| self.frame(id, site)));
        if self.callstacks.len() >= MAX_CALLSTACKS {
            self.callstacks.clear();
        }
        let iid = *self.callstacks.entry(frames).or_insert_with_key(|frames| {
            self.callstack_count += 1;
            self.new.message(interned_data::CALLSTACKS, |it| {
                it.uint(callstack::IID, self.callstack_count);
                frames.iter().for_each(|&frame| it.uint(callstack::FRAME_IDS, frame));
            });
            self.callstack_count
        });
        self.total_ns += u64::from(period_ns);
        packets.add(|packet| {
            packet.uint(trace_packet::TIMESTAMP, event.start_ns);
            packet.uint(trace_packet::SEQUENCE_FLAGS, NEEDS_INCREMENTAL_STATE);
            if !self.new.0.is_empty() {
                packet.bytes(trace_packet::INTERNED_DATA, std::mem::take(&mut self.new.0));
            }
            packet.message(trace_packet::PERF_SAMPLE, |it| {
                it.uint(perf_sample::PID, event.pid);
                it.uint(perf_sample::TID, event.tid);
                it.uint(perf_sample::CALLSTACK_IID, iid);
                it.uint(perf_sample::CPU_MODE, MODE_USER);
                it.uint(perf_sample::TIMEBASE_COUNT, self.total_ns);
            });
        });
    }

    /// A frame's name and file have its own number.
    fn frame(&mut self, id: SiteId, site: &Site) -> u64 {
        let iid = self.frames.len() as u64 + 1;
        *self.frames.entry(id).or_insert_with(|| {
            let (path, next) = (stack::binary(site), self.mappings.len() as u64 + 1);
            let mapping = *self.mappings.entry(path.into()).or_insert_with(|| {
                define(
                    &mut self.new,
                    interned_data::MAPPING_PATHS,
                    next,
                    path.trim_start_matches('/'),
                );
                self.new.message(interned_data::MAPPINGS, |it| {
                    it.uint(mapping::IID, next);
                    it.uint(mapping::PATH_STRING_IDS, next);
                });
                next
            });
            define(&mut self.new, interned_data::FUNCTION_NAMES, iid, &site.name);
            if !site.file.is_empty() {
                define(&mut self.new, interned_data::SOURCE_PATHS, iid, &site.file);
            }
            self.new.message(interned_data::FRAMES, |it| {
                it.uint(frame::IID, iid);
                it.uint(frame::FUNCTION_NAME_ID, iid);
                it.uint(frame::MAPPING_ID, mapping);
                if !site.file.is_empty() {
                    it.uint(frame::SOURCE_PATH_IID, iid);
                    it.uint(frame::LINE_NUMBER, site.line);
                }
            });
            iid
        })
    }
}
