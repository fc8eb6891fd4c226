//! Programs and daemons, in any order.

use std::{os::unix::net::UnixListener, thread, time::Duration};

use rustix::process::Signal;
use serde_json::json;

use super::processes::{PRODUCER, Process, World};
use crate::{client::eventually, trace::ns};

#[test]
fn three_programs_share_one_timeline() {
    let world = World::new();
    let daemon = world.daemon();
    let mut programs = vec![world.producer("first"), world.producer("second")];
    let mut client = daemon.record();
    programs.push(world.producer("late"));
    for turn in 0..300 {
        programs[turn % 3].run(&format!("instant {turn}"));
    }
    let trace = client.end();
    let turns: Vec<_> = (0..300).map(|turn| trace.one("I", &turn.to_string())).collect();
    assert!(turns.is_sorted_by_key(|event| ns(&event["ts"])));
    assert!(turns.iter().all(|event| event["pid"] == event["args"]["pid"]));
    for (program, name) in programs.iter().zip(["first", "second", "late"]) {
        let labels = trace.all("M", "process_name");
        assert!(
            labels
                .iter()
                .any(|label| label["pid"] == program.pid() && label["args"]["name"] == name)
        );
    }
    assert!(!trace.data_loss);
}

#[test]
fn start_replies_only_once_the_producers_record() {
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    let mut client = daemon.connect();
    for _ in 0..100 {
        client.call("Tracing.start", json!({}));
        program.run("instant at once");
        assert_eq!(client.end().names(), ["at once"]);
    }
}

#[test]
fn a_program_precedes_outlives_and_rejoins_the_daemon() {
    let world = World::new();
    let mut program = world.producer("app");
    program.run("spans 10");
    for signal in [Signal::KILL, Signal::TERM, Signal::KILL] {
        let mut daemon = world.daemon();
        daemon.wait_for_producers(1);
        let mut client = daemon.record();
        for command in ["close", "instant hello"] {
            program.run(command);
        }
        let trace = client.end();
        assert_eq!((trace.names(), trace.data_loss), (vec!["hello"], false));
        assert_eq!(trace.thread_name(trace.one("I", "hello")), "main");

        // It goes with spans open, a ring full and events dropped. None of it is its successor's.
        let _client = daemon.record();
        program.run("open");
        daemon.process.freeze();
        program.run("large 100");
        daemon.process.signal(signal);
        daemon.process.signal(Signal::CONT);
        daemon.process.wait();
        eventually(|| program.ask("recording?") == "false");
    }
    assert_eq!(program.stderr(), "");
}

#[test]
fn a_frozen_daemon_delays_connect_only_briefly() {
    let world = World::new();
    let daemon = world.daemon();
    daemon.process.freeze();
    let _program = world.producer("app");
    daemon.process.signal(Signal::CONT);
    daemon.wait_for_producers(1);
}

#[test]
fn options_reach_every_producer() {
    let world = World::new();
    let daemon = world.daemon();
    let mut programs = [world.producer("a"), world.producer("b")];
    let mut client = daemon.record_with(json!({ "traceConfig": {
        "includedCategories": ["test", "synthetic_delay", "disabled-by-default-memory-infra"],
        "syntheticDelays": ["point;0.001"],
        "enableArgumentFilter": true,
    } }));
    for program in &mut programs {
        for command in ["delay", "instant event", "provider 4096"] {
            program.run(command);
        }
        assert_eq!(program.ask("recording?"), "false");
    }
    assert_eq!(client.call("Tracing.requestMemoryDump", json!({}))["success"], true);
    let trace = client.end();
    assert_eq!(trace.all("X", "point").len(), 2);
    assert_eq!(trace.all("I", "event")[1]["args"]["pid"], "__stripped__");
    let dumps = trace.all("v", "explicitly_triggered");
    let cache = |process: &Process| {
        let dump = dumps.iter().find(|dump| dump["pid"] == process.pid()).unwrap();
        dump["args"]["dumps"]["allocators"]["cache"]["attrs"]["size"]["value"].as_str()
    };
    assert_eq!(
        [&programs[0], &programs[1], &daemon.process].map(cache),
        [Some("1000"), Some("1000"), None]
    );
}

#[test]
fn a_forked_child_stays_out_of_its_parents_rings() {
    let world = World::new();
    let (daemon, mut parent) = (world.daemon(), world.producer("parent"));
    let mut client = daemon.record();
    for command in ["open", "fork", "instant after", "fork child", "instant last"] {
        parent.run(command);
    }
    let trace = client.end();
    let in_the_child = trace.all("I", "in the child");
    assert_eq!(in_the_child.len(), 1000, "only the child that joined is traced");
    assert!(
        in_the_child
            .iter()
            .all(|event| event["pid"] != parent.pid() && event["pid"] == event["tid"])
    );
    assert_eq!(trace.one("X", "open")["args"]["unfinished"], true);
    assert_eq!(trace.one("I", "last")["pid"], parent.pid());
    assert!(!trace.data_loss);
}

#[test]
fn a_child_forked_before_the_daemon_appeared_can_join() {
    let world = World::new();
    let mut parent = world.producer("app");
    parent.run("fork wait");
    let daemon = world.daemon();
    daemon.wait_for_producers(2);
}

#[test]
fn a_child_forked_while_another_thread_joins_runs_on() {
    let world = World::new();
    let silent_daemon = UnixListener::bind(world.socket()).unwrap();
    let mut parent =
        Process::start_producer(world.command(&*PRODUCER, &[]).env("CDP_TRACE_JOIN", "1"));
    parent.run("span-on-thread");
    // That thread now waits for an answer.
    let _connection = silent_daemon.accept().unwrap();
    parent.tell("fork");
    parent.tell("exit 0");
    assert!(parent.wait().success());
}

#[test]
fn of_serve_and_connect_the_first_wins() {
    let world = World::new();
    let daemon = world.daemon();
    let mut joined = world.producer("app");
    assert!(joined.ask("serve").contains("has joined a daemon"));
    joined.run("connect other");
    joined.logged("has joined as \"app\"");

    let mut embedded = world.producer_with(&[]);
    assert!(embedded.ask("serve").starts_with("ws://"));
    embedded.run("connect app");
    embedded.logged("has called serve()");
    daemon.wait_for_producers(1);
}

#[test]
fn a_launched_command_joins_by_itself_and_the_daemon_outlives_it() {
    let world = World::new();
    let mut daemon = world.daemon_with(&["--", PRODUCER.to_str().unwrap()]);
    let mut client = daemon.record();
    // The command has the daemon's own input and output.
    assert_eq!(daemon.process.answer(), "done");
    let names = || String::from_utf8(world.run(&["list-targets"]).stdout).unwrap();
    daemon.process.run("instant very first");
    assert!(names().contains("producer"));
    daemon.process.run("connect renamed");
    let after = names();
    assert!(after.contains("renamed"), "{after}");
    assert!(!after.contains("producer"), "{after}");
    daemon.process.tell("die kill");
    daemon.process.logged("The command has ended (signal: 9");
    assert_eq!(client.end().names()[..2], ["very first", "last word"]);
}

/// How often any of the process's threads has been given the processor.
fn wake_ups(process: &Process) -> u64 {
    let statuses = process.threads("status").concat();
    let counts = statuses.lines().filter_map(|line| line.split_once("ctxt_switches:"));
    counts.map(|(_, count)| count.trim().parse::<u64>().unwrap()).sum()
}

#[test]
fn two_hundred_producers_are_traced_and_then_nothing_stirs() {
    let world = World::new();
    let daemon = world.daemon_with(&["--start-timeout", "60"]);
    let mut programs: Vec<_> =
        (0..200).map(|n| world.producer(&format!("app-{}", n % 50))).collect();
    daemon.wait_for_producers(200);
    let mut client = daemon.record();
    for program in &mut programs {
        program.run("spans 100");
    }
    let trace = client.end();
    assert_eq!((trace.all("X", "span").len(), trace.data_loss), (20_000, false));

    // Longer than any timer in the product, so a quiet spell this long means that there is none.
    const QUIET_TIME: Duration = Duration::from_millis(1200);
    let total = || programs.iter().chain([&daemon.process]).map(wake_ups).sum::<u64>();
    eventually(|| {
        let before = total();
        thread::sleep(QUIET_TIME);
        total() == before
    });
}
