//! A memory dump as Chromium writes it: three kinds of packet, tied together by their time.

use super::{
    fields::{
        memory_node, memory_snapshot, node_entry, packet, process_snapshot, process_stat,
        process_stats, smaps, smaps_entry,
    },
    packets::Packets,
    wire::Wire,
};
use crate::event::memory_dump::{Allocator, DumpLevel, MemoryDump, Region, Totals};

const UNITS_COUNT: u32 = 2;

pub(super) fn write(dump: &MemoryDump, ns: u64, packets: &mut Packets) {
    if let Some(sizes) = &dump.totals {
        packets.add_at(ns, packet::PROCESS_STATS, |stats| {
            stats.message(process_stats::PROCESSES, |process| totals(process, dump.pid, sizes));
        });
    }
    packets.add_at(ns, packet::MEMORY_SNAPSHOT, |snapshot| {
        snapshot.uint(memory_snapshot::ID, dump.request.id);
        let level: u32 = match dump.request.level {
            DumpLevel::Detailed => 0,
            DumpLevel::Light => 1,
            DumpLevel::Background => 2,
        };
        snapshot.uint(memory_snapshot::LEVEL, level);
        snapshot.message(memory_snapshot::PROCESSES, |process| {
            process.uint(process_snapshot::PID, dump.pid);
            for (it, number) in dump.allocators.iter().zip(1..) {
                let id = u64::from(dump.pid) << 32 | number;
                process.message(process_snapshot::NODES, |node| allocator(node, id, it));
            }
        });
    });
    if !dump.regions.is_empty() {
        packets.add_at(ns, packet::SMAPS, |map| {
            map.uint(smaps::PID, dump.pid);
            for it in &dump.regions {
                map.message(smaps::ENTRIES, |entry| region(entry, it));
            }
        });
    }
}

fn kilobytes<const N: usize>(message: &mut Wire, sizes: [(u32, u64); N]) {
    sizes.into_iter().for_each(|(field, bytes)| message.uint(field, bytes / 1024));
}

fn totals(process: &mut Wire, pid: u32, totals: &Totals) {
    process.uint(process_stat::PID, pid);
    let sizes = [
        (process_stat::RSS_KB, totals.resident),
        (process_stat::RSS_ANON_KB, totals.anonymous_resident),
        (process_stat::SWAP_KB, totals.swapped),
        (process_stat::HWM_KB, totals.peak_resident),
        (process_stat::PRIVATE_FOOTPRINT_KB, totals.private_footprint()),
    ];
    kilobytes(process, sizes);
}

fn allocator(node: &mut Wire, id: u64, allocator: &Allocator) {
    node.uint(memory_node::ID, id);
    node.bytes(memory_node::NAME, &allocator.name);
    node.uint(memory_node::SIZE_BYTES, allocator.bytes);
    if let Some(objects) = allocator.objects {
        node.message(memory_node::ENTRIES, |entry| {
            entry.bytes(node_entry::NAME, "object_count");
            entry.uint(node_entry::UNITS, UNITS_COUNT);
            entry.uint(node_entry::VALUE, objects);
        });
    }
}

fn region(entry: &mut Wire, region: &Region) {
    entry.bytes(smaps_entry::PATH, &region.file);
    entry.bytes(smaps_entry::FILE_NAME, &region.file);
    entry.uint(smaps_entry::START, region.start);
    entry.uint(smaps_entry::PROTECTION, region.protection);
    let sizes = [
        (smaps_entry::SIZE_KB, region.size),
        (smaps_entry::PROPORTIONAL_KB, region.proportional),
        (smaps_entry::PRIVATE_CLEAN_KB, region.private_clean),
        (smaps_entry::PRIVATE_DIRTY_KB, region.private_dirty),
        (smaps_entry::SHARED_CLEAN_KB, region.shared_clean),
        (smaps_entry::SHARED_DIRTY_KB, region.shared_dirty),
        (smaps_entry::SWAP_KB, region.swapped),
    ];
    kilobytes(entry, sizes);
}
