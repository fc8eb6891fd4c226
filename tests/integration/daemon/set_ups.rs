//! Programs that embed the server, and programs in containers, with every command.

use std::{net::TcpListener, process::Command};

use serde_json::json;

use super::{
    machine::{Need, lacks},
    processes::{CLI, Daemon, PRODUCER, Process, World, printed},
};
use crate::{
    client::{Client, eventually},
    samples::samples,
    trace::Trace,
};

/// Runs `program` in a new PID namespace, which still sees the socket.
fn in_container(world: &World, flags: &[&str], program: &str) -> Command {
    let mut command = world.command("unshare", &["--pid", "--fork", "--kill-child"]);
    command.args(flags).arg(program);
    command
}

/// Runs a command against the server at `url`.
fn succeed_on(world: &World, url: &str, arguments: &[&str]) {
    world.succeed(&[arguments, &["--port", port_of(url)]].concat());
}

fn port_of(url: &str) -> &str {
    url.split([':', '/']).nth(4).unwrap()
}

#[test]
fn a_launched_program_that_serves_is_traced_by_both_servers() {
    for commands_before in [&[][..], &["span early"]] {
        let world = World::new();
        let mut program =
            Process::start_producer(world.cli(&["record", "-o", "a.json", "--"]).arg(&*PRODUCER));
        for command in commands_before {
            program.run(command);
        }
        let mut client = Client::connect(&program.ask("serve"));
        assert!(client.call("Tracing.getCategories", json!({})).to_string().contains("other"));
        client.call("Tracing.start", json!({ "categories": "test" }));
        program.run("span both");
        program.ask("recording?");
        let trace = client.end();
        assert_eq!((trace.names(), trace.data_loss), (vec!["both"], false));

        program.tell("exit 0");
        assert!(program.wait().success());
        let recorded = Trace::load(world.path("a.json"));
        assert_eq!(recorded.one("X", "both"), trace.one("X", "both"));
    }
}

#[test]
fn spans_of_one_name_keep_their_own_lines_in_each_trace_of_a_launched_program() {
    let world = World::new();
    let mut program =
        Process::start_producer(world.cli(&["record", "-o", "a.json", "--"]).arg(&*PRODUCER));
    let mut client = Client::connect(&program.ask("serve"));
    let mut marks_in_a_trace = || -> Vec<_> {
        client.call("Tracing.start", json!({ "categories": "test" }));
        program.run("spans 1");
        program.run("flood 1");
        client.end().all("X", "span").iter().map(|span| span["cdp-trace"].clone()).collect()
    };
    let first = marks_in_a_trace();
    assert_ne!(first[0], first[1]);
    assert_eq!(marks_in_a_trace(), first);
}

#[test]
fn a_launched_program_whose_port_is_taken_serves_on_another() {
    let world = World::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut daemon = world.daemon_with(&["--", PRODUCER.to_str().unwrap()]);
    assert_eq!(daemon.process.answer(), "done");
    let url = daemon.process.ask(&format!("serve {}", taken.local_addr().unwrap().port()));
    daemon.process.logged(&format!("this program serves on {}", port_of(&url)));
    Client::connect(&url).call("Browser.getVersion", json!({}));
}

#[test]
fn the_client_writes_the_files_of_a_server_that_has_no_folder() {
    let world = World::new();
    let mut program = world.producer_with(&[]);
    let url = program.ask("serve");

    let mut record =
        Process::start(&mut world.cli(&["record", "-o", "a.json", "--port", port_of(&url)]));
    record.logged("press Enter");
    program.run("span recorded");
    record.signal(rustix::process::Signal::INT);
    assert!(record.wait().success(), "{}", record.stderr());

    succeed_on(&world, &url, &["start", "-o", "b.json", "--background"]);
    program.run("span started");
    succeed_on(&world, &url, &["snapshot", "-o", "c.json"]);
    for command in ["list-targets", "list-providers", "list-categories", "status", "stop"] {
        succeed_on(&world, &url, &[command]);
    }
    for (file, span) in [("a.json", "recorded"), ("b.json", "started"), ("c.json", "started")] {
        assert_eq!(Trace::load(world.path(file)).names(), [span]);
    }
}

#[test]
fn a_stop_fetches_the_snapshots_too_and_replaces_no_file_that_was_not_named() {
    let world = World::new();
    let mut program = world.producer_with(&[]);
    let url = program.ask("serve");
    std::fs::write(world.path("a.json"), "precious").unwrap();

    succeed_on(
        &world,
        &url,
        &["start", "-o", "typo/a.json", "--background", "--trigger", "slow:snapshot"],
    );
    program.run("alert slow");
    succeed_on(&world, &url, &["stop", "typo/a.json"]);
    assert_eq!(world.files(""), ["a.2.json", "a.json", "a.snapshot-1.json"]);
    assert_eq!(std::fs::read_to_string(world.path("a.json")).unwrap(), "precious");
}

#[test]
fn a_limit_on_the_size_of_files_fails_the_trace_and_spares_the_program() {
    let world = World::new();
    let mut limited = world.command("sh", &["-c", r#"ulimit -f 5; exec "$0""#]);
    let mut program = Process::start_producer(limited.arg(&*PRODUCER));
    let url = program.ask("serve");
    succeed_on(&world, &url, &["start", "-o", "a.json", "--background"]);
    program.run("spans 1000");
    assert!(world.fail(&["stop", "--port", port_of(&url)]).contains("File too large"));
    program.run("span alive");
}

#[test]
fn a_program_in_a_container_has_its_spans_and_samples_on_the_same_threads() {
    if lacks(Need::PidNamespaces) || lacks(Need::Sampling) {
        return;
    }
    for flags in [&[][..], &["--mount-proc"]] {
        let world = World::new();
        let daemon = world.daemon();
        let mut program = Process::start_producer(
            in_container(&world, flags, PRODUCER.to_str().unwrap()).arg("app"),
        );
        let mut client = daemon.record_with(json!({ "traceConfig": { "enableSampling": true } }));
        program.run("spin-on-thread");
        let trace = client.end();
        let span = trace.one("X", "spin");
        let stacks = format!(" {}: stacks", span["tid"]);
        let samples = samples(&trace);
        let spinning = samples.iter().filter(|sample| sample.names().concat().contains("::spin"));
        let threads: Vec<_> = spinning.map(|sample| &sample.thread).collect();
        assert!(threads.len() > 20, "{threads:?}");
        assert!(threads.iter().all(|thread| thread.ends_with(&stacks)), "{threads:?}");
        assert_eq!(program.stderr(), "");
    }
}

#[test]
fn the_command_line_works_from_inside_a_container() {
    if lacks(Need::PidNamespaces) {
        return;
    }
    let world = World::new();
    let _daemon = world.daemon();
    let script = r#""$0" start -o a.json && echo span inside | "$1" app && "$0" status && "$0" stop
        echo span launched | "$0" record -o b.json -- "$1""#;
    for flags in [&[][..], &["--mount-proc"]] {
        let mut shell = in_container(&world, flags, "sh");
        let output = shell.args(["-ec", script, CLI]).arg(&*PRODUCER).output().unwrap();
        assert!(output.status.success(), "{}", printed(&output));
        assert_eq!(Trace::load(world.path("a.json")).names(), ["inside"]);
        assert_eq!(Trace::load(world.path("b.json")).names(), ["launched"]);
    }
}

#[test]
fn a_pid_may_be_that_of_a_program_that_has_joined() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let _daemon = world.daemon();
    let program = world.producer("app");
    let pid = program.pid().to_string();
    let said = world.succeed(&["record", "--pid", &pid, "--duration", "0.1", "-o", "a.json"]);
    assert!(said.contains(r#"Recording "app""#), "{said}");
}

#[test]
fn a_pid_from_inside_a_container_means_the_process_there() {
    if lacks(Need::PidNamespaces) || lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let _daemon = world.daemon();
    let script = r#"sleep 1000 & "$0" record --pid $! --duration 0.1 -o a.json"#;
    let output = in_container(&world, &["--mount-proc"], "sh").args(["-c", script, CLI]).output();
    let said = printed(&output.unwrap());
    assert!(said.contains(r#"Recording "sleep""#), "{said}");
}

#[test]
fn a_daemon_in_a_container_keeps_programs_that_it_cannot_see_apart() {
    if lacks(Need::PidNamespaces) {
        return;
    }
    let world = World::new();
    let daemon =
        Daemon::start(in_container(&world, &["--mount-proc"], CLI).args(["serve", "--port", "0"]));
    let mut programs = ["a", "b"].map(|name| world.producer(name));
    let mut client = daemon.record();
    for program in &mut programs {
        program.run("span outside");
    }
    let trace = client.end();
    let [first, second] = trace.all("X", "outside")[..] else { panic!("{trace:?}") };
    assert_ne!(first["pid"], second["pid"]);
    assert_ne!(first["pid"], 0);
    drop(programs);
    eventually(|| !world.succeed(&["list-providers", "--json"]).contains("pid"));
}
