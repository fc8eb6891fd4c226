//! Random spans for tests, and their parents, found in the slowest and plainest way.

use std::{cmp::Reverse, ops::Range};

use proptest::{prelude::*, sample::Index};

use crate::model::{
    Body, EventOrder, Fields, Span, SpanId, Thread, ThreadId, Trace, Track, Value, WorkId,
    example::TraceBuilder,
};

#[derive(Clone, Debug, Default)]
pub(super) struct PlainSpan {
    pub category: &'static str,
    pub name: &'static str,
    pub tid: u32,
    pub track: Track,
    pub time: Range<u64>,
    /// An index into all the spans.
    pub named_parent: Option<usize>,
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

/// Few names and a short time, so that spans overlap, tie and recur.
pub(super) fn spans() -> impl Strategy<Value = Vec<PlainSpan>> {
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
            let named_parent = if spans.is_empty() {
                None
            } else {
                parent.map(|parent| parent.index(spans.len()))
            };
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
                ..PlainSpan::default()
            });
        }
        spans
    })
}

pub(super) fn parent(spans: &[PlainSpan], at: usize) -> Option<usize> {
    let child = &spans[at];
    let began = |at: usize| (spans[at].time.start, Reverse(spans[at].duration()), at);
    let holds_child = |&other: &usize| {
        let outer = &spans[other];
        let held = outer.time.end.min(child.time.end).saturating_sub(child.time.start);
        outer.shares_track_with(child)
            && began(other) < began(at)
            && outer.time.contains(&child.time.start)
            && (outer.is_unfinished || !child.is_unfinished)
            && 10 * held >= 9 * child.duration()
    };
    child
        .named_parent
        .or_else(|| (0..spans.len()).filter(holds_child).max_by_key(|&other| began(other)))
}

/// Each span has its index as its one argument.
pub(super) fn trace(spans: &[PlainSpan], order: EventOrder) -> Trace {
    let mut builder = TraceBuilder::default();
    let id = |at: usize| SpanId::from_bits(at as u64 + 1);
    let mut in_order: Vec<_> =
        spans.iter().enumerate().filter(|(_, span)| !span.is_missing).collect();
    if order == EventOrder::ByStart {
        in_order.sort_by_key(|(_, span)| (span.time.start, Reverse(span.duration())));
    }
    for (at, plain) in in_order {
        let mut fields = Fields::default();
        fields.push("index", Value::Unsigned(at as u64));
        let span = Span {
            id: Some(id(at)),
            parent: plain.named_parent.map(id),
            is_unfinished: plain.is_unfinished,
            ..Span::lasting(plain.duration())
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
    builder.build(order)
}
