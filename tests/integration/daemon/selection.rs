//! Asking by key and by time, of counters, and of several files.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::{
    budgets::{assert_verdicts, profile},
    processes::{CLI, PRODUCER, World, printed},
};
use crate::files::cases::fixture;

fn span(name: &str, start_ms: u64, duration_ms: u64, args: Value) -> Value {
    json!({ "ph": "X", "name": name, "pid": 1, "tid": 1, "ts": start_ms * 1000, "dur": duration_ms * 1000, "args": args })
}

/// A request begins each second, and has a query inside it. Those of the cart take `cart_ms`.
fn service(cart_ms: u64) -> Vec<Value> {
    let request = |second: u64| {
        let (args, duration_ms) = match second % 2 {
            0 => {
                (json!({ "uri": format!("/cart/{second}?token=hunter2"), "status": 200 }), cart_ms)
            }
            _ => (json!({ "http.route": "/search", "status": 500 }), 10 * second),
        };
        [
            span("request", 1000 * second, duration_ms, args),
            span("query", 1000 * second + 1, 2, json!({ "path": "/db" })),
        ]
    };
    (0..6).flat_map(request).collect()
}

fn world_with(files: &[(impl AsRef<Path>, Vec<Value>)]) -> World {
    let world = World::new();
    for (name, events) in files {
        fs::create_dir_all(world.path(name).parent().unwrap()).unwrap();
        fs::write(world.path(name), json!(events).to_string()).unwrap();
    }
    world
}

fn world_with_twelve_runs(base_and_head: impl Fn(u64) -> [Vec<Value>; 2]) -> World {
    let mut files = Vec::new();
    for number in 0..12 {
        let names = ["base", "head"].map(|side| format!("{side}/{number}.json"));
        files.extend(names.into_iter().zip(base_and_head(number)));
    }
    world_with(&files)
}

/// Each row as its name, its values, its count and its maximum in milliseconds.
fn rows(world: &World, arguments: &str) -> Vec<String> {
    let arguments: Vec<_> = ["summary", "--json"].into_iter().chain(arguments.split(' ')).collect();
    let describe = |row: &Value| {
        let by = row["by"]
            .as_object()
            .into_iter()
            .flat_map(|by| by.values())
            .map(|value| format!(" {}", value.as_str().unwrap_or("-")));
        format!(
            "{}{} {} {}",
            row["name"].as_str().unwrap(),
            by.collect::<String>(),
            row["count"],
            row["maxNs"].as_u64().unwrap() / 1_000_000
        )
    };
    world.json(&arguments)["spans"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn a_summary_is_split_and_narrowed_by_keys_and_times() {
    let world = world_with(&[("in.json", service(100))]);
    for (flags, expected) in [
        (
            "--by route",
            &[
                "request /cart/{id} 3 100",
                "request /search 3 50",
                "query /cart/{id} 3 2",
                "query /search 3 2",
            ][..],
        ),
        (
            "--by route --by status --top 2",
            &["request /cart/{id} 200 3 100", "request /search 500 3 50"],
        ),
        (
            "--by route --from 3 --to 5s --top 2",
            &["request /cart/{id} 1 100", "request /search 1 30"],
        ),
        ("--where status=5* --where route=/s?arch", &["request 3 50", "query 3 2"]),
        ("--by uri --to 2s --top 2", &["request /cart/0?token=REDACTED 1 100", "request - 1 10"]),
    ] {
        assert_eq!(rows(&world, &format!("in.json {flags}")), expected, "{flags}");
    }
    let error = world.fail(&["summary", "in.json", "--by", "stauts"]);
    assert!(
        error.contains(r#"no span has the key "stauts"; the nearest keys are status"#),
        "{error}"
    );
}

#[test]
fn a_route_has_the_ids_of_its_path_replaced() {
    for (url, route) in [
        ("https://shop.test/orders/42/items/7?x=1#top", "/orders/{id}/items/{id}"),
        ("/u/0b9f6a52-7c1e-4f0a-9d5b-2f6c8e1a3b47", "/u/{id}"),
        ("/pay/ch_3MmlLrLkdIwHu7ix0snN0B15", "/pay/{id}"),
        (
            "/v2/oauth2/top-10-tips-for-a-long-life/decade",
            "/v2/oauth2/top-10-tips-for-a-long-life/decade",
        ),
        ("http://shop.test", "/"),
    ] {
        let world =
            world_with(&[("in.json", vec![span("request", 0, 1, json!({ "url.full": url }))])]);
        assert_eq!(rows(&world, "in.json --by route"), [format!("request {route} 1 1")]);
    }
}

#[test]
fn a_budget_is_on_what_its_selector_names() {
    let mut events = service(100);
    events.push(json!({ "ph": "i", "name": "cache_miss", "pid": 1, "tid": 1, "ts": 5 }));
    events.push(span("literal{a=b}", 9000, 1, json!({})));
    assert_verdicts(
        events,
        &[
            ("request{route=/search}:max<51ms", "passed", "max is 50.00ms"),
            (
                "request{route=/cart/{id}}:p75<51ms",
                "broken",
                "explain FILE 'request{route=/cart/{id}}'",
            ),
            ("request{route=/search,status=500}:p66.7<50ms", "broken", "p66.7 is 50.00ms"),
            ("request{route=/search,status=500}:p66.6<50ms", "passed", "p66.6 is 30.00ms"),
            ("query{status=500}:count<=3", "passed", "count is 3"),
            ("request:min<11ms", "passed", "min is 10.00ms"),
            ("request{status=404}:count<1", "passed", "--by status"),
            ("request{route=/serch}:max<1s", "not shown", "no span of that name has those values"),
            ("request{rout=/search}:count<9", "not shown", "the nearest keys are route"),
            ("request:p95<500", "not shown", "its limit is a time"),
            ("request{status=500|503}:count<1", "not shown", "but some have status=500"),
            ("request{route=/Search}:count<1", "not shown", "but some have route=/search"),
            ("request{status=500;route=/search}:count<1", "not shown", "is for one key"),
            ("request[status=500]:count<1", "not shown", "no wildcards"),
            ("req*:count<1", "not shown", "no wildcards"),
            ("- request:count<1", "not shown", "no wildcards"),
            ("cache_miss:count<1", "not shown", "an instant event"),
            ("literal{a=b}:max<2ms", "passed", "max is 1.00ms"),
        ],
    );
}

#[test]
fn a_span_that_hung_before_it_got_its_key_passes_no_budget_on_that_key() {
    let mut events = service(100);
    events.push(json!({ "ph": "B", "name": "request", "pid": 1, "tid": 2, "ts": 0 }));
    assert_verdicts(
        events,
        &[
            ("request{status=200}:max<1s", "not shown", "had not ended"),
            ("query{status=200}:max<1s", "passed", "2.00ms"),
        ],
    );
}

#[test]
fn with_by_each_group_must_keep_to_a_budget() {
    let world = world_with(&[("in.json", service(100))]);
    world.succeed(&["summary", "in.json", "--budget", "request:p50<60ms"]);
    let output = world.run(&[
        "summary",
        "in.json",
        "--by",
        "route",
        "--top",
        "0",
        "--budget",
        "request:p50<60ms",
    ]);
    assert_eq!(output.status.code(), Some(3));
    assert!(
        printed(&output).contains("p50 is 100.00ms for {route=/cart/{id}}"),
        "{}",
        printed(&output)
    );
    let output = world.run(&["summary", "in.json", "--from", "1m", "--budget", "retry:count<1"]);
    assert_eq!(output.status.code(), Some(3), "{}", printed(&output));
}

#[test]
fn a_counter_is_a_measure_with_budgets() {
    let reading = |name, ms: u64, value: Value| json!({ "ph": "C", "name": name, "pid": 1, "tid": 1, "ts": ms * 1000, "args": { "value": value } });
    let mut events = service(100);
    events.extend(
        [-2.5, 0.25, 7.0, 1.0]
            .into_iter()
            .zip(0..)
            .map(|(value, second)| reading("depth", 1000 * second, json!(value))),
    );
    events.push(reading("heap_bytes", 5, json!(600_000)));
    let world = world_with(&[("in.json", events.clone())]);
    let measures = &world.json(&["summary", "--json", "in.json"])["measures"];
    assert_eq!(
        measures[0],
        json!({ "name": "depth", "unit": "number", "count": 4, "min": -2.5, "p50": 0.25, "p75": 1, "p95": 7, "max": 7 })
    );
    assert_eq!(measures[1]["unit"], "bytes");
    assert_verdicts(
        events,
        &[
            ("depth:max<=7", "passed", "max is 7"),
            ("depth:p50<0.25", "broken", "p50 is 0.25"),
            ("depth{route=/search}:count<9", "not shown", "its only keys are process and file"),
            ("depth{file=in.json}:max<2", "broken", "max is 7"),
            ("heap_bytes:max<500kB", "broken", "max is 600.0 kB"),
            ("depth:max<1s", "not shown", "that is a counter"),
            ("depth:total<1s", "not shown", "that is a counter"),
        ],
    );
}

#[test]
fn functions_are_selected_through_their_spans() {
    let mut events = Vec::from(profile(1, "app", &[(&["parse"], 30)]));
    events.extend([
        span("request", 0, 10, json!({ "route": "/a" })),
        span("request", 10, 20, json!({ "route": "/b" })),
    ]);
    assert_verdicts(
        events.clone(),
        &[
            ("parse{route=/a}:cpu<15ms", "passed", "10.00ms"),
            ("parse{route=/b}:cpu<15ms", "broken", "20.00ms"),
        ],
    );
    // No sample can be matched with this span, though some may have been its own.
    let future = |phase, ts| json!({ "ph": phase, "name": "future", "id": 1, "pid": 1, "tid": 1, "ts": ts, "args": { "route": "/a" } });
    events.extend([future("b", 0), future("e", 30_000)]);
    assert_verdicts(events, &[("parse{route=/a}:cpu<15ms", "not shown", "cannot be matched")]);
}

#[test]
fn files_and_folders_are_pooled() {
    let world = world_with(&[
        ("runs/9/t.json", service(30)),
        ("runs/10/t.json", service(200)),
        ("runs/.hidden", vec![]),
        ("new.json", service(70)),
    ]);
    assert_eq!(rows(&world, "runs new.json"), ["request 18 200", "query 18 2"]);
    assert_eq!(
        rows(&world, "new.json runs/9 --by file --top 2"),
        ["request new.json 6 70", "request t.json 6 50"]
    );
    assert_eq!(
        rows(&world, "runs --by file --from 4s --top 2"),
        ["request runs/9/t.json 2 50", "request runs/10/t.json 2 200"]
    );
    assert!(world.fail(&["summary", "runs", "runs/9/t.json"]).contains("would count twice"));

    fs::write(world.path("runs/cut.json"), "[]").unwrap();
    assert!(world.fail(&["summary", "runs"]).contains("cut.json is empty"));
    fs::write(world.path("runs/cut.json"), r#"{"traceEvents":[{"ph":"i","ts":1},{"ph"#).unwrap();
    let output = world.run(&["summary", "runs", "--budget", "request:max<1s"]);
    assert_eq!(output.status.code(), Some(3), "{}", printed(&output));
}

#[test]
fn a_file_of_budgets_is_read_before_the_command_runs() {
    let world = world_with(&[("in.json", service(100))]);
    let text = "\u{feff}# Limits\r\n\r\n  request{route=/search}:max<51ms \r\nquery:count<6\r\n";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        fs::write(world.path("budgets.txt"), bytes).unwrap();
        let output = world.run(&["summary", "in.json", "--json", "--budgets", "budgets.txt"]);
        let budgets = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["budgets"];
        assert_eq!([&budgets[0]["passed"], &budgets[1]["passed"]], [true, false]);
    }
    for (bytes, reason) in [
        (&b"a:max<1s\na{b=1:max<1s"[..], "line 2: its conditions"),
        (b"caf\xe9:count<1", "line 1 is not UTF-8"),
        (b"# None yet", "it has no budgets"),
    ] {
        fs::write(world.path("budgets.txt"), bytes).unwrap();
        let output = world.run(&["record", "--budgets", "budgets.txt", "--", "touch", "ran"]);
        assert_eq!(output.status.code(), Some(2));
        assert!(printed(&output).contains(reason), "{}", printed(&output));
        assert!(!world.path("ran").exists());
    }
}

#[test]
fn explain_takes_the_same_selections() {
    let world = world_with(&[("in.json", service(100))]);
    for (arguments, count, slowest_ms) in [
        (&["request{route=/search}"][..], 3, 50),
        (&["--where", "route=/search", "--to", "4s"], 2, 30),
        (&["query", "--where", "status=200", "--from", "1s"], 2, 2),
    ] {
        let explanation = world.json(&[&["explain", "--json", "in.json"], arguments].concat());
        assert_eq!(explanation["instanceCount"], count, "{arguments:?}");
        assert_eq!(
            explanation["slowest"][0]["durationNs"],
            slowest_ms * 1_000_000,
            "{arguments:?}"
        );
    }
    assert!(world.fail(&["explain", "in.json", "request{route=/none}"]).contains("--by KEY"));
}

#[test]
fn compare_judges_each_group_by_itself() {
    let world = world_with_twelve_runs(|_| [service(100), service(150)]);
    let slower = |flags: &[&str]| {
        let output = world.run(&[&["compare", "base", "head", "--json"], flags].concat());
        let comparison: Value = serde_json::from_slice(&output.stdout).unwrap();
        let rows = comparison["rows"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["gated"] == true && row["verdict"] == "slower");
        (
            output.status.code().unwrap(),
            rows.map(|row| json!([row["name"], row["by"], row["statistic"], row["head"]]))
                .collect::<Value>(),
        )
    };
    assert_eq!(slower(&["--gate", "request{route=/search}:p75"]), (0, json!([])));
    assert_eq!(slower(&["--where", "status=500"]), (0, json!([])));
    assert_eq!(
        slower(&["--gate", "request{status=200}:min"]),
        (3, json!([["request{status=200}", null, "min", 150_000_000]]))
    );
    assert_eq!(
        slower(&["--by", "route", "--gate", "request"]),
        (3, json!([["request", { "route": "/cart/{id}" }, "p50", 150_000_000]]))
    );
}

#[test]
fn a_route_that_few_runs_have_cannot_become_far_slower_unnoticed() {
    let run = |number: u64, rare_ms| {
        let mut events = service(100);
        events.extend(number.is_multiple_of(3).then(|| span("rare", 9000, rare_ms, json!({}))));
        events.extend(number.is_multiple_of(3).then(|| span("child", 9000, rare_ms, json!({}))));
        events
    };
    let world = world_with_twelve_runs(|number| [run(number, 1), run(number, 50)]);
    assert_eq!(world.run(&["compare", "base", "head"]).status.code(), Some(4));
    assert_eq!(world.run(&["compare", "base", "base"]).status.code(), Some(0));
}

#[test]
fn record_judges_a_file_that_stays_in_the_servers_folder() {
    let world = World::new();
    let daemon = world.daemon();
    let mut producer = world.producer("app");
    producer.tell("chatter 1");
    let flags = [
        "--trigger",
        "@span:chatter>0ns:terminate",
        "--by",
        "process",
        "--budget",
        "chatter:count<1000000",
    ];
    let report = world.json(
        &[&["record", "--json", "--port", daemon.port(), "-o", "there.fxt"], &flags[..]].concat(),
    );
    assert_eq!(report["summary"][0]["by"], json!({ "process": "app" }));
    assert_eq!(report["budgets"][0]["passed"], true);
    assert!(!world.path("there.fxt").exists());
    assert!(Path::new(report["outputFile"].as_str().unwrap()).exists());
}

#[test]
fn a_table_that_outgrows_memory_moves_to_tmpdir() {
    let world = World::new();
    let script = format!("echo large-spans 6000 | {} app", PRODUCER.display());
    world.succeed(&["record", "-o", "large.fxt", "--", "sh", "-c", &script]);
    let summary = world.json(&["summary", "--json", "large.fxt", "--by", "half"]);
    let counts: Vec<_> =
        summary["spans"].as_array().unwrap().iter().map(|row| &row["count"]).collect();
    assert_eq!(counts, [3000; 2]);

    // A limit on the size of files stands for a full disk.
    let script = format!("trap '' XFSZ; ulimit -f 1024; exec {CLI} summary large.fxt");
    let output = world.command("sh", &["-c", &script]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(printed(&output).contains("set TMPDIR to a folder with room"), "{}", printed(&output));
}

#[test]
fn the_critical_path_holds_on_rounded_starts_and_skewed_clocks() {
    fn critical_ns(span: &Value, name: &str) -> u64 {
        let own = if span["name"] == name { span["criticalNs"].as_u64().unwrap() } else { 0 };
        own + span["children"]
            .as_array()
            .unwrap()
            .iter()
            .map(|child| critical_ns(child, name))
            .sum::<u64>()
    }
    for (file, expected_ms) in [("path-rounded-starts.json", 200), ("path-skewed-clock.json", 421)]
    {
        let path = fixture("tools").join(file);
        let explanation = World::new().json(&["explain", "--json", path.to_str().unwrap()]);
        assert_eq!(
            critical_ns(&explanation["slowest"][0], "query"),
            expected_ms * 1_000_000,
            "{file}"
        );
    }
}
