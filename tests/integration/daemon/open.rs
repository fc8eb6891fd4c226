//! `open`, where it cannot show anything. The tests with a real browser are in `tests/interop`.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value, json};

use super::processes::{CLI, Daemon, PRODUCER, World, printed};

fn without_display(world: &World, arguments: &[&str]) -> Command {
    let mut command = world.cli(arguments);
    command.env_remove("CHROME_PATH").env_remove("DISPLAY").env_remove("WAYLAND_DISPLAY");
    command.env("TMPDIR", world.path("tmp"));
    fs::create_dir_all(world.path("tmp")).unwrap();
    command
}

#[track_caller]
fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{}", printed(&output));
    printed(&output)
}

fn write_trace(world: &World, name: &str) {
    fs::write(world.path(name), r#"[{"ph":"X","name":"a","ts":1,"dur":1}]"#).unwrap();
}

#[test]
fn without_a_display_it_gives_commands_that_work() {
    let world = World::new();
    write_trace(&world, "my trace.json");
    let advice = failure(&mut without_display(&world, &["open", "my trace.json"]));
    assert!(advice.contains("cannot show my trace.json: there is no display"), "{advice}");
    for command in advice.lines().filter_map(|line| line.strip_prefix("  cdp-trace")) {
        let mut shell = world.command("sh", &["-c", &format!(r#""$0"{command}"#), CLI]);
        let converted = printed(&shell.output().unwrap());
        assert!(converted.contains("\nTo see it: cdp-trace open /"), "{converted}");
    }
    for file in ["panel.json", "perfetto.pftrace"] {
        assert!(world.path(file).exists(), "no {file} after {advice}");
    }
}

#[test]
fn without_a_display_a_daemon_goes_on_and_is_reached_through_ssh() {
    let world = World::new();
    let daemon = Daemon::start(&mut without_display(&world, &["serve", "--port", "0", "--open"]));
    daemon.process.logged("there is no display");
    let _program = world.producer("my-app");
    let advice = failure(&mut without_display(&world, &["open", "--target", "my"]));
    let (host, port) = (daemon.host(), daemon.port());
    assert!(advice.contains(&format!("ssh -L {port}:{host} ")), "{advice}");
    assert!(
        advice.contains(&format!("?ws={host}/devtools/page/my-app&panel=timeline\n")),
        "{advice}"
    );
    assert!(
        failure(&mut without_display(&world, &["open", "--target", "other"]))
            .contains(r#"No target matches "other""#)
    );
}

#[test]
fn a_recording_that_cannot_be_opened_is_kept_and_so_is_its_commands_status() {
    let world = World::new();
    let mut record = without_display(
        &world,
        &["record", "--open", "--", "sh", "-c", r#"echo span a | "$0"; exit 7"#],
    );
    let output = record.arg(&*PRODUCER).output().unwrap();
    assert_eq!(output.status.code(), Some(7));
    assert!(printed(&output).contains("there is no display"));
    assert_eq!(world.json(&["summary", "trace.fxt", "--json"])["spans"][0]["name"], "a");
}

#[test]
fn each_fault_is_named_and_leaves_nothing_behind() {
    let world = World::new();
    write_trace(&world, "a.json");
    let open = |arguments: &[&str]| without_display(&world, &[&["open"], arguments].concat());
    assert!(failure(&mut open(&["missing.json"])).contains("cannot read missing.json"));
    assert!(
        failure(&mut open(&["a.json", "--source-dir", "nowhere"]))
            .contains("cannot show sources from nowhere")
    );
    assert!(failure(&mut open(&[])).contains("no daemon is listening"));
    assert!(world.fail(&["open", "--viewer", "perfetto"]).contains("<FILE>"));
    assert!(
        failure(open(&["a.json"]).env("DISPLAY", ":none").env("PATH", ""))
            .contains("name it in CHROME_PATH")
    );
    assert!(
        failure(open(&["a.json"]).env("CHROME_PATH", "./none"))
            .contains("CHROME_PATH names ./none")
    );

    fs::write(world.path("script"), "#!/bin/sh\necho 'a library is missing' >&2\n").unwrap();
    fs::set_permissions(world.path("script"), fs::Permissions::from_mode(0o755)).unwrap();
    let browser = world.path("browser");
    assert!(world.command("cp", &["script", "browser"]).status().unwrap().success());
    let broken = failure(open(&["a.json"]).env("CHROME_PATH", browser));
    assert!(broken.contains(r#"exited at once, saying "a library is missing""#), "{broken}");
    assert_eq!(world.files("tmp"), [""; 0]);
}

#[test]
fn a_trace_that_is_too_large_for_the_panel_goes_to_perfetto() {
    let world = World::new();
    assert!(world.record_producer(&["--lossless"], "flood 1000001").status.success());
    let threads =
        (0..3001).map(|tid| json!({ "ph": "X", "name": "a", "tid": tid, "ts": 1, "dur": 1 }));
    fs::write(world.path("threads.json"), threads.collect::<Value>().to_string()).unwrap();
    // The file has the processes' memory too, in a number of events that varies.
    let converted = printed(&world.run(&["convert", "trace.fxt", "-o", "again.fxt"]));
    let count = converted.split(' ').find(|word| word.starts_with("1000")).unwrap();
    let events = format!("{count} events");
    for (file, size) in [("trace.fxt", &*events), ("threads.json", "3001 threads")] {
        let said =
            failure(without_display(&world, &["open", file]).env("CHROME_PATH", "/bin/true"));
        let why = format!(
            "has {size}, which would make the Performance panel slow, so it goes to Perfetto's UI"
        );
        assert!(said.contains(&why), "{said}");
    }
}
