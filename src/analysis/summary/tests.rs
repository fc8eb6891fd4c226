//! Checks the summary against its definitions, worked out in the slowest and plainest way.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::{Row, Summary};
use crate::{
    analysis::plain_spans::{PlainSpan, parent, spans, trace},
    model::{EventOrder, Track, example::seeded},
};

fn expected(spans: &[PlainSpan], is_in_row: impl Fn(&PlainSpan) -> bool) -> [u64; 5] {
    let mut self_ns = 0;
    let mut durations = Vec::new();
    // Each moment counts once for each outermost span of the row.
    let mut counted = BTreeSet::new();
    for (at, span) in spans.iter().enumerate().filter(|(_, span)| is_in_row(span)) {
        let children: Vec<_> =
            (0..spans.len()).filter(|&other| parent(spans, other) == Some(at)).collect();
        let is_own = |ns: &u64| children.iter().all(|&child| !spans[child].time.contains(ns));
        self_ns += span.time.clone().filter(is_own).count() as u64;

        let nests_in = |&inner: &usize| {
            parent(spans, inner)
                .filter(|&outer| spans[outer].time.contains(&spans[inner].time.start))
        };
        let outermost = std::iter::successors(Some(at), nests_in)
            .filter(|&outer| is_in_row(&spans[outer]))
            .last();
        counted.extend(span.time.clone().map(|ns| (outermost, ns)));
        durations.push(span.duration());
    }
    durations.sort_unstable();
    let percentile = |percent: usize| durations[(durations.len() * percent).div_ceil(100) - 1];
    [durations.len() as u64, counted.len() as u64, self_ns, percentile(50), percentile(95)]
}

fn rows(spans: &[PlainSpan]) -> Vec<Row> {
    let mut summary = Summary::new(EventOrder::Any);
    summary.add(&trace(spans, EventOrder::Any));
    summary.into_tables().spans
}

fn figures(row: &Row) -> [u64; 5] {
    [row.count, row.total_ns, row.self_ns, row.p50_ns, row.p95_ns]
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn self_times_and_totals_follow_their_definitions(spans in spans()) {
        let rows = rows(&spans);
        prop_assert_eq!(rows.iter().map(|row| row.count).sum::<u64>(), spans.len() as u64);
        for row in &rows {
            prop_assert_eq!(figures(row), expected(&spans, |span| span.name == row.name), "{}", row.name);
            for part in row.categories() {
                let is_in_row = |span: &PlainSpan| span.name == row.name && Some(span.category) == part.category.as_deref();
                prop_assert_eq!(figures(part), expected(&spans, is_in_row), "{}", part.qualified_name());
            }
        }
    }
}

#[test]
fn recursion_of_any_depth_counts_once() {
    const DEPTH: u64 = 100_000;
    let walk = |depth| PlainSpan {
        category: "",
        name: "walk",
        tid: 1,
        track: Track::Thread,
        time: depth..2 * DEPTH - depth,
        ..PlainSpan::default()
    };
    let [row] = &rows(&(0..DEPTH).map(walk).collect::<Vec<_>>())[..] else { panic!() };
    assert_eq!([row.count, row.total_ns, row.self_ns], [DEPTH, 2 * DEPTH, 2 * DEPTH]);
}
