use std::ops::Range;

use proptest::prelude::*;

use super::*;
use crate::{
    formats::json::panel::LaneIndex,
    model::{
        Body, EventOrder, Fields, SpanBody, SpanId, Thread, ThreadId, Track, Value,
        example::{TraceBuilder, seeded},
    },
};

/// Spans are known by their indexes, which are also those of the trace's events.
#[derive(Default)]
struct Example {
    builder: TraceBuilder,
    count: u64,
    /// Those of the spans that are added next.
    fields: Fields,
}

impl Example {
    fn add(
        &mut self,
        name: &str,
        track: Track,
        tid: u32,
        time_us: Range<u64>,
        parent: Option<u64>,
    ) -> u64 {
        let id = |index| SpanId::from_bits(index + 1);
        let duration_ns = (time_us.end - time_us.start) * 1000;
        let span = SpanBody {
            id: Some(id(self.count)),
            parent: parent.map(id),
            ..SpanBody::lasting(duration_ns)
        };
        let thread = Thread::new(ThreadId::Number(tid), &format!("pool-{tid}"));
        self.builder.add(
            ("", name),
            &thread,
            track,
            time_us.start * 1000,
            Body::Span(span),
            &self.fields,
        );
        self.count += 1;
        self.count - 1
    }

    fn future(&mut self, name: &str, time_us: Range<u64>, parent: Option<u64>) -> u64 {
        self.add(name, Track::Async(None), 1, time_us, parent)
    }

    fn on_thread(&mut self, name: &str, tid: u32, time_us: Range<u64>, parent: Option<u64>) -> u64 {
        self.add(name, Track::Thread, tid, time_us, parent)
    }

    fn build(self) -> Trace {
        self.builder.build(EventOrder::Any)
    }
}

fn arranged(trace: &Trace) -> Arrangement<'_> {
    arrange(trace, SourceLinks::default()).unwrap()
}

/// Each lane of a group, as its title without the description and the names of its spans.
fn lanes(trace: &Trace, group: u32) -> Vec<String> {
    let arrangement = arranged(trace);
    let describe = |(title, lane): (&String, u32)| {
        let events = trace.events().zip(&arrangement.events);
        let in_lane = events.filter(|(_, plan)| plan.lane == Some(LaneIndex { group, lane }));
        let names: Vec<_> = in_lane.map(|(event, _)| event.name).collect();
        format!("{}: {}", title.split(" ·").next().unwrap(), names.join(" "))
    };
    arrangement.lane_groups[group as usize].lane_titles.iter().zip(0..).map(describe).collect()
}

#[test]
fn the_slowest_child_is_under_its_parent_and_the_others_are_in_the_lanes_below() {
    let mut example = Example::default();
    let request = example.future("request", 0..1000, None);
    let fast = example.future("fast", 10..100, Some(request));
    example.future("inner", 20..90, Some(fast));
    example.future("slow", 20..900, Some(request));
    example.future("medium", 30..500, Some(request));
    example.on_thread("render", 2, 900..990, Some(request));
    example.future("outliving", 950..1100, Some(request));
    let expected = [
        "1. request: request slow render",
        "1. request, lane 2: medium",
        "1. request, lane 3: fast inner outliving",
    ];
    assert_eq!(lanes(&example.build(), 0), expected);
}

#[test]
fn a_span_with_a_child_in_another_lane_has_its_true_self_time() {
    let mut example = Example::default();
    let checkout = example.future("checkout", 0..110, None);
    let stock = example.future("stock", 0..55, Some(checkout));
    example.future("query", 10..20, Some(stock));
    example.future("payment", 50..100, Some(checkout));
    let trace = example.build();
    let self_times_ns: Vec<_> = arranged(&trace).events.iter().map(|plan| plan.self_ns).collect();
    assert_eq!(self_times_ns, [Some(10_000), None, None, None]);
}

#[test]
fn requests_beyond_the_first_screen_take_turns_in_bands() {
    let mut example = Example::default();
    for start_us in [0, 10, 2000, 2010, 4000] {
        example.future("slow", start_us..start_us + 1000, None);
    }
    for (child, start_us) in [("a", 0), ("b", 50), ("c", 200)] {
        let request = example.future("get", start_us..start_us + 100, None);
        example.future(child, start_us + 1..start_us + 90, Some(request));
        example.future(child, start_us + 2..start_us + 50, Some(request));
    }
    let trace = example.build();
    assert_eq!(lanes(&trace, 0).len(), 5);
    assert_eq!(
        lanes(&trace, 1),
        ["get #1: get a get c", "get #1, lane 2: a c", "get #2: get b", "get #2, lane 2: b"]
    );
    // The fifth is too far from the slowest to be read beside it.
    assert_eq!(arranged(&trace).window_ns, with_margins(0..3_010_000));
}

#[test]
fn beyond_the_lanes_that_the_panel_can_take_the_fastest_are_counted() {
    let mut example = Example::default();
    for duration_us in 1..=1200 {
        example.future("get", 0..duration_us, None);
    }
    let trace = example.build();
    let arrangement = arranged(&trace);
    assert_eq!(arrangement.lane_groups[1].name, "Other requests (195 spans are not drawn)");
    assert_eq!(arrangement.events.iter().position(|plan| plan.lane.is_some()), Some(195));
}

#[test]
fn the_slowest_requests_are_one_for_each_route() {
    let mut example = Example::default();
    for (route, duration_us) in [("/a", 900), ("/a", 800), ("/b", 100), ("/b", 200)] {
        example.fields.clear();
        example.fields.push("route", Value::Str(route));
        example.future("get", 0..duration_us, None);
    }
    let trace = example.build();
    let titles = &arranged(&trace).lane_groups[0].lane_titles;
    let titles: Vec<_> = titles.iter().filter_map(|title| title.split(',').next()).collect();
    assert_eq!(titles, ["1. get route=/a · 900.00µs", "2. get route=/b · 200.00µs"]);
}

#[test]
fn without_samples_the_overview_counts_each_thread_that_is_in_a_span() {
    let mut example = Example::default();
    let outer = example.on_thread("outer", 1, 0..300, None);
    example.on_thread("inner", 1, 100..200, Some(outer));
    example.on_thread("other", 2, 150..250, None);
    example.future("suspended", 0..700, None);
    let overview = arranged(&example.build()).overview;
    assert_eq!(overview.step_ns, 1000);
    assert_eq!([50, 120, 170, 500].map(|step| overview.busy_threads[step]), [1.0, 1.0, 2.0, 0.0]);
}

#[test]
fn a_span_around_the_whole_program_is_no_request() {
    let mut example = Example::default();
    let main = example.future("main", 0..1000, None);
    for index in 0..30 {
        let name = if index == 29 { "planted" } else { "get" };
        let request = example.future(name, 1..100 + index, Some(main));
        example.future("query", 2..50, Some(request));
    }
    let trace = example.build();
    assert_eq!(lanes(&trace, 0)[0], "1. planted: planted query");
    assert_eq!(lanes(&trace, 1)[0], "main #1: main");
}

#[test]
fn a_request_that_fills_the_trace_with_its_queries_is_still_a_request() {
    let mut example = Example::default();
    let orders = example.future("orders", 0..1000, None);
    for index in 0..50 {
        example.future("query", index * 20..index * 20 + 19, Some(orders));
    }
    example.future("health", 100..135, None);
    assert!(lanes(&example.build(), 0)[0].starts_with("1. orders: "));
}

#[test]
fn a_pools_work_is_requests_and_its_idle_threads_are_put_away() {
    let mut example = Example::default();
    example.on_thread("compile", 1, 0..10_000, None);
    for tid in 2..8 {
        example.on_thread("handle", tid, 0..if tid == 5 { 900 } else { 10 * u64::from(tid) }, None);
    }
    let trace = example.build();
    assert!(lanes(&trace, 0).iter().all(|lane| lane.ends_with("handle: handle")));
    let arrangement = arranged(&trace);
    assert!(arrangement.lane_groups[0].lane_titles[0].starts_with("1. handle · 900.00µs"));
    let [process] = &arrangement.processes[..] else { panic!() };
    let tids = [&process.listed, &process.less_busy]
        .map(|rows| rows.iter().filter_map(|row| row.id.number()).collect::<Vec<_>>());
    assert_eq!(tids, [vec![1, 5], vec![7, 6, 4, 3, 2]]);
}

proptest! {
    #![proptest_config(seeded())]
    /// The panel drops a span that overlaps another of its lane in part.
    #[test]
    fn every_future_has_a_lane_where_it_lies_only_within_its_ancestors(
        spans in prop::collection::vec((0..60u64, 1..40u64, prop::option::of(0..50u64), any::<bool>()), 1..50),
    ) {
        let mut example = Example::default();
        for &(start_us, duration_us, parent, is_async) in &spans {
            let track = if is_async { Track::Async(None) } else { Track::Thread };
            example.add("span", track, example.count as u32, start_us..start_us + duration_us, parent);
        }
        let trace = example.build();
        let arrangement = arranged(&trace);
        let is_ancestor = |outer: usize, inner: usize| {
            let ancestors = std::iter::successors(spans[inner].2, |&at| spans.get(at as usize)?.2);
            ancestors.take(spans.len()).any(|at| at as usize == outer)
        };
        let holds = |outer: usize, inner: usize| {
            let [(outer_start, outer_us, ..), (start, us, ..)] = [spans[outer], spans[inner]];
            is_ancestor(outer, inner) && outer_start <= start && start + us <= outer_start + outer_us
        };
        for (first, &(start, duration, _, is_async)) in spans.iter().enumerate() {
            let lane = arrangement.events[first].lane;
            prop_assert!(lane.is_some() || !is_async);
            for (second, &(other_start, other_duration, ..)) in spans.iter().enumerate().take(first) {
                let overlaps = start < other_start + other_duration && other_start < start + duration;
                if overlaps && lane.is_some() && lane == arrangement.events[second].lane {
                    prop_assert!(holds(first, second) || holds(second, first), "{first} and {second}");
                }
            }
        }
    }
}
