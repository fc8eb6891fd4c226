//! The `Recording` domain: the ffx model, and its files.

use std::{fs, os::unix::fs::symlink};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::processes::World;
use crate::{client::Client, trace::Trace};

pub fn request(target: &str, file: &str, options: Value, config: Value) -> Value {
    json!({ "targetQuery": { "stringMatcher": target }, "outputFile": file, "options": options, "targetConfig": config })
}

pub fn start(client: &mut Client, target: &str, file: &str, config: Value) -> Value {
    client.call("Recording.startRecording", request(target, file, json!({}), config))
}

pub fn stop(client: &mut Client, name: &str) -> Value {
    client.call("Recording.stopRecording", json!({ "name": name }))
}

fn refusal(client: &mut Client, target: &str, file: &str) -> Value {
    let error =
        client.error("Recording.startRecording", request(target, file, json!({}), json!({})));
    assert_eq!(error["code"], -32000);
    error
}

fn streaming() -> Value {
    json!({ "bufferingMode": "streaming", "bufferSizeMegabytesHint": 1 })
}

/// `TARGET_PROXY_OPEN` is among the tests of untrusted producers.
#[test]
fn each_error_has_its_cause_and_a_refusal_touches_nothing() {
    let world = World::new();
    let daemon = world.daemon();
    let _programs = ["web", "web-api", "worker"].map(|name| world.producer(name));
    drop(world.producer("gone"));
    daemon.wait_for_producers(3);
    let client = &mut daemon.connect();
    assert_eq!(refusal(client, "nobody", "a.json")["data"], "NO_SUCH_TARGET");
    assert!(
        refusal(client, "we", "a.json")["message"]
            .as_str()
            .unwrap()
            .ends_with(r#""web", "web-api""#)
    );
    assert_eq!(refusal(client, "gone", "a.json")["data"], "DISCONNECTED_TARGET");
    for file in ["a.txt", "missing/a.json", "", "a\0.json"] {
        assert_eq!(refusal(client, "web", file)["data"], "RECORDING_START", "{file}");
    }
    assert_eq!(world.files(""), ["socket"]);

    assert_eq!(start(client, "web", "a.json", json!({}))["target"]["nodename"], "web");
    assert_eq!(refusal(client, "web", "a.json")["data"], "RECORDING_ALREADY_STARTED");
    symlink("a.json", world.path("traces/link.json")).unwrap();
    for file in
        ["./a.json", "../traces/a.json", "link.json", world.path("traces/a.json").to_str().unwrap()]
    {
        assert_eq!(refusal(client, "ork", file)["data"], "DUPLICATE_TRACE_FILE", "{file}");
    }
    assert_eq!(
        client.error("Recording.stopRecording", json!({ "name": "worker" }))["data"],
        "NO_SUCH_TRACE_FILE"
    );

    fs::create_dir(world.path("traces/a.json")).unwrap();
    let error = client.error("Recording.stopRecording", json!({ "name": "web" }));
    assert_eq!(error["data"], "RECORDING_STOP");
    assert!(error["message"].as_str().unwrap().ends_with("a.partial.json"));
    assert_eq!(
        client.error("Recording.stopRecording", json!({ "name": "web" }))["data"],
        "NO_SUCH_TRACE_FILE"
    );
}

/// The next two tests try each of them.
#[test]
fn two_methods_name_a_file_to_write() {
    let schema: Value = serde_json::from_str(include_str!("../../../protocol/cdp.json")).unwrap();
    let domains = schema["domains"].as_array().unwrap();
    let commands = domains.iter().flat_map(|domain| domain["commands"].as_array().unwrap());
    let writers =
        commands.filter(|command| command["parameters"].to_string().contains("outputFile"));
    let names: Vec<_> = writers.map(|command| &command["name"]).collect();
    assert_eq!(names, ["startRecording", "snapshot"]);
}

#[test]
fn over_tcp_no_path_leaves_the_output_folder() {
    let world = World::new();
    let daemon = world.daemon_with(&["--output-dir", "out"]);
    fs::create_dir(world.path("out")).unwrap();
    symlink("..", world.path("out/up")).unwrap();
    symlink("../escaped.json", world.path("out/link.json")).unwrap();
    symlink("loop.json", world.path("out/loop.json")).unwrap();
    let absolute = world.path("outside.json");
    let client = &mut daemon.connect();
    for file in [
        "../a.json",
        "up/a.json",
        "link.json",
        "loop.json",
        "../out2/a.json",
        "x/../../a.json",
        absolute.to_str().unwrap(),
    ] {
        assert_eq!(refusal(client, "", file)["data"], "RECORDING_START", "{file}");
        start(client, "", "inside.json", json!({}));
        client.error("Recording.snapshot", json!({ "name": "all", "outputFile": file }));
        stop(client, "all");
    }
    assert_eq!(world.files(""), ["out", "socket"]);
    assert!(world.run(&["start", "-o", "owners.json"]).status.success());
}

#[test]
fn over_tcp_no_snapshot_leaves_the_output_folder() {
    let world = World::new();
    let daemon = world.daemon_with(&["--output-dir", "out"]);
    fs::create_dir(world.path("elsewhere")).unwrap();
    assert!(world.run(&["start", "-o", "elsewhere/a.json"]).status.success());
    let client = &mut daemon.connect();
    for params in
        [json!({ "name": "all" }), json!({ "name": "all", "outputFile": "../elsewhere/b.json" })]
    {
        let message = client.error("Recording.snapshot", params)["message"].to_string();
        assert!(message.contains("outside the output folder"), "{message}");
    }
    assert_eq!(world.files("elsewhere"), ["a.partial.json"]);

    client.call("Recording.snapshot", json!({ "name": "all", "outputFile": "b.json" }));
    assert!(world.run(&["snapshot"]).status.success());
    assert_eq!([world.files("out").len(), world.files("elsewhere").len()], [1, 2]);
}

#[test]
fn a_name_is_a_target_first_and_then_a_file() {
    let world = World::new();
    let daemon = world.daemon();
    let (_programs, client) =
        (["b.json", "other"].map(|name| world.producer(name)), &mut daemon.connect());
    start(client, "b.json", "a.json", json!({}));
    start(client, "other", "b.json", json!({}));
    let targets = [(); 2].map(|()| stop(client, "b.json")["target"]["nodename"].take());
    assert_eq!(targets, ["b.json", "other"]);
}

#[test]
fn status_is_a_snapshot_in_pages() {
    let world = World::new();
    let daemon = world.daemon();
    let (names, client) =
        ((0..25).map(|n| format!("app-{n}")).collect::<Vec<_>>(), &mut daemon.connect());
    let _programs: Vec<_> = names.iter().map(|name| world.producer(name)).collect();
    let (triggers, config) =
        (json!([{ "alert": "x", "action": "terminate" }]), json!({ "categories": ["test"] }));
    for name in &names {
        let options = json!({ "duration": 1000.5, "triggers": triggers });
        client.call(
            "Recording.startRecording",
            request(name, &format!("{name}.fxt"), options, config.clone()),
        );
    }
    let iterator = client.call("Recording.status", json!({}));
    stop(client, "app-24");
    let pages =
        [(); 4].map(|()| client.call("Recording.getNext", iterator.clone())["entries"].take());
    assert_eq!(pages.each_ref().map(|page| page.as_array().unwrap().len()), [20, 5, 0, 0]);
    let entry = &pages[0][0];
    assert_eq!(
        [&entry["config"], &entry["triggers"], &entry["duration"]],
        [&config, &triggers, &json!(1000.5)]
    );
    assert!((900.0..1000.5).contains(&entry["remainingRuntime"].as_f64().unwrap()));
    daemon.record().end();
}

#[test]
fn a_recording_survives_its_client_and_its_target_and_ends_at_shutdown() {
    let world = World::new();
    let (mut daemon, mut program) = (world.daemon(), world.producer("app"));
    fs::create_dir(world.path("traces")).unwrap();
    let earlier = br#"{"traceEvents":[]}"#;
    fs::write(world.path("traces/a.json.gz"), earlier).unwrap();
    start(&mut daemon.connect(), "app", "a.json.gz", json!({}));
    let mut listener = daemon.connect();
    listener.call("Recording.enable", json!({}));
    program.tell("die kill");
    daemon.wait_for_producers(0);
    assert_eq!(fs::read(world.path("traces/a.json.gz")).unwrap(), earlier);

    daemon.process.signal(Signal::TERM);
    let report = listener.wait_for("Recording.recordingFinished");
    assert_eq!([&report["reason"], &report["eventCount"]], [&json!("shutdown"), &json!(4)]);
    assert!(daemon.process.wait().success());
    assert_eq!(world.files("traces"), ["a.json.gz"]);
    assert_eq!(
        Trace::load(world.path("traces/a.json.gz")).one("I", "process_ended")["args"]["crashed"],
        true
    );
}

#[test]
fn each_mode_keeps_its_own_part() {
    const SPANS: u64 = 60_000;
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    let client = &mut daemon.connect();
    for (mode, kept) in [("oneshot", 0), ("circular", SPANS - 1)] {
        start(
            client,
            "app",
            "a.json",
            json!({ "bufferingMode": mode, "bufferSizeMegabytesHint": 1 }),
        );
        program.run(&format!("spans {SPANS}"));
        let (report, trace) = (stop(client, "app"), Trace::load(world.path("traces/a.json")));
        let spans = trace.all("X", "span");
        assert!(spans.iter().any(|span| span["args"]["n"] == kept), "{mode} lost number {kept}");
        assert!(trace.data_loss, "{mode}");
        assert_eq!(
            [&report["eventCount"], &report["lostEventCount"]],
            [spans.len() as u64, SPANS - spans.len() as u64]
        );
    }
}

#[test]
fn a_stream_ten_times_its_buffer_is_whole() {
    const SPANS: u64 = (10 << 20) / 40;
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    let (client, mut config) = (&mut daemon.connect(), streaming());
    config["lossless"] = true.into();
    start(client, "app", "a.json", config);
    program.run(&format!("spans {SPANS}"));
    let report = stop(client, "app");
    assert_eq!(
        [&report["eventCount"], &report["dataLossOccurred"]],
        [&json!(SPANS), &json!(false)]
    );
    // One line at a time, since the whole would crowd the tests of memory in this process.
    let text = fs::read_to_string(world.path("traces/a.json")).unwrap();
    let numbers = text
        .lines()
        .filter_map(|line| line.split_once(r#"{"n":"#)?.1.split('}').next()?.parse::<u64>().ok());
    assert!(numbers.eq(0..SPANS));
}

#[test]
fn a_stream_keeps_the_events_and_losses_of_processes_long_gone() {
    let world = World::new();
    let (daemon, mut stayer) = (world.daemon(), world.producer("stayer"));
    // Room for all of it, so that only the rings lose anything, however slow the disk.
    let config = json!({ "bufferingMode": "streaming", "bufferSizeMegabytesHint": 64 });
    start(&mut daemon.connect(), "", "a.json", config);
    for _ in 0..10 {
        let mut programs = ["a", "b"].map(|name| world.producer(name));
        daemon.process.freeze();
        programs[0].run("large 70");
        daemon.process.signal(Signal::CONT);
        for program in programs.iter_mut().chain([&mut stayer]) {
            program.run("spans 1");
        }
    }
    let report = stop(&mut daemon.connect(), "all");
    let text = fs::read_to_string(world.path("traces/a.json")).unwrap();
    let delivered = text.matches(r#""cat":"test""#).count() as u64;
    assert_eq!(report["lostEventCount"], 10 * 73 - delivered);
    assert_eq!(report["losses"].as_array().unwrap().len(), 10);
}

#[test]
fn a_provider_may_have_its_own_categories_and_buffer() {
    let world = World::new();
    let daemon = world.daemon();
    let [mut small, mut picky, mut usual] =
        ["small", "picky", "usual"].map(|name| world.producer(name));
    let specs = json!([{ "name": "small", "bufferSizeMegabytesHint": 1 }, { "name": "picky", "categories": ["other"] }, { "name": "typo" }]);
    start(
        &mut daemon.connect(),
        "",
        "a.json",
        json!({ "categories": ["test"], "providerSpecs": specs }),
    );
    assert_eq!(
        [&mut picky, &mut usual].map(|program| program.ask("recording?")),
        ["true", "false"]
    );
    for program in [&mut small, &mut picky, &mut usual] {
        program.run("large 30");
    }
    let report = stop(&mut daemon.connect(), "all");
    assert_eq!(
        (report["losses"].as_array().unwrap().len(), &report["losses"][0]["pid"]),
        (1, &json!(small.pid()))
    );
    assert_eq!(report["eventCount"], 18 + 1 + 30);
    assert!(report["notices"][0].as_str().unwrap().contains("typo"));
}

#[test]
fn the_start_timeout_is_not_an_error() {
    let world = World::new();
    let (daemon, program) = (world.daemon(), world.producer("app"));
    program.freeze();
    start(&mut daemon.connect(), "app", "a.fxt", json!({ "startTimeoutMilliseconds": 10 }));
    assert!(
        stop(&mut daemon.connect(), "app")["notices"][0].as_str().unwrap().contains("within 10ms")
    );
}

#[test]
fn what_was_streamed_survives_the_daemon_and_its_successor() {
    let world = World::new();
    let mut program = world.producer("app");
    for (file, partial) in [
        ("a.json", "a.partial.json"),
        ("a.json", "a.partial-2.json"),
        ("a.json.gz", "a.partial.json.gz"),
    ] {
        let daemon = world.daemon();
        daemon.wait_for_producers(1);
        start(&mut daemon.connect(), "app", file, streaming());
        program.run("spans 1000");
        let path = world.path("traces").join(partial);
        daemon.process.kill_when(|| {
            fs::metadata(&path).unwrap().len() > 0
                && Trace::load(&path).all("X", "span").len() == 1000
        });
    }
    assert_eq!(world.files("traces"), ["a.partial-2.json", "a.partial.json", "a.partial.json.gz"]);
}

#[test]
fn a_full_disk_ends_the_recording_and_leaves_it_loadable() {
    for file in ["a.json", "a.json.gz"] {
        let world = World::new();
        let daemon = world.daemon_with_small_disk();
        let (mut program, mut client) = (world.producer("app"), daemon.connect());
        start(&mut client, "app", file, streaming());
        program.run("spans 500000");
        let report = client.wait_for("Recording.recordingFinished");
        assert_eq!(report["reason"], "error");
        let partial = report["error"].as_str().unwrap().rsplit(' ').next().unwrap();
        assert!(partial.contains("partial"), "{report}");
        let span_count = Trace::load(partial).all("X", "span").len();
        assert!(span_count > 1000, "{span_count}");
    }
}
