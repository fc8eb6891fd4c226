//! Adds up each row's self time and total, and the samples that lie inside its spans.
//!
//! - **Self time** is a span's duration less the union of its children's times, clipped to it.
//! - **A total** counts time once where the spans of a row nest in one another. Such spans share
//!   one [`TimeUnion`], which a span finds in its parent's [`Lineage`], however deep it is.

use std::{
    cell::{Cell, OnceCell},
    rc::Rc,
};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::rows::RowIndexes;
use crate::analysis::{
    nesting::{Position, Relatives, Visitor},
    time_union::TimeUnion,
};

#[derive(Default)]
pub(super) struct Times {
    pub by_row: Vec<RowTimes>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct RowTimes {
    pub total_ns: u128,
    pub self_ns: u128,
    pub cpu_ns: u64,
    pub waiting_ns: u64,
    pub has_samples: bool,
    /// How many of the row's spans and their descendants may have run where no sample finds them.
    pub unmatched_spans: u64,
}

/// A sample finds the span around it as a span of no length would.
#[derive(Serialize, Deserialize)]
pub(super) enum Step {
    Span(SpanStep),
    RunningSample { ns: u64 },
    WaitingSample { ns: u64 },
}

#[derive(Serialize, Deserialize)]
pub(super) struct SpanStep {
    pub rows: RowIndexes,
    /// Samples are of threads, so they find such a span only through its polls.
    pub is_async: bool,
    pub is_unfinished: bool,
}

/// For each row that a span or its ancestors are in, how far their total is counted. A child's map
/// shares its memory with its parent's.
type Lineage = rpds::RedBlackTreeMap<u32, Rc<TimeUnion>>;

#[derive(Default)]
pub(super) struct RunningSpan {
    end_ns: u64,
    rows: RowIndexes,
    children: TimeUnion,
    /// Set for a poll, whose children are also its future's.
    future: Option<Rc<RunningSpan>>,
    /// It counts as unmatched until it is polled.
    awaits_poll: Cell<bool>,
    inherited: Lineage,
    /// Most spans have no children, and never need it.
    lineage: OnceCell<Lineage>,
}

impl RunningSpan {
    /// The rows that it or its ancestors are in, without building its lineage.
    fn all_rows(&self) -> impl Iterator<Item = usize> {
        let own = self.rows.iter().filter(|row| !self.inherited.contains_key(row));
        own.chain(self.inherited.keys()).map(|&row| row as usize)
    }

    fn lineage(&self) -> &Lineage {
        self.lineage.get_or_init(|| {
            let mut lineage = self.inherited.clone();
            for row in self.rows {
                if !lineage.contains_key(&row) {
                    lineage.insert_mut(row, Rc::new(TimeUnion::counted_until(self.end_ns)));
                }
            }
            lineage
        })
    }
}

impl Visitor for Times {
    type Details = Step;
    type Node = Rc<RunningSpan>;
    /// The time of each row's polls. Polls of one name that are on one thread at once are nested.
    type TrackData = HashMap<u32, TimeUnion>;

    fn visit(
        &mut self,
        position: &Position,
        step: Step,
        Relatives { parent, future, early_children_end_ns }: Relatives<Self::Node>,
        polls: Option<&mut Self::TrackData>,
    ) -> Self::Node {
        let polled_future = parent.as_ref().and_then(|parent| parent.future.as_ref());
        let SpanStep { rows, is_async, is_unfinished } = match step {
            Step::Span(span) => span,
            sample => {
                if let Some(span) = polled_future.or(parent.as_ref()) {
                    self.count_sample(&sample, span);
                }
                // Nothing can be inside a sample, so its node is never looked at.
                return parent.unwrap_or_default();
            }
        };
        for elder in parent.iter().chain(polled_future) {
            self.subtract_child(elder, position.start_ns, position.end_ns);
        }
        let inherited = polled_future.or(parent.as_ref()).map(|elder| elder.lineage());
        let span = RunningSpan {
            end_ns: position.end_ns,
            rows,
            children: TimeUnion::default(),
            future,
            awaits_poll: Cell::new(is_async && !is_unfinished),
            inherited: inherited.cloned().unwrap_or_default(),
            lineage: OnceCell::new(),
        };
        self.count(position, &span, if position.is_poll { polls } else { None });
        if is_async || is_unfinished {
            for row in span.all_rows() {
                self.by_row[row].unmatched_spans += 1;
            }
        }
        if let Some(future) = span.future.as_ref().filter(|future| future.awaits_poll.take()) {
            for row in future.all_rows() {
                self.by_row[row].unmatched_spans -= 1;
            }
        }
        if let Some(end_ns) = early_children_end_ns {
            self.subtract_child(&span, position.start_ns, end_ns);
        }
        Rc::new(span)
    }
}

impl Times {
    fn count_sample(&mut self, sample: &Step, innermost: &RunningSpan) {
        for &row in innermost.lineage().keys() {
            let times = &mut self.by_row[row as usize];
            times.has_samples = true;
            match *sample {
                Step::RunningSample { ns } => times.cpu_ns = times.cpu_ns.saturating_add(ns),
                Step::WaitingSample { ns } => {
                    times.waiting_ns = times.waiting_ns.saturating_add(ns)
                }
                Step::Span(_) => {}
            }
        }
    }

    fn subtract_child(&mut self, parent: &RunningSpan, start_ns: u64, end_ns: u64) {
        let new_ns = parent.children.add(start_ns, end_ns.min(parent.end_ns));
        for row in parent.rows {
            self.by_row[row as usize].self_ns -= u128::from(new_ns);
        }
    }

    fn count(
        &mut self,
        position: &Position,
        span: &RunningSpan,
        mut polls: Option<&mut HashMap<u32, TimeUnion>>,
    ) {
        let duration_ns = position.duration_ns();
        for row in span.rows {
            let nested = match &mut polls {
                Some(polls) => Some(&*polls.entry(row).or_default()),
                None => span.inherited.get(&row).map(Rc::as_ref),
            };
            let new_ns =
                nested.map_or(duration_ns, |nested| nested.add(position.start_ns, position.end_ns));
            if self.by_row.len() <= row as usize {
                self.by_row.resize(row as usize + 1, RowTimes::default());
            }
            let times = &mut self.by_row[row as usize];
            times.total_ns += u128::from(new_ns);
            times.self_ns += u128::from(duration_ns);
        }
    }
}
