//! The events that say how much memory each process had.
//!
//! Those of resident memory are in the category of metadata, which every session records and which makes no trace any less empty.

use super::{ProducerKind, Trace};
use crate::event::{category_filter::METADATA, memory_dump::MEMORY_INFRA};

/// A counter of a process's resident bytes.
pub(crate) const RESIDENT: &str = "memory.resident";
/// These two are [figures](super::figure) of a process, in resident bytes.
pub(crate) const PEAK: &str = "memory.peak";
pub(crate) const GROWTH: &str = "memory.growth";
/// A table works these two out from a process's [allocations](super::allocation).
pub(crate) const ALLOCATED: &str = "memory.allocated";
pub(crate) const LIVE: &str = "memory.live";
/// The counter that has a series for each size in a memory dump.
pub(crate) const DUMPED: &str = "memory";
/// How the name of such a series ends if it counts blocks.
pub(crate) const OBJECTS_SUFFIX: &str = " objects";

pub(super) fn is_overall_of_process(category: &str, name: &str) -> bool {
    category == METADATA && [PEAK, GROWTH].contains(&name)
}

/// Whether this names one of a process's own sizes, which are in bytes.
pub(crate) fn is_size(name: &str) -> bool {
    [RESIDENT, PEAK, GROWTH, ALLOCATED, LIVE].contains(&name)
}

/// Whether a counter is a series of a memory dump, and is in bytes.
pub(crate) fn is_dumped_size(category: &str, name: &str) -> bool {
    category == MEMORY_INFRA && !name.ends_with(OBJECTS_SUFFIX)
}

/// They vary from run to run, and are no events of the program's.
pub(crate) fn count_resident_events(part: &Trace) -> u64 {
    let of_watcher = part.producers.iter().filter(|producer| {
        producer.kind == ProducerKind::Kernel && producer.sites.iter().any(|site| site.name == PEAK)
    });
    of_watcher.flat_map(|producer| &producer.chunks).map(|chunk| chunk.event_count()).sum()
}
