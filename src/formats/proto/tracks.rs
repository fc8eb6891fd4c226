//! The tracks that events lie on. Each is described when it is first needed.

use foldhash::HashSet;

use super::{packets::Packets, wire::Wire};
use crate::{
    bounded::Aging,
    formats::drawing::{LaneId, Place},
    model::{Event, Label},
    schema::{
        marks::{Marks, ThreadRole},
        perfetto::fields::{
            counter_descriptor, process_descriptor, process_tree, thread_descriptor, trace_packet,
            track_descriptor,
        },
    },
};

/// Perfetto folds sibling tracks of one name into a single row.
const LANE_NAME: &str = "async";
/// A process's uuid follows from its pid, so it needs no table. Other tracks count up from 1.
const FIRST_PROCESS_UUID: u64 = 1 << 48;

#[derive(Clone, PartialEq, Eq, Hash)]
enum TrackKey {
    Thread(u32),
    Lane(LaneId),
    Counter { category: String, name: String },
}

#[derive(Default)]
pub(super) struct WrittenTracks {
    /// By pid and track.
    uuids: Aging<(u32, TrackKey), u64>,
    track_count: u64,
    /// The processes that have been described.
    pids: HashSet<u32>,
    /// The pid, tid and uuid of the thread that was asked for last. Its events come in long runs.
    last_thread: Option<(u32, u32, u64)>,
}

impl WrittenTracks {
    pub fn describe_process(&mut self, pid: u32, label: &Label, packets: &mut Packets) {
        write_descriptor(process_uuid(pid), None, packets, |descriptor| {
            descriptor.message(track_descriptor::PROCESS, |process| {
                process.uint(process_descriptor::PID, pid);
                process.bytes(process_descriptor::PROCESS_NAME, &label.name);
                if !label.note.is_empty() {
                    process.bytes(process_descriptor::PROCESS_LABELS, &label.note);
                }
                sort_index(process, process_descriptor::LEGACY_SORT_INDEX, label);
            });
            sort_index(descriptor, track_descriptor::SIBLING_ORDER_RANK, label);
        });
        // Perfetto keeps the first descriptor's name, and only this packet replaces it.
        if !self.pids.insert(pid) {
            packets.add(|packet| {
                packet.message(trace_packet::PROCESS_TREE, |tree| {
                    tree.message(process_tree::PROCESSES, |process| {
                        process.uint(process_tree::process::PID, pid);
                        process.bytes(process_tree::process::CMDLINE, &label.name);
                    });
                });
            });
        }
    }

    pub fn describe_thread(
        &mut self,
        pid: u32,
        tid: u32,
        label: &Label,
        role: Option<ThreadRole>,
        packets: &mut Packets,
    ) -> u64 {
        self.describe(pid, TrackKey::Thread(tid), role, packets, |descriptor| {
            descriptor.message(track_descriptor::THREAD, |thread| {
                thread.uint(thread_descriptor::PID, pid);
                thread.uint(thread_descriptor::TID, tid);
                thread.bytes(thread_descriptor::THREAD_NAME, &label.name);
                sort_index(thread, thread_descriptor::LEGACY_SORT_INDEX, label);
            });
            sort_index(descriptor, track_descriptor::SIBLING_ORDER_RANK, label);
        })
    }

    pub fn forget_unused(&mut self) {
        self.uuids.forget_unused();
        // Its uses have to be seen, or it could be forgotten.
        self.last_thread = None;
    }

    /// The track of a span or an instant.
    #[inline]
    pub fn at(&mut self, &Place { pid, tid, lane, .. }: &Place, packets: &mut Packets) -> u64 {
        let Some(lane) = lane else {
            return match self.last_thread {
                Some((last_pid, last_tid, uuid)) if (last_pid, last_tid) == (pid, tid) => uuid,
                _ => self.of_thread(pid, tid, packets),
            };
        };
        self.uuid(pid, TrackKey::Lane(lane.id), packets, |descriptor| {
            descriptor.bytes(track_descriptor::NAME, LANE_NAME)
        })
    }

    fn of_thread(&mut self, pid: u32, tid: u32, packets: &mut Packets) -> u64 {
        let known = self.uuids.get(&(pid, TrackKey::Thread(tid))).copied();
        let uuid = known
            .unwrap_or_else(|| self.describe_thread(pid, tid, &Label::default(), None, packets));
        self.last_thread = Some((pid, tid, uuid));
        uuid
    }

    pub fn of_counter(&mut self, event: &Event, key: &str, packets: &mut Packets) -> u64 {
        let category = &event.site.category;
        let name = event.series_name(key);
        let track = TrackKey::Counter { category: category.clone(), name: name.clone() };
        self.uuid(event.pid, track, packets, |descriptor| {
            descriptor.bytes(track_descriptor::NAME, name);
            descriptor.message(track_descriptor::COUNTER, |counter| {
                counter.bytes(counter_descriptor::CATEGORIES, category)
            });
        })
    }

    #[inline]
    fn uuid(
        &mut self,
        pid: u32,
        track: TrackKey,
        packets: &mut Packets,
        describe: impl FnOnce(&mut Wire),
    ) -> u64 {
        let key = (pid, track);
        self.uuids
            .get(&key)
            .copied()
            .unwrap_or_else(|| self.describe(pid, key.1, None, packets, describe))
    }

    /// A track that is described again keeps its uuid, and takes the new name.
    fn describe(
        &mut self,
        pid: u32,
        track: TrackKey,
        role: Option<ThreadRole>,
        packets: &mut Packets,
        describe: impl FnOnce(&mut Wire),
    ) -> u64 {
        let uuid = *self.uuids.get_or_insert_with((pid, track), || {
            self.track_count += 1;
            self.track_count
        });
        write_descriptor(uuid, role, packets, |descriptor| {
            descriptor.uint(track_descriptor::PARENT_UUID, process_uuid(pid));
            describe(descriptor);
        });
        uuid
    }
}

fn process_uuid(pid: u32) -> u64 {
    FIRST_PROCESS_UUID + u64::from(pid)
}

fn write_descriptor(
    uuid: u64,
    role: Option<ThreadRole>,
    packets: &mut Packets,
    describe: impl FnOnce(&mut Wire),
) {
    packets.add(|packet| {
        packet.marks(role.map(Marks::of_role).as_ref());
        packet.message(trace_packet::TRACK_DESCRIPTOR, |descriptor| {
            descriptor.uint(track_descriptor::UUID, uuid);
            describe(descriptor);
        });
    });
}

fn sort_index(descriptor: &mut Wire, field: u32, label: &Label) {
    if let Some(index) = label.sort_index {
        descriptor.uint(field, i64::from(index) as u64);
    }
}
