//! The files that a release wrote give the figures that it gave while it recorded them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use super::cases::{convert, fixture, row, summary, summary_in_every_format};
use crate::{trace::Trace, world::World};

const WHOLE: [&str; 8] = [
    "standard.json",
    "devtools.json",
    "trace.pftrace",
    "trace.fxt",
    "8e54237/standard.json.gz",
    "8e54237/devtools.json.gz",
    "8e54237/trace.pftrace",
    "8e54237/trace.fxt",
];
/// Each with how many events it lost, and how many of those are of the category `shop`.
const LOSSY: [(&str, u64, u64); 5] = [
    ("lossy.json.gz", 41, 35),
    ("lossy-devtools.json.gz", 41, 35),
    ("lossy.pftrace.gz", 41, 35),
    ("lossy.fxt.gz", 41, 35),
    ("8e54237/lossy.pftrace.gz", 42, 36),
];

fn parsed(name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture("released").join(name)).unwrap()).unwrap()
}

#[test]
fn released_files_give_their_live_summaries() {
    for name in WHOLE.into_iter().chain(LOSSY.map(|(name, ..)| name)) {
        let live = parsed(&format!("{name}.summary.json"));
        let read = summary_in_every_format(&fixture("released").join(name), &["checkout:count<=4"]);
        assert_eq!(read["complete"], WHOLE.contains(&name), "{name}");
        assert_eq!(read["budgets"][0]["passed"], WHOLE.contains(&name), "{name}");

        let live_rows = live["spans"].as_array().unwrap();
        assert_eq!(read["spans"].as_array().unwrap().len(), live_rows.len(), "{name}");
        for live_row in live_rows {
            let span = live_row["name"].as_str().unwrap();
            // The first release left the spans that a future's polls ran in its self time.
            let is_future = live_rows.iter().any(|row| row["name"] == format!("{span} (polls)"));
            let self_time = (!is_future || name.starts_with("8e54237/")).then_some("selfNs");
            for figure in ["count", "totalNs", "p50Ns", "maxNs"].into_iter().chain(self_time) {
                assert_eq!(
                    row(&read["spans"], span)[figure],
                    live_row[figure],
                    "{name}: {figure} of {span}"
                );
            }
        }
        let [read_hot, live_hot] =
            [&read, &live].map(|summary| row(&summary["functions"], "shop::hot_loop"));
        assert_eq!(read_hot["selfSamples"], live_hot["selfSamples"], "{name}");
    }
}

#[test]
fn released_losses_survive_conversion() {
    let world = World::new();
    for (name, lost_count, lost_of_shop) in LOSSY {
        let converted = convert(&world, &[&fixture("released").join(name)], &["-o", "out.json"]);
        let trace = Trace::load(converted);
        let all = trace
            .all("I", "data_loss")
            .into_iter()
            .map(|loss| loss["args"]["count"].as_u64().unwrap());
        assert_eq!(all.sum::<u64>(), lost_count, "{name}");
        assert_eq!(trace.lost("shop"), lost_of_shop, "{name}");
        assert!(trace.data_loss, "{name}");
    }
}

#[test]
fn released_thread_states_survive_conversion() {
    let world = World::new();
    for name in WHOLE {
        let converted = convert(&world, &[&fixture("released").join(name)], &["-o", "out.json"]);
        let trace = Trace::load(converted);
        assert_eq!(trace.all("X", "running")[0]["cat"], "thread_state", "{name}");
    }
}

#[test]
fn runs_that_a_release_kept_give_its_verdict() {
    let world = World::new();
    let mut compare = world.cli(&["compare", "--json", "--gate", "compute:count"]);
    compare.current_dir(fixture("released/8e54237/kept")).args(["base", "head"]);
    let output = compare.output().unwrap();
    assert_eq!(output.status.code(), Some(3), "{output:?}");
    let read: Value = serde_json::from_slice(&output.stdout).unwrap();
    let live = parsed("8e54237/kept.json");
    assert_eq!(read["paired"], true);
    let [read, live] = [&read, &live].map(|comparison| {
        comparison["rows"].as_array().unwrap().iter().find(|row| row["gated"] == true).unwrap()
    });
    for figure in ["name", "statistic", "base", "head", "ratio", "verdict"] {
        assert_eq!(read[figure], live[figure], "{figure}");
    }
}

#[test]
fn a_stored_baseline_passes_its_suite_and_fails_one_more_span() {
    let world = World::new();
    let judge = |events: &Value| {
        fs::write(world.path("a.json"), events.to_string()).unwrap();
        let mut summary = world.cli(&["summary", "a.json", "--json", "--baseline"]);
        let output = summary.arg(fixture("released/baseline/counts.txt")).output().unwrap();
        let mut summary: Value = serde_json::from_slice(&output.stdout).unwrap();
        (output.status.code(), summary["baseline"].take())
    };
    let suite = parsed("baseline/suite.json");
    let (status, baseline) = judge(&suite);
    assert_eq!(status, Some(0), "{baseline}");
    assert_eq!(baseline["judgedTests"], 4);
    assert_eq!(baseline["fallen"], json!([]));

    // The last is on a thread that two tests share, so only the total shows it.
    for (span, tid, ts, tests) in [
        ("cache: get", 11, 150_000, json!(["cart › adds an item"])),
        ("db_query", 12, 350_000, json!(["#7 is quoted"])),
        ("render", 20, 560_000, json!(["overlaps too", "overlaps: 1"])),
    ] {
        let mut events = suite.clone();
        let extra = json!({ "ph": "X", "name": span, "pid": 2, "tid": tid, "ts": ts, "dur": 1 });
        events.as_array_mut().unwrap().push(extra);
        let (status, baseline) = judge(&events);
        assert_eq!(status, Some(3), "{baseline}");
        assert_eq!(
            baseline["risen"],
            json!([{ "tests": tests, "span": span, "from": 1, "to": 2 }])
        );
    }
}

fn otlp(name: &str) -> PathBuf {
    fixture("released/8e54237/otlp").join(name)
}

#[track_caller]
fn assert_services_are_linked(world: &World, inputs: &[&Path]) {
    let spans = summary(world, &convert(world, inputs, &["-o", "both.fxt"]), &[])["spans"].take();
    for (span, self_ms) in [("GET /cart", 10), ("call", 10), ("serve", 4), ("query", 76)] {
        assert_eq!(row(&spans, span)["selfNs"], self_ms * 1_000_000, "{span} in {inputs:?}");
    }
}

#[test]
fn released_opentelemetry_spans_find_their_relatives_in_old_new_and_raw_files() {
    let world = World::new();
    let [webs, apis] = [("web", "web.pftrace"), ("api", "api.fxt")].map(|(service, released)| {
        let (raw, released) = (otlp(&format!("{service}.otlp.json")), otlp(released));
        let new = convert(&world, &[&raw], &["-o", &format!("{service}-new.json")]);
        let converted =
            convert(&world, &[&released], &["-o", &format!("{service}-converted.json")]);
        [raw, released, new, converted]
    });
    for web in &webs {
        for api in &apis {
            assert_services_are_linked(&world, &[api, web]);
        }
    }
}

#[test]
fn released_opentelemetry_spans_keep_their_events_and_arrows() {
    let world = World::new();
    assert_services_are_linked(&world, &[&otlp("services.json")]);
    let trace = Trace::load(convert(&world, &[&otlp("services.json")], &["-o", "out.json"]));
    let id_of = |name| &trace.one("b", name)["cdp-trace"]["id"];
    assert_eq!(&trace.one("n", "cache_miss")["cdp-trace"]["parent"], id_of("serve"));
    let ends = trace.all("n", "link").into_iter().map(|end| &end["cdp-trace"]["parent"]);
    assert_eq!(ends.collect::<Vec<_>>(), [id_of("GET /cart"), id_of("query")]);
}

#[test]
fn a_released_opentelemetry_span_is_found_by_the_traceparent_of_a_page() {
    let world = World::new();
    let inputs = [&*fixture("cases/page-load.json"), &otlp("handler.json")];
    let trace = Trace::load(convert(&world, &inputs, &["-o", "both.json"]));
    let requests = trace.all("b", "page.request");
    let request = requests.iter().find(|request| request["args"]["method"] == "POST").unwrap();
    assert_eq!(trace.one("b", "handler")["cdp-trace"]["parent"], request["cdp-trace"]["id"]);
}
