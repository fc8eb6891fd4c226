//! Memory stays bounded, and the accounts balance, when loads come together.

use std::{sync::mpsc, thread};

use serde_json::{Value, json};

use super::{
    ingest::{JSON, post, span},
    processes::World,
    recordings::{start, stop},
};
use crate::{
    client::{Client, eventually},
    http,
};

fn instant(pid: u64, tid: u64) -> Value {
    json!({ "ph": "i", "name": "event", "pid": pid, "tid": tid, "ts": 1 })
}

#[test]
fn a_lossless_stream_to_a_slow_disk_is_whole_and_looking_on_costs_no_memory() {
    const SPANS: u64 = 3_000_000;
    let world = World::new();
    let daemon = world.daemon_with_slow_disk(&[]);
    let mut program = world.producer("app");
    let config =
        json!({ "bufferingMode": "streaming", "bufferSizeMegabytesHint": 1, "lossless": true });
    start(&mut daemon.connect(), "app", "a.fxt", config);
    let before = daemon.process.peak_megabytes();

    let (done, is_done) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(|| done.send(program.ask(&format!("flood-on-threads {SPANS}"))));
        let mut client = daemon.connect();
        while is_done.try_recv().is_err() {
            http::request(daemon.address(), "GET /json/list", "Host: localhost");
            for method in ["Inventory.getProviders", "Tracing.getCategories", "Recording.status"] {
                client.call(method, json!({}));
            }
        }
    });
    // Four full rings take 16 MB, and their events as much again. All the spans would take 48 more.
    let growth = daemon.process.peak_megabytes() - before;
    assert!(growth < 50, "{growth} MB");
    let report = stop(&mut daemon.connect(), "app");
    assert_eq!([&report["eventCount"], &report["lostEventCount"]], [SPANS, 0]);
}

#[test]
fn a_producer_has_65536_threads_and_is_told_of_the_rest() {
    const LIMIT: u64 = 65_536;
    let world = World::new();
    let daemon = world.daemon();
    let config = json!({ "startTimeoutMilliseconds": 0, "flushTimeoutMilliseconds": 0 });
    start(&mut daemon.connect(), "", "a.fxt", config);
    let check = |reply: &Value| {
        assert_eq!([&reply["accepted"], &reply["rejected"]], [LIMIT, 10]);
        assert!(reply["warnings"][0].as_str().unwrap().contains("65536 threads"), "{reply}");
    };

    let new_threads: Value = (1..=LIMIT + 10).map(|tid| instant(1, tid)).collect();
    let mut socket = Client::connect(&format!("ws://{}/events?target=threads", daemon.host()));
    socket.socket.send(new_threads.to_string().into()).unwrap();
    let mut messages = std::iter::repeat_with(|| socket.next_event());
    check(&messages.find(|message| message.get("command").is_none()).unwrap());

    let new_processes: Value = (1..=LIMIT + 10).map(|pid| instant(pid, 1)).collect();
    check(&post(&daemon, "/events?target=processes", JSON, new_processes.to_string()).1);
    let report = stop(&mut daemon.connect(), "all");
    assert_eq!([&report["eventCount"], &report["lostEventCount"]], [2 * LIMIT, 20]);
}

#[test]
fn many_senders_that_fill_the_tables_leave_room_for_a_program() {
    let world = World::new();
    let daemon = world.daemon_with(&["--max-buffer-mb=256"]);
    let mut senders = 0..;
    for thread_count in [2000, 1] {
        let new_threads: Value = (1..=thread_count).map(|tid| instant(1, tid)).collect();
        senders.find(|sender| {
            let route = format!("/events?target={sender}");
            post(&daemon, &route, JSON, new_threads.to_string()).1["rejected"] != 0
        });
    }
    let mut program = world.producer("late");
    start(&mut daemon.connect(), "late", "a.json", json!({}));
    program.run("spans 100");
    let report = stop(&mut daemon.connect(), "late");
    assert_eq!([&report["eventCount"], &report["lostEventCount"]], [100, 0]);
}

#[test]
fn large_bodies_take_turns() {
    const BODY_MEGABYTES: usize = 15;
    let world = World::new();
    let daemon = world.daemon_with(&["--max-body-mb=16"]);
    let before = daemon.process.peak_megabytes();
    let body = span("a", "a", 1, 1).to_string() + &" ".repeat(BODY_MEGABYTES << 20);
    let address = daemon.address();
    thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| {
                let (status, reply) =
                    http::post(address, "/events?target=a", JSON, body.as_bytes());
                assert!(status == 200 || reply.contains("--max-body-mb"), "{status} {reply}");
            });
        }
    });
    // Twice the limit is for the bodies, and as much again for the allocator's copies as they grow.
    let growth = daemon.process.peak_megabytes() - before;
    assert!(growth < 4 * 16 + 16, "{growth} MB");
}

#[test]
fn the_memory_of_traces_that_clients_abandon_is_returned() {
    let world = World::new();
    let daemon = world.daemon_with(&["--lossless"]);
    let mut program = world.producer("app");
    let before = daemon.process.resident_megabytes();
    let client = daemon.record();
    program.run("large 3000");
    eventually(|| daemon.process.resident_megabytes() > before + 150);
    drop(client);
    eventually(|| daemon.process.resident_megabytes() < before + 20);
}

/// A benchmark shows that the time is linear.
#[test]
fn spans_may_nest_to_any_depth() {
    const DEPTH: u64 = 40_000;
    let world = World::new();
    let daemon = world.daemon();
    let spans = (1..=DEPTH).map(|depth| span("nested", "a", depth, 2 * (DEPTH - depth) + 1));
    start(&mut daemon.connect(), "", "a.json", json!({}));
    post(&daemon, "/events?target=a", JSON, spans.collect::<Value>().to_string());
    stop(&mut daemon.connect(), "all");
    let summary = world.run(&["summary", "traces/a.json", "--json"]).stdout;
    let row = &serde_json::from_slice::<Value>(&summary).unwrap()["spans"][0];
    assert_eq!([&row["count"], &row["selfNs"]], [DEPTH, (2 * DEPTH - 1) * 1000]);
}
