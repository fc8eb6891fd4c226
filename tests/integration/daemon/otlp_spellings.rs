//! OTLP over HTTP, as unusual exporters write it.

use std::io::Write;

use flate2::{Compression, write::ZlibEncoder};
use serde_json::{Value, json};

use super::{
    ingest::{JSON, post},
    processes::World,
    recordings::{start, stop},
};
use crate::files::cases::summary;

fn span(name: &str, members: Value) -> Value {
    let now_ns = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let mut span = json!({ "traceId": "ab".repeat(16), "spanId": format!("{now_ns:016x}"), "name": name,
        "startTimeUnixNano": now_ns - 1000, "endTimeUnixNano": now_ns });
    span.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    span
}

fn attribute(key: &str, value: Value) -> Value {
    json!({ "key": key, "value": value })
}

fn export_of(span: Value) -> Value {
    json!({ "resourceSpans": [{ "scopeSpans": [{ "spans": [span] }] }] })
}

#[test]
fn a_bad_value_costs_only_itself_and_resources_and_links_keep_their_attributes() {
    let world = World::new();
    let daemon = world.daemon_with(&["--flush-timeout", "0"]);
    let mut client = daemon.record();
    let attributes = json!([
        attribute("huge", json!({ "intValue": "123456789012345678901234567890" })),
        attribute("url-safe", json!({ "bytesValue": "-_8" })),
        attribute("no base64", json!({ "bytesValue": "!" })),
        attribute("no flag", json!({ "boolValue": "yes" })),
        attribute(
            "list",
            json!({ "arrayValue": { "values": [{ "intValue": "x" }, { "intValue": 2 }] } })
        ),
        attribute("bare", json!(7)),
    ]);
    let link = json!({ "traceId": "cd".repeat(16), "spanId": "cd".repeat(8), "attributes": [attribute("why", json!({ "stringValue": "retry" }))] });
    let members = json!({ "attributes": attributes, "links": [link], "spanId": "-_-_-_-_-_8", "flags": "many" });
    let mut export = export_of(span("odd", members));
    export["resourceSpans"][0]["resource"] =
        json!({ "attributes": [attribute("build", json!({ "intValue": "1e99" }))] });
    assert_eq!(post(&daemon, "/v1/traces", JSON, export.to_string()), (200, json!({})));

    let trace = client.end();
    let mut args = trace.one("b", "odd")["args"].clone();
    args.as_object_mut().unwrap().remove("otel.trace_id");
    let expected = json!({ "huge": "123456789012345678901234567890", "url-safe": "+/8=", "no base64": "!",
        "no flag": "yes", "list": ["x", 2], "bare": "7", "otel.span_id": "fbffbffbffbffbff" });
    assert_eq!(args, expected);
    assert_eq!(trace.one("I", "otel.resource")["args"], json!({ "build": "1e99" }));
    assert_eq!(trace.one("n", "otel.link")["args"], json!({ "why": "retry" }));
}

#[test]
fn other_keys_and_encodings_are_read_or_refused_with_the_cause() {
    let world = World::new();
    let daemon = world.daemon_with(&["--flush-timeout", "0"]);
    let mut client = daemon.record();
    let spans = |name| json!([{ "spans": [span(name, json!({}))] }]);
    let plain = |name| export_of(span(name, json!({}))).to_string();
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflated.write_all(plain("deflate").as_bytes()).unwrap();
    for (encoding, body) in [
        (
            "identity",
            json!({ "resource_spans": [{ "scope_spans": spans("snake") }] })
                .to_string()
                .into_bytes(),
        ),
        (
            "identity",
            json!({ "resourceSpans": [{ "instrumentationLibrarySpans": spans("old") }] })
                .to_string()
                .into(),
        ),
        ("deflate", deflated.finish().unwrap()),
        ("zstd", zstd::encode_all(plain("zstd").as_bytes(), 1).unwrap()),
    ] {
        let headers = format!("{JSON}\r\nContent-Encoding: {encoding}");
        assert_eq!(post(&daemon, "/v1/traces", &headers, body), (200, json!({})));
    }
    for (body, cause) in [
        (json!({ "ResourceSpans": [{}] }), "ResourceSpans"),
        (json!({ "resourceSpans": [{ "spans": spans("misplaced") }] }), "scopeSpans"),
        (
            json!({ "resourceSpans": [{ "scopeSpans": [], "spans": spans("beside") }] }),
            "scopeSpans",
        ),
        (json!([export_of(span("wrapped", json!({})))]), "expected a map"),
    ] {
        let (status, reply) = post(&daemon, "/v1/traces", JSON, body.to_string());
        assert_eq!(status, 400, "{reply}");
        assert!(reply.to_string().contains(cause), "{reply}");
    }
    let trace = client.end();
    for name in ["snake", "old", "deflate", "zstd"] {
        trace.one("b", name);
    }
}

#[test]
fn a_failed_span_fires_the_trigger_for_errors() {
    let world = World::new();
    let daemon = world.daemon_with(&["--flush-timeout", "0"]);
    for (code, snapshots) in [(1, 0), (2, 1)] {
        world.succeed(&["start", "-o", "a.json", "--trigger", "@error:snapshot", "--background"]);
        let export = export_of(span("pay", json!({ "status": { "code": code } })));
        assert_eq!(post(&daemon, "/v1/traces", JSON, export.to_string()).0, 200);
        world.succeed(&["stop"]);
        let files = world.files(".");
        assert_eq!(
            files.iter().filter(|name| name.contains("snapshot")).count(),
            snapshots,
            "{files:?}"
        );
    }
}

#[test]
fn what_an_sdk_says_that_it_dropped_is_a_loss_live_and_in_a_file() {
    let world = World::new();
    let daemon = world.daemon_with(&["--flush-timeout", "0"]);
    let counts =
        json!({ "droppedAttributesCount": 1, "droppedEventsCount": 2, "dropped_links_count": "4" });
    world.succeed(&["start", "-o", "live.json"]);
    let export = export_of(span("long", counts)).to_string();
    post(&daemon, "/v1/traces", JSON, &export);
    let report = world.json(&["stop", "--json"]);
    assert_eq!(report["lostEventCount"], 7);
    assert!(report["notices"].to_string().contains("OTEL_SPAN_EVENT_COUNT_LIMIT"));

    std::fs::write(world.path("saved.json"), export).unwrap();
    assert_eq!(summary(&world, &world.path("saved.json"), &[])["complete"], false);
}

#[test]
fn an_export_that_cannot_be_read_is_a_loss_for_each_service_but_not_for_a_rust_program() {
    let world = World::new();
    let daemon = world.daemon_with(&["--flush-timeout", "0"]);
    let (_program, mut client) = (world.producer("app"), daemon.connect());
    let service = json!({ "attributes": [{ "key": "service.name", "value": { "stringValue": "checkout" } }] });
    let mut export = export_of(span("pay", json!({})));
    export["resourceSpans"][0]["resource"] = service;
    assert_eq!(post(&daemon, "/v1/traces", JSON, export.to_string()).0, 200);
    daemon.wait_for_producers(2);
    for target in ["checkout", "app"] {
        start(&mut client, target, &format!("{target}.fxt"), json!({}));
    }
    assert_eq!(post(&daemon, "/v1/traces", JSON, "{").0, 400);
    assert_eq!(stop(&mut client, "checkout")["dataLossOccurred"], true);
    assert_eq!(stop(&mut client, "app")["dataLossOccurred"], false);
}
