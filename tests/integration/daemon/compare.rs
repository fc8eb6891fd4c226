//! `compare`. Its intervals are checked against scipy in `tests/interop`.

use std::fs;

use serde_json::{Value, json};

use super::processes::{PRODUCER, World, printed};

/// A request with `queries` queries, each of which takes `query_us`, and then one more child.
#[derive(Clone, Copy)]
struct Program {
    queries: u64,
    query_us: f64,
    last_child: &'static str,
}

const BASE: Program = Program { queries: 2, query_us: 1000.0, last_child: "render" };
const SLOWER: Program = Program { query_us: 1100.0, ..BASE };

impl Program {
    /// The runs differ in speed by up to 1%.
    fn trace(self, run: u64) -> String {
        let scale = 1.0 + (run * 7 % 11) as f64 / 1000.0;
        let span = |name, start_us: f64, duration_us: f64| {
            let [ts, dur] = [start_us, duration_us].map(|us| (us * scale).round());
            json!({ "ph": "X", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": dur })
        };
        let step_us = self.query_us + 10.0;
        let queries_us = self.queries as f64 * step_us;
        let queries =
            (0..self.queries).map(|index| span("query", index as f64 * step_us, self.query_us));
        let others =
            [span("request", 0.0, queries_us + 600.0), span(self.last_child, queries_us, 500.0)];
        queries.chain(others).collect::<Value>().to_string()
    }

    fn save(self, world: &World, folder: &str, runs: u64) {
        _ = fs::remove_dir_all(world.path(folder));
        fs::create_dir(world.path(folder)).unwrap();
        for run in 0..runs {
            fs::write(world.path(&format!("{folder}/{run}.json")), self.trace(run)).unwrap();
        }
    }
}

fn world_with(head: Program, runs: u64) -> World {
    let world = World::new();
    BASE.save(&world, "base", runs);
    head.save(&world, "head", runs);
    world
}

/// Gives the status, and each row as `NAME:STATISTIC VERDICT`.
fn verdicts(world: &World, arguments: &[&str]) -> (i32, Vec<String>) {
    let output = world.cli(&["compare", "--json"]).args(arguments).output().unwrap();
    assert!(!output.stdout.is_empty(), "{}", printed(&output));
    let comparison: Value = serde_json::from_slice(&output.stdout).unwrap();
    let describe = |row: &Value| {
        format!("{}:{} {}", row["name"], row["statistic"], row["verdict"]).replace('"', "")
    };
    (
        output.status.code().unwrap(),
        comparison["rows"].as_array().unwrap().iter().map(describe).collect(),
    )
}

#[test]
fn the_culprit_comes_before_its_parent_and_fails_the_job() {
    let world = world_with(SLOWER, 10);
    let (status, rows) = verdicts(&world, &["base", "head"]);
    assert_eq!(
        (status, &rows[..]),
        (3, &["query:p50 slower", "request:p50 slower", "render:p50 same"].map(String::from)[..])
    );
    let (status, rows) = verdicts(&world, &["head", "base"]);
    assert_eq!((status, &*rows[0]), (0, "query:p50 faster"));
    insta::assert_snapshot!("table", world.fail(&["compare", "base", "head"]));
    let markdown = world.run(&["compare", "base", "head", "--summary", "markdown"]).stdout;
    insta::assert_snapshot!("markdown", String::from_utf8(markdown).unwrap());
}

#[test]
fn only_gated_rows_beyond_the_margin_fail() {
    let world = world_with(SLOWER, 10);
    for (flags, status) in [
        (&["--gate", "render"][..], 0),
        (&["--gate", "request:self", "--gate", "query:count"], 0),
        (&["--gate", "render", "--gate", "query:max"], 3),
        (&["--margin", "15"], 0),
        (&["--margin", "5%"], 3),
    ] {
        assert_eq!(verdicts(&world, &[&["base", "head"], flags].concat()).0, status, "{flags:?}");
    }
    let refusal = world.fail(&["compare", "base", "head", "--gate", "qeury"]);
    assert!(refusal.contains(r#""qeury" is in no run"#), "{refusal}");
}

#[test]
fn steady_counts_are_exact_and_new_and_vanished_spans_are_listed() {
    let world = World::new();
    Program { queries: 100, ..BASE }.save(&world, "base", 3);
    Program { queries: 101, last_child: "draw", ..BASE }.save(&world, "head", 3);
    let (status, rows) = verdicts(&world, &["base", "head", "--gate", "query:count"]);
    assert_eq!((status, &*rows[0]), (3, "query:count slower"));
    assert!(
        ["draw:p50 new", "render:p50 gone"].iter().all(|row| rows.contains(&row.to_string())),
        "{rows:?}"
    );
}

#[test]
fn a_named_gate_that_head_has_lost_is_an_error() {
    let world = world_with(Program { last_child: "draw", ..BASE }, 6);
    assert_eq!(verdicts(&world, &["base", "head", "--gate", "render"]).0, 1);
    assert_eq!(verdicts(&world, &["base", "head", "--gate", "draw"]).0, 0);
    assert_eq!(verdicts(&world, &["base", "head"]).0, 0);
}

#[test]
fn a_slow_call_that_leaves_the_median_alone_is_shown() {
    let world = World::new();
    for (side, last_us) in [("base", 100), ("head", 5000)] {
        let query = |ts, dur| json!({ "ph": "X", "name": "query", "pid": 1, "tid": 1, "ts": ts, "dur": dur });
        let trace = json!([query(0, 100), query(200, 100), query(400, last_us)]);
        fs::create_dir(world.path(side)).unwrap();
        for run in 0..6 {
            fs::write(world.path(&format!("{side}/{run}.json")), trace.to_string()).unwrap();
        }
    }
    let (status, rows) = verdicts(&world, &["base", "head"]);
    assert_eq!((status, rows.join(", ")), (0, "query:self slower, query:p50 same".into()));
}

#[test]
fn a_panic_in_a_run_that_succeeds_is_mentioned() {
    let command = |line| format!("echo {line} | {}", PRODUCER.display());
    let [base, head] = ["span risky", "catch-panic"].map(command);
    let text = World::new().succeed(&["compare", "--run", &base, &head, "--runs", "2"]);
    assert!(
        text.contains("Head had a crash in 2 of 2 runs") && !text.contains("Base had"),
        "{text}"
    );
}

#[test]
fn too_few_runs_give_no_verdict_and_fail_nothing() {
    let world = world_with(Program { query_us: 5000.0, queries: 9, ..BASE }, 3);
    for (sides, sentence) in [
        (["base/0.json", "head/0.json"], "One run cannot give a verdict"),
        (["base", "head"], "too few runs to decide: 3 of each side, and it takes at least 5"),
    ] {
        let (status, rows) = verdicts(&world, &sides);
        assert!(status == 0 && rows.contains(&"query:p50 unsure".into()), "{rows:?}");
        let text = world.succeed(&["compare", sides[0], sides[1]]);
        assert!(text.contains(sentence) && text.contains("+400.0%"), "{text}");
    }
    assert_eq!(verdicts(&world, &["base/0.json", "head/0.json", "--gate", "query:count"]).0, 0);
}

#[test]
fn a_saved_run_that_is_cut_or_failed_is_an_error() {
    let world = world_with(BASE, 6);
    let record = |lines: &str| {
        let mut record =
            world.cli(&["record", "-o", "head/3.json", "--", "sh", "-c", r#"echo "$1" | "$0""#]);
        record.arg(&*PRODUCER).arg(lines).output().unwrap();
    };
    let refusal = |reason: &str| {
        let output = world.run(&["compare", "base", "head"]);
        let text = printed(&output);
        assert!(
            output.status.code() == Some(1) && text.contains("3.json") && text.contains(reason),
            "{text}"
        );
    };
    fs::write(world.path("head/3.json"), &BASE.trace(3)[..100]).unwrap();
    refusal("is incomplete");
    record("die abort");
    refusal("a run that failed");
    record("span a\nexit 4");
    refusal("exited with status 4");
}

#[test]
fn two_commands_are_run_in_shuffled_rounds_and_can_be_compared_again() {
    let world = World::new();
    let command =
        |side, count| format!("printf {side} >>order; echo spans {count} | {}", PRODUCER.display());
    let flags = ["--runs", "25", "--keep", "kept", "--gate", "span:count"];
    let live = world
        .cli(&["compare", "--json", "--run", &command("b", 2), &command("h", 3)])
        .args(flags)
        .output()
        .unwrap();
    assert_eq!(live.status.code(), Some(3), "{}", printed(&live));
    let comparison: Value = serde_json::from_slice(&live.stdout).unwrap();
    assert_eq!([&comparison["runs"], &comparison["paired"]], [&json!(25), &json!(true)]);

    let order = fs::read(world.path("order")).unwrap();
    let rounds: Vec<_> = order.chunks(2).skip(1).collect();
    let count = |round: &[u8]| rounds.iter().filter(|other| **other == round).count();
    assert!(
        count(b"bh") > 0 && count(b"hb") > 0 && count(b"bh") + count(b"hb") == 25,
        "{rounds:?}"
    );

    assert_eq!(world.files("kept"), ["base", "head"]);
    let again = world.run(&["compare", "--json", "kept/base", "kept/head", "--gate", "span:count"]);
    assert_eq!(again.stdout, live.stdout);
    assert!(
        world
            .fail(&["compare", "--run", "true", "true", "--keep", "kept"])
            .contains("is not empty")
    );
}

#[test]
fn a_run_that_fails_or_loses_events_ends_the_comparison() {
    let world = World::new();
    let good = format!("echo spans 1 | {}", PRODUCER.display());
    let fails_later = format!("{good}; test -e ran && echo oh no && exit 5; touch ran");
    let flood = format!("echo spans 40000 | {}", PRODUCER.display());
    for (head, flags, reason) in [
        (&*fails_later, &[][..], "oh no\ncdp-trace: round 1 of head failed with status 5"),
        ("true", &[], "the warm-up of head recorded nothing"),
        (&flood, &["--buffering-mode", "oneshot", "--buffer-size", "1"], "is incomplete"),
        (&good, &["--categories", "typo"], "reached no span of the categories"),
    ] {
        let output = world.cli(&["compare", "--run", &good, head]).args(flags).output().unwrap();
        assert!(
            output.status.code() == Some(1) && printed(&output).contains(reason),
            "{}",
            printed(&output)
        );
    }
}

#[test]
fn flags_for_running_are_refused_with_saved_runs() {
    let world = world_with(BASE, 1);
    for flag in ["--sample", "--runs=3", "--keep=kept", "--categories=a"] {
        assert_eq!(world.run(&["compare", "base", "head", flag]).status.code(), Some(2), "{flag}");
    }
}

#[test]
fn the_functions_that_changed_most_are_listed() {
    let world = World::new();
    let profile = |parse_samples: usize| {
        let node = |id: u32, name: &str, children: &[u32]| json!({ "id": id, "callFrame": { "functionName": name }, "children": children });
        let samples = [vec![2; parse_samples], vec![3; 50]].concat();
        json!({
            "nodes": [node(1, "(root)", &[2, 3]), node(2, "parse", &[]), node(3, "draw", &[])],
            "startTime": 0, "endTime": 1000 * (samples.len() + 1), "timeDeltas": vec![1000; samples.len()], "samples": samples,
        })
    };
    fs::write(world.path("base"), profile(10).to_string()).unwrap();
    fs::write(world.path("head"), profile(30).to_string()).unwrap();
    let change = json!({ "name": "parse", "baseSelfNs": 10_000_000, "headSelfNs": 30_000_000 });
    assert_eq!(world.json(&["compare", "base", "head", "--json"])["functions"], json!([change]));
}
