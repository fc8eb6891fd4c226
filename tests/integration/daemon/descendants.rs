//! A recorded command's processes are in its trace however they start and end, or it has a loss.

use std::{
    fs,
    io::{Read, Write},
    os::{
        linux::net::SocketAddrExt,
        unix::{
            net::{SocketAddr, UnixStream},
            process::CommandExt,
        },
    },
    process::Command,
};

use serde_json::{Value, json};

use super::{
    machine::{Need, lacks},
    processes::{CLI, NOBODY, PRODUCER, PYTHON, Process, World, printed},
};

/// Records a shell script in which `$0` is the producer and `$1` is `cdp-trace`. Gives the file's
/// explanation, with the summary's rows as `spans`.
fn record(world: &World, script: &str) -> Value {
    fs::create_dir_all(world.path("tmp")).unwrap();
    let mut command = world.cli(&["record", "-o", "a.fxt", "--", "sh", "-c", script]);
    let output =
        command.arg(&*PRODUCER).arg(CLI).env("TMPDIR", world.path("tmp")).output().unwrap();
    assert!(world.path("a.fxt").exists(), "{}", printed(&output));
    let mut found = world.json(&["explain", "a.fxt", "--json"]);
    let summary = world.run(&["summary", "a.fxt", "--json"]);
    found["spans"] =
        serde_json::from_slice::<Value>(&summary.stdout).unwrap_or_default()["spans"].take();
    found
}

fn count(found: &Value, name: &str) -> u64 {
    let mut rows = found["spans"].as_array().into_iter().flatten();
    rows.find(|row| row["name"] == name).map_or(0, |row| row["count"].as_u64().unwrap())
}

fn loss_causes(found: &Value) -> Vec<&str> {
    let losses = found["losses"].as_array().unwrap();
    losses.iter().map(|loss| loss["cause"].as_str().unwrap()).collect()
}

#[test]
fn a_child_that_has_lost_the_way_to_the_socket_is_recorded() {
    for script in [
        "echo spans 3 | env -i $0",
        "echo spans 3 | env -i $0 named",
        r#"rm -r "${TMPDIR:?}"/*; echo spans 3 | $0"#,
    ] {
        let found = record(&World::new(), script);
        assert_eq!(count(&found, "span"), 3, "{script}");
        assert_eq!(found["complete"], true, "{script}");
    }
}

#[test]
fn a_child_that_has_lost_both_its_environment_and_its_parent_is_recorded() {
    if lacks(Need::LinuxBackEnd) {
        return;
    }
    let script = "mkfifo go; (echo spans 3 | (read line < go; env -i $0; echo > go) &); echo > go; read line < go";
    let found = record(&World::new(), script);
    assert_eq!((count(&found, "span"), &found["complete"]), (3, &json!(true)));
}

#[test]
fn a_child_that_is_another_user_is_recorded() {
    if lacks(Need::Root) {
        return;
    }
    let world = World::new();
    world.open_to_everyone();
    world.copy(&*PRODUCER);
    let run = format!("echo spans 3 | setpriv --reuid {NOBODY}");
    let found = record(&world, &format!("{run} ./producer; {run} env -i ./producer"));
    assert_eq!(count(&found, "span"), 6);
    assert_eq!(found["complete"], true);
}

#[test]
fn the_socket_for_descendants_takes_no_stranger_and_no_client() {
    if lacks(Need::Root) {
        return;
    }
    let world = World::new();
    let mut record =
        Process::start_producer(world.cli(&["record", "-o", "a.fxt", "--"]).arg(&*PRODUCER));
    let namespace = fs::read_link("/proc/self/ns/pid").unwrap();
    let (name, address) = if cfg!(linux_back_end) {
        let name = format!("cdp-trace/{}/{}", namespace.display(), record.pid());
        (format!("@{name}"), SocketAddr::from_abstract_name(name))
    } else {
        let path = format!("/tmp/cdp-trace-launcher-{}", record.pid());
        (path.clone(), SocketAddr::from_pathname(path))
    };

    let greet = r#"import socket, sys
daemon = socket.socket(socket.AF_UNIX)
daemon.connect(sys.argv[1].replace("@", "\0"))
try:
    daemon.send(b"\0cdptrc\n\1\0\0\0")
    print(len(daemon.recv(12)))
except ConnectionError:
    print(0)"#;
    for (uid, answer) in [(NOBODY, "0\n"), (0, "12\n")] {
        let output = Command::new(PYTHON).args(["-c", greet, &name]).uid(uid).output();
        assert_eq!(printed(&output.unwrap()), answer);
    }

    let mut client = UnixStream::connect_addr(&address.unwrap()).unwrap();
    client.write_all(b"GET /json/list HTTP/1.0\r\n\r\n").unwrap();
    assert_eq!(client.read(&mut [0]).unwrap_or(0), 0);
    record.tell("exit 0");
    record.wait();
}

#[test]
fn a_forked_child_is_recorded() {
    let world = World::new();
    let found = record(&world, "echo fork-and-log | $0");
    assert_eq!(count(&found, "in the child"), 1);
    assert_eq!(found["complete"], true);

    record(&world, r"printf 'span parent\nfork\n' | $0");
    world.succeed(&["convert", "a.fxt", "-o", "a.json"]);
    assert_eq!(
        crate::trace::Trace::load(world.path("a.json")).all("I", "in the child").len(),
        1000
    );
}

#[test]
fn a_producer_that_cannot_join_is_a_loss() {
    for script in [
        "echo spans 3 | $1 record -o inner.fxt -- $0",
        "ulimit -f 1000; echo spans 3 | $0",
        "echo serve | env -i $0",
    ] {
        let found = record(&World::new(), &format!("echo span first | $0; {script}"));
        assert_eq!(loss_causes(&found), ["not_joined"], "{script}");
    }
}

#[test]
fn a_process_that_outlives_the_command_is_a_loss() {
    let world = World::new();
    // It waits for more input until the test ends.
    let script = "exec 3<&0; mkfifo out; (echo span early; cat <&3) | $0 > out & \
                  { read line; read line; } < out";
    let mut command = world.cli(&["record", "-o", "a.fxt", "--budget", "early:count<2", "--"]);
    let mut record = Process::start(command.args(["sh", "-c", script]).arg(&*PRODUCER));
    assert_eq!(record.wait().code(), Some(3), "{}", record.stderr());
    assert_eq!(loss_causes(&world.json(&["explain", "a.fxt", "--json"])), ["cut_off"]);
}

#[test]
fn a_span_that_the_duration_cuts_is_unfinished() {
    let world = World::new();
    let mut command = world.cli(&["record", "-o", "a.fxt", "--duration", "3", "--"]);
    let mut record = Process::start_producer(command.arg(&*PRODUCER));
    record.run("open");
    record.logged("the recording has ended");
    record.tell("close\nexit 0");
    record.wait();
    let summary = world.json(&["summary", "a.fxt", "--json"]);
    let unfinished: Vec<_> =
        summary["spans"].as_array().unwrap().iter().map(|row| &row["unfinished"]).collect();
    assert_eq!(unfinished, [1, 1]);
}

#[test]
fn a_command_without_a_probe_crashes_unless_it_succeeds_or_is_stopped() {
    let endings = |script| {
        let found = record(&World::new(), script);
        let crashes = found["crashes"].as_array().unwrap().iter();
        crashes.map(|it| json!([it["process"], it["exitStatus"], it["signal"]])).collect::<Value>()
    };
    assert_eq!(endings("exit 1"), json!([["sh", 1, null]]));
    assert_eq!(endings("kill -ABRT $$"), json!([["sh", null, 6]]));
    assert_eq!(endings("kill -KILL $$"), json!([["sh", null, 9]]));
    for script in ["true", "kill -TERM $$", "exit 143"] {
        assert_eq!(endings(script), json!([]), "{script}");
    }
    // The shell only passes on what the probe has marked.
    assert_eq!(endings("echo exit 7 | $0 producer"), json!([["producer", 7, null]]));

    let said = World::new().fail(&["record", "--summary", "--", PYTHON, "-c", "1 / 0"]);
    assert!(said.contains("Crash: python3 (pid "), "{said}");
}
