//! Checks the summary against its definitions, worked out in the slowest and plainest way.

use std::{cmp::Reverse, collections::BTreeSet, ops::Range};

use proptest::{prelude::*, sample::Index};

use super::summary::{Row, Summary};
use crate::model::{
    Body, EventOrder, Fields, Span, SpanId, Thread, ThreadId, Track, WorkId,
    example::{TraceBuilder, seeded},
};

#[derive(Clone, Debug)]
struct PlainSpan {
    category: &'static str,
    name: &'static str,
    tid: u32,
    track: Track,
    time: Range<u64>,
    /// An index into all the spans.
    named_parent: Option<usize>,
}

impl PlainSpan {
    fn duration(&self) -> u64 {
        self.time.end - self.time.start
    }

    fn shares_track_with(&self, other: &Self) -> bool {
        match self.track {
            Track::Thread => other.track == Track::Thread && other.tid == self.tid,
            Track::Async(None) => false,
            _ => other.track == self.track,
        }
    }
}

/// Few names and a short time, so that spans overlap, tie and recur.
fn spans() -> impl Strategy<Value = Vec<PlainSpan>> {
    let tracks = vec![
        Track::Thread,
        Track::Thread,
        Track::Async(None),
        Track::Async(Some(WorkId::from_bits(1))),
    ];
    let names = (prop::sample::select(vec!["x", "y"]), prop::sample::select(vec!["a", "b", "c"]));
    let span =
        (names, 1..3u32, prop::sample::select(tracks), 0..60u64, 0..50u64, any::<Option<Index>>());
    prop::collection::vec(span, 0..40).prop_map(|drawn| {
        let mut spans = Vec::<PlainSpan>::new();
        for ((category, name), tid, track, start, duration, parent) in drawn {
            let named_parent =
                parent.filter(|_| !spans.is_empty()).map(|parent| parent.index(spans.len()));
            // Among spans of one track that begin together, naming a parent also settles their order.
            let keeps_order = |&at: &usize| {
                spans[at].time.start != start
                    || spans[at].track == Track::Async(None) && spans[at].named_parent.is_none()
            };
            let named_parent = named_parent.filter(keeps_order);
            spans.push(PlainSpan {
                category,
                name,
                tid,
                track,
                time: start..start + duration,
                named_parent,
            });
        }
        spans
    })
}

fn parent(spans: &[PlainSpan], at: usize) -> Option<usize> {
    let child = &spans[at];
    let began = |at: usize| (spans[at].time.start, Reverse(spans[at].duration()), at);
    let holds_child = |&other: &usize| {
        let outer = &spans[other];
        let held = outer.time.end.min(child.time.end).saturating_sub(child.time.start);
        outer.shares_track_with(child)
            && began(other) < began(at)
            && outer.time.contains(&child.time.start)
            && 10 * held >= 9 * child.duration()
    };
    child
        .named_parent
        .or_else(|| (0..spans.len()).filter(holds_child).max_by_key(|&other| began(other)))
}

fn expected(spans: &[PlainSpan], is_in_row: impl Fn(&PlainSpan) -> bool) -> [u64; 5] {
    let mut self_ns = 0;
    let mut durations = Vec::new();
    // Each moment counts once for each outermost span of the row.
    let mut counted = BTreeSet::new();
    for (at, span) in spans.iter().enumerate().filter(|(_, span)| is_in_row(span)) {
        let children =
            Vec::from_iter((0..spans.len()).filter(|&other| parent(spans, other) == Some(at)));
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
    let mut builder = TraceBuilder::default();
    let id = |at: usize| SpanId::from_bits(at as u64 + 1);
    for (at, plain) in spans.iter().enumerate() {
        let span = Span {
            id: Some(id(at)),
            parent: plain.named_parent.map(id),
            ..Span::lasting(plain.duration())
        };
        let thread = Thread::new(ThreadId::Number(plain.tid), "");
        builder.add(
            (plain.category, plain.name),
            &thread,
            plain.track,
            plain.time.start,
            Body::Span(span),
            &Fields::default(),
        );
    }
    let mut summary = Summary::new(EventOrder::Any);
    summary.add(&builder.build(EventOrder::Any));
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
        named_parent: None,
    };
    let [row] = &rows(&Vec::from_iter((0..DEPTH).map(walk)))[..] else { panic!() };
    assert_eq!([row.count, row.total_ns, row.self_ns], [DEPTH, 2 * DEPTH, 2 * DEPTH]);
}
