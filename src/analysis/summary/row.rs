//! The figures of one name.

use std::{collections::BTreeMap, ops::Not};

use serde::{Deserialize, Serialize};

use super::{Figure, HeapFigures, Histogram, Statistic, Unseen};
use crate::{
    analysis::select::By,
    model::{is_name_of, memory},
    table::{OTHER_CATEGORIES, Role},
};

/// It stands for spans, for a counter's readings, or for a function. Only spans have all the times.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SummaryRow {
    pub name: String,
    #[serde(skip_serializing_if = "By::is_empty")]
    pub by: By,
    /// Set if all of the row's spans have one category.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub category: Option<String>,
    pub count: u64,
    /// How many of the spans had not ended when the trace did, or how many of the readings are partial. The true
    /// figures may be higher.
    #[serde(skip_serializing_if = "is_zero")]
    pub unfinished: u64,
    pub total_ns: u64,
    pub self_ns: u64,
    pub p50_ns: u64,
    pub p95_ns: u64,
    pub p99_ns: u64,
    pub max_ns: u64,
    /// How long threads ran inside its spans, and how long they were blocked there, by their stack
    /// samples. These are set if any sample fell inside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_ns: Option<u64>,
    /// Samples cannot be matched with all of its spans and their children, so the two times above
    /// are lower bounds.
    #[serde(skip_serializing_if = "Not::not")]
    pub has_unmatched_spans: bool,
    /// The greatest value of each figure that is a lower bound, if it has one.
    #[serde(rename = "atMostNs", skip_serializing_if = "BTreeMap::is_empty")]
    pub at_most: BTreeMap<Statistic, u64>,
    #[serde(flatten)]
    pub heap: HeapFigures,
    /// A row for each category, if the spans have several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub by_category: Vec<SummaryRow>,
    /// Every percentile that was worked out, of durations or of a counter's readings.
    #[serde(skip)]
    pub percentiles: BTreeMap<Statistic, f64>,
    #[serde(skip)]
    pub role: Role,
    #[serde(skip)]
    pub histogram: Option<Histogram>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Unit {
    #[serde(rename = "ns")]
    Time,
    Bytes,
    Number,
}

impl SummaryRow {
    /// The rows that each have one category: those it is made of, or else itself.
    pub fn categories(&self) -> &[Self] {
        if self.by_category.is_empty() { std::slice::from_ref(self) } else { &self.by_category }
    }

    /// `CATEGORY::NAME`, for a row of one category.
    pub fn qualified_name(&self) -> String {
        format!("{}::{}", self.category.as_deref().unwrap_or_default(), self.name)
    }

    pub(super) fn is_named(&self, typed: &str) -> bool {
        is_name_of(typed, self.category.as_deref().unwrap_or_default(), &self.name)
    }

    /// Whether it holds spans that had no room for a row of their own.
    pub fn is_overflow(&self) -> bool {
        self.categories().iter().any(|row| row.category.as_deref() == Some(OTHER_CATEGORIES))
    }

    /// No format gives a counter a unit, so only its name can tell.
    pub fn unit(&self, statistic: Statistic) -> Unit {
        let category = self.category.as_deref().unwrap_or_default();
        match self.role {
            _ if statistic.is_count() => Unit::Number,
            _ if matches!(statistic, Statistic::Allocated | Statistic::Live) => Unit::Bytes,
            Role::Counter if memory::is_size(&self.name) => Unit::Bytes,
            Role::Counter if memory::is_dumped_size(category, &self.name) => Unit::Bytes,
            Role::Counter if self.name.to_lowercase().contains("bytes") => Unit::Bytes,
            Role::Counter => Unit::Number,
            _ => Unit::Time,
        }
    }

    /// The figure, if the trace is complete. A percentile must have been asked for.
    pub fn figure(&self, statistic: Statistic) -> Figure {
        let seen = match statistic {
            Statistic::Count => return Figure::exact(self.count as f64),
            Statistic::Allocations | Statistic::Allocated | Statistic::Live => {
                return self.heap.figure(statistic);
            }
            Statistic::Total => self.total_ns as f64,
            Statistic::SelfTime => self.self_ns as f64,
            Statistic::Cpu => self.cpu_ns.unwrap_or(0) as f64,
            Statistic::Waiting => self.waiting_ns.unwrap_or(0) as f64,
            _ if self.count == 0 => 0.0,
            Statistic::Percentile(_) => self.percentiles[&statistic],
        };
        let greatest = self.at_most.get(&statistic).map(|&ns| ns as f64);
        let needs_samples = Statistic::SAMPLED.contains(&statistic) || self.role == Role::Function;
        match greatest {
            _ if self.unfinished > 0 => Figure::at_least(seen, greatest, self.why_unfinished()),
            _ if needs_samples && self.has_unmatched_spans => {
                Figure::at_least(seen, None, Unseen::Threads)
            }
            _ if needs_samples && self.cpu_ns.is_none() => {
                Figure::at_least(seen, None, Unseen::Samples)
            }
            Some(_) if self.role == Role::Function => {
                Figure::at_least(seen, greatest, Unseen::Stacks)
            }
            Some(_) => Figure::at_least(seen, greatest, Unseen::Concurrency),
            None => Figure::exact(seen),
        }
    }

    fn why_unfinished(&self) -> Unseen {
        match (self.role, self.name.as_str()) {
            (Role::Counter, memory::PEAK) => Unseen::Exit,
            (Role::Counter, memory::ALLOCATED | memory::LIVE)
                if self.at_most.contains_key(&Statistic::MAX) =>
            {
                Unseen::Sampling
            }
            (Role::Counter, memory::ALLOCATED | memory::LIVE) => Unseen::Heap,
            _ => Unseen::Ends,
        }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
