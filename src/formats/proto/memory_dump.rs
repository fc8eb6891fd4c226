//! A memory dump as Chromium writes it: three kinds of packet, tied together by their time.

use super::{packets::Packets, wire::Wire};
use crate::{
    event::memory_dump::{Allocator, DumpLevel, MemoryDump, Region, Totals},
    schema::perfetto::fields::{
        memory_tracker_snapshot,
        memory_tracker_snapshot::{
            process_snapshot,
            process_snapshot::{memory_node, memory_node::memory_node_entry},
        },
        process_stats,
        process_stats::process,
        smaps_entry, smaps_packet, trace_packet,
    },
};

const UNITS_COUNT: u32 = 2;

pub(super) fn write(dump: &MemoryDump, ns: u64, packets: &mut Packets) {
    if let Some(sizes) = &dump.totals {
        packets.add_at(ns, trace_packet::PROCESS_STATS, |stats| {
            stats.message(process_stats::PROCESSES, |process| totals(process, dump.pid, sizes));
        });
    }
    packets.add_at(ns, trace_packet::MEMORY_TRACKER_SNAPSHOT, |snapshot| {
        snapshot.uint(memory_tracker_snapshot::GLOBAL_DUMP_ID, dump.request.id);
        let level: u32 = match dump.request.level {
            DumpLevel::Detailed => 0,
            DumpLevel::Light => 1,
            DumpLevel::Background => 2,
        };
        snapshot.uint(memory_tracker_snapshot::LEVEL_OF_DETAIL, level);
        snapshot.message(memory_tracker_snapshot::PROCESS_MEMORY_DUMPS, |process| {
            process.uint(process_snapshot::PID, dump.pid);
            for (entry, id) in dump.allocators_with_ids() {
                process
                    .message(process_snapshot::ALLOCATOR_DUMPS, |node| allocator(node, id, entry));
            }
        });
    });
    if !dump.regions.is_empty() {
        packets.add_at(ns, trace_packet::SMAPS_PACKET, |map| {
            map.uint(smaps_packet::PID, dump.pid);
            for mapped in &dump.regions {
                map.message(smaps_packet::ENTRIES, |entry| region(entry, mapped));
            }
        });
    }
}

fn kilobytes<const N: usize>(message: &mut Wire, sizes: [(u32, u64); N]) {
    for (field, bytes) in sizes {
        message.uint(field, bytes / 1024);
    }
}

fn totals(process: &mut Wire, pid: u32, totals: &Totals) {
    process.uint(process::PID, pid);
    let sizes = [
        (process::VM_RSS_KB, totals.resident),
        (process::RSS_ANON_KB, totals.anonymous_resident),
        (process::VM_SWAP_KB, totals.swapped),
        (process::VM_HWM_KB, totals.peak_resident),
        (process::CHROME_PRIVATE_FOOTPRINT_KB, totals.private_footprint()),
    ];
    kilobytes(process, sizes);
}

fn allocator(node: &mut Wire, id: u64, allocator: &Allocator) {
    node.uint(memory_node::ID, id);
    node.bytes(memory_node::ABSOLUTE_NAME, &allocator.name);
    node.uint(memory_node::SIZE_BYTES, allocator.bytes);
    if let Some(objects) = allocator.objects {
        node.message(memory_node::ENTRIES, |entry| {
            entry.bytes(memory_node_entry::NAME, "object_count");
            entry.uint(memory_node_entry::UNITS, UNITS_COUNT);
            entry.uint(memory_node_entry::VALUE_UINT64, objects);
        });
    }
}

fn region(entry: &mut Wire, region: &Region) {
    entry.bytes(smaps_entry::PATH, &region.file);
    entry.bytes(smaps_entry::FILE_NAME, &region.file);
    entry.uint(smaps_entry::START_ADDRESS, region.start);
    entry.uint(smaps_entry::PROTECTION_FLAGS, region.protection);
    let sizes = [
        (smaps_entry::SIZE_KB, region.size),
        (smaps_entry::PROPORTIONAL_RESIDENT_KB, region.proportional),
        (smaps_entry::PRIVATE_CLEAN_RESIDENT_KB, region.private_clean),
        (smaps_entry::PRIVATE_DIRTY_KB, region.private_dirty),
        (smaps_entry::SHARED_CLEAN_RESIDENT_KB, region.shared_clean),
        (smaps_entry::SHARED_DIRTY_RESIDENT_KB, region.shared_dirty),
        (smaps_entry::SWAP_KB, region.swapped),
    ];
    kilobytes(entry, sizes);
}
