//! Where threads wait, and what the summary, budgets, `compare` and `explain` make of that.

use std::{fs, os::unix::process::CommandExt, process::Command};

use serde_json::{Value, json};

use super::{
    languages::{Profile, run_shell, world_with_source},
    machine::{Need, Runtime, lacks},
    processes::{CLI, NOBODY, Process, World},
    sampling::HOT,
};
use crate::samples::Sample;

const ROUNDS: u64 = 10;
const NAP_NS: u64 = 60_000_000;
const HOLD_NS: u64 = 40_000_000;

/// The `record` of this user, and that of one without privilege if this is root.
fn recorders(world: &World) -> Vec<Command> {
    sampling_users(world).into_iter().map(|user| recorder(world, user)).collect()
}

/// `None` is the user who runs the tests.
pub fn sampling_users(world: &World) -> Vec<Option<u32>> {
    if !rustix::process::geteuid().is_root() || lacks(Need::SamplingWithoutPrivilege) {
        return vec![None];
    }
    world.open_to_everyone();
    world.copy(CLI);
    vec![None, Some(NOBODY)]
}

pub fn recorder(world: &World, user: Option<u32>) -> Command {
    let Some(uid) = user else { return world.cli(&["record"]) };
    let mut command = world.command(world.path("cdp-trace"), &["record"]);
    command.uid(uid).gid(uid);
    command
}

/// On a busy machine a wait may be longer than it was planted, and a few may be missed.
#[track_caller]
fn assert_waits(profile: &Profile, nap: &str, contend: &str) {
    for (function, kind, planted_ns) in
        [(nap, "(waiting: sleep)", NAP_NS), (contend, "(waiting: lock)", HOLD_NS)]
    {
        let row = profile.function(function);
        let waiting_ns = row["waitingNs"].as_u64().unwrap();
        assert!(waiting_ns > ROUNDS * planted_ns / 3, "{row}");
        assert!(row["totalNs"].as_u64().unwrap() < waiting_ns / 4, "{row}");
        let mut stacks = profile.samples.iter().map(Sample::names);
        assert!(stacks.any(|stack| stack[0] == kind && stack.contains(&function)), "{function}");
    }
}

fn assert_waits_as_each_user(world: &World, words: &[&str], nap: &str, contend: &str) {
    for record in recorders(world) {
        _ = fs::remove_file(world.path("a.json"));
        assert_waits(
            &Profile::by(record, world, &[words, &[&ROUNDS.to_string()]].concat()),
            nap,
            contend,
        );
    }
}

#[test]
fn a_sleep_and_a_lock_are_found_in_c_with_and_without_frame_pointers() {
    if lacks(Need::Sampling) {
        return;
    }
    for flags in ["-O2", "-O0"] {
        let world = world_with_source("planted.c");
        run_shell(&world, &format!("cc {flags} -pthread planted.c"));
        assert_waits_as_each_user(&world, &["./a.out"], "nap", "contend");
    }
}

#[test]
fn a_sleep_and_a_lock_are_found_in_rust() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    world.copy(&*HOT);
    assert_waits_as_each_user(
        &world,
        &["./hot", "planted"],
        "hot::nap",
        "hot::contend::{{closure}}",
    );
}

#[test]
fn a_sleep_and_a_lock_are_found_in_python() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = world_with_source("planted.py");
    let pythons = Runtime::Python.programs();
    let Some((system_python, others)) = pythons.split_first() else { return };
    for python in others {
        assert_waits(
            &Profile::of(&world, &[python, "planted.py", &ROUNDS.to_string()]),
            "nap",
            "contend",
        );
    }
    assert_waits_as_each_user(&world, &[system_python, "planted.py"], "nap", "contend");
}

#[test]
fn a_stack_lasts_across_preemption() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let cpu = rustix::thread::sched_getcpu().to_string();
    let hot = HOT.to_str().unwrap();
    let _rival =
        Process::start(&mut world.command("taskset", &["-c", &cpu, hot, "split", "15000"]));
    let profile = Profile::of(&world, &["taskset", "-c", &cpu, hot, "planted", "5"]);
    let is_computing = |sample: &Sample| sample.names().contains(&"hot::compute");
    let computing_thread =
        &profile.samples.iter().find(|sample| is_computing(sample)).unwrap().thread;
    let own: Vec<_> =
        profile.samples.iter().filter(|sample| sample.thread == *computing_thread).collect();
    let slices =
        own.chunk_by(|a, b| is_computing(a) == is_computing(b)).filter(|run| is_computing(run[0]));
    let preemption_count =
        own.iter().filter(|sample| sample.is_waiting && is_computing(sample)).count();
    let slice_count = slices.count();
    assert!(slice_count >= 5, "{slice_count} {preemption_count}");
    assert!(slice_count < preemption_count, "{slice_count} {preemption_count}");
}

/// A request of 100 ms, whose `query` runs for 10 ms, is preempted for 5 and waits for a lock for 60.
fn write_request(world: &World, name: &str, cpu_ms: u64) {
    let span = |name, ts, dur| json!({ "ph": "X", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": dur });
    let node = |id, parent, name, line: i32| {
        let frame = json!({ "functionName": name, "url": if line > 0 { "file:///shop.c" } else { "" }, "lineNumber": line - 1, "scriptId": line.min(1) });
        json!({ "id": id, "parent": parent, "callFrame": frame })
    };
    let root = json!({ "id": 1, "callFrame": { "functionName": "(root)" } });
    let nodes = [
        root,
        node(2, 1, "main", 1),
        node(3, 2, "take_stock", 7),
        node(4, 3, "(waiting: lock)", 0),
    ];
    let weights = json!([
        { "ns": cpu_ms * 1_000_000, "count": 1 },
        { "ns": 5_000_000, "count": 1, "waiting": true, "preempted": true },
        { "ns": 60_000_000, "count": 1, "waiting": true },
        { "ns": 1_000_000, "count": 1 },
    ]);
    let times_ns = [1_000_000, 21_000_000, 26_000_000, 95_000_000];
    let data = json!({ "cpuProfile": { "nodes": nodes, "samples": [3, 3, 4, 2] }, "timeDeltas": [1000, 20_000, 5000, 69_000] });
    let profile = |name, args| json!({ "ph": "P", "name": name, "id": "1", "pid": 1, "tid": 1, "ts": 0, "args": { "data": args } });
    let mut chunk = profile("ProfileChunk", data);
    chunk["cdp-trace"] = json!({ "weights": weights, "timesNs": times_ns });
    let events = json!([
        span("request", 0, 100_000),
        span("query", 500, 90_000),
        profile("Profile", json!({ "startTime": 0 })),
        chunk
    ]);
    fs::write(world.path(name), events.to_string()).unwrap();
}

#[test]
fn a_spans_time_is_divided_in_every_format() {
    let world = World::new();
    write_request(&world, "a.json", 10);
    for file in ["b.json", "b.pftrace", "b.fxt"] {
        world.succeed(&["convert", "a.json", "-o", file]);
        let time = &world.json(&["explain", file, "--json"])["slowest"][0]["threadTime"];
        let figures = ["runningNs", "waitingForCpuNs", "blockedNs"].map(|key| &time[key]);
        assert_eq!(figures, [11_000_000, 5_000_000, 60_000_000], "{file}");
        let text = world.succeed(&["explain", file]);
        assert!(
            text.contains("Blocked for 60.00ms (waiting: lock) in take_stock, shop.c:7."),
            "{text}"
        );

        let spans = world.json(&["summary", file, "--json"])["spans"].take();
        let figures = |row: &Value| [row["cpuNs"].clone(), row["waitingNs"].clone()];
        assert_eq!(
            [figures(&spans[0]), figures(&spans[1])],
            [[11_000_000, 60_000_000], [10_000_000, 60_000_000]]
        );
    }
}

#[test]
fn budgets_and_gates_name_functions_and_cpu_time() {
    let world = World::new();
    write_request(&world, "a.json", 10);
    for rule in ["query:cpu<=10ms", "take_stock:cpu<=10ms", "main:self<=1ms", "main:waiting<=60ms"]
    {
        world.succeed(&["summary", "a.json", "--budget", rule]);
        world.fail(&["summary", "a.json", "--budget", &rule.replace("<=", "<")]);
    }
    assert!(
        world
            .fail(&["summary", "a.json", "--budget", "main:p95<1s"])
            .contains("that is a function")
    );
    assert!(
        world
            .fail(&["summary", "a.json", "--budget", "mian:cpu<1s"])
            .contains("no sample has a function")
    );
    fs::write(
        world.path("b.json"),
        r#"[{"ph":"X","name":"query","pid":1,"tid":1,"ts":0,"dur":9}]"#,
    )
    .unwrap();
    assert!(
        world.fail(&["summary", "b.json", "--budget", "query:cpu<1s"]).contains("was not sampled")
    );
    assert!(
        world
            .fail(&["compare", "a.json", "b.json", "--gate", "query:cpu"])
            .contains("was not sampled")
    );

    for (side, cpu_ms) in [("base", 10), ("head", 15)] {
        fs::create_dir(world.path(side)).unwrap();
        for run in 0..8 {
            write_request(&world, &format!("{side}/{run}.json"), cpu_ms + run % 2);
        }
    }
    world.succeed(&["compare", "base", "head", "--gate", "query"]);
    for gate in ["query:cpu", "take_stock:cpu"] {
        assert_eq!(
            world.run(&["compare", "base", "head", "--gate", gate]).status.code(),
            Some(3),
            "{gate}"
        );
    }
}

#[test]
fn a_live_budget_can_name_any_function() {
    if lacks(Need::Sampling) {
        return;
    }
    let world = World::new();
    let record = |budget| {
        world
            .run(&[
                "record",
                "--sample",
                "--budget",
                budget,
                "--",
                HOT.to_str().unwrap(),
                "planted",
                "5",
            ])
            .status
            .code()
    };
    assert_eq!(
        [record("hot::nap:waiting<1m"), record("hot::nap:waiting<50ms")],
        [Some(0), Some(3)]
    );
}
