//! OTLP as files of JSON, and the same spans when they are posted.

use std::fs;

use serde_json::{Value, json};

use super::{
    ingest::{JSON, post},
    processes::{Daemon, World},
    recordings::{request, stop},
};
use crate::files::cases::{OUTPUTS, convert, fixture, row, summary};

fn case(name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture("cases").join(name)).unwrap()).unwrap()
}

fn spans_of(request: &mut Value) -> &mut Vec<Value> {
    request["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array_mut().unwrap()
}

/// A request for each span, every one from a service of its own.
fn as_services(mut whole: Value) -> Vec<Value> {
    let spans = std::mem::take(spans_of(&mut whole));
    let request = |(index, span)| {
        let mut request = whole.clone();
        request["resourceSpans"][0]["resource"]["attributes"][0]["value"]["stringValue"] =
            json!(format!("service {index}"));
        spans_of(&mut request).push(span);
        request
    };
    spans.into_iter().enumerate().map(request).collect()
}

/// Shifts its spans so that the first began a second ago. A live span must not be older than the machine.
pub fn moved_to_now(mut request: Value) -> Value {
    let mut times = Vec::new();
    for service in request["resourceSpans"].as_array_mut().unwrap() {
        for span in service["scopeSpans"][0]["spans"].as_array_mut().unwrap() {
            let members = span.as_object_mut().unwrap().iter_mut();
            times.extend(
                members.filter(|(key, _)| key.ends_with("TimeUnixNano")).map(|(_, time)| time),
            );
        }
    }
    let ns = |time: &Value| time.to_string().trim_matches('"').parse::<u64>().unwrap();
    let first_ns = times.iter().map(|time| ns(time)).min().unwrap();
    let second_ago_ns = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64 - 1_000_000_000;
    for time in times {
        *time = json!(second_ago_ns + (ns(time) - first_ns));
    }
    request
}

#[track_caller]
fn post_export(daemon: &Daemon, export: &Value) {
    assert_eq!(post(daemon, "/v1/traces", JSON, export.to_string()), (200, json!({})));
}

#[test]
fn a_request_that_is_posted_twice_counts_once_in_each_recording() {
    let world = World::new();
    let daemon = world.daemon_with(&["--flush-timeout", "0"]);
    let mut client = daemon.connect();
    let whole = moved_to_now(case("otlp-parallel-children.json"));
    // An exporter may split a batch before it tries again.
    let mut part = whole.clone();
    spans_of(&mut part).truncate(2);
    for _ in 0..2 {
        let options = json!({ "summary": true });
        client.call("Recording.startRecording", request("all", "a.fxt", options, json!({})));
        for export in [&part, &whole, &whole] {
            post_export(&daemon, export);
        }
        let report = stop(&mut client, "all");
        assert_eq!(row(&report["summary"], "request")["count"], 1);
        assert_eq!(row(&report["summary"], "query")["count"], 2);
    }
}

#[test]
fn posted_children_count_whether_they_overlap_outlive_or_run_elsewhere() {
    let world = World::new();
    let daemon = world.daemon_with(&["--flush-timeout", "0"]);
    let mut client = daemon.connect();
    for (name, self_ns) in
        [("otlp-parallel-children.json", 0), ("otlp-child-outlives.json", 10_000_000)]
    {
        let whole = moved_to_now(case(name));
        for requests in [vec![whole.clone()], as_services(whole)] {
            client.call(
                "Recording.startRecording",
                request("all", "a.fxt", json!({ "summary": true }), json!({})),
            );
            for export in requests {
                post_export(&daemon, &export);
            }
            let report = stop(&mut client, "all");
            let from_file = summary(&world, &world.path("traces/a.fxt"), &[]);
            let self_times = [&report["summary"], &from_file["spans"]]
                .map(|rows| &row(rows, "request")["selfNs"]);
            assert_eq!(self_times, [self_ns; 2], "{name}");
        }
    }
}

#[test]
fn requests_may_be_lines_an_array_or_indented() {
    let requests = as_services(case("otlp-parallel-children.json"));
    let lines: Vec<_> = requests.iter().map(Value::to_string).collect();
    let with_logs = format!("{{\"resourceLogs\":[]}}\r\n{}\r\n", lines.join("\r\n"));
    let indented: String = requests.iter().map(|request| format!("{request:#}\n")).collect();
    let world = World::new();
    for text in [lines.join("\n"), with_logs, json!(requests).to_string(), indented] {
        fs::write(world.path("in"), &text).unwrap();
        let summary =
            summary(&world, &world.path("in"), &["request:self<=0ns", "query:total<=120ms"]);
        assert_eq!(
            [&summary["budgets"][0]["passed"], &summary["budgets"][1]["passed"]],
            [true; 2],
            "{text}"
        );
    }
}

#[test]
fn a_child_finds_its_parent_in_another_file_even_after_a_conversion() {
    let world = World::new();
    let requests = as_services(case("otlp-child-outlives.json"));
    let [parent, child] = ["parent", "child"].map(|name| world.path(name));
    fs::write(&parent, requests[0].to_string()).unwrap();
    fs::write(&child, requests[1].to_string()).unwrap();
    for output in OUTPUTS {
        let converted = convert(&world, &[&child], output);
        let both = convert(&world, &[&parent, &converted], &["-o", "both.fxt"]);
        assert_eq!(row(&summary(&world, &both, &[])["spans"], "request")["selfNs"], 10_000_000);
    }
}

#[test]
fn a_request_that_was_sent_twice_counts_once() {
    let world = World::new();
    fs::write(world.path("in"), format!("{0}\n{0}", case("otlp-parallel-children.json"))).unwrap();
    let once = summary(&world, &fixture("cases/otlp-parallel-children.json"), &[]);
    assert_eq!(summary(&world, &world.path("in"), &[]), once);
}

#[test]
fn a_line_that_is_cut_anywhere_costs_only_itself() {
    let lines: Vec<_> =
        as_services(case("otlp-parallel-children.json")).iter().map(Value::to_string).collect();
    let world = World::new();
    for len in (1..lines[1].len()).step_by(7) {
        let text = [&lines[0], &lines[1][..len], &lines[2]].join("\n");
        fs::write(world.path("in"), &text).unwrap();
        let summary = summary(&world, &world.path("in"), &[]);
        assert_eq!(
            [&summary["complete"], &row(&summary["spans"], "request")["count"]],
            [&json!(false), &json!(1)],
            "{text}"
        );
    }
}
