//! `convert` and `summary`.

use std::{fs, io::Write, process::Stdio};

use flate2::{
    Compression,
    write::{GzEncoder, ZlibEncoder},
};
use serde_json::{Value, json};

use super::cases::fixture;
use crate::{
    trace::{Trace, ns},
    world::World,
};

fn awkward_file(name: &str) -> Vec<u8> {
    fs::read(fixture("awkward").join(name)).unwrap()
}

/// The trace, unless it was refused, and what was said.
fn convert_bytes(input: impl AsRef<[u8]>) -> (Option<Trace>, String) {
    let world = World::new();
    fs::write(world.path("in"), input).unwrap();
    let output = world.run(&["convert", "in", "-o", "out.json"]);
    assert_eq!(world.files("").len(), 1 + usize::from(output.status.success()));
    let trace = output.status.success().then(|| Trace::load(world.path("out.json")));
    (trace, String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn three_spans(input: impl AsRef<[u8]>) -> (Trace, String) {
    let (trace, said) = convert_bytes(input);
    let trace = trace.unwrap_or_else(|| panic!("{said}"));
    let durations = ["load", "parse", "save"].map(|name| ns(&trace.one("X", name)["dur"]));
    assert_eq!((durations, trace.names().len()), ([900_000, 300_000, 500_000], 3), "{said}");
    (trace, said)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn awkward_files_give_what_was_meant() {
    let tids = |trace: &Trace| ["load", "save"].map(|name| trace.one("X", name)["tid"].clone());
    for name in ["wide-ids.json", "overlap.json"] {
        let [load, save] = tids(&three_spans(awkward_file(name)).0);
        assert_ne!(load, save);
    }
    let (named, _) = three_spans(awkward_file("text-ids.json"));
    assert_eq!(named.thread_name(named.one("X", "save")), "stream 2");
    assert_eq!(named.one("M", "process_name")["args"]["name"], "build");
    let (path, _) = three_spans(awkward_file("bare-backslash.json"));
    assert_eq!(path.one("X", "parse")["args"]["file"], r"C:\src\main.c");
    assert!(
        three_spans(awkward_file("cut-mid-event.json")).1.contains("byte 264: left out an event")
    );
    assert!(three_spans(awkward_file("nan-counter.json")).1.contains("dropped a counter's value"));
}

#[test]
fn compression_and_encoding_are_found_by_content() {
    let text = String::from_utf8(awkward_file("clean.json")).unwrap().replace("app", "é🦀");
    let marked = format!("\u{feff}{text}");
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::default());
    zlib.write_all(text.as_bytes()).unwrap();
    let zstd = |part: &str| zstd::encode_all(part.as_bytes(), 1).unwrap();
    let (start, rest) = text.split_at(20);
    for input in [
        [gzip(start.as_bytes()), gzip(rest.as_bytes())].concat(),
        [b"\x50\x2a\x4d\x18\x01\0\0\0?".into(), zstd(start), zstd(rest)].concat(),
        zlib.finish().unwrap(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzip(&marked.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()),
    ] {
        let (trace, said) = three_spans(input);
        assert_eq!(trace.one("X", "load")["cat"], "é🦀", "{said}");
        assert!(!said.contains("Warning"), "{said}");
    }
    let whole = gzip(text.as_bytes());
    assert!(three_spans(&whole[..whole.len() - 6]).1.contains("the rest cannot be read"));
}

#[test]
fn other_encodings_are_named_with_their_remedy() {
    let text = String::from_utf8(awkward_file("clean.json")).unwrap();
    let marked = format!("\u{feff}{text}");
    let inputs: [Vec<u8>; 5] = [
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        text.chars().flat_map(|character| u32::from(character).to_le_bytes()).collect(),
        marked.chars().flat_map(|character| u32::from(character).to_le_bytes()).collect(),
        marked.chars().flat_map(|character| u32::from(character).to_be_bytes()).collect(),
    ];
    for input in inputs {
        let (trace, said) = convert_bytes(input);
        assert!(trace.is_none(), "{said}");
        assert!(said.contains("UTF-32, or UTF-16"), "{said}");
        assert!(said.contains("iconv"), "{said}");
    }
    let latin_1: Vec<_> =
        text.replace("app", "café").chars().map(|character| character as u8).collect();
    let (trace, said) = three_spans(latin_1);
    assert_eq!(trace.one("X", "load")["cat"], "caf\u{fffd}");
    assert!(said.contains("have become U+FFFD"), "{said}");
    assert!(said.contains("iconv"), "{said}");
}

#[test]
fn a_bad_event_costs_only_itself() {
    let lines = String::from_utf8(awkward_file("lines.jsonl")).unwrap();
    let (first, rest) = lines.split_once('\n').unwrap();
    let deep = format!(r#"{{"ph":"i","ts":1,"args":{}{}}}"#, "[".repeat(500), "]".repeat(500));
    for bad in [
        r#"{"ph":"X","name":"cut in a str"#,
        r#"{"ph":"X","name":"a","args":{"b":[{"c":1},"#,
        r#"{"ph":"X","name":"say "hi"","ts":1,"dur":1,"args":{"list":[{"a":1},{"b":2}]}}"#,
        r#"{"ph":"X","name":"a","ts":"soon","dur":1}"#,
        r#"{"ph":"X","name":"a","ts":1,"dur":-5}"#,
        r#"{"ph":"b","name":"no id","ts":1}"#,
        r#"{"args":{"a":b},"ph":"X"}"#,
        r#"{"name":"no phase"}"#,
        "a line of a log",
        &deep,
    ] {
        for (opening, comma, closing) in [("", "", ""), (r#"{"traceEvents":["#, ",", "]}")] {
            let rest = rest.trim().replace("}\n", &format!("}}{comma}\n"));
            let (_, said) =
                three_spans(format!("{opening}{first}{comma}\n{bad}{comma}\n{rest}{closing}"));
            let offset = opening.len() + first.len() + comma.len() + 1;
            assert!(said.contains(&format!("byte {offset}: ")), "{said}");
            assert!(said.contains("and 1 left out"), "{said}");
        }
    }
}

#[test]
fn other_files_are_refused_by_name() {
    for (input, kind) in [
        (b"\xfd7zXZ\0\0\x04".to_vec(), "xz data; unpack it first"),
        (b"\x89PNG\r\n\x1a\n\0\0".into(), "image/png"),
        (b"name,ts\nload,1\n".into(), r#"text, which begins "name,ts""#),
        (b"<!doctype html>".into(), "HTML"),
        (br#"{"nodes":[{"id":1}],"samples":[1]}"#.into(), "a V8 CPU"),
        (b"[1, 2, 3]".into(), "other JSON"),
        (br#"{"traceEvents":{"a":1}}"#.into(), "not an array"),
        (br#"[{"ph":"X","ts":"never"}]"#.into(), "none of its events"),
        (b" \n".into(), "it is empty"),
    ] {
        let (trace, said) = convert_bytes(input);
        assert!(trace.is_none(), "{said}");
        assert!(said.contains(kind), "{said}");
    }
}

#[test]
fn what_is_not_modelled_passes_through_or_is_counted() {
    let object = json!({ "ph": "O", "name": "tree", "id": "0x1", "pid": 1, "tid": 1, "ts": 5.5, "args": { "snapshot": [1, null] } });
    let span = json!({ "ph": "X", "name": "a", "cat": "c", "pid": 1, "tid": 1, "ts": 1, "dur": 9, "cname": "bad", "args": { "a": { "b": [true] } } });
    let input =
        json!({ "traceEvents": [object, span], "systemTraceEvents": "sched_switch" }).to_string();
    let (trace, said) = convert_bytes(&input);
    let trace = trace.unwrap();
    assert_eq!([trace.one("O", "tree"), trace.one("X", "a")], [&object, &span]);
    assert!(said.contains(r#""systemTraceEvents" is not read"#), "{said}");

    let world = World::new();
    fs::write(world.path("in"), input).unwrap();
    let said = String::from_utf8(world.run(&["convert", "in", "-o", "a.fxt"]).stderr).unwrap();
    assert!(said.contains("cannot hold them: phase O: 1"), "{said}");
}

#[test]
fn ends_find_their_own_begins_however_many_never_end() {
    let half = |phase, name, tid: &str, ts| {
        format!(r#"{{"ph":"{phase}","name":"{name}","id":{ts}e0,"pid":1,"tid":{tid},"ts":{ts}}}"#)
    };
    let mut lines: Vec<_> = (0..270_000).map(|ts| half("b", "promise", "1", ts)).collect();
    lines.extend([half("B", "late", "2", 300_000), half("E", "late", "2.0", 300_007)]);
    for (phase, name, ts) in [("b", "outer", 10), ("e", "other", 20), ("e", "outer", 100)] {
        lines.push(json!({ "ph": phase, "name": name, "id": "x", "ts": ts }).to_string());
    }
    let world = World::new();
    fs::write(world.path("in"), lines.join("\n")).unwrap();
    let summary: Value =
        serde_json::from_slice(&world.run(&["summary", "in", "--json"]).stdout).unwrap();
    let [promise, outer, late] = [0, 1, 2].map(|at| &summary["spans"][at]);
    assert_eq!([&promise["count"], &outer["maxNs"], &late["maxNs"]], [270_000, 90_000, 7_000]);
}

#[test]
fn merged_files_keep_their_processes_apart() {
    let world = World::new();
    for name in &["a", "b"] {
        fs::write(world.path(name), awkward_file("clean.json")).unwrap();
    }
    assert!(world.run(&["convert", "a", "b", "-o", "out.json"]).status.success());
    let trace = Trace::load(world.path("out.json"));
    let labels: Vec<_> =
        trace.all("M", "process_name").into_iter().map(|label| &label["args"]["name"]).collect();
    assert_eq!(labels, ["a", "b (pid 1)"]);
    assert!(!world.run(&["convert", "out.json", "-o", "./out.json"]).status.success());
}

#[test]
fn summary_reads_standard_input_and_judges_budgets() {
    let summarise = |name, budget| {
        let mut command = World::new().cli(&["summary", "-", "--json", "--budget", budget]);
        let mut child = command
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(&awkward_file(name)).unwrap();
        let output = child.wait_with_output().unwrap();
        (output.status.code().unwrap(), serde_json::from_slice::<Value>(&output.stdout).unwrap())
    };
    let (status, summary) = summarise("interleaved-begin-end.json", "load:max<1ms");
    let load = &summary["spans"][0];
    assert_eq!((status, &load["totalNs"], &load["selfNs"]), (0, &json!(900_000), &json!(600_000)));
    assert_eq!(summarise("clean.json", "load:max<900us").0, 3);
    assert_eq!(summarise("cut-mid-event.json", "load:max<1ms").0, 3);
}

#[test]
fn a_summary_is_never_written_over_a_trace() {
    let world = World::new();
    let trace = r#"[{"ph":"X","name":"a","ts":1,"dur":1}]"#;
    fs::create_dir(world.path("runs")).unwrap();
    fs::write(world.path("runs/a.json"), trace).unwrap();
    for command in [
        &["summary", "runs/../runs/a.json"][..],
        &["compare", "other.json", "runs/a.json"],
        &["compare", "runs", "other"],
        &["record", "-o", "runs/a.json"],
    ] {
        let said =
            world.fail(&[command, &["--summary=json", "--summary-file=runs/a.json"]].concat());
        assert!(said.contains("write the summary elsewhere"), "{said}");
        assert_eq!(fs::read_to_string(world.path("runs/a.json")).unwrap(), trace);
    }
}

#[test]
fn traces_that_are_joined_end_to_end_get_a_notice_or_are_refused() {
    let events = r#"[{"ph":"X","name":"a","pid":1,"tid":1,"ts":1,"dur":1}]"#;
    let document =
        |base_ns| format!(r#"{{"traceEvents":{events},"baseTimeNanoseconds":{base_ns}}}"#);
    let world = World::new();
    fs::write(world.path("one.json"), events).unwrap();
    let converted = |file| {
        world.succeed(&["convert", "one.json", "-o", file]);
        fs::read(world.path(file)).unwrap()
    };
    let own_files = ["own.json", "own.pftrace", "own.fxt"].map(converted);
    for one in own_files.into_iter().chain([events.into(), document(5).into()]) {
        assert!(!convert_bytes(&one).1.contains("end to end"));
        let (trace, said) = convert_bytes(one.repeat(2));
        assert!(trace.is_some(), "{said}");
        assert!(said.contains("in is 2 traces end to end"), "{said}");
    }
    let (trace, said) = convert_bytes(document(5) + &document(6));
    assert!(trace.is_none(), "{said}");
    assert!(said.contains("different origins"), "{said}");
}
