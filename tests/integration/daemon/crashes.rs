//! Producers that die or freeze, and daemons that cannot keep up.

use rustix::process::Signal;
use serde_json::json;

use super::processes::{Process, World};
use crate::{
    client::eventually,
    trace::{ns, range},
};

#[test]
fn every_death_leaves_its_events_its_open_spans_and_a_mark() {
    let world = World::new();
    let daemon = world.daemon();
    for how in ["kill", "abort", "panic"] {
        let (mut program, mut client) = (world.producer("app"), daemon.record());
        program.tell(&format!("die {how}"));
        assert!(!program.wait().success());
        daemon.wait_for_producers(0);
        let trace = client.end();
        let (span, end) = (trace.one("X", "dying"), trace.one("I", "process_ended"));
        for span in [span, trace.one("b", "dying task")] {
            assert_eq!(span["args"], json!({ "unfinished": true }), "after {how}");
        }
        assert!(range(span).contains(&ns(&trace.one("I", "last word")["ts"])));
        assert!(range(span).end <= ns(&end["ts"]));
        assert_eq!((&end["pid"], trace.thread_name(end)), (&json!(program.pid()), "main"));
        if how == "panic" {
            assert_eq!(trace.one("X", "cleanup")["args"], json!({}));
        }
        assert!(!trace.data_loss);
    }
}

#[test]
fn a_kill_straight_after_an_event_never_loses_it() {
    const KILLS: usize = 150;
    let world = World::new();
    let daemon = world.daemon();
    let mut client = daemon.record();
    for _ in 0..KILLS {
        let mut program = world.producer("app");
        program.tell("spans 50\ndie kill");
        program.wait();
    }
    let trace = client.end();
    let counts = [("X", "span"), ("I", "last word"), ("X", "dying")]
        .map(|(phase, name)| trace.all(phase, name).len());
    assert_eq!((counts, trace.data_loss), ([50 * KILLS, KILLS, KILLS], false));
}

#[test]
fn a_death_is_noticed_while_a_forked_child_holds_the_socket() {
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    program.run("fork stay");
    program.signal(Signal::KILL);
    daemon.wait_for_producers(0);
}

#[test]
fn a_frozen_producer_holds_up_nothing_and_loses_nothing() {
    let world = World::new();
    let daemon = world.daemon_with(&["--start-timeout", "0.5"]);
    let mut program = world.producer("app");
    let mut first = daemon.record();
    eventually(|| program.ask("recording?") == "true");
    for command in ["open", "spans 1000"] {
        program.run(command);
    }
    program.freeze();
    let trace = first.end();
    assert_eq!(trace.all("X", "span").len(), 1000);
    assert_eq!(trace.one("X", "open")["args"]["unfinished"], true);

    let mut second = daemon.record_with(json!({ "categories": "test" }));
    program.signal(Signal::CONT);
    eventually(|| program.ask("recording?") == "false");
    let trace = second.end();
    assert!(trace.notices()[0].ends_with(&format!("[{}]", program.pid())), "{trace:?}");
}

#[test]
fn a_full_ring_drops_and_counts() {
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    let mut client = daemon.record();
    daemon.process.freeze();
    program.run("large 100");
    daemon.process.signal(Signal::CONT);
    let trace = client.end();
    assert_eq!(trace.one("I", "data_loss")["args"]["cause"], "thread_ring_full");
    assert_eq!(trace.all("I", "large").len() as u64 + trace.lost("test"), 100);
}

/// Whether its main thread is sleeping for a time, rather than running or reading its input.
fn waits_for_room(program: &Process) -> bool {
    program.threads("wchan")[0].contains("nanosleep")
}

#[test]
fn a_lossless_writer_waits_but_not_for_a_daemon_that_has_gone() {
    let world = World::new();
    let (daemon, mut program) = (world.daemon_with(&["--lossless"]), world.producer("app"));
    let stall = |program: &mut Process| {
        let client = daemon.record();
        daemon.process.freeze();
        program.tell("large 100");
        eventually(|| waits_for_room(program));
        client
    };
    let mut client = stall(&mut program);
    daemon.process.signal(Signal::CONT);
    assert_eq!(program.answer(), "done");
    let trace = client.end();
    assert_eq!((trace.all("I", "large").len(), trace.data_loss), (100, false));

    let _client = stall(&mut program);
    daemon.process.signal(Signal::KILL);
    assert_eq!(program.answer(), "done");
}
