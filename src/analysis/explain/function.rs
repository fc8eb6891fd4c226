//! Who called a sampled function, and what it called.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use crate::{
    analysis::select::Selected,
    model::Frame,
    table::{SampledTime, Table},
};

const NO_CALLER: &str = "(no caller)";
const NO_CALLEE: &str = "(itself)";

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ExplainedFunction {
    pub name: String,
    /// With all that it called. Each of the two lists adds up to these.
    pub cpu_ns: u64,
    pub waiting_ns: u64,
    /// The one with the most time comes first.
    pub callers: Vec<CallPlace>,
    pub callees: Vec<CallPlace>,
}

/// The other function, and the line that made the call.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallPlace {
    pub name: String,
    pub file: String,
    pub line: u32,
    pub cpu_ns: u64,
    pub waiting_ns: u64,
}

type TimesByPlace = BTreeMap<(String, String, u32), SampledTime>;

impl ExplainedFunction {
    /// A function's closures count as that function. Gives nothing if no selected sample has it.
    pub(super) fn of(table: &Table, name: &str, selected: &Selected) -> Option<Self> {
        let (mut callers, mut callees, mut total) =
            (TimesByPlace::new(), TimesByPlace::new(), None::<SampledTime>);
        let mut frames = Vec::new();
        for index in table.samples().filter(|&index| selected.has(index)) {
            let sample = table.sample(&table.rows()[index], &mut frames);
            let is_wanted =
                |frame: &Frame| frame.function == name || frame.named_function() == name;
            let mut depths =
                (0..sample.frames.len()).filter(|&depth| is_wanted(&sample.frames[depth]));
            let Some(innermost) = depths.next() else { continue };
            let outermost = depths.next_back().unwrap_or(innermost);

            let time = SampledTime::of(&sample);
            total.get_or_insert_default().add(time);
            let key = |name: &str, calling: &Frame| {
                (name.into(), calling.file.clone(), calling.nearest_line())
            };
            let caller = match sample.frames.get(outermost + 1) {
                Some(caller) => key(&caller.function, caller),
                None => (NO_CALLER.into(), String::new(), 0),
            };
            let callee = sample.frames[..innermost].last().map_or(NO_CALLEE, |it| &it.function);
            callers.entry(caller).or_default().add(time);
            callees.entry(key(callee, &sample.frames[innermost])).or_default().add(time);
        }
        let SampledTime { cpu_ns, waiting_ns } = total?;
        Some(Self {
            name: name.into(),
            cpu_ns,
            waiting_ns,
            callers: places(callers),
            callees: places(callees),
        })
    }
}

fn places(times: TimesByPlace) -> Vec<CallPlace> {
    let place = |((name, file, line), SampledTime { cpu_ns, waiting_ns })| CallPlace {
        name,
        file,
        line,
        cpu_ns,
        waiting_ns,
    };
    let mut places: Vec<_> = times.into_iter().map(place).collect();
    places.retain(|place| place.cpu_ns > 0 || place.waiting_ns > 0);
    places.sort_by_key(|place| Reverse(place.cpu_ns.saturating_add(place.waiting_ns)));
    places
}
