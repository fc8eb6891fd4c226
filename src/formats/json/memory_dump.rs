//! A memory dump as a `v` event, in Chromium's shape: every number is a hexadecimal string.

use std::io;

use serde_json::{Value, json};

use super::event_writer::{EventWriter, Head, JsonPhase};
use crate::{
    event::memory_dump::{Allocator, DumpLevel, MemoryDump, Region, Totals},
    schema::json as text,
};

pub(super) fn write(dump: &MemoryDump, head: Head, out: &mut EventWriter) -> io::Result<()> {
    let request = dump.request;
    let mut dumps = json!({ "level_of_detail": request.level.name() });
    if let Some(sizes) = &dump.totals {
        dumps["process_totals"] = totals(sizes);
    }
    if request.level >= DumpLevel::Light {
        let entries = dump.allocators_with_ids();
        dumps["allocators"] =
            entries.map(|(entry, id)| (&entry.name, allocator(entry, id))).collect();
        dumps["allocators_graph"] = json!([]);
    }
    if !dump.regions.is_empty() {
        dumps["process_mmaps"]["vm_regions"] = dump.regions.iter().map(region).collect();
    }
    let name = if request.is_periodic { "periodic_interval" } else { "explicitly_triggered" };
    let args = json!({ "dumps": dumps });
    let head = Head { name, pid: dump.pid, ..head };
    out.event_with(head, JsonPhase::MemoryDump { id: request.id }, |out| text::tree(out, &args))
}

fn hex(number: u64) -> String {
    format!("{number:x}")
}

fn totals(totals: &Totals) -> Value {
    json!({
        "resident_set_bytes": hex(totals.resident),
        "private_footprint_bytes": hex(totals.private_footprint()),
        "peak_resident_set_size": hex(totals.peak_resident),
        "is_peak_rss_resettable": false,
    })
}

fn allocator(allocator: &Allocator, guid: u64) -> Value {
    let scalar = |units, value| json!({ "type": "scalar", "units": units, "value": hex(value) });
    let mut attrs = json!({ "size": scalar("bytes", allocator.bytes) });
    if let Some(objects) = allocator.objects {
        attrs["object_count"] = scalar("objects", objects);
    }
    json!({ "guid": hex(guid), "attrs": attrs })
}

fn region(region: &Region) -> Value {
    json!({
        "sa": hex(region.start),
        "sz": hex(region.size),
        "pf": region.protection,
        "mf": region.file,
        "bs": {
            "pss": hex(region.proportional),
            "pc": hex(region.private_clean),
            "pd": hex(region.private_dirty),
            "sc": hex(region.shared_clean),
            "sd": hex(region.shared_dirty),
            "sw": hex(region.swapped),
        },
    })
}
