//! Nothing ends in silence, and nothing keeps a daemon from ending.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use super::{
    processes::{Daemon, PRODUCER, Process, World},
    recordings::{request, start},
};
use crate::{
    client::{Client, eventually},
    trace::Trace,
};

/// A producer that a stop waits for, and that never answers.
fn mute_producer(daemon: &Daemon) -> Client {
    let socket = Client::connect(&format!("ws://{}/events?target=mute", daemon.host()));
    daemon.wait_for_producers(1);
    socket
}

#[test]
fn a_clients_timeout_is_capped() {
    let world = World::new();
    let mut daemon = world.daemon();
    let _mute = mute_producer(&daemon);
    let config = json!({ "startTimeoutMilliseconds": 0, "flushTimeoutMilliseconds": 1e9 });
    start(&mut daemon.connect(), "", "a.json", config);
    daemon.process.signal(Signal::TERM);
    assert!(daemon.process.wait().success());
    daemon.process.logged("The flush timeout was capped");
}

#[test]
fn a_second_signal_ends_the_daemon_at_once() {
    for second in [Signal::TERM, Signal::INT] {
        let world = World::new();
        let mut daemon = world.daemon_with(&["--flush-timeout", "1000", "--start-timeout", "0"]);
        let _mute = mute_producer(&daemon);
        world.succeed(&["start", "-o", "a.json"]);
        daemon.process.signal(Signal::TERM);
        daemon.process.logged("a second signal stops at once");
        // One that follows at once is taken for the first, passed on by a wrapper.
        eventually(|| !daemon.process.signal_if_running(second));
        assert_eq!(daemon.process.wait().code(), Some(128 + second.as_raw()));
    }
}

#[test]
fn a_recording_that_fails_is_logged_shown_and_in_the_exit_status() {
    let world = World::new();
    let mut daemon = world.daemon_with_small_disk();
    let mut program = world.producer("app");
    world.succeed(&["start", "-o", "a.json", "--buffering-mode", "streaming", "--background"]);
    program.run("spans 100000");
    daemon.process.logged("File too large");
    eventually(|| world.succeed(&["status"]).contains("FAILED"));
    assert!(world.succeed(&["status"]).contains("File too large"));
    assert!(world.fail(&["stop"]).contains("File too large"));
    daemon.process.signal(Signal::TERM);
    assert_eq!(daemon.process.wait().code(), Some(1));
}

#[test]
fn a_triggers_snapshot_that_fails_is_logged_and_shown() {
    let world = World::new();
    let daemon = world.daemon_with_small_disk();
    let mut program = world.producer("app");
    let options = json!({ "triggers": [{ "alert": "now", "action": "snapshot" }] });
    daemon.connect().call("Recording.startRecording", request("", "a.json", options, json!({})));
    program.run("spans 20000");
    program.run("alert now");
    daemon.process.logged("File too large");
    eventually(|| world.succeed(&["status"]).contains(r#"a snapshot of "all" FAILED"#));
}

#[test]
fn a_second_recording_to_the_same_file_is_refused() {
    let world = World::new();
    let mut first =
        Process::start_producer(world.cli(&["record", "-o", "same.json", "--"]).arg(&*PRODUCER));
    first.run("span first");
    let refusal = world.fail(&["record", "-o", "same.json", "--", "touch", "ran"]);
    assert!(refusal.contains("same.json"), "{refusal}");
    assert!(!world.path("ran").exists(), "{refusal}");
    first.tell("exit 0");
    assert!(first.wait().success());
    assert_eq!(Trace::load(world.path("same.json")).names(), ["first"]);
}

#[test]
fn a_snapshot_does_not_follow_a_link_that_was_made_after_the_start() {
    let world = World::new();
    let daemon = world.daemon();
    for folder in ["traces/sub", "outside"] {
        fs::create_dir_all(world.path(folder)).unwrap();
    }
    start(&mut daemon.connect(), "", "sub/a.json", json!({}));
    fs::rename(world.path("traces/sub"), world.path("traces/moved")).unwrap();
    std::os::unix::fs::symlink("../outside", world.path("traces/sub")).unwrap();
    assert!(world.fail(&["snapshot", "--port", daemon.port()]).contains("replaced by a link"));
    assert!(world.files("outside").is_empty());
}
