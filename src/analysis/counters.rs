//! The present values of counters.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::model::{Body, Event, Trace};

/// The latest value of each counter in any of the traces, by its name. Processes that have a counter
/// of one name are added together.
pub(crate) fn latest(traces: &[Trace]) -> BTreeMap<String, f64> {
    let mut by_process = HashMap::<_, (Event, f64)>::default();
    for event in traces.iter().flat_map(Trace::events).filter(|event| event.body == Body::Counter) {
        for (key, value) in event.series() {
            let number = value.as_f64().unwrap_or_default();
            let latest = by_process.entry((event.pid, event.name, key)).or_insert((event, number));
            if event.start_ns >= latest.0.start_ns {
                *latest = (event, number);
            }
        }
    }
    let mut sums = BTreeMap::new();
    for ((_, _, key), (event, number)) in by_process {
        *sums.entry(event.series_name(key)).or_default() += number;
    }
    sums
}
