//! `explain`, on an axum service with planted faults and on programs that die.

use std::fs;

use serde_json::{Value, json};

use super::{
    machine::{Need, lacks},
    processes::{SHOP, World},
};
use crate::files::cases::{fixture, row};

const FORMATS: [&str; 3] = ["a.json", "a.pftrace", "a.fxt"];

fn recorded_shop() -> String {
    fixture("shop.pftrace.gz").display().to_string()
}

/// Records the producer as it obeys these lines, and explains the trace.
fn explain_producer(world: &World, flags: &[&str], lines: &str) -> Value {
    world.record_producer(&[&["-o", "a.pftrace"], flags].concat(), lines);
    world.json(&["explain", "a.pftrace", "--json"])
}

fn child<'a>(parent: &'a Value, name: &str) -> &'a Value {
    row(&parent["children"], name)
}

#[test]
fn each_planted_fault_is_found_in_a_recording_of_each_format() {
    let world = World::new();
    for file in FORMATS {
        world.succeed(&["record", "-o", file, "--", SHOP.to_str().unwrap()]);
        let found = world.json(&["explain", file, "--json", "--top", "13"]);
        let [crash] = &found["crashes"].as_array().unwrap()[..] else { panic!("{found:#}") };
        assert!(crash["panic"].as_str().unwrap().starts_with("a coupon ends in its percentage"));
        assert!(crash["location"].as_str().unwrap().starts_with("fixtures/shop.rs:"));
        assert_eq!(crash["openSpans"], json!(["request", "apply_coupon"]));
        assert_eq!(crash["spans"][1]["args"], json!({ "code": "FREE" }));
        assert_eq!([&crash["signal"], &crash["exitStatus"]], [&Value::Null; 2]);

        let requests = found["slowest"].as_array().unwrap();
        let request =
            |path| requests.iter().find(|request| request["args"]["path"] == path).unwrap();
        let query = child(request("/search/a"), "db_query");
        assert!(query["criticalNs"].as_u64().unwrap() >= 560_000_000);
        assert_eq!(query["args"]["sql"], "SELECT * FROM items WHERE name LIKE '%a%'");
        let orders = request("/orders/7");
        assert_eq!(child(child(orders, "load_orders"), "db_query")["count"], 12);
        assert_eq!(child(orders, "load_user")["criticalNs"], 0);
    }
}

#[test]
fn every_format_gives_the_same_explanation() {
    let world = World::new();
    let explain =
        |file: &str| world.succeed(&["explain", file, "--top", "2"]).replace(file, "FILE");
    let text = explain(&recorded_shop());
    insta::assert_snapshot!("shop", text);
    for file in FORMATS {
        world.succeed(&["convert", &recorded_shop(), "-o", file]);
        assert_eq!(explain(file), text, "{file}");
    }
}

#[test]
fn a_named_span_is_shown_with_what_it_was_part_of() {
    let world = World::new();
    let text = world.succeed(&["explain", &recorded_shop(), "shop::db_query", "--top", "1"]);
    insta::assert_snapshot!("shop_query", text);
    let json = world.succeed(&["explain", &recorded_shop(), "load_orders", "--top", "1", "--json"]);
    insta::assert_snapshot!("shop_json", json);
    let refusal = world.fail(&["explain", &recorded_shop(), "db_qeury"]);
    assert!(refusal.contains(r#"the closest names are "db_query", "#), "{refusal}");
}

#[test]
fn a_summary_mentions_the_panic_and_marks_what_it_cut_short() {
    insta::assert_snapshot!("shop_summary", World::new().succeed(&["summary", &recorded_shop()]));
}

#[test]
fn a_death_has_its_cause_and_the_spans_that_were_open() {
    let world = World::new();
    for (how, signal, exit_status, panic) in [
        ("kill", json!(9), Value::Null, Value::Null),
        ("abort", json!(6), Value::Null, Value::Null),
        ("exit-at-once", Value::Null, json!(7), Value::Null),
        ("panic-aloud", Value::Null, json!(101), json!("out of luck")),
    ] {
        let found = explain_producer(&world, &[], &format!("open\ndie {how}"));
        let [death] = &found["crashes"].as_array().unwrap()[..] else { panic!("{found:#}") };
        let mut open_spans: Vec<String> =
            serde_json::from_value(death["openSpans"].clone()).unwrap();
        open_spans.sort();
        assert_eq!(open_spans, ["dying", "dying task", "open", "open task"], "{how}");
        assert_eq!(death["panic"], panic, "{how}");
        if !lacks(Need::ExitStatuses) {
            assert_eq!([&death["signal"], &death["exitStatus"]], [&signal, &exit_status], "{how}");
        }
    }
}

#[test]
fn an_exit_is_a_crash_only_with_a_failing_status() {
    let world = World::new();
    assert_eq!(explain_producer(&world, &[], "open\nexit 0")["crashes"], json!([]));
    assert!(world.succeed(&["explain", "a.pftrace", "--top", "0"]).contains("no crashes"));
    let found = explain_producer(&world, &[], "open\nexit 2");
    assert_eq!(found["crashes"][0]["exitStatus"], 2);
    assert_eq!(found["crashes"][0]["openSpans"].as_array().unwrap().len(), 2, "{found:#}");
}

#[test]
fn a_panic_that_was_survived_is_not_blamed_for_a_death() {
    if lacks(Need::ExitStatuses) {
        return;
    }
    let found = explain_producer(&World::new(), &[], "catch-panic\nsleep 1\ndie kill");
    let [death, survived] = &found["crashes"].as_array().unwrap()[..] else { panic!("{found:#}") };
    assert_eq!(
        [&death["panic"], &death["openSpans"]],
        [&Value::Null, &json!(["dying", "dying task"])]
    );
    assert_eq!([&survived["panic"], &survived["openSpans"]], [&json!("caught"), &json!(["risky"])]);
}

#[test]
fn an_instance_that_a_lookback_has_cut_says_so() {
    let world = World::new();
    let flags = ["--trigger", "slow:terminate,lookback=1ms"];
    explain_producer(&world, &flags, "open\nsleep 5\nalert slow");
    let text = world.succeed(&["explain", "a.pftrace"]);
    assert!(text.contains("began before the lookback"), "{text}");
}

#[test]
fn errors_are_listed_with_the_spans_around_them() {
    let world = World::new();
    let found = explain_producer(&world, &[], "log warn\nlog error\nopen\nlog error\nclose");
    assert_eq!(found["errorCount"], 2);
    assert_eq!(found["errors"][0]["within"], json!([]));
    let text = world.succeed(&["explain", "a.pftrace"]);
    assert!(text.contains(": logged\n    Inside open"), "{text}");
}

#[test]
fn the_programs_own_hook_runs_too_whenever_it_was_set() {
    let world = World::new();
    for lines in ["hook\nspan first", "span first\nhook", "span first\nhook\nhook"] {
        let found = explain_producer(&world, &[], &format!("{lines}\ncatch-panic"));
        assert_eq!(found["crashes"].as_array().unwrap().len(), 1, "{lines}");
        assert_eq!(found["crashes"][0]["panic"], "caught");
        fs::remove_file(world.path("hook-ran")).unwrap();
    }
}

#[test]
fn only_the_functions_inside_an_instance_are_listed() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    // At the usual rate, a debug build of the sampler falls behind and loses samples.
    explain_producer(&world, &["--sample-rate=100"], "flood 100000\nspin-on-thread");
    let found = world.json(&["explain", "a.pftrace", "spin", "--json"]);
    let functions = found["slowest"][0]["functions"].as_array().unwrap();
    let total_ns = |name| {
        let row = functions.iter().find(|row| row["name"].as_str().unwrap().ends_with(name));
        row.map(|row| row["totalNs"].as_u64().unwrap())
    };
    assert!((100_000_000..300_000_000).contains(&total_ns("linux::spin").unwrap()), "{found:#}");
    assert_eq!(total_ns("obey"), None);
}

#[test]
fn a_tree_crosses_processes_and_losses_come_before_it() {
    let world = World::new();
    let service = |name: &str, spans: Value| {
        let attribute = json!({ "key": "service.name", "value": { "stringValue": name } });
        json!({ "resource": { "attributes": [attribute] }, "scopeSpans": [{ "spans": spans }] })
    };
    let span = |name: &str, id: u8, parent: u8, start_ms: u64, end_ms: u64| {
        let ns = |ms: u64| (1_700_000_000_000_000_000 + ms * 1_000_000).to_string();
        json!({
            "name": name, "traceId": "1".repeat(32), "spanId": format!("{id:016x}"),
            "parentSpanId": format!("{parent:016x}"),
            "startTimeUnixNano": ns(start_ms), "endTimeUnixNano": ns(end_ms),
        })
    };
    let front = [
        span("checkout", 1, 0, 10, 100),
        span("call", 2, 1, 20, 90),
        span("backwards", 9, 1, 5, 1),
    ];
    let payments = [span("charge\u{1b}[2J", 3, 2, 18, 85), span("audit", 4, 3, 95, 300)];
    let services = [service("front", json!(front)), service("payments", json!(payments))];
    fs::write(world.path("otlp.json"), json!({ "resourceSpans": services }).to_string()).unwrap();
    let text = String::from_utf8(world.run(&["explain", "otlp.json"]).stdout).unwrap();
    insta::assert_snapshot!("services", text);
}

#[test]
fn without_polls_every_span_keeps_its_parent() {
    fn shape(group: &Value) -> String {
        let mut children: Vec<_> =
            group["children"].as_array().unwrap().iter().map(shape).collect();
        children.sort();
        format!("{}({})", group["name"].as_str().unwrap(), children.join(" "))
    }

    let world = World::new();
    for (flags, has_polls) in [(&[][..], true), (&["--categories", "-polls"], false)] {
        let found = explain_producer(&world, flags, "checkout 20");
        assert_eq!(found["instanceCount"], 20);
        assert_eq!(
            shape(&found["slowest"][0]),
            "checkout(fetch_cart() fetch_user() validate(sum()))"
        );
        assert_eq!(world.succeed(&["summary", "a.pftrace"]).contains("(polls)"), has_polls);
    }

    world.succeed(&["record", "--categories", "-polls", "--", SHOP.to_str().unwrap()]);
    let found = world.json(&["explain", "trace.fxt", "--json"]);
    assert_eq!(found["crashes"][0]["openSpans"], json!(["request", "apply_coupon"]));
    assert_eq!(found["instanceCount"], 13);
}
