//! Chooses the slowest instances, and for each of their names the median one.

use std::{cmp::Reverse, collections::BinaryHeap, io};

use foldhash::HashMap;

use crate::{
    analysis::tree::{TreeSpan, TreeVisitor},
    bounded::Sorter,
    model::{self, PROCESSES_PID, is_name_of, page},
};

pub(crate) struct Query {
    /// A name, or `CATEGORY::NAME`. Without one, the instances are the spans that have no parent.
    pub span: Option<String>,
    pub top: usize,
}

impl Query {
    fn matches(&self, span: &TreeSpan) -> bool {
        let Some(wanted) = &self.span else { return true };
        is_name_of(wanted, &span.site.category, span.name())
    }
}

/// Spans are known by their numbers.
pub(super) struct Choice {
    pub instance_count: u64,
    pub slowest: Vec<SlowSpan>,
}

pub(super) struct SlowSpan {
    pub number: u64,
    /// How many instances have its name, and which of them is the median.
    pub namesake_count: u64,
    pub median_number: u64,
}

/// Of two that took equally long, the earlier counts as the slower.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    duration_ns: u64,
    number: Reverse<u64>,
    name_hash: u64,
}

pub(super) struct Chooser {
    query: Query,
    spans: Ranking,
    /// A server's own process would always be slower than its requests, and a browser's own tasks
    /// would outnumber its pages. So these are instances only if nothing else is.
    surroundings: Ranking,
}

#[derive(Default)]
struct Ranking {
    /// The fastest of them is on top.
    slowest: BinaryHeap<Reverse<Candidate>>,
    /// Every instance, as the hash of its name, its duration and its number.
    by_name: Sorter<3>,
}

impl TreeVisitor for Chooser {
    /// Whether the span is an instance or lies inside one. Instances do not nest.
    type Node = bool;
    const NEEDS_DETAILS: bool = false;

    fn span(&mut self, span: TreeSpan, parent: Option<&bool>) -> bool {
        if parent == Some(&true) {
            return true;
        }
        let is_instance = self.query.matches(&span);
        if is_instance {
            let is_surrounding =
                span.pid == PROCESSES_PID || page::is_browser_work(&span.site.category);
            let ranking = if is_surrounding { &mut self.surroundings } else { &mut self.spans };
            ranking.add(&span, self.query.top);
        }
        is_instance
    }
}

impl Chooser {
    pub fn new(query: Query) -> Self {
        Self { query, spans: Ranking::default(), surroundings: Ranking::default() }
    }

    pub fn finish(self) -> io::Result<Choice> {
        if self.spans.by_name.count() > 0 {
            self.spans.finish()
        } else {
            self.surroundings.finish()
        }
    }
}

impl Ranking {
    fn add(&mut self, span: &TreeSpan, top: usize) {
        let name_hash = model::hash(span.name());
        self.by_name.push([name_hash, span.duration_ns, span.number], &());
        let candidate =
            Candidate { duration_ns: span.duration_ns, number: Reverse(span.number), name_hash };
        if self.slowest.len() < top {
            self.slowest.push(Reverse(candidate));
        } else if let Some(mut fastest) = self.slowest.peek_mut()
            && candidate > fastest.0
        {
            fastest.0 = candidate;
        }
    }

    fn finish(self) -> io::Result<Choice> {
        let instance_count = self.by_name.count();
        let slowest = self.slowest.into_sorted_vec();
        let names = slowest.iter().map(|Reverse(candidate)| candidate.name_hash);
        let medians = find_medians(names, self.by_name)?;
        let describe = |Reverse(candidate): &Reverse<Candidate>| {
            let median = &medians[&candidate.name_hash];
            SlowSpan {
                number: candidate.number.0,
                namesake_count: median.count,
                median_number: median.number,
            }
        };
        Ok(Choice { instance_count, slowest: slowest.iter().map(describe).collect() })
    }
}

#[derive(Default)]
struct Median {
    count: u64,
    seen: u64,
    number: u64,
}

/// The median is the summary's `p50`: of an even count, it is the lower of the middle two.
fn find_medians(
    name_hashes: impl Iterator<Item = u64>,
    by_name: Sorter<3>,
) -> io::Result<HashMap<u64, Median>> {
    let mut medians: HashMap<_, _> = name_hashes.map(|hash| (hash, Median::default())).collect();
    let mut by_name = by_name.finish()?;
    while let Some(([name_hash, ..], ())) = by_name.next()? {
        medians.entry(name_hash).and_modify(|median| median.count += 1);
    }
    by_name.rewind()?;
    while let Some(([name_hash, _, number], ())) = by_name.next()? {
        let Some(median) = medians.get_mut(&name_hash) else { continue };
        median.seen += 1;
        if median.seen == median.count.div_ceil(2) {
            median.number = number;
        }
    }
    Ok(medians)
}
