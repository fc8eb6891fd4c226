//! Durations, triggers and the flight recorder.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    machine::{Need, lacks},
    processes::{Daemon, PRODUCER, Process, World},
    recordings::{request, start, stop},
};
use crate::{
    client::Client,
    trace::{Trace, ns},
};

fn arm(daemon: &Daemon, options: Value) -> Client {
    let mut client = daemon.connect();
    client.call(
        "Recording.startRecording",
        request("", "a.json", options, json!({ "bufferingMode": "circular" })),
    );
    client
}

fn on(trigger: Value) -> Value {
    json!({ "triggers": [trigger] })
}

#[test]
fn a_duration_racing_a_trigger_and_a_stop_ends_exactly_once() {
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    let mut listener = daemon.connect();
    listener.call("Recording.enable", json!({}));
    for round in 0..60 {
        let trigger = json!({ "alert": "now", "action": "terminate" });
        let mut client = arm(
            &daemon,
            json!({ "duration": f64::from(round % 12) / 1000.0, "triggers": [trigger] }),
        );
        program.tell(&format!("sleep {}\nalert now", round % 3));
        program.answer();
        program.ask(&format!("sleep {}", round % 10));
        let stopped = client.try_call("Recording.stopRecording", json!({ "name": "all" }));
        program.answer();
        let report = listener.wait_for("Recording.recordingFinished");
        match stopped {
            Ok(reply) => assert_eq!(reply, report),
            Err(error) => {
                assert_eq!(error["data"], "NO_SUCH_TRACE_FILE");
                assert_ne!(report["reason"], "requested");
            }
        }
        assert_eq!(world.files("traces"), ["a.json"]);
        Trace::load(world.path("traces/a.json"));
    }
    start(&mut listener, "", "last.json", json!({}));
    stop(&mut listener, "all");
    assert!(
        listener.wait_for("Recording.recordingFinished")["outputFile"]
            .as_str()
            .unwrap()
            .ends_with("last.json")
    );
}

#[test]
fn only_the_named_alert_fires_whatever_the_categories() {
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    let (mut client, trigger) = (
        daemon.connect(),
        json!({ "alert": "a name longer than ffx allows", "action": "terminate" }),
    );
    client.call(
        "Recording.startRecording",
        request("app", "a.json", on(trigger.clone()), json!({ "categories": ["none"] })),
    );
    for command in ["alert a name", "sleep 50", "alert a name longer than ffx allows"] {
        program.run(command);
    }
    let report = client.wait_for("Recording.recordingFinished");
    assert_eq!(
        [&report["reason"], &report["trigger"], &report["eventCount"]],
        [&json!("trigger"), &trigger, &json!(2)]
    );
}

#[test]
fn a_trigger_keeps_a_while_before_and_records_a_while_after() {
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    let trigger = json!({ "alert": "x", "action": "terminate", "lookback": 1, "delay": 1 });
    let mut client = arm(&daemon, on(trigger));
    program
        .tell("instant long before\nsleep 2000\ninstant before\nalert x\nsleep 100\ninstant after");
    let report = client.wait_for("Recording.recordingFinished");
    let trace = Trace::load(world.path("traces/a.json"));
    assert_eq!(trace.names(), ["sleep", "outer", "before", "sleep", "outer", "after"]);
    assert_eq!(report["eventCount"], 7);
}

#[test]
fn a_crash_fires_and_an_exit_does_not() {
    let world = World::new();
    let daemon = world.daemon();
    for death in ["kill", "abort", "panic"] {
        let mut client = arm(&daemon, on(json!({ "crash": true, "action": "terminate" })));
        for command in ["exit 0", "exit 1", &format!("sleep 50\ndie {death}")] {
            let mut program = world.producer("app");
            program.tell(command);
            daemon.wait_for_producers(0);
        }
        client.wait_for("Recording.recordingFinished");
        let trace = Trace::load(world.path("traces/a.json"));
        let ends: Vec<_> =
            trace.all("I", "process_ended").iter().map(|end| end["args"].clone()).collect();
        assert_eq!(
            ends[..2],
            [0, 1].map(|status| json!({ "crashed": false, "exit_status": status }))
        );
        assert_eq!(ends[2]["crashed"], true, "after {death}");
    }
}

#[test]
fn a_stop_is_no_crash_and_leaves_the_snapshot_for_one() {
    if lacks(Need::ExitStatuses) {
        return;
    }
    let world = World::new();
    let daemon = world.daemon();
    let mut client = arm(&daemon, on(json!({ "crash": true, "action": "snapshot" })));
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let mut program = Process::start_producer(
            world.command("env", &["--default-signal"]).arg(&*PRODUCER).arg("app"),
        );
        program.run("open");
        program.signal(signal);
        daemon.wait_for_producers(0);
    }
    world.producer_with(&["app"]).ask("die segv");
    let snapshot = client.wait_for("Recording.snapshotTaken");
    let file = snapshot["outputFile"].as_str().unwrap();

    let crashes = world.json(&["explain", file, "--json"])["crashes"].take();
    assert_eq!(crashes.as_array().unwrap().len(), 1, "{crashes}");
    assert_eq!(crashes[0]["signal"], Signal::SEGV.as_raw());
    let trace = Trace::load(file);
    let open = trace.all("X", "open");
    assert_eq!(open.iter().filter(|span| span["args"]["unfinished"] == true).count(), 3);
}

#[test]
fn a_slow_span_takes_snapshots_of_which_the_latest_are_kept() {
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    let trigger = json!({ "span": "sleep", "exceeds": 0.2, "action": "snapshot" });
    let mut client =
        arm(&daemon, json!({ "triggers": [trigger], "snapshotInterval": 0, "maxSnapshots": 2 }));
    program.run("sleep 0");
    for number in 1..=3 {
        program.run("sleep 210");
        let trace =
            Trace::load(client.wait_for("Recording.snapshotTaken")["outputFile"].as_str().unwrap());
        assert_eq!(
            trace.all("X", "sleep").iter().filter(|span| ns(&span["dur"]) > 200_000_000).count(),
            number
        );
    }
    let manual =
        client.call("Recording.snapshot", json!({ "name": "all", "outputFile": "mine.pftrace" }));
    assert_eq!(manual["eventCount"], 8);
    assert!(stop(&mut client, "all")["notices"][0].as_str().unwrap().ends_with("the latest: 1"));
    assert_eq!(
        world.files("traces"),
        ["a.json", "a.snapshot-2.json", "a.snapshot-3.json", "mine.pftrace"]
    );
    let trigger_of = |file| world.json(&["explain", file, "--json"])["trigger"].take();
    assert_eq!(trigger_of("traces/a.snapshot-3.json"), "@span:sleep>0.2s");
    assert_eq!(trigger_of("traces/mine.pftrace"), Value::Null);
}

#[test]
fn a_caught_panic_and_an_error_each_fire_their_own_trigger() {
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    for (condition, near_miss, command) in
        [("panic", "log error", "catch-panic"), ("error", "log warn", "log error")]
    {
        let mut client = arm(&daemon, on(json!({ condition: true, "action": "terminate" })));
        program.run(near_miss);
        // Triggers that have fired act before a stop does.
        assert_eq!(stop(&mut client, "all")["reason"], "requested");

        let mut client = arm(&daemon, on(json!({ condition: true, "action": "terminate" })));
        program.run(command);
        assert_eq!(client.wait_for("Recording.recordingFinished")["trigger"][condition], true);
    }
}

#[test]
fn a_span_that_hangs_fires_once_while_it_is_open() {
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    for (category, name, phase) in [("test::", "open", "X"), ("", "open task", "b")] {
        let wanted = format!("{category}{name}");
        let trigger = json!({ "openSpan": wanted, "exceeds": 0.05, "action": "snapshot" });
        let mut client = arm(&daemon, json!({ "triggers": [trigger], "snapshotInterval": 0 }));
        program.run("open");
        let snapshot = client.wait_for("Recording.snapshotTaken")["outputFile"].take();
        let trace = Trace::load(snapshot.as_str().unwrap());
        assert_eq!(trace.one(phase, name)["args"]["unfinished"], true);
        assert!(ns(&trace.one("X", "open")["dur"]) >= 49_000_000);

        for command in ["sleep 200", "close"] {
            program.run(command);
        }
        stop(&mut client, "all");
        assert_eq!(Trace::load(world.path("traces/a.json")).one(phase, name)["args"], json!({}));
        assert_eq!(world.files("traces"), ["a.json", "a.snapshot-1.json"]);
        std::fs::remove_dir_all(world.path("traces")).unwrap();
    }
}

#[test]
fn a_crash_gets_its_snapshot_when_other_triggers_have_used_up_theirs() {
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    let conditions = [("alert", json!("x")), ("panic", json!(true)), ("crash", json!(true))];
    let triggers =
        conditions.clone().map(|(key, value)| json!({ key: value, "action": "snapshot" }));
    let mut client = arm(&daemon, json!({ "triggers": triggers, "maxSnapshots": 1 }));
    for ((key, value), command) in
        conditions.into_iter().zip(["alert x", "catch-panic", "die abort"])
    {
        program.tell(command);
        assert_eq!(client.wait_for("Recording.snapshotTaken")["trigger"][key], value);
    }
}

#[test]
fn a_recording_can_wait_for_a_program_that_has_not_started() {
    let world = World::new();
    let daemon = world.daemon();
    let start = |flags: &[&str]| {
        world.succeed(
            &[&["start", "--background", "-o", "a.json", "--target", "app"], flags].concat(),
        )
    };
    assert!(
        world.fail(&["start", "--background", "--target", "app"]).contains("No target matches")
    );
    assert!(
        start(&["--trigger", "@crash:snapshot"]).contains("It will be recorded when it starts")
    );
    let mut program = world.producer("app");
    program.tell("die abort");
    program.wait();
    daemon.wait_for_producers(0);
    world.succeed(&["stop"]);
    assert_eq!(
        Trace::load(world.path("a.snapshot-1.json")).one("I", "process_ended")["args"]["crashed"],
        true
    );

    let mut namesake = world.producer("app-worker");
    let said = start(&["--trigger", "@crash:snapshot"]);
    assert!(said.contains("It will be recorded when it starts"), "{said}");
    world.succeed(&["stop"]);
    start(&["--wait-for-target"]);
    namesake.run("span other");
    world.producer("app").run("span wanted");
    world.succeed(&["stop"]);
    assert_eq!(Trace::load(world.path("a.json")).names(), ["wanted"]);
}

#[test]
fn a_request_that_makes_no_sense_is_refused() {
    let world = World::new();
    let daemon = world.daemon();
    let mut client = daemon.connect();
    for (options, word) in [
        (json!({ "duration": -1 }), "duration"),
        (json!({ "duration": 1e300 }), "duration"),
        (on(json!({ "action": "terminate" })), "exactly one"),
        (on(json!({ "alert": "x" })), "action"),
        (on(json!({ "span": "x", "action": "snapshot" })), "exceeds"),
        (on(json!({ "alert": "x", "action": "snapshot" })), "circular"),
    ] {
        let error = client.error(
            "Recording.startRecording",
            request("", "a.json", options, json!({ "bufferingMode": "streaming" })),
        );
        assert!(error.to_string().contains(word), "{error}");
    }
    assert_eq!(world.files(""), ["socket"]);
}
