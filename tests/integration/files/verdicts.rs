//! Files that could give a pass on what they do not show, or a secret in an error.

use std::fs;

use serde_json::{Value, json};

use super::cases::{row, summary, summary_in_every_format};
use crate::{trace::Trace, world::World};

fn span(name: &str, start_us: u64, arguments: Value) -> Value {
    json!({ "ph": "X", "name": name, "pid": 1, "tid": 1, "ts": start_us, "dur": 5, "args": arguments })
}

fn world_with(content: Value) -> World {
    let world = World::new();
    fs::write(world.path("in.json"), content.to_string()).unwrap();
    world
}

#[test]
fn names_that_differ_only_in_a_secret_add_up_in_a_baseline() {
    let calls = |count: u64| -> Value {
        (0..count).map(|n| span(&format!("GET /a?token=secret{n}"), 10 * n, json!({}))).collect()
    };
    let world = world_with(calls(1));
    world.succeed(&["summary", "in.json", "--baseline=counts.txt", "--update-baseline"]);
    fs::write(world.path("in.json"), calls(5).to_string()).unwrap();
    let said = world.fail(&["summary", "in.json", "--baseline=counts.txt"]);
    assert!(said.contains("GET /a?token=REDACTED rose from 1 to 5"), "{said}");
}

#[test]
fn the_value_that_nearly_matches_is_masked() {
    let world = world_with(json!([span("request", 0, json!({ "url": "/login?token=hunter2" }))]));
    for command in ["summary", "explain"] {
        let said = world.fail(&[command, "in.json", "--where=url=/LOGIN*"]);
        assert!(said.contains("some have url=/login?token=REDACTED."), "{said}");
    }
}

#[test]
fn an_instant_passes_no_budget_with_or_without_its_category() {
    let instant =
        json!({ "ph": "i", "cat": "app::net", "name": "retry", "pid": 1, "tid": 1, "ts": 1 });
    let world = world_with(json!([span("request", 0, json!({})), instant]));
    for budget in ["retry:count<1", "app::net::retry:count<1"] {
        let verdict = &summary(&world, &world.path("in.json"), &[budget])["budgets"][0];
        assert!(verdict["reason"].as_str().unwrap().contains("an instant event"), "{verdict}");
    }
}

#[test]
fn otlp_spans_in_a_list_of_another_shape_or_name_are_a_loss() {
    let spans = |id: &str| {
        json!([{
            "traceId": "1".repeat(32), "spanId": id.repeat(16), "name": "get",
            "startTimeUnixNano": "1000000000", "endTimeUnixNano": "1001000000",
        }])
    };
    let passes = |other: &Value| {
        let good = json!({ "scopeSpans": [{ "spans": spans("1") }] });
        let world = world_with(json!({ "resourceSpans": [good, other] }));
        summary(&world, &world.path("in.json"), &["get:max<10ms"])["budgets"][0]["passed"] == true
    };
    for damaged in [
        json!({ "scopeSpans": { "spans": spans("2") } }),
        json!({ "ScopeSpans": [{ "spans": spans("2") }] }),
        json!({ "scopeSpans": [{ "Spans": spans("2") }] }),
        json!({ "scopeSpans": [{ "spans": spans("2")[0] }] }),
        json!({ "scopeSpans": [spans("2")] }),
        json!({ "scopeSpans": [], "spans": spans("2") }),
    ] {
        assert!(!passes(&damaged), "{damaged}");
    }
    for whole in [
        json!({ "scopeSpans": null, "later": [] }),
        json!({ "later": [1], "scopeSpans": [{ "spans": spans("2") }] }),
    ] {
        assert!(passes(&whole), "{whole}");
    }
}

#[test]
fn a_programs_own_counter_of_memory_is_not_taken_for_bytes() {
    let counter = json!({ "ph": "C", "name": "memory", "pid": 1, "ts": 1, "args": { "percent": 75, "limit": 90 } });
    let world = world_with(json!([counter]));
    let summary = summary(&world, &world.path("in.json"), &[]);
    assert_eq!(row(&summary["measures"], "memory percent")["unit"], "number");
}

#[test]
fn a_summary_is_not_written_anywhere_among_the_traces() {
    let world = world_with(json!([span("request", 0, json!({}))]));
    fs::create_dir_all(world.path("traces/shard")).unwrap();
    fs::rename(world.path("in.json"), world.path("traces/shard/in.json")).unwrap();
    for file in ["traces/shard/a.md", "traces/../traces/a.md", "./missing/../traces/a.md"] {
        let said = world.fail(&["summary", "traces", "--summary=markdown", "--summary-file", file]);
        assert!(said.contains("write the summary elsewhere"), "{file}: {said}");
    }
}

#[test]
fn a_summary_does_not_replace_the_trace_that_is_yet_to_be_recorded() {
    let world = World::new();
    fs::create_dir(world.path("sub")).unwrap();
    let flags = ["-o", "a.json", "--summary", "--summary-file", "sub/../a.json"];
    let said = world.fail(&[&["record"], &flags[..], &["--", "never-run"]].concat());
    assert!(said.contains("write the summary elsewhere"), "{said}");
}

#[test]
fn a_summary_does_not_replace_the_budgets() {
    let world = world_with(json!([span("request", 0, json!({}))]));
    fs::write(world.path("limits"), "request:max<1s").unwrap();
    let said = world.fail(&[
        "summary",
        "in.json",
        "--budgets=limits",
        "--summary",
        "--summary-file=limits",
    ]);
    assert!(said.contains("limits would replace the budgets"), "{said}");
    assert_eq!(fs::read_to_string(world.path("limits")).unwrap(), "request:max<1s");
}

#[test]
fn files_of_budgets_may_be_joined_with_their_byte_order_marks() {
    let world = world_with(json!([span("request", 0, json!({}))]));
    fs::write(world.path("limits"), "\u{feff}request:max<1s\r\n\u{feff}request:count<1\r\n")
        .unwrap();
    let said = world.fail(&["summary", "in.json", "--budgets=limits"]);
    assert!(said.contains("Budget request:count<1 FAILED: count is 1"), "{said}");
}

#[test]
fn a_tests_name_without_its_file_passes_no_budget() {
    for title in ["test_shop.py::pays", "shop.spec.ts › pays"] {
        let world = world_with(json!([span("query", 0, json!({ "test": title }))]));
        let said = world.fail(&["summary", "in.json", "--budget=query{test=pays}:count<1"]);
        assert!(said.contains(&format!("some have test={title}")), "{said}");
    }
}

#[test]
fn a_category_with_one_colon_gets_a_suggestion() {
    let query =
        json!({ "ph": "X", "cat": "db", "name": "query", "pid": 1, "tid": 1, "ts": 1, "dur": 5 });
    let said =
        world_with(json!([query])).succeed(&["summary", "in.json", "--budget=db:query:count<1"]);
    assert!(said.contains(r#"Did you mean "db::query"?"#), "{said}");
}

#[test]
fn counters_of_one_name_keep_their_categories_in_every_format() {
    let counter = |category, value| json!({ "ph": "C", "cat": category, "name": "depth", "pid": 1, "tid": 1, "ts": value, "args": { "value": value } });
    let world = world_with(json!([counter("db", 1), counter("net", 2)]));
    let summary = summary_in_every_format(&world.path("in.json"), &[]);
    let parts = row(&summary["measures"], "depth")["byCategory"].as_array().unwrap();
    let figures: Vec<_> = parts.iter().map(|part| json!([part["category"], part["max"]])).collect();
    assert_eq!(figures, [json!(["db", 1]), json!(["net", 2])]);
}

#[test]
fn an_argument_may_have_the_name_of_a_documents_member() {
    let arguments = json!({ "stackFrames": ["f", "g"], "error": { "traceEvents": 3 } });
    let world = world_with(json!([span("throw", 0, arguments.clone())]));
    for output in ["a.json", "a.pftrace", "a.fxt"] {
        world.succeed(&["convert", "in.json", "-o", output]);
        world.succeed(&["convert", output, "-o", "again.json"]);
        let trace = Trace::load(world.path("again.json"));
        assert_eq!(trace.one("X", "throw")["args"], arguments, "{output}");
    }
}

#[test]
fn a_scripts_url_gives_its_path_in_every_format() {
    let frame =
        json!({ "functionName": "work", "url": "file:///my%20app/100%2541.mjs", "lineNumber": 0 });
    let nodes = json!([{ "id": 1, "callFrame": { "functionName": "(root)" }, "children": [2] }, { "id": 2, "callFrame": frame }]);
    let world = world_with(
        json!({ "nodes": nodes, "startTime": 0, "endTime": 3000, "samples": [2, 2], "timeDeltas": [1000, 1000] }),
    );
    let summary = summary_in_every_format(&world.path("in.json"), &[]);
    assert_eq!(row(&summary["functions"], "work")["file"], "/my app/100%41.mjs");
}

#[test]
fn json_that_only_has_nodes_is_refused() {
    let world = world_with(json!({ "nodes": [{ "id": 1, "label": "a" }], "edges": [] }));
    let said = world.fail(&["convert", "in.json", "-o", "out.fxt"]);
    assert!(said.contains(r#"but has no "samples""#), "{said}");
    assert!(!world.path("out.fxt").exists());
}

#[test]
fn a_cut_trace_before_a_whole_one_is_called_cut() {
    let world = world_with(json!([span("request", 0, json!({}))]));
    world.succeed(&["convert", "in.json", "-o", "whole.pftrace"]);
    let whole = fs::read(world.path("whole.pftrace")).unwrap();
    let first_packet = &whole[..2 + usize::from(whole[1])];
    fs::write(world.path("joined"), [first_packet, &whole].concat()).unwrap();
    let losses = world.json(&["explain", "joined", "--json"])["losses"].take();
    let causes: Vec<_> = losses.as_array().unwrap().iter().map(|loss| &loss["cause"]).collect();
    assert_eq!(causes, ["cut_short"]);
}
