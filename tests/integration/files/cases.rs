//! The files in `fixtures/cases/`, each of which stands for a way in which real tools write traces.
//!
//! `tests/interop/cases.test.mjs` has what only Perfetto or the Performance panel can tell.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::{
    trace::{Trace, ns},
    world::World,
};

/// Each is the end of a command that writes one format or flavour.
pub const OUTPUTS: [&[&str]; 4] = [
    &["-o", "out.json"],
    &["-o", "panel.json", "--flavor", "devtools"],
    &["-o", "out.pftrace"],
    &["-o", "out.fxt"],
];

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(path)
}

#[track_caller]
pub fn convert(world: &World, inputs: &[&Path], output: &[&str]) -> PathBuf {
    let result = world.cli(&["convert"]).args(inputs).args(output).output().unwrap();
    assert!(result.status.success(), "{}", String::from_utf8_lossy(&result.stderr));
    world.path(output[1])
}

#[track_caller]
pub fn summary(world: &World, file: &Path, budgets: &[&str]) -> Value {
    let mut command = world.cli(&["summary", "--json"]);
    let result = command
        .arg(file)
        .args(budgets.iter().map(|budget| format!("--budget={budget}")))
        .output()
        .unwrap();
    let summary: Value =
        serde_json::from_slice(&result.stdout).unwrap_or_else(|_| panic!("{result:?}"));
    let has_passed =
        summary["budgets"].as_array().unwrap().iter().all(|verdict| verdict["passed"] == true);
    assert_eq!(result.status.code(), Some(if has_passed { 0 } else { 3 }));
    summary
}

/// The file's summary, which must be the same after a conversion to any format.
#[track_caller]
pub fn summary_in_every_format(file: &Path, budgets: &[&str]) -> Value {
    let world = World::new();
    let direct = summary(&world, file, budgets);
    for output in OUTPUTS {
        assert_eq!(
            summary(&world, &convert(&world, &[file], output), budgets),
            direct,
            "{file:?} {output:?}"
        );
    }
    direct
}

#[track_caller]
pub fn row<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let found = rows.as_array().unwrap().iter().find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {rows}"))
}

/// The fixture as JSON, after a pass through each format and flavour.
pub fn as_json_through_every_format(path: &str) -> impl Iterator<Item = Trace> + use<> {
    let file = fixture(path);
    OUTPUTS.into_iter().map(move |output| {
        let world = World::new();
        let converted = convert(&world, &[&file], output);
        Trace::load(convert(&world, &[&converted], &["-o", "again.json"]))
    })
}

#[test]
fn self_times_and_totals_are_right() {
    /// A name, and its total and self time in microseconds.
    type Expected = (&'static str, u64, u64);
    let cases: [(&str, &[Expected]); 10] = [
        ("overlap-children.json", &[("step", 910, 210), ("prefetch", 100, 100)]),
        ("child-ends-late.json", &[("frame", 1000, 100), ("draw", 901, 201), ("fill", 700, 700)]),
        ("thread-zero.json", &[("job", 950, 250), ("wait", 100, 100)]),
        ("async-siblings.json", &[("all", 50, 10)]),
        ("otlp-parallel-children.json", &[("request", 100_000, 0)]),
        ("otlp-child-outlives.json", &[("request", 100_000, 10_000)]),
        ("recursive.json", &[("walk", 1000, 1000)]),
        ("stray-end.json", &[("main", 1000, 110), ("work", 890, 890)]),
        ("legacy-async.json", &[("download", 900, 900)]),
        ("instants-and-thread-time.json", &[("old", 38, 38)]),
    ];
    for (case, rows) in cases {
        let summary = summary_in_every_format(&fixture("cases").join(case), &[]);
        for &(name, total_us, self_us) in rows {
            let row = row(&summary["spans"], name);
            assert_eq!(
                [&row["totalNs"], &row["selfNs"]],
                [total_us * 1000, self_us * 1000],
                "{case} {name}"
            );
        }
    }
}

#[test]
fn samples_are_read_in_every_spelling() {
    for (case, [own, all], work_ns) in [
        ("cpuprofile-event.json", [3, 4], 3_000_000),
        ("chunk-children.json", [3, 4], 3_000_000),
        ("v8.cpuprofile", [3, 4], 3_000_000),
        ("samples-only.json", [1, 2], 10_000),
    ] {
        let functions = &summary_in_every_format(&fixture("cases").join(case), &[])["functions"];
        let (work, main) = (row(functions, "work"), row(functions, "main"));
        assert_eq!(
            [&work["selfSamples"], &main["totalSamples"], &work["selfNs"]],
            [own, all, work_ns],
            "{case}"
        );
    }
}

#[test]
fn a_profile_may_have_its_numbers_as_floats_or_in_quotes() {
    fn respell(value: &mut Value, spell: fn(f64) -> Value) {
        match value {
            Value::Number(number) => *value = spell(number.as_f64().unwrap()),
            Value::Array(elements) => {
                for element in elements.iter_mut() {
                    respell(element, spell);
                }
            }
            Value::Object(members) => {
                for member in members.values_mut() {
                    respell(member, spell);
                }
            }
            _ => {}
        }
    }
    let world = World::new();
    for case in ["cases/chunk-children.json", "cases/v8.cpuprofile"].map(fixture) {
        for spell in [Value::from, |number: f64| number.to_string().into()] {
            let mut document = serde_json::from_slice(&fs::read(&case).unwrap()).unwrap();
            respell(&mut document, spell);
            // A process that has no name is called after its file.
            let respelt = world.path(case.file_name().unwrap().to_str().unwrap());
            fs::write(&respelt, document.to_string()).unwrap();
            assert_eq!(summary(&world, &respelt, &[]), summary(&world, &case, &[]), "{document}");
        }
    }
}

#[test]
fn marks_scopes_and_thread_times_are_kept() {
    for trace in as_json_through_every_format("cases/mark.json") {
        assert_eq!(trace.one("I", "first-paint")["ts"], 50);
    }
    for trace in as_json_through_every_format("cases/instants-and-thread-time.json") {
        let scopes =
            ["navigationStart", "process", "global"].map(|name| &trace.one("I", name)["s"]);
        assert_eq!(scopes, ["t", "p", "g"]);
        let (work, paired) = (trace.one("X", "work"), trace.one("X", "be"));
        assert_eq!(
            [&work["tts"], &work["tdur"], &paired["tts"], &paired["tdur"]],
            [100, 20, 100, 30]
        );
    }
}

#[test]
fn an_async_spans_thread_time_survives_two_conversions() {
    let world = World::new();
    let event = |phase, ts, tts| json!({ "ph": phase, "cat": "c", "id": 1, "name": "a", "pid": 1, "tid": 1, "ts": ts, "tts": tts });
    let input = world.path("in.json");
    std::fs::write(&input, json!([event("b", 1, 1), event("e", 100, 51)]).to_string()).unwrap();
    let once = convert(&world, &[&input], &["-o", "once.json"]);
    let twice = Trace::load(convert(&world, &[&once], &["-o", "twice.json"]));
    assert_eq!(twice.one("b", "a")["tdur"], 50);
}

#[test]
fn empty_values_and_labels_are_kept() {
    for trace in as_json_through_every_format("cases/null-arg.json") {
        assert_eq!(trace.one("X", "load")["args"], json!({ "url": null }));
    }
    for trace in as_json_through_every_format("cases/sort-index.json") {
        assert_eq!(trace.one("M", "thread_sort_index")["args"]["sort_index"], -1);
        assert_eq!(trace.one("M", "process_labels")["args"]["labels"], "GPU 0");
    }
}

#[test]
fn flows_keep_their_ends() {
    for (case, name, [from_us, to_us]) in [
        ("flow-names.json", "request", [10..15, 30..35]),
        ("flow-names.json", "timer", [20..25, 40..45]),
        ("flow-id-spelling.json", "f", [10..15, 30..35]),
        ("flow-zero.json", "ac2g", [10..11, 20..25]),
    ] {
        for trace in as_json_through_every_format(&format!("cases/{case}")) {
            let [from, to] = ["s", "f"].map(|phase| ns(&trace.one(phase, name)["ts"]) / 1000);
            assert!(from_us.contains(&from), "{case} {name}: {from} to {to}");
            assert!(to_us.contains(&to), "{case} {name}: {from} to {to}");
        }
    }
}

#[test]
fn inputs_are_aligned_by_their_wall_clocks_in_any_order_and_format() {
    let world = World::new();
    let [first, second] = ["cases/base-a.json", "cases/base-b.json"].map(fixture);
    for output in OUTPUTS {
        let converted = convert(&world, &[&second], output);
        for inputs in [[&*first, &second], [&second, &first], [&first, &converted]] {
            let trace = Trace::load(convert(&world, &inputs, &["-o", "both.json"]));
            let [host, kernel] =
                ["host_call", "kernel"].map(|name| ns(&trace.one("X", name)["ts"]));
            assert_eq!(kernel - host, 100_000);
        }
    }
}

#[test]
fn a_page_keeps_its_own_events_in_the_devtools_flavour() {
    let page = fixture("cases/page.json");
    let original: Vec<Value> = serde_json::from_slice(&fs::read(&page).unwrap()).unwrap();
    let converted = Trace::load(convert(&World::new(), &[&page], OUTPUTS[1]));
    assert!(original.iter().all(|event| converted.events.contains(event)), "{converted:#?}");
}

#[test]
fn a_budget_can_name_a_category_or_a_name_that_the_panel_reserves() {
    let span = |category, name, ts, dur| json!({ "ph": "X", "cat": category, "name": name, "ts": ts, "dur": dur });
    let spans = json!([
        span("users", "get", 0, 10),
        span("orders", "get", 20, 500),
        span("ui", "Layout", 600, 5)
    ]);
    let world = World::new();
    fs::write(world.path("in"), spans.to_string()).unwrap();
    let budgets = [
        "users::get:max<20us",
        "orders::get:max<20us",
        "get:count<=2",
        "Layout:max<1ms",
        "ui::Layout:max<1ms",
    ];
    let summary = summary_in_every_format(&world.path("in"), &budgets);
    let verdicts = summary["budgets"].as_array().unwrap().iter().map(|verdict| &verdict["passed"]);
    assert_eq!(verdicts.collect::<Vec<_>>(), [true, false, true, true, true]);
    let table = String::from_utf8(world.run(&["summary", "in"]).stdout).unwrap();
    assert!(table.contains("\n  orders::get "), "{table}");
    assert!(table.contains("\n  users::get "), "{table}");
}

#[test]
fn a_budget_beyond_the_limit_of_names_names_the_limit() {
    let span = |index| format!(r#"{{"ph":"X","name":"n{index}","ts":{index},"dur":1}}"#);
    let world = World::new();
    fs::write(world.path("in"), (0..65_540).map(span).collect::<Vec<_>>().join("\n")).unwrap();
    let summary = summary(&world, &world.path("in"), &["n65535:max<1ms", "n65539:max<1ms"]);
    let [within, beyond] = [0, 1].map(|index| &summary["budgets"][index]);
    assert_eq!(within["passed"], true);
    assert_eq!(beyond["passed"], false);
    assert!(beyond["reason"].to_string().contains("limit of 65536"), "{beyond}");
}
