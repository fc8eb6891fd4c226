//! What the macros record, in both flavours.
#![forbid(unsafe_code)]

use std::{borrow::Cow, cell::Cell, thread};

use cdp_trace::{async_span, counter, instant, span};
use serde_json::json;

use crate::{
    client::{TestServer, record, record_with},
    trace::{Trace, is_inside, ns, range},
};

fn record_for_devtools(work: impl FnOnce()) -> Trace {
    record_with(json!({ "categories": "-*,devtools.timeline" }), work)
}

#[test]
fn spans_nest_and_carry_typed_arguments() {
    let text = String::from("\"naïve\" \\ 🦀\n\0");
    let trace = record(|| {
        let _outer =
            span!("db", "outer", min = i64::MIN, max = u64::MAX, r#type = 1u8, "a.b" = 0.5,);
        let _inner =
            span!("db", "inner", text = text, cow = Cow::from(""), on = &true, nan = f32::NAN);
        instant!("cache", "miss", key = 7usize);
    });
    let (outer, inner) = (trace.one("X", "outer"), trace.one("X", "inner"));
    assert_eq!(outer["args"], json!({ "min": i64::MIN, "max": u64::MAX, "type": 1, "a.b": 0.5 }));
    assert_eq!(inner["args"], json!({ "text": text, "cow": "", "on": true, "nan": "NaN" }));
    assert_eq!((&outer["cat"], &outer["pid"]), (&json!("db"), &json!(std::process::id())));
    assert!(is_inside(&range(inner), &range(outer)));
    let miss = trace.one("I", "miss");
    assert!(range(inner).contains(&ns(&miss["ts"])));
    assert_eq!(miss["args"], json!({ "key": 7 }));
    assert!(!trace.data_loss);
}

#[test]
fn a_long_list_of_arguments_keeps_every_one() {
    let trace = record(|| drop(span!("db", "wide", a = 1, b = "2", c = 3, d = 4, e = "5", f = 6)));
    let args = json!({ "a": 1, "b": "2", "c": 3, "d": 4, "e": "5", "f": 6 });
    assert_eq!(trace.one("X", "wide")["args"], args);
}

#[test]
fn times_are_on_the_clock_that_the_server_reports() {
    let server = TestServer::start();
    let mut client = server.connect();
    client.call("Tracing.start", json!({}));
    for round in 0..50 {
        client.call("Tracing.recordClockSyncMarker", json!({ "syncId": round.to_string() }));
        instant!("test", "between");
    }
    let trace = client.end();
    let pairs = trace.all("c", "clock_sync").into_iter().zip(trace.all("I", "between"));
    let times: Vec<_> =
        pairs.flat_map(|(marker, event)| [marker, event]).map(|event| ns(&event["ts"])).collect();
    assert_eq!(times.len(), 100);
    assert!(times.is_sorted());
}

#[test]
fn names_may_be_known_only_at_run_time() {
    const CATEGORY: &str = "jobs";
    let name = String::from("job");
    let trace = record(|| {
        drop(span!(CATEGORY, name, n = 1));
        instant!(CATEGORY, format!("{name} done"));
        counter!(CATEGORY, &name[..2], 1);
        drop(async_span!(CATEGORY, name.to_uppercase()));
    });
    assert_eq!(trace.one("X", "job")["args"], json!({ "n": 1 }));
    for (phase, name) in [("I", "job done"), ("C", "jo"), ("b", "JOB")] {
        assert_eq!(trace.one(phase, name)["cat"], CATEGORY);
    }
}

#[test]
fn nothing_is_evaluated_unless_its_category_is_recorded() {
    let evaluated = Cell::new(0);
    let next = || evaluated.replace(evaluated.get() + 1);
    let emit = || {
        assert!(!span!("off", next().to_string(), n = next()).is_recording());
        assert!(!async_span!("off", "task", n = next()).is_recording());
        counter!("off", "count", next());
        instant!("on", "event", n = next());
    };
    let server = TestServer::start();
    let mut client = server.connect();
    emit();
    client.call("Tracing.start", json!({ "categories": "on" }));
    emit();
    assert_eq!(client.end().names(), ["event"]);
    emit();
    assert_eq!(evaluated.get(), 1);
}

#[test]
fn arguments_can_be_added_until_a_span_ends() {
    let trace = record(|| {
        let outer = span!("db", "outer", rows = 0, table = "users");
        let _inner = span!("db", "inner");
        outer.arg("rows", 3);
        outer.arg("plan", String::from("scan"));
        let task = async_span!("db", "task");
        thread::spawn(move || task.arg("status", 200)).join().unwrap();
    });
    assert_eq!(
        trace.one("X", "outer")["args"],
        json!({ "table": "users", "rows": 3, "plan": "scan" })
    );
    assert_eq!(trace.one("X", "inner")["args"], json!({}));
    assert_eq!(trace.one("b", "task")["args"], json!({ "status": 200 }));
}

#[test]
fn very_long_text_is_cut_and_says_so() {
    let trace = record(|| instant!("test", "long", text = "é".repeat(1 << 20), after = 1));
    let args = &trace.one("I", "long")["args"];
    assert_eq!(args["text"], "é".repeat(32766) + "…");
    assert_eq!(args["after"], 1);
}

fn async_family() {
    let request = async_span!("http", "request");
    let [first, second] = ["first", "second"].map(|name| async_span!(parent: &request, "db", name));
    thread::spawn(move || drop((first, second, request))).join().unwrap();
}

#[test]
fn async_spans_nest_by_id_in_the_standard_flavour() {
    let trace = record(async_family);
    assert!(is_inside(&trace.async_range("first"), &trace.async_range("request")));
    assert_eq!(trace.one("b", "first")["id"], trace.one("b", "request")["id"]);
    assert_ne!(trace.one("b", "second")["id"], trace.one("b", "request")["id"]);
}

#[test]
fn async_spans_get_lanes_in_the_devtools_flavour() {
    let trace = record_for_devtools(async_family);
    let lanes = ["request", "first", "second"].map(|name| trace.thread_name(trace.one("X", name)));
    assert_eq!(lanes, ["async 0", "async 0", "async 1"]);
}

fn counters() {
    counter!("queue", "depth", 3);
    thread::spawn(|| counter!("queue", "depth", -1.5)).join().unwrap();
    counter!("queue", "depth", f64::NAN);
    counter!("queue", "depth", 4u64);
}

#[test]
fn counters_are_samples_in_the_standard_flavour() {
    let trace = record(counters);
    let values: Vec<_> =
        trace.all("C", "depth").iter().map(|counter| &counter["args"]["value"]).collect();
    assert_eq!(values, [&json!(3), &json!(-1.5), &json!(4)]);
    assert_eq!(trace.one("I", "depth")["args"]["value"], "NaN");
}

#[test]
fn counters_are_bars_in_the_devtools_flavour() {
    let trace = record_for_devtools(counters);
    let bars = ["3", "-1.5", "NaN", "4"].map(|value| trace.one("X", &format!("depth = {value}")));
    assert!(bars.iter().all(|bar| trace.thread_name(bar) == "counter: depth"));
    assert!(bars.windows(2).all(|pair| range(pair[0]).end + 1 == range(pair[1]).start));
}

#[test]
fn counters_of_one_name_in_two_categories_stay_apart() {
    let trace = record(|| _ = (counter!("a", "size", 1), counter!("b", "size", &mut 2)));
    assert_eq!(
        trace.all("C", "size").iter().map(|counter| counter["id"].as_str()).collect::<Vec<_>>(),
        [None, Some("b")]
    );
}

#[no_implicit_prelude]
mod without_a_prelude {
    pub fn emit() {
        let _spans = (::cdp_trace::span!("a", "span"), ::cdp_trace::async_span!("a", "task"));
        ::cdp_trace::delay_point!("point");
    }
}

#[test]
fn the_macros_need_nothing_in_scope() {
    record(without_a_prelude::emit).one("b", "task");
}

fn flows() {
    let send = span!("jobs", "send");
    let (flow, _unused) = (send.start_flow(), send.start_flow());
    thread::spawn(|| span!("jobs", "receive").end_flow(flow)).join().unwrap();
}

#[test]
fn a_flow_joins_the_starts_of_its_spans() {
    for trace in [record(flows), record_for_devtools(flows)] {
        for (phase, span) in [("s", "send"), ("f", "receive")] {
            for key in ["ts", "tid", "cat"] {
                assert_eq!(trace.one(phase, "flow")[key], trace.one("X", span)[key]);
            }
        }
        assert_eq!(trace.one("s", "flow")["id"], trace.one("f", "flow")["id"]);
    }
}

#[test]
fn chromes_own_names_are_escaped_only_for_devtools() {
    let paint = || {
        for name in ["Paint", "Painting"] {
            drop(span!("ui", name));
        }
    };
    assert_eq!(record(paint).names(), ["Paint", "Painting"]);
    assert_eq!(record_for_devtools(paint).names(), ["Paint\u{200b}", "Painting"]);
}

#[test]
fn an_empty_devtools_trace_still_has_a_time_range() {
    let trace = record_for_devtools(|| {});
    let [start, end] =
        ["recording_started", "recording_ended"].map(|name| &trace.one("I", name)["ts"]);
    assert!(ns(start) < ns(end));
}
