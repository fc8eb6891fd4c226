//! `--memory`, on the programs in `fixtures/memory/`. What they allocate is known from their source.

use std::{fs, os::unix::process::CommandExt};

use serde_json::{Value, json};

use super::{
    budgets::assert_verdicts_on,
    exports::pprof_top,
    machine::{Need, Runtime, lacks},
    processes::{CLI, NOBODY, PYTHON, Process, REQUESTS, World, printed},
};
use crate::{
    client::Client,
    files::cases::{fixture, row, summary_in_every_format},
};

const REQUEST_COUNT: u64 = 20_000;
const SPIKE_BYTES: u64 = 200_000_000;

/// Gives what it printed. The trace is `t.fxt`.
#[track_caller]
fn record(world: &World, command: &[&str]) -> String {
    world.succeed(&[&["record", "--memory", "-o", "t.fxt", "--"], command].concat())
}

fn requests() -> &'static str {
    REQUESTS.to_str().unwrap()
}

#[track_caller]
fn assert_near(bytes: &Value, truth: u64) {
    let is_near = bytes.as_u64().is_some_and(|bytes| bytes.abs_diff(truth) <= truth / 5);
    assert!(is_near, "{bytes} is not within 20% of {truth}");
}

fn line_with(source: &str, marker: &str) -> usize {
    let text = fs::read_to_string(fixture("memory").join(source)).unwrap();
    text.lines().position(|line| line.ends_with(&format!("The {marker}."))).unwrap() + 1
}

fn memory_findings(world: &World) -> Vec<Value> {
    let mut findings =
        world.json(&["explain", "t.fxt", "--json"])["findings"].as_array().unwrap().clone();
    findings.retain(|finding| finding["bytes"].is_u64());
    findings
}

/// With each set of problems, `explain` must name just those, in order, with their lines and bytes.
#[track_caller]
fn assert_problems_are_named(world: &World, command: &[&str], source: &str, option: &str) {
    // V8 shows its churn only to polls, which a run of some milliseconds may fall between.
    for (problems, request_count) in [
        (&["leak", "spike"][..], REQUEST_COUNT),
        (&["leak"], REQUEST_COUNT),
        (&["spike"], REQUEST_COUNT),
        (&["churn"], 10 * REQUEST_COUNT),
    ] {
        let words = [problems, &[option]].concat().join(",");
        record(world, &[command, &[&request_count.to_string(), &words]].concat());
        let findings = memory_findings(world);
        let kinds: Vec<_> =
            findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
        assert!(
            kinds == problems || kinds == [problems, &["churn"]].concat(),
            "{command:?} {words}: {findings:#?}"
        );
        for (finding, kind) in findings.iter().zip(kinds) {
            assert!(finding["file"].as_str().unwrap().ends_with(source), "{finding}");
            assert_eq!(finding["line"], line_with(source, kind), "{finding}");
            assert_ne!(finding["freedAtExit"], true, "{finding}");
        }
        for (finding, &problem) in findings.iter().zip(problems) {
            let truth = match problem {
                "leak" => request_count * 1000,
                "spike" => SPIKE_BYTES,
                _ => request_count * 8000,
            };
            assert_near(&finding["bytes"], truth);
        }
    }
}

#[test]
fn c_has_its_leak_its_spike_and_its_churn_named() {
    let world = World::new();
    assert_problems_are_named(
        &world,
        &[&world.compile("memory/requests.c", &[])],
        "requests.c",
        "",
    );
}

#[test]
fn rust_has_them_named_even_if_its_allocator_never_calls_malloc() {
    assert_problems_are_named(&World::new(), &[requests()], "requests.rs", "arena");
}

#[test]
fn python_has_them_named() {
    let script = fixture("memory/requests.py");
    for python in [Runtime::Python.programs(), Runtime::FreeThreadedPython.programs()].concat() {
        assert_problems_are_named(
            &World::new(),
            &[&python, script.to_str().unwrap()],
            "requests.py",
            "",
        );
    }
}

#[test]
fn node_has_them_named_in_its_heap_and_in_buffers() {
    let script = fixture("memory/requests.cjs");
    for node in Runtime::Node.programs() {
        for option in ["", "buffers"] {
            assert_problems_are_named(
                &World::new(),
                &[&node, script.to_str().unwrap()],
                "requests.cjs",
                option,
            );
        }
    }
}

#[test]
fn what_a_script_kept_in_its_own_variable_is_live_at_its_end() {
    let script = "
const kept = [];
function remember() { kept.push(new Array(119).fill(1)); }
function render() { globalThis.last = new Array(1000).fill(1); }
for (let request = 0; request < 24000; request++) { render(); remember(); }
";
    let world = World::new();
    fs::write(world.path("a.cjs"), script).unwrap();
    for node in Runtime::Node.programs() {
        record(&world, &[&node, "a.cjs"]);
        let functions = &world.json(&["summary", "t.fxt", "--json"])["functions"];
        assert_near(&row(functions, "remember")["liveBytes"], 24_000_000);
    }
}

#[test]
fn a_little_garbage_that_only_a_full_collection_frees_is_no_leak() {
    let script = "
let round = 0;
(function work() {
  performance.measure('work', {start: performance.now()});
  performance.clearMeasures();
  if (++round < 3000) setTimeout(work, 1);
})();
";
    let world = World::new();
    fs::write(world.path("a.cjs"), script).unwrap();
    for node in Runtime::Node.programs() {
        record(&world, &[&node, "a.cjs"]);
        let mut findings = memory_findings(&world);
        findings.retain(|finding| finding["kind"] == "leak");
        assert!(findings.is_empty(), "{findings:#?}");
    }
}

#[test]
fn large_objects_that_die_between_two_polls_count_in_full() {
    let script = "
function make() { return new Array(50_000); }
for (let round = 0; round < 1000; round++) globalThis.last = make();
";
    let world = World::new();
    fs::write(world.path("a.cjs"), script).unwrap();
    for node in Runtime::Node.programs() {
        record(&world, &[&node, "a.cjs"]);
        let summary = world.json(&["summary", "t.fxt", "--json"]);
        assert_near(&row(&summary["measures"], "memory.allocated")["max"], 440_000_000);
        let said = world.fail(&["summary", "t.fxt", "--budget=make:allocated<390MB"]);
        assert!(said.contains("FAILED"), "{said}");
    }
}

#[test]
fn a_worker_that_never_yields_has_its_allocations_counted() {
    let world = World::new();
    for ending in ["worker.terminate()", "process.exit()"] {
        let script = format!(
            "
const {{Worker, isMainThread, parentPort}} = require('worker_threads');
function make() {{ return new Array(98); }}
if (isMainThread) {{
  const worker = new Worker(__filename).on('message', () => {ending});
}} else {{
  for (let round = 0; round < 1_000_000; round++) globalThis.last = make();
  parentPort.postMessage('done');
  for (;;);
}}"
        );
        fs::write(world.path("a.cjs"), script).unwrap();
        for node in Runtime::Node.programs() {
            record(&world, &[&node, "a.cjs"]);
            let summary = world.json(&["summary", "t.fxt", "--json"]);
            assert_near(&row(&summary["measures"], "memory.allocated")["max"], 860_000_000);
        }
    }
}

#[test]
fn a_leak_is_found_after_a_busy_start_up_and_what_that_loaded_is_none() {
    if lacks(Need::Program(PYTHON)) {
        return;
    }
    // Its sleeps are the shape of its curve.
    let script = "
import time
def load():
    return [bytes(1000) for _ in range(5000) if len(bytes(1000))]
def handle(kept):
    kept.append(bytes(100_000))
table, kept = load(), []
for _ in range(50_000):
    bytes(10_000)
for _ in range(200):
    handle(kept)
    time.sleep(0.006)
";
    let world = World::new();
    fs::write(world.path("a.py"), script).unwrap();
    record(&world, &[PYTHON, "a.py"]);
    let mut leaks = memory_findings(&world);
    leaks.retain(|finding| finding["kind"] == "leak");
    assert_eq!(leaks.len(), 1, "{leaks:#?}");
    assert_eq!(leaks[0]["function"], "handle", "{leaks:#?}");
    assert_near(&leaks[0]["bytes"], 20_000_000);
}

#[test]
fn a_descendant_is_seen_without_root() {
    if lacks(Need::Root) {
        return;
    }
    let world = World::new();
    world.open_to_everyone();
    let script = format!("{} {REQUEST_COUNT} leak; true", world.compile("memory/requests.c", &[]));
    let arguments = ["record", "--memory", "-o", "t.fxt", "--", "sh", "-c", &script];
    let mut command = world.command(world.copy(CLI), &arguments);
    let output = command.uid(NOBODY).output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    let leak = &memory_findings(&world)[0];
    assert_eq!([&leak["kind"], &leak["function"]], ["leak", "remember"]);
    assert_near(&leak["bytes"], REQUEST_COUNT * 1000);
}

#[test]
fn functions_have_their_bytes_in_every_format_and_in_pprof() {
    let world = World::new();
    record(
        &world,
        &[&world.compile("memory/requests.c", &[]), &REQUEST_COUNT.to_string(), "leak,spike"],
    );
    let functions = &summary_in_every_format(&world.path("t.fxt"), &[])["functions"];
    // The spike comes half way.
    for (name, truths) in [
        ("remember", [1000, 500, 1000].map(|bytes| bytes * REQUEST_COUNT)),
        ("export_all", [SPIKE_BYTES, SPIKE_BYTES, 0]),
        ("render", [8000 * REQUEST_COUNT, 0, 0]),
    ] {
        for (key, truth) in ["allocatedBytes", "peakBytes", "liveBytes"].into_iter().zip(truths) {
            assert_near(&row(functions, name)[key], truth);
        }
    }
    assert_verdicts_on(
        &world,
        "t.fxt",
        &[
            ("remember:live<1MB", "broken", "about"),
            ("render:live<1MB", "passed", ""),
            ("main:allocated<500MB", "passed", ""),
            ("memory.live:max<30MB", "passed", ""),
        ],
    );
    if lacks(Need::Program("go")) {
        return;
    }
    world.succeed(&["convert", "t.fxt", "-o", "out.pprof"]);
    for (kind, key) in [("inuse", "liveBytes"), ("peak", "peakBytes"), ("alloc", "allocatedBytes")]
    {
        let bytes = &row(functions, "remember")[key];
        let rows = pprof_top(&world, &[&format!("-sample_index={kind}_space"), "-unit=B"]);
        assert!(rows.contains(&format!("remember {bytes}B {bytes}B")), "{kind}: {rows:?}");
    }
}

#[test]
fn a_counting_allocator_gives_spans_exact_figures_and_a_finding_its_route() {
    let world = World::new();
    record(&world, &[requests(), "3000", "leak"]);
    let spans = &summary_in_every_format(&world.path("t.fxt"), &[])["spans"];
    for (name, blocks) in [("render", 8 * 3000), ("request", 9 * 3000)] {
        let span = row(spans, name);
        assert_eq!([&span["allocations"], &span["allocatedBytes"]], [blocks, blocks * 1000]);
    }
    assert_near(&row(spans, "request")["liveBytes"], 3_000_000);
    assert_verdicts_on(
        &world,
        "t.fxt",
        &[
            ("render:allocations<=24000", "passed", ""),
            ("render:allocations<24000", "broken", ""),
            ("request{route=/cart}:allocated<=27MB", "passed", ""),
        ],
    );
    assert_eq!(memory_findings(&world)[0]["route"], "/cart");

    world.succeed(&["record", "-o", "t.fxt", "--", requests(), "10"]);
    assert_verdicts_on(&world, "t.fxt", &[("render:allocated<1GB", "not shown", "--memory")]);
}

#[test]
fn futures_that_share_a_thread_each_have_their_own_allocations() {
    let world = World::new();
    record(&world, &[requests(), "0", "futures"]);
    let spans = &world.json(&["summary", "t.fxt", "--json"])["spans"];
    assert_eq!(["few", "many"].map(|name| &row(spans, name)["allocations"]), [6, 100]);
}

#[test]
fn one_more_allocation_fails_the_baseline() {
    let world = World::new();
    let run = |flags: &[&str], problems| {
        let output = world.run(
            &[&["record", "--baseline=counts.txt"], flags, &["--", requests(), "10", problems]]
                .concat(),
        );
        (output.status.code().unwrap(), printed(&output))
    };
    assert_eq!(run(&["--update-baseline"], "").0, 0);
    let (status, text) = run(&["--memory"], "");
    assert_eq!(status, 3, "{text}");
    assert!(text.contains("written without --memory"), "{text}");

    assert_eq!(run(&["--memory", "--update-baseline"], "").0, 0);
    assert_eq!(run(&["--memory"], "").0, 0);
    let (status, text) = run(&["--memory"], "more");
    assert_eq!(status, 3, "{text}");
    assert!(text.contains("render (allocations) rose from 80 to 90"), "{text}");
    let (status, text) = run(&[], "more");
    assert_eq!(status, 3, "{text}");
    assert!(text.contains("Record with --memory"), "{text}");
}

#[test]
fn compare_fails_on_a_new_leak_and_names_its_line() {
    let world = World::new();
    let program = world.compile("memory/requests.c", &[]);
    let [base, head] = ["", "leak"].map(|problems| format!("{program} 5000 {problems}"));
    let output = world.run(&["compare", "--memory", "--runs=15", "--json", "--run", &base, &head]);
    assert_eq!(output.status.code(), Some(3), "{}", printed(&output));
    let comparison: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(row(&comparison["rows"], "memory.live")["verdict"], "slower");
    let allocator = &comparison["allocators"][0];
    assert_eq!(allocator["line"], line_with("requests.c", "leak"));
    assert_near(&allocator["head"]["liveBytes"], 5_000_000);
}

#[test]
fn a_program_that_is_seen_once_and_unseen_once_passes_no_budget() {
    let world = World::new();
    let keep = "import time; kept = bytearray(5_000_000); time.sleep(1)";
    let script = format!("{PYTHON} -c '{keep}'; env -i {PYTHON} -c '{keep}'; true");
    let text = record(&world, &["sh", "-c", &script]);
    assert!(text.contains("python3 (it did not load our library"), "{text}");
    assert_verdicts_on(
        &world,
        "t.fxt",
        &[
            ("memory.live:max<100GB", "not shown", "heap"),
            ("<module>:live<100GB", "not shown", "heap"),
        ],
    );
}

#[test]
fn a_program_that_came_and_went_while_the_recorder_stood_still_passes_no_budget() {
    let world = World::new();
    let program = world.compile("memory/requests.c", &[]);
    let script = format!("kill -STOP $PPID; {program} 10; kill -CONT $PPID");
    let text = record(&world, &["sh", "-c", &script]);
    assert!(text.contains("allocations were not read"), "{text}");
    assert_verdicts_on(&world, "t.fxt", &[("memory.allocated:max<100GB", "not shown", "")]);
}

#[test]
fn a_heap_that_cannot_be_seen_has_one_notice_and_passes_no_budget() {
    let world = World::new();
    let mut commands = vec![vec![world.compile("memory/requests.c", &["-static"]), "10".into()]];
    commands.extend(Runtime::Go.programs().into_iter().map(|go| vec![go, "version".into()]));
    commands.extend(Runtime::Java.programs().into_iter().map(|java| vec![java, "-version".into()]));
    for command in commands {
        let text = record(&world, &command.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(text.matches("cannot be seen").count(), 1, "{command:?}: {text}");
        let notices = world.json(&["explain", "t.fxt", "--json"])["notices"].to_string();
        assert!(notices.contains("cannot be seen"), "{notices}");
        assert_verdicts_on(
            &world,
            "t.fxt",
            &[
                ("memory.allocated:max<100GB", "not shown", "heap"),
                ("memory.live:max<100GB", "not shown", "heap"),
                ("memory.peak:max<100GB", "passed", ""),
            ],
        );
    }
}

/// The bytes of each node of this name, with all below it.
fn bytes_under(node: &Value, name: &str, is_inside: bool) -> u64 {
    let is_inside = is_inside || node["callFrame"]["functionName"] == name;
    let children = node["children"].as_array().unwrap().iter();
    let below: u64 = children.map(|child| bytes_under(child, name, is_inside)).sum();
    below + if is_inside { node["selfSize"].as_u64().unwrap() } else { 0 }
}

#[test]
fn an_embedded_server_gives_sampling_profiles_and_refuses_a_snapshot() {
    let world = World::new();
    let mut program = Process::start(&mut world.command(&*REQUESTS, &["3000", "serve"]));
    let mut client = Client::connect(&program.answer());
    let refusal = client.error("HeapProfiler.takeHeapSnapshot", json!({}));
    assert!(refusal["message"].as_str().unwrap().contains("Allocation sampling"), "{refusal}");
    let assert_has = |reply: Value, leaked_bytes, churned_bytes| {
        let bytes = |name| json!(bytes_under(&reply["profile"]["head"], name, false));
        assert_near(&bytes("requests::remember"), leaked_bytes);
        assert_near(&bytes("requests::render"), churned_bytes);
    };

    program.run("leak");
    client.call("HeapProfiler.startSampling", json!({}));
    program.run("leak");
    assert_has(client.call("HeapProfiler.getSamplingProfile", json!({})), 3_000_000, 0);
    program.run("leak");
    assert_has(client.call("HeapProfiler.stopSampling", json!({})), 6_000_000, 0);
    client.error("HeapProfiler.stopSampling", json!({}));

    client.call("HeapProfiler.startSampling", json!({ "includeObjectsCollectedByMinorGC": true }));
    program.run("leak");
    assert_has(client.call("HeapProfiler.stopSampling", json!({})), 3_000_000, 24_000_000);
}

#[test]
fn a_daemon_without_the_flag_says_how_to_have_allocations() {
    let world = World::new();
    let daemon = world.daemon();
    let refusal = daemon.connect().error("HeapProfiler.startSampling", json!({}));
    assert!(refusal["message"].as_str().unwrap().contains("serve --memory"), "{refusal}");
    let text = world.fail(&["record", "--memory", "--duration=1", "--port", daemon.port()]);
    assert!(text.contains("serve --memory"), "{text}");
}
