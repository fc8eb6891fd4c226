//! `record`, and the commands in the guides.

use std::{fs, os::unix::fs::symlink, path::Path};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::processes::{CLI, PRODUCER, Process, World};
use crate::{files::cases::fixture, trace::Trace};

/// Runs `record` on a shell script in which `$0` is the producer. Gives status, stdout and stderr.
fn record(world: &World, flags: &[&str], script: &str) -> (i32, String, String) {
    let mut command = world.cli(&["record", "-o", "a.json"]);
    let output =
        command.args(flags).args(["--", "sh", "-c", script]).arg(&*PRODUCER).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

#[test]
fn it_captures_descendants_from_their_first_span_and_keeps_the_status() {
    let world = World::new();
    let (status, stdout, stderr) =
        record(&world, &[], "echo spans 3 | $0; echo spans 4 | $0 named; echo own >&2; exit 7");
    assert_eq!((status, stdout), (7, "done\n".repeat(4)));
    let size = fs::metadata(world.path("a.json")).unwrap().len() as f64 / 1000.0;
    let wrote = format!("Wrote {}: {size:.1} kB, 10 events", world.path("a.json").display());
    assert_eq!(
        stderr,
        format!("own\n{wrote}\nTo see it: cdp-trace open {}\n", world.path("a.json").display())
    );
    assert_eq!(Trace::load(world.path("a.json")).all("X", "span").len(), 7);
    assert_eq!(world.files(""), ["a.json"]);
}

#[test]
fn it_leaves_stdin_alone_forwards_signals_and_finishes_the_file() {
    for (signal, status) in [(Signal::TERM, 143), (Signal::INT, 130), (Signal::USR1, 138)] {
        let world = World::new();
        let mut record =
            Process::start_producer(world.cli(&["record", "-o", "a.json", "--"]).arg(&*PRODUCER));
        record.run("open");
        record.signal(signal);
        assert_eq!(record.wait().code(), Some(status));
        assert_eq!(Trace::load(world.path("a.json")).one("X", "open")["args"]["unfinished"], true);
    }
}

#[test]
fn an_empty_trace_gets_its_likely_cause_and_a_bad_command_its_status() {
    let world = World::new();
    assert!(record(&world, &[], "true").2.contains("No process joined"));
    assert!(
        record(&world, &["--categories", "typo"], "echo spans 1 | $0")
            .2
            .contains("categories that were recorded")
    );
    assert_eq!(world.run(&["record", "--", "./absent"]).status.code(), Some(127));
    assert!(!world.path("trace.fxt").exists());
    let refused = world.run(&["record", "-o", "a.txt", "--", "touch", "ran"]);
    assert_eq!(refused.status.code(), Some(1));
    assert!(!world.path("ran").exists());
}

#[test]
fn a_command_that_exists_but_cannot_be_executed_has_status_126() {
    let world = World::new();
    std::fs::create_dir(world.path("folder")).unwrap();
    std::fs::write(world.path("folder/text"), "").unwrap();
    for (program, status) in [("./folder/text", 126), ("./folder", 126), ("text", 126), ("no", 127)]
    {
        let mut command = world.cli(&["record", "-o", "a.json", "--", program]);
        let output = command.env("PATH", world.path("folder")).output().unwrap();
        assert_eq!(output.status.code(), Some(status), "{program}");
    }
}

#[test]
fn a_trigger_that_fires_as_the_command_ends_still_acts() {
    let world = World::new();
    let flags = ["--trigger", "x:snapshot,delay=1m", "--trigger", "x:terminate,delay=1m"];
    let (_, _, stderr) = record(&world, &flags, "echo alert x | $0");
    assert!(stderr.contains("on the trigger x:terminate"), "{stderr}");
    assert_eq!(world.files(""), ["a.json", "a.snapshot-1.json"]);
}

#[test]
fn the_command_ignores_the_signals_that_it_would_without_us() {
    let world = World::new();
    let script =
        r#"trap '' HUP INT; exec "$0" record -- sh -c 'kill -HUP $$; kill -INT $$; exit 5'"#;
    let output = world.command("sh", &["-c", script, CLI]).output().unwrap();
    assert_eq!(output.status.code(), Some(5));
}

#[test]
fn budgets_fail_with_their_own_status() {
    let world = World::new();
    let sleep = "echo sleep 20 | $0";
    assert_eq!(
        record(&world, &["--budget", "sleep:p95<1m", "--budget", "outer:count<=1"], sleep).0,
        0
    );
    assert_eq!(record(&world, &["--budget", "sleep:p95<20ms"], &format!("{sleep}; exit 9")).0, 9);
    for (flags, script, reason) in [
        (&["--budget", "sleep:p95<20ms"][..], sleep, "FAILED: p95 is"),
        (&["--budget", "typo:max<1s"], sleep, "FAILED: that span never ran"),
        (
            &["--budget", "span:max<1m", "--buffering-mode", "o", "--buffer-size", "1"],
            "echo spans 40000 | $0",
            "Use a larger one",
        ),
    ] {
        let (status, _, stderr) = record(&world, flags, script);
        assert_eq!(status, 3, "{stderr}");
        assert!(stderr.contains(reason), "{stderr}");
    }
}

#[test]
fn the_summary_agrees_with_the_trace_in_every_style() {
    let world = World::new();
    let script = "printf 'sleep 1\\nsleep 3\\nsleep 2\\n' | $0 >/dev/null";
    let summary: Value =
        serde_json::from_str(&record(&world, &["--summary", "json"], script).1).unwrap();
    let trace = Trace::load(world.path("a.json"));
    let durations = |name| {
        trace.all("X", name).iter().map(|span| crate::trace::ns(&span["dur"])).collect::<Vec<_>>()
    };
    let (mut outer, inner) = (durations("outer"), durations("sleep"));
    outer.sort_unstable();
    let total: u64 = outer.iter().sum();
    let expected = json!({
        "name": "outer", "count": 3, "totalNs": total, "selfNs": total - inner.iter().sum::<u64>(),
        "p50Ns": outer[1], "p95Ns": outer[2], "p99Ns": outer[2], "maxNs": outer[2],
    });
    assert_eq!(summary["spans"][0], expected);

    let table = record(&world, &["--summary"], script).1;
    let words: Vec<_> = table.split_whitespace().take(10).collect();
    assert_eq!(words.join(" "), "SPAN COUNT TOTAL SELF P50 P95 P99 MAX outer 3");
    let markdown = record(&world, &["--summary=markdown"], script).1;
    assert!(
        markdown.contains("| MAX |\n|---|---:|---:|---:|---:|---:|---:|---:|\n| outer | 3 | "),
        "{markdown}"
    );
}

#[test]
fn without_a_command_it_records_the_daemon_until_told() {
    let world = World::new();
    let (_daemon, mut program) = (world.daemon(), world.producer("app"));
    let endings: [fn(&mut Process, &mut Process); 3] = [
        |record, _| record.tell(""),
        |record, _| record.signal(Signal::INT),
        |_, program| program.run("alert enough"),
    ];
    for end in endings {
        let mut record = Process::start(&mut world.cli(&[
            "record",
            "-o",
            "a.json",
            "--target",
            "ap",
            "--trigger",
            "enough:terminate",
        ]));
        record.logged("press Enter");
        program.run("spans 2");
        end(&mut record, &mut program);
        assert!(record.wait().success());
        assert_eq!(Trace::load(world.path("a.json")).names(), ["span"; 2]);
    }
    let report: Value =
        serde_json::from_slice(&world.run(&["record", "--duration", "0.05", "--json"]).stdout)
            .unwrap();
    assert_eq!(report["reason"], "duration");
}

/// Runs the page's `sh` blocks in order, with the binary on the path.
fn follow(world: &World, page: &str) {
    let page =
        fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page)).unwrap();
    let blocks = page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    // tests/interop runs those that need a browser.
    let blocks = blocks.filter(|block| !block.contains("--browsers"));
    let folder = Path::new(CLI).parent().unwrap().display();
    let script = format!("set -e; PATH={folder}:$PATH\n{}", blocks.collect::<String>());
    let output = world.command("sh", &["-c", &script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn the_guide_to_ci_capture_works() {
    let world = World::new();
    // It is linked in, since a file that was just written may still be busy.
    let my_tests = fixture("my-tests");
    for folder in ["", "base", "head"].map(|folder| world.path(folder)) {
        fs::create_dir_all(&folder).unwrap();
        symlink(&my_tests, folder.join("my-tests")).unwrap();
    }
    symlink(&*PRODUCER, world.path("producer")).unwrap();
    follow(&world, "ci.md");
    assert_eq!(Trace::load(world.path("trace.json")).names(), ["checkout"]);
    for (file, text) in [
        ("summary.md", "| checkout | 1 |"),
        ("report.html", ">checkout<"),
        ("comparison.md", "| checkout | p50 |"),
        ("comparison.html", ">checkout<"),
    ] {
        assert!(fs::read_to_string(world.path(file)).unwrap().contains(text), "{file}");
    }
}

#[test]
fn the_guide_to_the_flight_recorder_works() {
    let world = World::new();
    let (_daemon, _program) = (world.daemon(), world.producer("my-app"));
    follow(&world, "service.md");
    assert_eq!(world.files(""), ["flight.pftrace", "now.pftrace", "socket"]);
}
