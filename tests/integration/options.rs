//! The argument filter, synthetic delays, tags, and snapshots.

use std::{sync::mpsc, thread};

use cdp_trace::{counter, delay_point, instant, span};
use serde_json::{Value, json};
use tracing_subscriber::prelude::*;

use crate::{
    client::{TestServer, record_with},
    trace::ns,
};

#[test]
fn the_argument_filter_hides_every_value_that_is_not_allowed() {
    cdp_trace::allow_arguments(&["allowed"]);
    let emit = || {
        span!("test", "span", allowed = 1, text = "secret").arg("late", "secret");
        counter!("test", "count", 5);
        let subscriber = tracing_subscriber::registry().with(cdp_trace::layer());
        tracing::subscriber::with_default(subscriber, || tracing::info!("a {}", "secret"));
    };
    let ways = [
        json!({ "traceConfig": { "enableArgumentFilter": true } }),
        json!({ "options": "enable-argument-filter" }),
    ];
    for params in ways {
        let trace = record_with(params, emit);
        assert!(!Value::from(trace.events.clone()).to_string().contains("secret"));
        let args = json!({ "allowed": 1, "text": "__stripped__", "late": "__stripped__" });
        assert_eq!(trace.one("X", "span")["args"], args);
        assert_eq!(trace.one("C", "count")["args"]["value"], 5);
        assert_eq!(trace.names().len(), 3);
    }
}

#[test]
fn a_filtered_session_leaves_its_neighbour_whole() {
    let server = TestServer::start();
    let (mut filtered, mut plain) = (server.connect(), server.connect());
    filtered.call("Tracing.start", json!({ "options": "enable-argument-filter" }));
    plain.call("Tracing.start", json!({}));
    instant!("test", "event", n = 1);
    assert_eq!(filtered.end().one("I", "event")["args"]["n"], "__stripped__");
    assert_eq!(plain.end().one("I", "event")["args"]["n"], 1);
}

fn delays(delays: &[&str]) -> Value {
    json!({ "traceConfig": { "syntheticDelays": delays } })
}

#[test]
fn delays_act_at_their_points_in_their_modes() {
    let params = delays(&["always;0.002", "once;0.002;oneshot", "turns; 0.002; alternating"]);
    let visit = || {
        delay_point!("always");
        delay_point!("once");
        delay_point!("turns");
        delay_point!("never");
    };
    let trace = record_with(params, || {
        for _ in 0..3 {
            visit();
        }
    });
    assert_eq!(trace.names(), ["always", "once", "turns", "always", "always", "turns"]);
    assert!(trace.all("X", "always").iter().all(|pause| ns(&pause["dur"]) > 1_990_000));
    assert_eq!(trace.notices(), [""; 0]);
    assert_eq!(record_with(json!({}), visit).names(), [""; 0]);
}

#[test]
fn a_delay_is_capped_and_its_state_survives_other_sessions() {
    let server = TestServer::start();
    let (mut client, mut other) = (server.connect(), server.connect());
    client.call("Tracing.start", delays(&["capped;1e300;oneshot"]));
    let (done, is_done) = mpsc::channel();
    let visit = || delay_point!("capped");
    let visitor = thread::spawn(move || (visit(), done.send(())));
    is_done.recv().unwrap();
    other.call("Tracing.start", json!({}));
    visit();
    let trace = client.end();
    assert_eq!(trace.one("X", "capped")["args"], json!({ "seconds": 2.0 }));
    assert!(trace.notices()[0].contains("capped at 2s"));
    visitor.join().unwrap().1.unwrap();
}

#[test]
fn categories_are_listed_before_their_code_runs() {
    let _never_called = || instant!("never run,nor this", "event");
    cdp_trace::declare_category("only declared", "", &[]);
    let server = TestServer::start();
    let listed = server.connect().call("Tracing.getCategories", json!({}));
    let listed: Vec<String> = serde_json::from_value(listed["categories"].clone()).unwrap();
    assert!(listed.is_sorted());
    for name in ["never run", "nor this", "only declared", "__metadata"] {
        assert!(listed.iter().any(|entry| entry == name), "{name} is not in {listed:?}");
    }
}

#[test]
fn a_slow_category_needs_naming_from_the_moment_it_is_declared() {
    let emit = || instant!("tagged", "event");
    let trace = record_with(json!({}), || {
        cdp_trace::declare_category("tagged", "", &["slow"]);
        emit();
    });
    assert_eq!(trace.names(), [""; 0]);
    assert_eq!(record_with(json!({ "categories": "tagged" }), emit).names(), ["event"]);
}

#[test]
fn flush_and_clone_need_a_trace_and_leave_it_running() {
    let server = TestServer::start();
    let mut client = server.connect();
    for method in ["Tracing.flush", "Tracing.clone"] {
        assert_eq!(client.error(method, json!({}))["message"], "Tracing is not started");
    }
    client.call("Tracing.start", json!({}));
    let span = span!("test", "across");
    assert_eq!(client.call("Tracing.flush", json!({})), json!({ "success": true }));
    let handle = client.call("Tracing.clone", json!({}))["stream"].take();
    drop(span);
    assert_eq!(client.end().one("X", "across")["args"], json!({}));
    assert_eq!(client.call("IO.read", json!({ "handle": handle }))["base64Encoded"], true);
}
