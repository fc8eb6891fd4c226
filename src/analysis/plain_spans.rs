//! Random spans for tests, and their parents, found in the slowest and plainest way.

use std::{cmp::Reverse, iter, ops::Range};

use proptest::{prelude::*, sample::Index};

use crate::model::{
    Body, EventOrder, Fields, SpanBody, SpanId, Thread, ThreadId, Trace, Track, Value, WorkId,
    example::TraceBuilder,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct PlainSpan {
    pub category: &'static str,
    pub name: &'static str,
    pub tid: u32,
    pub track: Track,
    pub time: Range<u64>,
    /// An index into all the spans.
    pub named_parent: Option<usize>,
    pub route: Option<&'static str>,
    pub is_unfinished: bool,
    /// The trace lacks it, though other spans may name it as their parent.
    pub is_missing: bool,
}

impl PlainSpan {
    pub fn duration(&self) -> u64 {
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

/// Few names and a short time, so that spans overlap, tie and recur. A span may name any as its
/// parent: one that begins later, its own child, or itself.
pub(crate) fn spans() -> impl Strategy<Value = Vec<PlainSpan>> {
    use prop::sample::select;

    let tracks = vec![
        Track::Thread,
        Track::Thread,
        Track::Async(None),
        Track::Async(Some(WorkId::from_bits(1))),
    ];
    let texts = (
        select(vec!["x", "y"]),
        select(vec!["a", "b", "c"]),
        prop::option::of(select(vec!["/p", "/pq", "/r"])),
    );
    let span = (texts, 1..3u32, select(tracks), 0..60u64, 0..50u64, any::<Option<Index>>());
    prop::collection::vec(span, 1..40).prop_map(|drawn| {
        let count = drawn.len();
        let spans = drawn.into_iter().map(
            |((category, name, route), tid, track, start, duration, parent)| PlainSpan {
                category,
                name,
                tid,
                track,
                time: start..start + duration,
                named_parent: parent.map(|parent| parent.index(count)),
                route,
                ..PlainSpan::default()
            },
        );
        spans.collect()
    })
}

/// The order in which spans count as having begun.
pub(crate) fn began(spans: &[PlainSpan], at: usize) -> impl Ord + use<> {
    (spans[at].time.start, Reverse(spans[at].duration()), at)
}

/// Each span's parent.
pub(crate) fn parents(spans: &[PlainSpan]) -> Vec<Option<usize>> {
    let claimed: Vec<_> = (0..spans.len())
        .map(|at| spans[at].named_parent.or_else(|| enclosing(spans, at)))
        .collect();
    let is_cut_from_cycle = |at: usize| {
        let ancestors: Vec<_> =
            iter::successors(claimed[at], |&outer| claimed[outer]).take(spans.len()).collect();
        let weakness =
            |&member: &usize| (spans[member].named_parent.is_none(), Reverse(began(spans, member)));
        ancestors.contains(&at) && ancestors.into_iter().max_by_key(weakness) == Some(at)
    };
    (0..spans.len()).map(|at| if is_cut_from_cycle(at) { None } else { claimed[at] }).collect()
}

fn enclosing(spans: &[PlainSpan], at: usize) -> Option<usize> {
    let child = &spans[at];
    let holds_child = |&other: &usize| {
        let outer = &spans[other];
        let held = outer.time.end.min(child.time.end).saturating_sub(child.time.start);
        outer.shares_track_with(child)
            && began(spans, other) < began(spans, at)
            && outer.time.contains(&child.time.start)
            && (outer.is_unfinished || !child.is_unfinished)
            && 10 * held >= 9 * child.duration()
    };
    (0..spans.len()).filter(holds_child).max_by_key(|&other| began(spans, other))
}

/// Each span has its index as its first argument.
pub(crate) fn trace(spans: &[PlainSpan]) -> Trace {
    let mut builder = TraceBuilder::default();
    let id = |at: usize| SpanId::from_bits(at as u64 + 1);
    for (at, plain) in spans.iter().enumerate().filter(|(_, span)| !span.is_missing) {
        let mut fields = Fields::default();
        fields.push("index", Value::Unsigned(at as u64));
        if let Some(route) = plain.route {
            fields.push("route", Value::Str(route));
        }
        let span = SpanBody {
            id: Some(id(at)),
            parent: plain.named_parent.map(id),
            is_unfinished: plain.is_unfinished,
            ..SpanBody::lasting(plain.duration())
        };
        let thread = Thread::new(ThreadId::Number(plain.tid), "");
        builder.add(
            (plain.category, plain.name),
            &thread,
            plain.track,
            plain.time.start,
            Body::Span(span),
            &fields,
        );
    }
    builder.build(EventOrder::Any)
}
