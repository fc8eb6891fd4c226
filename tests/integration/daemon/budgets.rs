//! A budget passes only on what was seen, and a failure says whether the limit was broken.

use std::fs;

use serde_json::{Value, json};

use super::{
    machine::{Need, lacks},
    processes::{PRODUCER, World, printed},
};

/// How the budget fared: `passed`, `broken` or `not shown`, and then the reason.
fn judge(world: &World, file: &str, budget: &str) -> (&'static str, String) {
    let output = world.run(&["summary", file, "--json", &format!("--budget={budget}")]);
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    let verdict = &summary["budgets"][0];
    let (outcome, status) = match (verdict["passed"] == true, verdict["broken"] == true) {
        (true, _) => ("passed", 0),
        (false, true) => ("broken", 3),
        (false, false) => ("not shown", 3),
    };
    assert_eq!(output.status.code(), Some(status), "{}", printed(&output));
    (outcome, verdict["reason"].as_str().unwrap().into())
}

#[track_caller]
pub fn assert_verdicts(events: impl Into<Value>, expected: &[(&str, &str, &str)]) {
    let world = World::new();
    fs::write(world.path("in.json"), events.into().to_string()).unwrap();
    assert_verdicts_on(&world, "in.json", expected);
}

/// Each is a budget, how it must fare, and some words of the reason.
#[track_caller]
pub fn assert_verdicts_on(world: &World, file: &str, expected: &[(&str, &str, &str)]) {
    for &(budget, expected_outcome, words) in expected {
        let (outcome, reason) = judge(world, file, budget);
        assert_eq!(outcome, expected_outcome, "{budget}: {reason}");
        assert!(reason.contains(words), "{budget}: {reason}");
    }
}

fn span(name: &str, pid: u32, start_ms: u64, duration_ms: u64) -> Value {
    json!({ "ph": "X", "name": name, "pid": pid, "tid": 1, "ts": start_ms * 1000, "dur": duration_ms * 1000 })
}

#[test]
fn a_broken_budget_suggests_a_command_that_runs_as_it_is() {
    let world = World::new();
    let events = json!([span("GET /cart", 1, 0, 30), span("GET /cart", 1, 40, 50)]);
    fs::write(world.path("my trace.json"), events.to_string()).unwrap();
    let said = printed(&world.run(&[
        "summary",
        "my trace.json",
        "--to=10ms",
        "--budget=GET /cart:max<20ms",
    ]));
    let suggested = said.lines().find_map(|line| line.split_once("To see why: cdp-trace "));
    let words = shlex::split(suggested.expect(&said).1).unwrap();
    let explained = world.succeed(&words.iter().map(String::as_str).collect::<Vec<_>>());
    assert!(explained.contains("1. GET /cart"), "{explained}");
    assert!(!explained.contains("2. GET /cart"), "{explained}");
}

#[test]
fn a_crash_is_mentioned_beside_a_budget() {
    let script = format!("printf 'spans 1\\ndie abort\\n' | {} app; true", PRODUCER.display());
    let output = World::new().run(&["record", "--budget=span:max<100s", "--", "sh", "-c", &script]);
    assert!(printed(&output).contains("Crash: app"), "{}", printed(&output));
}

/// A process's name, and a sample of its thread for each millisecond. A stack's outermost function
/// comes first.
pub fn profile(pid: u32, process: &str, stacks: &[(&[&str], usize)]) -> [Value; 3] {
    let mut nodes = vec![json!({ "id": 1, "callFrame": { "functionName": "(root)" } })];
    let mut samples = Vec::new();
    for &(stack, ms) in stacks {
        let mut parent = 1;
        for function in stack {
            let id = nodes.len() + 1;
            nodes.push(
                json!({ "id": id, "parent": parent, "callFrame": { "functionName": function } }),
            );
            parent = id;
        }
        samples.extend(vec![parent; ms]);
    }
    let event = |name, data| json!({ "ph": "P", "name": name, "id": pid, "pid": pid, "tid": 1, "ts": 0, "args": { "data": data } });
    let deltas: Vec<_> = (0..samples.len()).map(|at| if at == 0 { 1 } else { 1000 }).collect();
    [
        json!({ "ph": "M", "name": "process_name", "pid": pid, "args": { "name": process } }),
        event("Profile", json!({ "startTime": 0 })),
        event(
            "ProfileChunk",
            json!({ "cpuProfile": { "nodes": nodes, "samples": samples }, "timeDeltas": deltas }),
        ),
    ]
}

#[test]
fn a_span_that_had_not_ended_has_no_greatest_duration() {
    let mut events: Vec<_> = (0..19).map(|at| span("query", 1, 10 * at, 1 + at)).collect();
    events.push(json!({ "ph": "B", "name": "query", "pid": 2, "tid": 1, "ts": 197_500 }));
    assert_verdicts(
        events,
        &[
            (
                "query:max<1s",
                "not shown",
                "a span had not ended: max is at least 19.00ms. Let it end",
            ),
            ("query:total<1s", "not shown", "had not ended"),
            ("query:self<1s", "not shown", "had not ended"),
            ("query:p99<1s", "not shown", "had not ended"),
            ("query:max<5ms", "broken", "max is at least 19.00ms, which breaks the limit"),
            ("query:count<=20", "passed", "count is 20"),
            // Whether or not it ends, nineteen of the twenty took 19 ms or less.
            ("query:p95<=19ms", "passed", "p95 is between 18.00ms and 19.00ms"),
            ("query:p95<19ms", "not shown", "p95 is between 18.00ms and 19.00ms"),
        ],
    );
}

#[test]
fn a_span_that_is_cut_off_in_any_way_passes_no_budget_on_its_time() {
    // The recording is over once its file has its final name.
    let until_recorded = "echo open; until test -e a.fxt; do sleep 0.05; done; echo close";
    for (flags, lines) in [
        (&[][..], r"printf 'open\nexit 0\n'"),
        (&[], r"printf 'open\ndie abort\n'"),
        (&["--duration=2"], until_recorded),
    ] {
        let script = format!("({lines}) | {} || true", PRODUCER.display());
        let world = World::new();
        let mut record = world.cli(&["record", "-o", "a.fxt", "--budget", "open:max<1m"]);
        let output = record.args(flags).args(["--", "sh", "-c", &script]).output().unwrap();
        let text = printed(&output);
        assert_eq!(output.status.code(), Some(3), "{text}");
        assert!(text.contains("could not be shown, since a span had not ended"), "{text}");
    }
}

#[test]
fn a_span_that_never_ran_has_a_count_of_zero_and_no_time() {
    assert_verdicts(
        [span("retries", 1, 0, 1)],
        &[
            ("timeout:count<1", "passed", "count is 0"),
            ("retrys:count<1", "passed", r#"count is 0. Did you mean "retries"?"#),
            ("retrys:max<1s", "not shown", r#"never ran. Did you mean "retries"?"#),
            ("page.longTask:count<1", "not shown", "the trace has no page"),
        ],
    );
    let instant = json!({ "ph": "i", "name": "start", "ts": 1 });
    assert_verdicts([instant], &[("retry:count<1", "not shown", "no spans at all")]);
}

#[test]
fn tests_alone_do_not_show_that_a_span_never_ran() {
    let world = World::new();
    let mut test = span("test", 1, 0, 1);
    test["args"] = json!({ "test": "buys", "status": "passed" });
    fs::write(world.path("in.json"), json!([test]).to_string()).unwrap();
    assert_verdicts_on(
        &world,
        "in.json",
        &[
            ("db_query:count<4", "not shown", "no span of the program"),
            ("db_query{test=buys}:count<4", "not shown", "no span of the program"),
            ("test{status=failed}:count<1", "passed", "count is 0"),
        ],
    );
    let said = world.fail(&["summary", "in.json", "--baseline=counts.txt", "--update-baseline"]);
    assert!(said.contains("NOT updated, since the trace has tests, but no span"), "{said}");
}

#[test]
fn a_cut_file_can_break_a_budget_but_pass_none() {
    let world = World::new();
    let text = json!([span("query", 1, 0, 50), span("query", 1, 60, 1)]).to_string();
    fs::write(world.path("cut.json"), &text[..text.len() - 9]).unwrap();
    for (budget, outcome) in [
        ("query:max<1s", "not shown"),
        ("query:p50<10ms", "not shown"),
        ("retry:count<1", "not shown"),
        ("query:max<10ms", "broken"),
    ] {
        assert_eq!(judge(&world, "cut.json", budget).0, outcome, "{budget}");
    }
}

#[test]
fn cpu_time_is_unknown_where_samples_cannot_find_the_span() {
    let life = |ph, ms: u64| json!({ "ph": ph, "name": "future", "cat": "app", "id": 1, "pid": 1, "tid": 1, "ts": ms * 1000 });
    let spans = [
        span("sampled", 1, 0, 10),
        json!({ "ph": "X", "name": "brief", "pid": 1, "tid": 1, "ts": 20_200, "dur": 100 }),
        span("in two processes", 1, 30, 10),
        span("in two processes", 2, 30, 10),
        life("b", 50),
        life("e", 90),
    ];
    assert_verdicts(
        [&spans[..], &profile(1, "app", &[(&["main"], 100)])].concat(),
        &[
            ("sampled:cpu<=10ms", "passed", "cpu is 10.00ms"),
            ("brief:cpu<1s", "not shown", "no sample fell inside that span: cpu is unknown"),
            ("in two processes:cpu<1s", "not shown", "cpu is at least 10.00ms"),
            ("future:cpu<1s", "not shown", "samples cannot be matched"),
            ("future:waiting<1s", "not shown", "samples cannot be matched"),
        ],
    );
}

#[test]
fn a_future_has_a_cpu_time_only_if_its_polls_are_recorded() {
    if lacks(Need::Sampling) {
        return;
    }
    let script = format!("echo checkout 2000 | {}", PRODUCER.display());
    for (categories, expected_outcome) in [("*", "passed"), ("*,-polls", "not shown")] {
        let world = World::new();
        let flags = ["--sample", "--lossless", "--categories", categories];
        world.succeed(
            &[&["record", "-o", "a.fxt"], &flags[..], &["--", "sh", "-c", &script]].concat(),
        );
        let (outcome, reason) = judge(&world, "a.fxt", "checkout:cpu<10m");
        assert_eq!(outcome, expected_outcome, "{reason}");
    }
}

#[test]
fn cpu_time_without_a_stack_widens_the_functions_that_it_could_belong_to() {
    let events = [
        &[span("work", 1, 0, 100)][..],
        &profile(1, "app", &[(&["main", "compute"], 10), (&["(not sampled)"], 90), (&["main"], 1)]),
        &profile(
            2,
            "other",
            &[(&["main", "parse"], 20), (&["(truncated)", "lex"], 5), (&["main"], 1)],
        ),
        &profile(
            3,
            "node",
            &[(&["render"], 2), (&["(truncated)", "BytecodeHandler:Add"], 7), (&["main"], 1)],
        ),
    ];
    assert_verdicts(
        events.concat(),
        &[
            ("work:cpu<=100ms", "passed", "cpu is 100.00ms"),
            ("compute:cpu<5ms", "broken", "breaks the limit"),
            ("compute:cpu<50ms", "not shown", "cpu is between 10.00ms and 100.00ms"),
            ("compute:self<50ms", "not shown", "no whole stack"),
            ("compute:cpu<=100ms", "passed", ""),
            ("parse:cpu<=25ms", "passed", "cpu is between 20.00ms and 25.00ms"),
            ("parse:self<=20ms", "passed", "self is 20.00ms"),
            ("render:self<5ms", "not shown", "self is between 2.00ms and 9.00ms"),
            ("lex:cpu<=5ms", "passed", "cpu is 5.00ms"),
        ],
    );
}
