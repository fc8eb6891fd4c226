//! `compare`. Its intervals are checked against scipy in `tests/interop`.

use std::fs;

use serde_json::{Value, json};

use super::{
    machine::{Need, lacks},
    processes::{PRODUCER, World, printed},
};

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
        save_runs(world, folder, runs, |run| self.trace(run));
    }
}

fn save_runs(world: &World, folder: &str, runs: u64, trace_of_run: impl Fn(u64) -> String) {
    fs::create_dir(world.path(folder)).unwrap();
    for run in 0..runs {
        fs::write(world.path(format!("{folder}/{run}.json")), trace_of_run(run)).unwrap();
    }
}

fn world_with(head: Program, runs: u64) -> World {
    let world = World::new();
    BASE.save(&world, "base", runs);
    head.save(&world, "head", runs);
    world
}

/// Saves each run as `--keep` would. A span is a name and a duration in microseconds, and the spans
/// of a run come one after another. A name that ends in `…` is of a span that never ended.
fn save_rounds(
    world: &World,
    side: &str,
    rounds: u64,
    spans_of_round: impl Fn(u64) -> Vec<(&'static str, u64)>,
) {
    _ = fs::remove_dir_all(world.path(side));
    fs::create_dir(world.path(side)).unwrap();
    for round in 0..rounds {
        let mut events = Vec::new();
        let mut ts = 0;
        for (name, dur) in spans_of_round(round) {
            events.push(match name.strip_suffix('…') {
                Some(name) => json!({ "ph": "B", "name": name, "pid": 1, "tid": 2, "ts": ts }),
                None => {
                    json!({ "ph": "X", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": dur })
                }
            });
            ts += dur;
        }
        events.push(json!({ "ph": "i", "name": "end", "pid": 1, "tid": 1, "ts": ts }));
        let path = world.path(format!("{side}/round-{round:04}.json"));
        fs::write(path, Value::from(events).to_string()).unwrap();
    }
}

#[track_caller]
fn assert_outcome(world: &World, flags: &[&str], status: i32, words: &str) {
    let output = world.cli(&["compare", "base", "head"]).args(flags).output().unwrap();
    let text = printed(&output);
    assert_eq!(output.status.code(), Some(status), "{text}");
    assert!(text.contains(words), "{text}");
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
    assert_eq!(status, 3);
    assert_eq!(
        rows.join(", "),
        "query:p50 slower, query:self slower, query:count same, \
         request:p50 slower, request:count same, request:self same, \
         render:p50 same, render:count same, render:self same"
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
    assert!(refusal.contains(r#"Did you mean "query"?"#), "{refusal}");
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
    let world = world_with(Program { last_child: "draw", ..BASE }, 10);
    assert_outcome(&world, &["--gate", "render"], 1, r#""render" is not in head"#);
    assert_outcome(&world, &["--gate", "draw"], 4, "no gated span ran to its end in both");
    assert_outcome(&world, &[], 0, "only head has them: draw");
}

#[test]
fn a_slower_tail_or_one_more_call_fails_the_default_gates() {
    let world = World::new();
    save_rounds(&world, "base", 10, |_| vec![("query", 100); 10]);
    save_rounds(&world, "head", 10, |_| [&[("query", 100); 6][..], &[("query", 3000); 4]].concat());
    assert_outcome(&world, &[], 3, "SLOWER: query (self +1160.0%)");
    save_rounds(&world, "base", 10, |_| vec![("query", 100); 100]);
    save_rounds(&world, "head", 10, |_| vec![("query", 100); 101]);
    assert_outcome(&world, &[], 3, "SLOWER: query (count 100 to 101)");
}

#[test]
fn a_run_without_the_span_counts_as_zero() {
    let world = World::new();
    let retries = |count| move |_| [vec![("request", 100)], vec![("retry", 10); count]].concat();
    save_rounds(&world, "base", 10, retries(0));
    save_rounds(&world, "head", 10, retries(3));
    assert_outcome(&world, &["--gate", "retry:count"], 3, "retry (count 0 to 3)");
    assert!(
        verdicts(&world, &["head", "base", "--gate", "retry:count"])
            .1
            .contains(&"retry:count faster".into())
    );
    save_rounds(&world, "head", 10, retries(0));
    assert_outcome(&world, &["--gate", "retry:count"], 0, "No gated span is slower");
    assert_outcome(&world, &["--gate", "reqest:count"], 0, r#"Did you mean "request"?"#);
}

#[test]
fn an_undecided_gate_fails_only_if_it_seems_much_slower() {
    let world = World::new();
    save_rounds(&world, "base", 30, |_| vec![("query", 1000)]);
    save_rounds(&world, "head", 30, |round| vec![("query", if round < 20 { 2000 } else { 1000 })]);
    assert_outcome(
        &world,
        &[],
        4,
        "seem much slower, but 30 runs cannot show it: query (p50 +100.0%)",
    );
    save_rounds(&world, "head", 30, |round| vec![("query", 700 + 20 * round)]);
    assert_outcome(&world, &[], 0, "varied too much");
}

#[test]
fn with_nothing_to_judge_there_is_no_pass() {
    let world = World::new();
    save_rounds(&world, "base", 10, |_| vec![("query", 1000)]);
    save_rounds(&world, "head", 10, |_| vec![("renamed", 1000)]);
    assert_outcome(&world, &[], 4, "no gated span ran to its end in both");
}

#[test]
fn spans_beyond_the_limit_of_names_leave_the_comparison_undecided() {
    let world = World::new();
    save_rounds(&world, "base", 30, |_| vec![("query", 1000)]);
    save_rounds(&world, "head", 30, |_| vec![("query", 1000)]);
    let span = |n| json!({ "ph": "X", "name": format!("item {n}"), "ts": n, "dur": 1 });
    let many: Value = (0..65_540).map(span).collect();
    fs::write(world.path("head/round-0003.json"), many.to_string()).unwrap();
    assert_outcome(&world, &[], 4, "more than 65536 names");
}

#[test]
fn a_span_that_hangs_is_never_the_same_or_faster() {
    let world = World::new();
    save_rounds(&world, "base", 20, |_| vec![("setup", 100), ("query", 1000)]);
    for hanging_rounds in [20, 6] {
        save_rounds(&world, "head", 20, |round| {
            vec![
                ("setup", 100),
                if round < hanging_rounds { ("query…", 300) } else { ("query", 1000) },
            ]
        });
        assert_outcome(
            &world,
            &[],
            4,
            "no greatest value, since a span had not ended: query (p50)",
        );
        assert!(verdicts(&world, &["base", "head"]).1.contains(&"query:p50 unsure".into()));
    }
    // Its time so far can be enough to show that it is slower.
    save_rounds(&world, "head", 20, |_| vec![("setup", 100), ("query…", 5000)]);
    assert_outcome(&world, &[], 3, "SLOWER: query");
}

#[test]
fn a_main_loop_that_never_ends_fails_only_a_gate_that_names_it() {
    let world = World::new();
    for side in ["base", "head"] {
        save_rounds(&world, side, 10, |_| vec![("serve…", 0), ("query", 1000)]);
    }
    assert_outcome(&world, &[], 0, "Not judged, since they have no greatest value: serve");
    assert_outcome(&world, &["--gate", "serve"], 4, "a span had not ended");
}

#[test]
fn a_head_that_is_killed_is_no_pass_whether_or_not_it_was_in_a_span() {
    let producer = PRODUCER.display();
    let base = format!(r"printf 'spans 5\nopen\nclose\n' | {producer}");
    for lines in [r"spans 5\nopen", r"spans 2"] {
        // It answers once for its start and once for each line, and then waits for another.
        let head = format!(
            r"rm -f in out; mkfifo in out; {producer} <in >out & exec 3>in 4<out; printf '{lines}\n' >&3
            for line in $(printf '{lines}\n' | tr ' ' _) start; do read answer <&4; done; kill $!; wait"
        );
        let output =
            World::new().run(&["compare", "--run", &base, &head, "--runs=10", "--margin=1e6"]);
        assert_eq!(output.status.code(), Some(4), "{}", printed(&output));
    }
}

#[test]
fn a_posted_span_that_never_ends_stays_in_its_own_run() {
    if lacks(Need::Program("curl")) {
        return;
    }
    let post = |phase| {
        let event =
            format!(r#"{{"ph":"{phase}","name":"query","pid":1,"ts":'$(date +%s%6N)',"dur":1}}"#);
        format!(r#"curl -s --noproxy '*' -d '{event}' "$CDP_TRACE_URL/events?target=app""#)
    };
    let head = format!("{}; {}", post("X"), post("B"));
    let output = World::new().run(&[
        "compare",
        "--run",
        &post("X"),
        &head,
        "--runs=3",
        "--gate=query:count",
    ]);
    assert!(printed(&output).contains("SLOWER: query (count 1 to 2)"), "{}", printed(&output));
}

#[test]
fn a_browsers_own_work_is_not_gated() {
    let world = World::new();
    for (side, task_us) in [("base", 1000), ("head", 2000)] {
        let span = |cat, name, pid, dur| json!({ "ph": "X", "cat": cat, "name": name, "pid": pid, "tid": 1, "ts": 0, "dur": dur });
        let trace = json!([
            span("devtools.timeline", "Layout", 1, task_us),
            span("toplevel", "ThreadControllerImpl::RunTask", 1, 3 * task_us),
            span("shop", "checkout", 2, 500),
        ]);
        save_runs(&world, side, 10, |_| trace.to_string());
    }
    assert_outcome(&world, &[], 0, "Slower, but not gated");
    assert_outcome(&world, &["--gate", "Layout"], 3, "SLOWER: Layout");
}

#[test]
fn the_time_of_the_whole_suite_comes_after_the_span_that_slowed_it() {
    let world = World::new();
    for (side, test_us, query_us) in [("base", 5000, 1000), ("head", 9000, 2000)] {
        let trace = json!([
            { "ph": "X", "name": "test", "pid": 1, "tid": 1, "ts": 0, "dur": test_us, "args": { "test": "buys" } },
            { "ph": "X", "name": "query", "pid": 2, "tid": 1, "ts": 0, "dur": query_us },
        ]);
        save_runs(&world, side, 10, |_| trace.to_string());
    }
    let (_, rows) = verdicts(&world, &["base", "head"]);
    // The rows of the one test come first.
    assert_eq!(
        rows[4..],
        ["query:p50 slower", "query:self slower", "query:count same", "test:p50 slower"]
    );
}

#[test]
fn a_panic_in_a_run_that_succeeds_is_mentioned() {
    let command = |line| format!("echo {line} | {}", PRODUCER.display());
    let [base, head] = ["span risky", "catch-panic"].map(command);
    let flags = ["--runs=3", "--gate=risky:count"];
    let text = World::new().succeed(&[&["compare", "--run", &base, &head], &flags[..]].concat());
    assert!(text.contains("Head had a crash in 3 of 3 runs"), "{text}");
    assert!(!text.contains("Base had"), "{text}");
}

#[test]
fn too_few_saved_runs_show_the_differences_and_decide_nothing() {
    let world = world_with(Program { query_us: 5000.0, ..BASE }, 3);
    for (arguments, sentence) in [
        (&["base/0.json", "head/0.json"][..], "one run cannot give a verdict"),
        (&["base/0.json", "head/0.json", "--gate", "query"], "one run cannot give a verdict"),
        (&["base/0.json", "head/0.json", "--gate", "query:count"], "at least 3 runs"),
        (&["base", "head"], "there are 3 runs of each side, and it takes at least 9"),
    ] {
        let (status, rows) = verdicts(&world, arguments);
        assert_eq!(status, 4);
        assert!(rows.contains(&"query:p50 unsure".into()), "{rows:?}");
        let text = world.fail(&[&["compare"], arguments].concat());
        assert!(text.contains(sentence), "{text}");
        assert!(text.contains("+400.0%"), "{text}");
    }
}

#[test]
fn too_few_rounds_are_refused_before_any_is_run() {
    let world = World::new();
    let command = format!(r"printf x >>ran; printf 'span a\nspan b\n' | {}", PRODUCER.display());
    let refusal = |runs| {
        let output = world.run(&["compare", "--run", &command, &command, "--runs", runs]);
        assert_eq!(output.status.code(), Some(2), "{}", printed(&output));
        printed(&output)
    };
    assert!(refusal("5").contains("at least 7 runs"));
    assert!(!world.path("ran").exists());
    // Only the warm-ups can tell how many spans there are.
    assert!(refusal("7").contains("at least 8 runs"));
    assert_eq!(fs::read(world.path("ran")).unwrap(), b"xx");
}

#[test]
fn rounds_go_on_until_the_gates_are_decided() {
    let producer = PRODUCER.display();
    let rounds = |head: &str| {
        let base = format!("echo spans 10 | {producer}");
        let arguments = ["compare", "--json", "--run", &base, head, "--gate=span:count"];
        let comparison: Value =
            serde_json::from_slice(&World::new().run(&arguments).stdout).unwrap();
        (comparison["runs"].as_u64().unwrap(), comparison["outcome"].as_str().unwrap().to_owned())
    };
    // The first run is the warm-up, and so has the number 1.
    let by_number =
        |count| format!("printf x >>ran; n=$(wc -c <ran); echo spans $(({count})) | {producer}");
    assert_eq!(rounds(&by_number("10")), (15, "passed".into()));
    assert_eq!(rounds(&by_number("n < 6 ? 10 : 20")), (30, "slower".into()));
    assert_eq!(rounds(&by_number("9 + n % 3")), (60, "passed".into()));
}

#[test]
fn a_saved_run_that_is_cut_or_failed_is_an_error() {
    let world = world_with(BASE, 6);
    let record = |commands| world.record_producer(&["-o", "head/3.json"], commands);
    let refusal = |reason: &str| {
        let output = world.run(&["compare", "base", "head"]);
        let text = printed(&output);
        assert_eq!(output.status.code(), Some(1), "{text}");
        assert!(text.contains("3.json"), "{text}");
        assert!(text.contains(reason), "{text}");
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
    assert_eq!(count(b"bh") + count(b"hb"), 25, "{rounds:?}");
    assert!((1..25).contains(&count(b"bh")), "{rounds:?}");

    assert_eq!(world.files("kept"), ["base", "criteria.json", "head"]);
    let again = world.run(&["compare", "--json", "kept/base", "kept/head"]);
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
        assert_eq!(output.status.code(), Some(1), "{}", printed(&output));
        assert!(printed(&output).contains(reason), "{}", printed(&output));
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
    let printed = world.run(&["compare", "base", "head", "--json"]).stdout;
    assert_eq!(serde_json::from_slice::<Value>(&printed).unwrap()["functions"], json!([change]));
}
