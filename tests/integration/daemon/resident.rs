//! How much memory each process of a command had, which `record` gives with no flag.

use serde_json::Value;

use super::{
    budgets::assert_verdicts_on,
    machine::{Need, lacks},
    processes::{PYTHON, Process, REQUESTS, World},
};
use crate::{
    client::eventually,
    files::cases::{row, summary_in_every_format},
};

const MB: u64 = 1_000_000;

fn max_of(summary: &Value, measure: &str) -> u64 {
    row(&summary["measures"], measure)["max"].as_u64().unwrap()
}

#[test]
fn a_short_spike_is_the_peak_of_a_command_and_of_a_descendant() {
    let world = World::new();
    let program = world.compile("memory/requests.c", &[]);
    for script in ["exec $0 2 spike", "$0 2 spike; true"] {
        world.succeed(&["record", "-o", "t.fxt", "--", "sh", "-c", script, &program]);
        let peak_bytes = max_of(&summary_in_every_format(&world.path("t.fxt"), &[]), "memory.peak");
        assert!((200 * MB..204 * MB).contains(&peak_bytes), "{script}: {peak_bytes}");
        assert_verdicts_on(
            &world,
            "t.fxt",
            &[
                ("memory.peak{process=requests}:max<100MB", "broken", "record with --memory"),
                ("memory.peak:max<210MB", "passed", ""),
            ],
        );
    }
}

#[test]
fn the_peak_is_the_kernels_and_growth_is_what_stayed() {
    if lacks(Need::Program(PYTHON)) {
        return;
    }
    // Its sleeps are the shape of its curve.
    let script = "
import re, time
time.sleep(0.5)
kept = b'x' * 50_000_000
len(b'x' * 100_000_000)
time.sleep(0.5)
print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])
";
    let world = World::new();
    let kibibytes = world.json(&["record", "-o", "t.fxt", "--", PYTHON, "-c", script]);
    let summary = world.json(&["summary", "t.fxt", "--json"]);
    let peak_bytes = max_of(&summary, "memory.peak");
    assert!(
        peak_bytes.abs_diff(kibibytes.as_u64().unwrap() * 1024) < MB,
        "{peak_bytes} {kibibytes}"
    );
    // On a slow machine, some of Python's start-up counts too.
    assert!((49 * MB..62 * MB).contains(&max_of(&summary, "memory.growth")), "{summary}");
    let page = world.succeed(&["summary", "t.fxt", "--summary=html"]);
    assert!(page.contains("resident memory over time"));
}

#[test]
fn dumps_are_taken_if_their_category_is_asked_for_and_are_measures() {
    let world = World::new();
    let mut command = world.cli(&[
        "record",
        "-o",
        "t.fxt",
        "--categories=disabled-by-default-memory-infra",
        "--",
    ]);
    let mut recorder = Process::start(command.arg(&*REQUESTS).args(["5000", "wait"]));
    recorder.run("leak");
    // The second dump from now was certainly begun after that.
    let dump_count = |recorder: &mut Process| recorder.ask("dumps?").parse::<u32>().unwrap();
    let before = dump_count(&mut recorder);
    eventually(|| dump_count(&mut recorder) > before + 2);
    recorder.tell("exit");
    assert!(recorder.wait().success(), "{}", recorder.stderr());

    let summary = summary_in_every_format(&world.path("t.fxt"), &[]);
    assert!((5 * MB..6 * MB).contains(&max_of(&summary, "memory rust_heap")), "{summary}");
    assert_verdicts_on(&world, "t.fxt", &[("memory rust_heap:max<1MB", "broken", "MB")]);
}
