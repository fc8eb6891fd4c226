//! What scripts ask for beside traces: metrics, memory dumps and CPU profiles.

use std::collections::BTreeMap;

use procfs::process::Process;
use serde_json::{Value, json};

use super::{
    ingest::{JSON, post},
    machine::{Need, lacks},
    processes::{self, PYTHON, World},
};
use crate::{client::Client, files::cases::row};

fn metrics(client: &mut Client) -> BTreeMap<String, f64> {
    let reply = client.call("Performance.getMetrics", json!({}));
    let entry = |metric: &Value| {
        (metric["name"].as_str().unwrap().into(), metric["value"].as_f64().unwrap())
    };
    reply["metrics"].as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn metrics_are_the_targets_own_cpu_time_and_memory() {
    let world = World::new();
    let daemon = world.daemon();
    let [mut busy, _idle] = ["busy", "idle"].map(|name| world.producer(name));
    let [mut of_busy, mut of_idle] = ["busy", "idle"].map(|name| {
        let mut client = daemon.connect();
        client.attach(name);
        client
    });
    let before = metrics(&mut of_busy);
    busy.run("spin-on-thread");
    let after = metrics(&mut of_busy);
    // The thread computes for 200 ms by its own clock, and the kernel counts in steps of 10 ms.
    let spent = after["TaskDuration"] - before["TaskDuration"];
    assert!((0.17..0.26).contains(&spent), "{spent}");
    assert!(after["ScriptDuration"] <= after["TaskDuration"]);
    assert!(metrics(&mut of_idle)["TaskDuration"] < 0.15);

    let pages = Process::new(busy.pid().cast_signed()).unwrap().statm().unwrap().resident;
    let ratio = after["JSHeapUsedSize"] / (pages * procfs::page_size()) as f64;
    assert!((0.8..1.2).contains(&ratio), "{ratio}");
    assert!(after["JSHeapTotalSize"] >= after["JSHeapUsedSize"]);
}

#[test]
fn a_memory_dump_of_a_program_without_a_probe_is_that_programs() {
    if lacks(Need::LinuxBackEnd) {
        return;
    }
    let world = World::new();
    let script = "held = b'x' * (100 << 20); print('done', flush=True); input()";
    let mut python = processes::Process::start(&mut world.command(PYTHON, &["-c", script]));
    assert_eq!(python.answer(), "done");
    let daemon = world.daemon_with(&["--pid", &python.pid().to_string()]);
    let mut client = Client::connect(&format!("ws://{}/devtools/page/python3", daemon.host()));
    client.call("Tracing.start", json!({ "categories": "disabled-by-default-memory-infra" }));
    assert_eq!(client.call("Tracing.requestMemoryDump", json!({}))["success"], true);

    let trace = client.end();
    let dump = trace.one("v", "explicitly_triggered");
    assert_eq!(dump["pid"], python.pid());
    let resident = dump["args"]["dumps"]["process_totals"]["resident_set_bytes"].as_str().unwrap();
    assert_eq!(u64::from_str_radix(resident, 16).unwrap() >> 20, python.resident_megabytes());
}

#[test]
fn counters_are_metrics_while_anyone_records_them() {
    let world = World::new();
    let daemon = world.daemon();
    let mut recorder = daemon.record();
    let counter = |name, pid, ts, value| json!({ "ph": "C", "name": name, "pid": pid, "ts": ts, "args": { "value": value } });
    let events = json!([
        counter("depth", 1, 20, 3),
        counter("depth", 1, 10, 9),
        counter("depth", 2, 5, 4),
        counter("Timestamp", 1, 5, -1)
    ]);
    post(&daemon, "/events?target=app", JSON, events.to_string());

    let mut client = daemon.connect();
    let during = metrics(&mut client);
    assert_eq!(during["depth"], 7.0);
    assert!(during["Timestamp"] > 0.0);
    recorder.end();
    assert!(!metrics(&mut client).contains_key("depth"));
}

#[test]
fn a_profile_has_the_cpu_time_of_every_thread() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let daemon = world.daemon();
    let mut programs = ["app", "app"].map(|name| world.producer(name));
    let mut client = daemon.connect();
    assert_eq!(client.error("Profiler.stop", json!({}))["message"], "No recording profiles found");
    for interval in [0, -1, 99, 1_000_001] {
        assert_eq!(
            client.error("Profiler.setSamplingInterval", json!({ "interval": interval }))["code"],
            -32602
        );
    }
    client.call("Profiler.setSamplingInterval", json!({ "interval": 4000 }));
    client.call("Profiler.start", json!({}));
    for program in &mut programs {
        program.tell("spin-on-thread");
    }
    for program in &mut programs {
        assert_eq!(program.answer(), "done");
    }
    let reply = client.call("Profiler.stop", json!({}));
    assert_eq!(reply["dataLossOccurred"], false);

    std::fs::write(world.path("a.cpuprofile"), reply["profile"].to_string()).unwrap();
    let summary = world.json(&["summary", "a.cpuprofile", "--json"]);
    let spin = row(&summary["functions"], "producer::linux::spin");
    assert!(spin["location"].as_str().unwrap().contains("fixtures/producer.rs:"));
    // Each of the two computes for 200 ms.
    let total_ms = spin["totalNs"].as_u64().unwrap() / 1_000_000;
    assert!((300..500).contains(&total_ms), "{total_ms}");
    // Each thread's first sample stands for only a part of its period.
    let sample_count = spin["totalSamples"].as_u64().unwrap();
    assert!((total_ms / 4..=total_ms / 4 + 2).contains(&sample_count), "{spin}");
}
