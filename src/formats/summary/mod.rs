//! How often each span ran, and how long it took.

mod durations;
mod functions;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub(crate) use self::functions::FunctionRow;
use self::{durations::Durations, functions::Functions};
use crate::{
    collector::{Shape, Trace},
    event::{args::name_hash, category_filter::THREAD_STATE},
    timeline,
};

/// Names made up at run time may never recur.
const MAX_NAMES: usize = 1 << 16;
const OTHER_NAMES: &str = "(other names)";

#[derive(Default)]
pub(crate) struct Summary {
    spans: HashMap<String, Totals>,
    /// The time of children that came after their parents, by the hash of the parent's name.
    late_children_ns: HashMap<u64, u64>,
    functions: Functions,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tables {
    /// The largest total first.
    pub spans: Vec<Row>,
    /// The hottest first.
    pub functions: Vec<FunctionRow>,
}

#[derive(Default)]
struct Totals {
    total_ns: u64,
    self_ns: u64,
    durations: Durations,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Row {
    pub name: String,
    pub count: u64,
    pub total_ns: u64,
    pub self_ns: u64,
    pub p50_ns: u64,
    pub p95_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
}

impl Summary {
    pub fn add(&mut self, part: &Trace) {
        for event in timeline::events(part) {
            let (duration_ns, children_ns, is_poll) = match event.shape {
                Shape::Span { .. } if event.site.category == THREAD_STATE => continue,
                Shape::Span { duration_ns, children_ns, is_poll, .. } => {
                    (duration_ns, children_ns, is_poll)
                }
                Shape::Sample => {
                    self.functions.add_sample(&event);
                    continue;
                }
                Shape::Opaque if event.name == "ProfileChunk" => {
                    event.verbatim().for_each(|json| self.functions.add_chunk(event.pid, json));
                    continue;
                }
                _ => continue,
            };
            // A future's time is its whole life. Its polls would drown that out.
            let polls = is_poll.then(|| format!("{} (polls)", event.name));
            let name = polls.as_deref().unwrap_or(event.name);
            let totals = match self.spans.get_mut(name) {
                Some(totals) => totals,
                None => {
                    let name = if self.spans.len() < MAX_NAMES { name } else { OTHER_NAMES };
                    self.spans.entry(name.into()).or_default()
                }
            };
            totals.total_ns = totals.total_ns.saturating_add(duration_ns);
            let self_ns = duration_ns.saturating_sub(children_ns);
            totals.self_ns = totals.self_ns.saturating_add(self_ns);
            totals.durations.add(duration_ns);
            if let Some(parent) = event.uncounted_by()
                && (self.late_children_ns.len() < MAX_NAMES
                    || self.late_children_ns.contains_key(&parent))
            {
                let sum = self.late_children_ns.entry(parent).or_default();
                *sum = sum.saturating_add(self_ns);
            }
        }
    }

    pub fn into_tables(self) -> Tables {
        let row = |(name, Totals { total_ns, self_ns, durations }): (String, _)| {
            let late_ns = self.late_children_ns.get(&name_hash(&name));
            let self_ns = self_ns.saturating_sub(late_ns.copied().unwrap_or(0));
            let [p50_ns, p95_ns, p99_ns, max_ns] = durations.percentiles([50, 95, 99, 100]);
            Row {
                name,
                count: durations.count(),
                total_ns,
                self_ns,
                p50_ns,
                p95_ns,
                p99_ns,
                max_ns,
            }
        };
        let mut rows: Vec<_> = self.spans.into_iter().map(row).collect();
        rows.sort_by(|a, b| b.total_ns.cmp(&a.total_ns).then_with(|| a.name.cmp(&b.name)));
        Tables { spans: rows, functions: self.functions.into_rows() }
    }
}
