//! Events that come over HTTP and WebSockets.

use std::{io::Write, net::TcpListener, thread};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use tungstenite::Message;

use super::{
    processes::{Daemon, World},
    recordings::{request, start, stop},
};
use crate::{
    client::eventually,
    http,
    trace::{Trace, ns},
};

pub const JSON: &str = "Content-Type: application/json";

pub fn post(daemon: &Daemon, path: &str, headers: &str, body: impl AsRef<[u8]>) -> (u16, Value) {
    let (status, reply) = http::post(daemon.address(), path, headers, body.as_ref());
    (status, serde_json::from_str(&reply).unwrap_or(reply.into()))
}

pub fn span(name: &str, category: &str, ts: u64, dur: u64) -> Value {
    json!({ "ph": "X", "name": name, "cat": category, "pid": 1, "tid": 1, "ts": ts, "dur": dur })
}

#[test]
fn posted_events_are_counted_filtered_and_nested_across_posts() {
    let world = World::new();
    let daemon = world.daemon();
    let send =
        |events: Value| post(&daemon, "/events?target=my+script", JSON, events.to_string()).1;
    assert_eq!(send(json!([span("unheard", "a", 1, 1)]))["recording"], false);

    let mut client = daemon.record_with(json!({ "categories": "a" }));
    let reply =
        send(json!([span("child", "a", 20, 5), span("filtered", "b", 30, 5), { "ph": "X" }]));
    assert_eq!(
        [&reply["accepted"], &reply["rejected"], &reply["recording"]],
        [&json!(2), &json!(1), &json!(true)]
    );
    send(json!([span("parent", "a", 10, 50), span("overlap", "a", 50, 50)]));
    send(json!({ "ph": "B", "name": "open", "cat": "a", "pid": 1, "tid": 1, "ts": 200 }));
    post(&daemon, "/events?target=other", JSON, span("namesake", "a", 15, 50).to_string());

    let trace = client.end();
    assert_eq!(trace.names(), ["child", "parent", "overlap", "open", "namesake"]);
    let of = |name, key: &str| &trace.one("X", name)[key];
    assert_eq!(of("child", "tid"), of("parent", "tid"));
    assert_ne!(of("overlap", "tid"), of("parent", "tid"));
    assert_eq!(*of("parent", "pid"), 1);
    assert_ne!(*of("namesake", "pid"), 1);
    assert_eq!(of("open", "args")["unfinished"], true);
    assert_eq!((trace.lost(""), trace.data_loss), (1, true));
}

#[test]
fn a_wrong_clock_is_pointed_out_and_a_refused_body_is_a_loss() {
    let world = World::new();
    let daemon = world.daemon();
    let mut client = daemon.record();
    let far_future = span("a", "a", 500_000_000_000_000, 1).to_string();
    assert!(
        post(&daemon, "/events?target=a", JSON, far_future).1["warnings"][0]
            .to_string()
            .contains("microseconds")
    );
    assert_eq!(post(&daemon, "/v1/traces", JSON, r#"{"x":"half \ud83d"}"#).0, 200);
    assert_eq!(
        [post(&daemon, "/v1/traces", JSON, "{").0, post(&daemon, "/events?target=a", JSON, "?").0],
        [400; 2]
    );
    assert_eq!(client.end().lost(""), 2);
}

#[test]
fn a_flow_event_is_delivered_in_an_arrow_or_counted() {
    const FLOWS: u64 = 66_000;
    let world = World::new();
    let daemon = world.daemon();
    let point = |phase, id, ts| json!({ "ph": phase, "name": "flow", "cat": "a", "id": id, "bp": "e", "pid": 1, "tid": 1, "ts": ts });
    let mut events = vec![span("from", "a", 1, FLOWS + 10), span("to", "a", 2 * FLOWS, FLOWS)];
    events.extend((0..=FLOWS).map(|id| point("s", id, 2 + id)));
    events.extend((0..FLOWS).map(|id| point("f", id, 2 * FLOWS + id)));
    start(&mut daemon.connect(), "", "a.json", json!({}));
    let reply = post(&daemon, "/events?target=a", JSON, Value::from(events).to_string()).1;
    let report = stop(&mut daemon.connect(), "all");

    let trace = Trace::load(world.path("traces/a.json"));
    assert_eq!(["s", "f"].map(|phase| trace.all(phase, "flow").len() as u64), [FLOWS; 2]);
    assert_eq!(trace.one("I", "data_loss")["args"]["cause"], "loose_flow");
    let accounts = [&reply["accepted"], &report["eventCount"], &report["lostEventCount"]];
    assert_eq!(accounts, [2 * FLOWS + 3, 2 * FLOWS + 2, 1]);
    world.succeed(&["summary", "traces/a.json", "--budget", "to:count<2"]);
}

#[test]
fn spans_past_the_limit_of_open_ones_are_delivered_and_not_also_lost() {
    const SPANS: u64 = 1000;
    let world = World::new();
    let daemon = world.daemon_with(&["--max-open-spans=100"]);
    let event = |phase, id, ts| json!({ "ph": phase, "name": "task", "cat": "a", "id": id, "pid": 1, "ts": ts });
    let begins = (0..SPANS).map(|id| event("b", id, 1 + id));
    let ends = (0..SPANS).map(|id| event("e", id, 1 + SPANS + id));
    start(&mut daemon.connect(), "", "a.json", json!({}));
    post(&daemon, "/events?target=a", JSON, begins.chain(ends).collect::<Value>().to_string());
    let report = stop(&mut daemon.connect(), "all");
    assert_eq!([&report["eventCount"], &report["lostEventCount"]], [SPANS, 0]);
    assert_eq!(report["dataLossOccurred"], true, "their durations are not the true ones");
}

#[test]
fn both_ways_in_raise_alerts() {
    let world = World::new();
    let daemon = world.daemon();
    let (mut socket, _) =
        tungstenite::connect(format!("ws://{}/events?target=a", daemon.host())).unwrap();
    let options = json!({ "triggers": [{ "alert": "slow", "action": "terminate" }] });
    let config = json!({ "startTimeoutMilliseconds": 0, "flushTimeoutMilliseconds": 0 });
    for file in ["posted.json", "sent.json"] {
        daemon
            .connect()
            .call("Recording.startRecording", request("", file, options.clone(), config.clone()));
        match file {
            "posted.json" => {
                assert_eq!(post(&daemon, "/events?target=b&alert=slow", JSON, "").0, 200)
            }
            _ => socket.send(r#"{"alert":"slow"}"#.into()).unwrap(),
        }
        eventually(|| world.path("traces").join(file).exists());
        eventually(|| world.run(&["status"]).stdout.starts_with(b"Nothing"));
    }
}

#[test]
fn a_listening_producer_is_told_to_start_flush_and_stop() {
    let world = World::new();
    let daemon = world.daemon_with(&["--flush-timeout", "60", "--start-timeout", "60"]);
    let (mut socket, _) =
        tungstenite::connect(format!("ws://{}/events?target=a", daemon.host())).unwrap();
    daemon.wait_for_producers(1);
    let producer = thread::spawn(move || {
        let mut heard = Vec::<Value>::new();
        while heard.last().is_none_or(|message| message["command"] != "stop") {
            heard.push(serde_json::from_slice(&socket.read().unwrap().into_data()).unwrap());
            if let Some(id) = heard[heard.len() - 1]["id"].as_u64() {
                socket.send(span("flushed", "db", id * 10, 1).to_string().into()).unwrap();
                socket.send(json!({ "flushed": id }).to_string().into()).unwrap();
            }
        }
        heard.retain(|message| message.get("command").is_some());
        heard
    });
    let trace = daemon.record_with(json!({ "categories": "d*,-dns" })).end();
    assert_eq!(trace.names(), ["flushed"; 2]);
    let start = json!({ "command": "start", "categories": ["d*"], "excluded": ["dns"] });
    let flush = |id| json!({ "command": "flush", "id": id });
    assert_eq!(producer.join().unwrap(), [start, flush(1), flush(2), json!({ "command": "stop" })]);
}

#[test]
fn bad_requests_are_refused_with_the_reason() {
    let world = World::new();
    let daemon = world.daemon();
    let mut bomb = GzEncoder::new(Vec::new(), Compression::fast());
    bomb.write_all(&vec![b' '; 65 << 20]).unwrap();
    let bomb = bomb.finish().unwrap();
    let protobuf = "Content-Type: application/x-protobuf";
    let cases: [(&str, &str, &[u8], u16, &str); 10] = [
        ("/events", JSON, b"[]", 400, "target=NAME"),
        ("/events?target=a", JSON, b"<html>", 400, "looks like HTML"),
        ("/events?target=a", "Origin: http://example.test", b"[]", 403, "Web pages"),
        ("/events?target=a", JSON, &bomb, 413, "64 MB"),
        ("/v1/traces", "Origin: null", b"{}", 403, "Web pages"),
        ("/v1/traces", "Content-Type: text/plain", b"{}", 415, "Content-Type"),
        (
            "/v1/traces",
            "Content-Type: application/json\r\nContent-Encoding: br",
            b"{}",
            415,
            "gzip",
        ),
        ("/v1/traces", JSON, br#"{"resourceSpans":7}"#, 400, "expected a sequence"),
        ("/v1/traces", protobuf, b"\x0a\x7f", 400, "Protobuf"),
        ("/v1/traces", protobuf, &bomb, 413, "64 MB"),
    ];
    for (path, headers, body, expected, reason) in cases {
        let (status, reply) = post(&daemon, path, headers, body);
        assert_eq!(status, expected, "{path}: {reply}");
        assert!(reply.to_string().contains(reason), "{path}: {reply}");
    }
}

#[test]
fn a_stop_waits_for_late_otlp_spans_and_keeps_orphans() {
    let world = World::new();
    let daemon = world.daemon_with(&["--flush-timeout", "1"]);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let span = |name: &str, id: &str, parent: &str, ago_ms: u64, ms: u64| {
        let start = now - ago_ms * 1_000_000;
        json!({ "traceId": "ab".repeat(16), "spanId": id.repeat(16), "parentSpanId": parent.repeat(16), "name": name,
            "startTimeUnixNano": start.to_string(), "endTimeUnixNano": start + ms * 1_000_000, "status": { "code": 2 },
            "attributes": [{ "key": "rows", "value": { "intValue": "7" } }] })
    };
    let export = |spans: Value| {
        let resource = json!({ "attributes": [{ "key": "service.name", "value": { "stringValue": "shop" } }] });
        let body = json!({ "resourceSpans": [{ "resource": resource, "scopeSpans": [{ "spans": spans }] }] });
        post(&daemon, "/v1/traces", JSON, body.to_string())
    };
    assert_eq!(export(json!([])), (200, json!({})));
    let mut client = daemon.connect();
    start(&mut client, "shop", "a.json", json!({}));
    let (status, reply) =
        export(json!([span("child", "2", "1", 90, 10), span("bad", "x", "", 90, 10)]));
    assert_eq!((status, &reply["partialSuccess"]["rejectedSpans"]), (200, &json!(1)));
    export(json!([span("root", "1", "", 100, 50)]));
    export(json!([span("orphan", "3", "9", 95, 10)]));
    client.call("Recording.stopRecording", json!({ "name": "shop" }));

    let trace = Trace::load(world.path("traces/a.json"));
    let [root, child, orphan] = ["root", "child", "orphan"].map(|name| trace.one("b", name));
    assert_eq!(root["id"], child["id"]);
    assert_ne!(root["id"], orphan["id"]);
    assert_eq!(ns(&child["ts"]) - ns(&root["ts"]), 10_000_000);
    assert_eq!(
        [&child["args"]["rows"], &child["args"]["otel.status"]],
        [&json!(7), &json!("error")]
    );
}

/// A debugging port that opens, and refuses to trace.
#[test]
fn a_busy_upstream_is_a_recording_error_and_tcp_clients_cannot_attach() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}/devtools/page/1", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten().flat_map(tungstenite::accept) {
            while let Ok(Message::Text(command)) = socket.read() {
                let id = serde_json::from_str::<Value>(&command).unwrap()["id"].take();
                let reply =
                    json!({ "id": id, "error": { "message": "Tracing has already been started" } });
                _ = socket.send(reply.to_string().into());
            }
        }
    });
    let world = World::new();
    let daemon = world.daemon_with(&["--attach", &url]);
    let mut client = daemon.connect();
    let error =
        client.error("Recording.startRecording", request("chrome", "a.json", json!({}), json!({})));
    assert_eq!(error["data"], "RECORDING_ALREADY_STARTED");
    assert!(world.files("traces").is_empty());
    assert!(
        client.error("Inventory.attach", json!({ "url": url }))["message"]
            .to_string()
            .contains("Unix socket")
    );
}
