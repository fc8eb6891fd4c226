//! Buffers, losses, delivery, and clients that share a server.

use std::thread;

use cdp_trace::{async_span, instant, span};
use serde_json::{Value, json};

use crate::{
    client::{Client, TestServer, eventually, record_with},
    trace::Trace,
    world::World,
};

fn buffer(mode: &str, kb: u64) -> Value {
    json!({ "traceConfig": { "recordMode": mode, "traceBufferSizeInKb": kb } })
}

#[test]
fn every_mode_accounts_for_every_event() {
    const THREADS: u64 = 3;
    const EACH: u64 = 20_000;
    for mode in ["recordUntilFull", "recordContinuously", "recordAsMuchAsPossible"] {
        let trace = record_with(buffer(mode, 64), || {
            thread::scope(|scope| {
                for _ in 0..THREADS {
                    scope.spawn(|| {
                        for n in 0..EACH {
                            drop(span!("flood", "span", n = n));
                        }
                    });
                }
            });
        });
        let spans = trace.all("X", "span");
        assert_eq!(spans.len() as u64 + trace.lost("flood"), THREADS * EACH);
        let kept = if mode == "recordContinuously" { EACH - 1 } else { 0 };
        assert!(spans.iter().any(|span| span["args"]["n"] == kept), "{mode} lost number {kept}");
        assert!(trace.data_loss);
    }
}

#[test]
fn spans_outlive_the_wrapping_of_their_start() {
    let mut open = None;
    let trace = record_with(buffer("recordContinuously", 16), || {
        open = Some((span!("test", "open", n = 1), async_span!("test", "open task")));
        let _closed = span!("test", "closed");
        for _ in 0..10_000 {
            instant!("flood", "filler");
        }
    });
    assert!(trace.lost("flood") > 0);
    assert_eq!(trace.one("X", "open")["args"], json!({ "n": 1, "unfinished": true }));
    assert_eq!(trace.one("b", "open task")["args"], json!({ "unfinished": true }));
    assert_eq!(trace.one("X", "closed")["args"], json!({}));
}

#[test]
fn sixteen_sessions_each_have_their_own_filter() {
    let server = TestServer::start();
    let categories = ["even", "odd"];
    let mut clients: Vec<_> = (0..16).map(|_| server.connect()).collect();
    for (client, category) in clients.iter_mut().zip(categories.iter().cycle()) {
        client.call("Tracing.start", json!({ "categories": category }));
    }
    let mut late = server.connect();
    let refusal = late.error("Tracing.start", json!({}));
    assert!(refusal["message"].as_str().unwrap().contains("16 traces"));
    instant!("even", "even");
    instant!("odd", "odd");

    drop(clients.pop());
    eventually(|| late.try_call("Tracing.start", json!({})).is_ok());
    for (client, category) in clients.iter_mut().zip(categories.into_iter().cycle()) {
        assert_eq!(client.end().names(), [category]);
    }
    assert_eq!(late.end().names(), [""; 0]);
}

#[test]
fn a_session_ends_with_its_attachment_its_connection_or_its_server() {
    let is_recording = || span!("test", "probe").is_recording();
    let server = TestServer::start();
    let mut client = server.connect();
    let attachment = client.attach("all");
    client.call("Tracing.start", json!({}));
    assert!(is_recording());
    client.attachment = None;
    client.call("Target.detachFromTarget", json!({ "sessionId": attachment }));
    assert!(!is_recording());

    client.call("Tracing.start", json!({}));
    drop(client);
    eventually(|| !is_recording());

    let second = cdp_trace::serve("127.0.0.1:0").unwrap();
    let mut client = Client::connect(&second.websocket_url());
    client.call("Tracing.start", json!({}));
    assert!(is_recording());
    drop(second);
    assert!(!is_recording());
}

#[test]
fn an_embedded_server_records_once_it_has_a_folder_and_finishes_when_dropped() {
    let (_turn, folder) = (TestServer::start(), tempfile::tempdir().unwrap());
    let server = cdp_trace::serve("127.0.0.1:0").unwrap();
    let mut client = Client::connect(&server.websocket_url());
    let params = json!({ "outputFile": "trace.json" });
    assert_eq!(client.error("Recording.startRecording", params.clone())["data"], "RECORDING_START");
    server.set_output_dir(folder.path());
    client.call("Recording.startRecording", params);
    instant!("test", "recorded");
    drop(server);
    assert_eq!(Trace::load(folder.path().join("trace.json")).names(), ["recorded"]);
    assert_eq!(client.wait_for("Recording.recordingFinished")["reason"], "shutdown");
}

#[test]
fn an_empty_recording_is_not_judged_by_the_file_that_it_left_alone() {
    let (_turn, world) = (TestServer::start(), World::new());
    let server = cdp_trace::serve("127.0.0.1:0").unwrap();
    server.set_output_dir(world.path(""));
    let earlier = json!([{ "ph": "X", "name": "old", "pid": 1, "tid": 1, "ts": 1, "dur": 1 }]);
    std::fs::write(world.path("t.json"), earlier.to_string()).unwrap();
    let port = format!("--port={}", server.local_addr().port());
    let said =
        world.fail(&["record", &port, "--duration=0.05", "-o", "t.json", "--budget=old:max<1s"]);
    assert!(said.contains("Kept the earlier"), "{said}");
    assert!(said.contains("Budget old:max<1s FAILED"), "{said}");
}

#[test]
fn buffer_usage_has_the_true_count() {
    let server = TestServer::start();
    let mut client = server.connect();
    let config = json!({ "traceBufferSizeInKb": 64 });
    client
        .call("Tracing.start", json!({ "bufferUsageReportingInterval": 1, "traceConfig": config }));
    for _ in 0..1000 {
        drop(span!("test", "32 bytes", flag = true));
    }
    let mut usage = Value::Null;
    eventually(|| {
        usage = client.wait_for("Tracing.bufferUsage");
        usage["eventCount"] == 1000
    });
    assert!((0.48..0.52).contains(&usage["percentFull"].as_f64().unwrap()), "{usage}");
}

#[test]
fn batches_are_capped_by_count_and_by_bytes() {
    let server = TestServer::start();
    let mut client = server.connect();
    client.call("Tracing.start", json!({}));
    for _ in 0..3000 {
        instant!("test", "small");
    }
    for _ in 0..40 {
        instant!("test", "large", text = "x".repeat(50_000));
    }
    client.call("Tracing.end", json!({}));
    assert!(client.events.is_empty());
    let mut delivered = 0;
    loop {
        let text = client.receive_text();
        let message: Value = serde_json::from_str(&text).unwrap();
        let Some(batch) = message["params"]["value"].as_array() else { break };
        assert!(batch.len() <= 1000, "{} events", batch.len());
        assert!(text.len() < 257 * 1024, "{} bytes", text.len());
        delivered += batch.iter().filter(|event| event["cat"] == "test").count();
    }
    assert_eq!(delivered, 3040);
}

#[test]
fn a_client_that_stops_reading_holds_up_nobody_else() {
    let server = TestServer::start();
    let (mut slow, mut other) = (server.connect(), server.connect());
    slow.call("Tracing.start", json!({ "bufferUsageReportingInterval": 1 }));
    // Escaped, these are 36 MB: more than the sockets can hold.
    for written in (50..=100).step_by(50) {
        for _ in 0..50 {
            instant!("test", "large", text = "\0".repeat(60_000));
        }
        eventually(|| slow.wait_for("Tracing.bufferUsage")["eventCount"] == written);
    }
    slow.call("Tracing.end", json!({}));

    other.call("Tracing.start", json!({}));
    instant!("test", "meanwhile");
    assert_eq!(other.end().names(), ["meanwhile"]);
    assert_eq!(slow.collect().names().len(), 100);
}

#[test]
fn a_stream_can_be_cut_anywhere_and_sums_up_its_losses() {
    let server = TestServer::start();
    let mut client = server.connect();
    let mut params = buffer("recordUntilFull", 1);
    params["transferMode"] = "ReturnAsStream".into();
    client.call("Tracing.start", params);
    for _ in 0..100 {
        instant!("é", "🦀");
    }
    let handle = client.end_stream();
    let trace: Value = serde_json::from_str(&client.read_text(&handle, Some(7))).unwrap();
    let kept = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["name"] == "🦀")
        .count();
    let summary = &trace["metadata"]["cdp-trace"];
    assert_eq!((&summary["events"], &summary["lostEvents"]), (&json!(kept), &json!(100 - kept)));
    assert_eq!(summary["losses"][0]["category"], "é");
}
