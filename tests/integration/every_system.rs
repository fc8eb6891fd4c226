//! The commands that record, with nothing that only one system has. `tests/other-systems` runs these under Wine.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    path,
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use serde_json::{Value, json};

use crate::{
    client::Client,
    files::cases::row,
    programs::{CLI, example, printed},
    trace::Trace,
    world::World,
};

static PROGRAM: LazyLock<String> =
    LazyLock::new(|| path::absolute(example("anywhere")).unwrap().to_str().unwrap().into());

/// How `record` ended, and its report.
struct Recorded {
    status: i32,
    report: Value,
}

#[track_caller]
fn record(world: &World, flags: &[&str], command: &[&str]) -> Recorded {
    let mut record = world.cli(&["record", "--json", "--summary", "json", "-o", "a.fxt"]);
    let output = record.args(flags).arg("--").args(command).output().unwrap();
    let report =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", printed(&output)));
    Recorded { status: output.status.code().unwrap(), report }
}

fn events(world: &World) -> Value {
    world.succeed(&["convert", "a.fxt", "-o", "a.json"]);
    Trace::load(world.path("a.json")).events.into()
}

fn crashes(world: &World) -> Vec<Value> {
    world.json(&["explain", "a.fxt", "--json"])["crashes"].as_array().unwrap().clone()
}

/// It is killed when the test ends.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn record_takes_every_span_of_a_program_and_its_children_and_judges_a_budget() {
    let world = World::new();
    let command =
        [&PROGRAM, "spans=300000", "threads=40", "run-child=spans=1", "run-bare-child=spans=1"];
    for (budget, expected_status) in [("work:count<=300042", 0), ("work:count<300042", 3)] {
        let Recorded { status, report } = record(&world, &["--budget", budget], &command);
        assert_eq!(status, expected_status, "{report}");
        assert_eq!(row(&report["summary"], "work")["count"], 300_042);
        assert_eq!(report["lostEventCount"], 0);
    }
    assert_eq!(crashes(&world), [] as [Value; 0]);
}

#[test]
fn a_baseline_is_written_replaced_and_judged() {
    let world = World::new();
    let status_of = |flags: &[&str], spans| {
        record(&world, &[&["--baseline", "counts.txt"], flags].concat(), &[&PROGRAM, spans]).status
    };
    assert_eq!(status_of(&["--update-baseline"], "spans=2"), 0);
    assert_eq!(status_of(&[], "spans=3"), 3);
    assert_eq!(status_of(&["--update-baseline"], "spans=3"), 0);
    assert_eq!(status_of(&[], "spans=3"), 0);
}

#[test]
fn a_converted_file_replaces_an_earlier_one() {
    let world = World::new();
    for name in ["b.json.gz", "b.parquet"] {
        let [first, second] = ["spans=1", "spans=1000"].map(|spans| {
            record(&world, &[], &[&PROGRAM, spans]);
            world.succeed(&["convert", "a.fxt", "-o", name]);
            fs::metadata(world.path(name)).unwrap().len()
        });
        assert!(first < second, "{name}");
    }
}

#[test]
fn a_killed_program_keeps_its_spans_and_passes_no_budget_on_the_open_one() {
    let world = World::new();
    let Recorded { status, report } =
        record(&world, &["--budget", "waiting:max<1m"], &[&PROGRAM, "kill-child=spans=1000,wait"]);
    assert_eq!(status, 3, "{report}");
    assert_eq!(row(&report["summary"], "work")["count"], 1000);
    assert_eq!(row(&report["summary"], "waiting")["unfinished"], 1);
    assert_eq!(crashes(&world).len(), 1);
}

#[test]
fn a_failure_is_passed_on_and_an_exit_is_told_from_an_abort() {
    for (step, expected_status, expected_end) in [
        ("exit=7", 7, json!({ "crashed": false, "exit_status": 7 })),
        ("abort", 134, json!({ "crashed": true, "signal": 6 })),
    ] {
        let world = World::new();
        assert_eq!(record(&world, &[], &[&PROGRAM, "spans=1", step]).status, expected_status);
        assert_eq!(row(&events(&world), "process_ended")["args"], expected_end);
    }
}

#[test]
fn posted_otlp_is_recorded_and_its_sender_is_missed_if_it_is_killed() {
    let world = World::new();
    let flags = ["--budget", "query:max<6ms"];
    let Recorded { status, report } = record(&world, &flags, &[&PROGRAM, "export=query"]);
    assert_eq!(status, 0, "{report}");
    assert_eq!(row(&report["summary"], "query")["maxNs"], 5_000_000);

    let Recorded { status, report } =
        record(&world, &flags, &[&PROGRAM, "kill-child=export=query,wait"]);
    assert_eq!(status, 3, "{report}");
    assert!(report["notices"].to_string().contains("was killed"), "{report}");
}

#[test]
fn a_childs_spike_is_its_peak() {
    let world = World::new();
    // The sleeps are for Wine, which does not remember the peak of a process that has ended.
    record(&world, &[], &[&PROGRAM, "spans=1", "run-child=sleep=1000,spike=200000000,sleep=1000"]);
    let summary = world.json(&["summary", "a.fxt", "--json"]);
    let peak = row(&summary["measures"], "memory.peak");
    assert_eq!(peak["count"], 2, "{peak}");
    let spike = peak["max"].as_f64().unwrap() - peak["min"].as_f64().unwrap();
    assert!((190e6..210e6).contains(&spike), "{peak}");
}

#[test]
fn compare_runs_its_commands_in_the_systems_shell() {
    let [base, head] = [2, 3].map(|count| format!(r#"cd . && "{}" spans={count}"#, *PROGRAM));
    let arguments = ["compare", "--run", &base, &head, "--runs", "3", "--gate", "work:count"];
    let output = World::new().run(&arguments);
    assert_eq!(output.status.code(), Some(3), "{}", printed(&output));
    assert!(printed(&output).contains("Head is SLOWER: work"), "{}", printed(&output));
}

#[test]
fn a_recording_inside_a_recording_lets_the_outer_one_pass_nothing() {
    let world = World::new();
    let cli = path::absolute(CLI).unwrap();
    let inner = [cli.to_str().unwrap(), "record", "-o", "inner.fxt", "--", &PROGRAM, "spans=1"];
    let Recorded { status, report } = record(&world, &["--budget", "work:count<1"], &inner);
    assert_eq!(status, 3);
    assert!(report["notices"].to_string().contains("keeps spans from this recording"), "{report}");
}

#[test]
fn the_daemon_serves_a_program_the_command_line_and_its_owners_clients() {
    let world = World::new();
    let serve = || world.cli(&["serve", "--port", "0"]);
    let mut daemon = Running(serve().stderr(Stdio::piped()).spawn().unwrap());
    let mut log = BufReader::new(daemon.0.stderr.take().unwrap()).lines();
    let url = log.next().unwrap().unwrap().replace("DevTools listening on ", "");
    let second = printed(&serve().output().unwrap());
    assert!(
        second.contains(&format!("is in use by cdp-trace (pid {})", daemon.0.id())),
        "{second}"
    );

    world.json(&["start", "-o", "a.fxt", "--json"]);
    let mut program = world.command(&*PROGRAM, &["connect=app", "spans=3", "wait"]);
    let mut program =
        Running(program.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    BufReader::new(program.0.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let providers = Client::connect(&url).call("Inventory.getProviders", json!({}));
    assert_eq!(providers["providers"][0]["pid"], program.0.id());
    world.json(&["stop", "--json"]);
    assert_eq!(row(&world.json(&["summary", "a.fxt", "--json"])["spans"], "work")["count"], 3);
}

#[test]
fn nodes_measures_arrive_whole_and_on_our_clock() {
    if Command::new("node").arg("--version").output().is_err() {
        assert_eq!(env::var_os("TEST_REQUIRE_PROGRAMS"), None, "node is not installed");
        _ = writeln!(io::stderr(), "SKIPPED the test of Node's measures: it needs node");
        return;
    }
    let world = World::new();
    // Each is longer than macOS writes at once, and several processes write together.
    let script = "const {fork, execFileSync} = require('child_process');
        for (let count = 0; count < 200; count++) performance.measure('long', {start: 0, detail: {text: 'é😀'.repeat(400)}});
        if (!process.send) {
            performance.mark('before');
            execFileSync(process.argv[2], ['spans=1'], {stdio: 'ignore'});
            performance.measure('around', 'before');
            for (let count = 0; count < 3; count++) fork(__filename, {stdio: 'ignore'}).disconnect();
        }";
    fs::write(world.path("a.cjs"), script).unwrap();
    let Recorded { status, report } = record(&world, &[], &["node", "a.cjs", &PROGRAM]);
    assert_eq!((status, &report["lostEventCount"]), (0, &json!(0)), "{report}");
    let summary = world.json(&["summary", "a.fxt", "--by", "text", "--json"]);
    assert_eq!(row(&summary["spans"], "long")["count"], 800);
    assert_eq!(row(&summary["spans"], "long")["by"]["text"], "é😀".repeat(400));

    let events = events(&world);
    let start_us = |name| row(&events, name)["ts"].as_f64().unwrap();
    let around_us = row(&summary["spans"], "around")["maxNs"].as_f64().unwrap() / 1000.0;
    assert!((0.0..around_us).contains(&(start_us("work") - start_us("before"))));
}

#[test]
#[cfg(not(sampler))]
fn sampling_and_memory_say_that_they_need_linux() {
    for flag in ["--sample", "--memory"] {
        let output = World::new().run(&["record", flag, "--", &PROGRAM]);
        assert_eq!(output.status.code(), Some(1), "{}", printed(&output));
        assert!(printed(&output).contains("it needs Linux"), "{}", printed(&output));
    }
}
