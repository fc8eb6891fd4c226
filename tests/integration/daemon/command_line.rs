//! What the binary prints, and how it starts and stops.

use std::{fs, os::unix::fs::PermissionsExt, process::Output};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::processes::{Daemon, PRODUCER, World};

fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn failure(output: Output) -> String {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn lists_come_as_tables_or_json() {
    let world = World::new();
    assert!(failure(world.run(&["list-targets"])).contains("start one with `cdp-trace serve`"));
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    program.run("declare 1");
    drop(world.producer("gone"));
    daemon.wait_for_producers(1);

    let pid = program.pid();
    let targets =
        format!("NAME  STATE  PIDS\nall   live   {pid}\napp   live   {pid}\ngone  ended\n");
    assert_eq!(stdout(world.run(&["list-targets"])), targets);
    let providers = stdout(world.run(&["list-providers"]));
    assert!(providers.ends_with(&format!("NAME  TARGET  RECORDING\n{pid:<3}  app   app     no\n")));
    let categories = "\
NAME                              TAGS  DESCRIPTION
__metadata                              Names, clock sync markers, notices and losses
declared 0                        tag   Made \\u{1b} up
disabled-by-default-allocations   slow  Sampled allocations, as from --memory
disabled-by-default-memory-infra  slow  Memory dumps
other
synthetic_delay
test
";
    assert_eq!(stdout(world.run(&["list-categories"])), categories);
    let providers: Value =
        serde_json::from_str(&stdout(world.run(&["list-providers", "--json"]))).unwrap();
    assert_eq!(
        providers,
        json!([{ "pid": pid, "name": "app", "target": "app", "recording": false }])
    );
}

#[test]
fn a_second_daemon_says_who_was_first() {
    let (world, elsewhere) = (World::new(), World::new());
    let first = world.daemon();
    let holder = format!("in use by cdp-trace (pid {})", first.process.pid());
    assert!(failure(world.run(&["serve", "--port", "0"])).contains(&holder));
    let port = first.port();
    let refusal = failure(elsewhere.run(&["serve", "--port", port]));
    assert_eq!(
        refusal,
        format!("cdp-trace: port {port} is {holder}; choose another with --port\n")
    );
    assert!(!elsewhere.socket().exists());
    stdout(world.run(&["list-targets"]));
}

#[test]
fn only_a_stale_socket_is_replaced() {
    let world = World::new();
    drop(world.daemon());
    assert_eq!(fs::metadata(world.socket()).unwrap().permissions().mode() & 0o777, 0o600);
    drop(world.daemon());

    fs::remove_file(world.socket()).unwrap();
    fs::write(world.socket(), "precious").unwrap();
    assert!(failure(world.run(&["serve", "--port", "0"])).contains("something else is there"));
    assert_eq!(fs::read_to_string(world.socket()).unwrap(), "precious");
}

#[test]
fn the_usual_socket_is_in_a_private_folder() {
    let world = World::new();
    let runtime = world.socket().with_file_name("runtime");
    let cli = |arguments| {
        let mut command = world.cli(arguments);
        command.env_remove("CDP_TRACE_SOCKET").env("XDG_RUNTIME_DIR", &runtime);
        command
    };
    let daemon = Daemon::start(&mut cli(&["serve", "--port", "0"]));
    stdout(cli(&["list-targets"]).output().unwrap());
    drop(daemon);
    fs::set_permissions(runtime.join("cdp-trace"), PermissionsExt::from_mode(0o777)).unwrap();
    assert!(
        failure(cli(&["serve", "--port", "0"]).output().unwrap()).contains("open to other users")
    );
}

#[test]
fn a_signal_stops_the_daemon_its_traces_and_its_command() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let world = World::new();
        let mut daemon = world.daemon_with(&["--", PRODUCER.to_str().unwrap(), "app"]);
        assert_eq!(daemon.process.answer(), "done");
        let mut client = daemon.record();
        daemon.process.signal(signal);
        assert!(daemon.process.wait().success());
        assert_eq!(client.close_code(), 1001);
        assert!(!world.socket().exists());
        assert_eq!(daemon.process.answer(), "", "the command has closed its output");
    }
}

#[test]
fn a_command_that_cannot_run_is_named() {
    let world = World::new();
    assert!(
        failure(world.run(&["serve", "--port", "0", "--", "./absent"]))
            .contains("cannot run ./absent")
    );
    assert!(!world.socket().exists());
}

#[test]
fn logs_follow_rust_log() {
    let world = World::new();
    let quiet = world.daemon();
    drop(world.producer("app"));
    let lines: Vec<_> = quiet.process.stderr().lines().map(String::from).collect();
    assert_eq!(lines.len(), 3, "{lines:?}");
    assert!(lines[1].starts_with("devtools://"), "{lines:?}");
    drop(quiet);

    let talkative = Daemon::start(world.cli(&["serve", "--port", "0"]).env("RUST_LOG", "info"));
    let program = world.producer("app");
    assert!(
        talkative.process.logged("a producer joined").contains(&format!("pid={}", program.pid()))
    );
}
