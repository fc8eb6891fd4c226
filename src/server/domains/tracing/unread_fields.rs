//! Finds the fields of a `perfettoConfig` that we do not read, so that none is ignored in silence.
//!
//! Decoding drops them. So they are those that a config has, and that it lacks once it has been
//! decoded and encoded again. That also covers fields which Perfetto has yet to add.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::{
    schema::wire::{self, WireValue},
    short_list::list_at_most,
};

/// Our schema nests less deeply than this.
const MAX_DEPTH: usize = 8;
const MAX_LISTED: usize = 12;

/// The names of those that people are likely to set, by the numbers that lead to each.
const NAMES: &[(&[u32], &str)] = &[
    (&[1, 5], "transfer_on_clone"),
    (&[1, 6], "clear_before_clone"),
    (&[2, 1, 111, 1], "all_cpus"),
    (&[2, 1, 111, 4], "target_pid"),
    (&[2, 1, 111, 5], "target_cmdline"),
    (&[2, 1, 111, 6], "exclude_pid"),
    (&[2, 1, 111, 7], "exclude_cmdline"),
    (&[2, 1, 111, 12], "kernel_frames"),
    (&[2, 1, 111, 16, 2], "kernel_frames"),
    (&[2, 1, 113, 6], "timestamp_unit_multiplier"),
    (&[2, 1, 113, 8], "enable_thread_time_sampling"),
    (&[2, 2], "producer_name_filter"),
    (&[2, 3], "producer_name_regex_filter"),
    (&[2, 4], "machine_name_filter"),
    (&[6], "producers"),
    (&[9], "file_write_period_ms"),
    (&[10], "max_file_size_bytes"),
    (&[13], "flush_period_ms"),
    (&[14], "flush_timeout_ms"),
    (&[18], "activate_triggers"),
    (&[20], "builtin_data_sources"),
    (&[21], "incremental_state_config"),
    (&[22], "unique_session_name"),
    (&[23], "data_source_stop_timeout_ms"),
    (&[29], "output_path"),
    (&[33], "trace_filter"),
    (&[47], "compression"),
];

/// `read` is what remains of `given` after decoding.
pub(super) fn notice(given: &[u8], read: &[u8]) -> Option<String> {
    let mut unread = BTreeSet::new();
    compare(given, read, &[], &mut unread);
    let (named, numbered): (Vec<_>, Vec<_>) = unread.iter().partition(|path| name(path).is_some());
    let describe = |path: &Vec<u32>| {
        let numbers = || path.iter().map(u32::to_string).collect::<Vec<_>>().join(".");
        name(path).map_or_else(|| format!("field {}", numbers()), String::from)
    };
    let list = list_at_most(MAX_LISTED, named.into_iter().chain(numbered).map(describe));
    (!list.is_empty()).then(|| format!("These have no effect in perfettoConfig here: {list}"))
}

fn name(path: &[u32]) -> Option<&'static str> {
    NAMES.iter().find(|(known, _)| *known == path).map(|&(_, name)| name)
}

fn compare(given: &[u8], read: &[u8], path: &[u32], unread: &mut BTreeSet<Vec<u32>>) {
    let mut read_values = BTreeMap::<u32, VecDeque<WireValue>>::new();
    for (number, value) in wire::fields(read) {
        read_values.entry(number).or_default().push_back(value);
    }
    for (number, value) in wire::fields(given) {
        let path = [path, &[number]].concat();
        match (value, read_values.get_mut(&number).map(VecDeque::pop_front)) {
            // It asks for nothing.
            (WireValue::Number([0]), _) => {}
            (_, None) => _ = unread.insert(path),
            (WireValue::WithLength(given), Some(Some(WireValue::WithLength(read))))
                if given != read && path.len() < MAX_DEPTH =>
            {
                compare(given, read, &path, unread);
            }
            _ => {}
        }
    }
}
