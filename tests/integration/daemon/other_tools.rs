//! The files in `fixtures/tools/`, and others of their kinds.
//!
//! `tests/interop/files.test.mjs` has those that a real tool writes, or that Perfetto can check.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{
    machine::{Need, lacks},
    otlp_files::moved_to_now,
    processes::World,
};
use crate::files::cases::{
    as_json_through_every_format, convert, fixture, row, summary, summary_in_every_format,
};

const MS: u64 = 1_000_000;

fn file(name: &str) -> PathBuf {
    fixture("tools").join(name)
}

fn parsed(name: &str) -> Value {
    serde_json::from_slice(&fs::read(file(name)).unwrap()).unwrap()
}

#[track_caller]
fn summary_of(content: impl AsRef<[u8]>) -> Value {
    let world = World::new();
    fs::write(world.path("in"), content).unwrap();
    summary(&world, &world.path("in"), &[])
}

#[test]
fn spans_have_their_true_counts_and_lengths() {
    for (name, span, count, max_ms) in [
        ("two-machines.pftrace", "store", 1, 70),
        ("two-machines.pftrace", "send", 1, 20),
        ("second-snapshot.pftrace", "warm", 1, 20),
        ("second-snapshot.pftrace", "wake", 1, 40),
        ("zstd-packets.pftrace", "decode", 1, 10),
        ("late-descriptor.pftrace", "work", 2, 500),
        ("process-list-first.pftrace", "decode", 1, 10),
        ("collector-zstd.bin", "pay", 3, 30),
        ("collector-with-logs.bin", "pay", 3, 30),
        ("wrapped-otlp.json", "pay", 1, 40),
    ] {
        let summary = summary_in_every_format(&file(name), &[]);
        assert_eq!(summary["complete"], true, "{name}");
        assert_eq!(row(&summary["spans"], span)["count"], count, "{name}: {span}");
        assert_eq!(row(&summary["spans"], span)["maxNs"], max_ms * MS, "{name}: {span}");
    }
}

#[test]
fn a_descriptor_holds_for_the_events_before_it() {
    for trace in as_json_through_every_format("tools/late-descriptor.pftrace") {
        let spans = trace.all("X", "work");
        assert_eq!(spans[0]["dur"], 1000);
        assert_eq!(trace.thread_name(spans[0]), "t101");
    }
    for trace in as_json_through_every_format("tools/late-parent.pftrace") {
        assert_eq!(trace.one("b", "work")["pid"], 100);
    }
}

#[test]
fn counters_have_all_their_readings() {
    let cases: [(&str, &str, &[f64]); 5] = [
        ("extra-counters.pftrace", "depth", &[5.0, 8.0]),
        ("extra-counters.pftrace", "load", &[0.5]),
        ("incremental-double.pftrace", "energy", &[1.5, 3.0, 4.5]),
        ("counter-ids.fxt", "depth", &[1.0, 1.0]),
        ("counter-ids.fxt", "depth[2]", &[100.0, 100.0]),
    ];
    for (name, counter, expected) in cases {
        for trace in as_json_through_every_format(&format!("tools/{name}")) {
            let readings = trace.all("C", counter).into_iter();
            let values: Vec<_> =
                readings.map(|reading| reading["args"]["value"].as_f64().unwrap()).collect();
            assert_eq!(values, expected, "{name}: {counter}");
        }
    }
}

#[test]
fn functions_on_one_line_stay_apart() {
    let summary = summary_in_every_format(&file("one-line.cpuprofile"), &[]);
    let rows = summary["functions"].as_array().unwrap().iter();
    let rows: Vec<_> = rows.map(|row| json!([row["location"], row["selfNs"]])).collect();
    assert_eq!(
        rows,
        [json!(["/srv/app.js:1:4411", 30 * MS]), json!(["/srv/app.js:1:121", 10 * MS])]
    );
}

#[test]
fn a_sample_lasts_until_the_next_in_time() {
    for (name, function, self_ms) in [
        ("uneven-samples.cpuprofile", "layout", 80),
        ("uneven-samples.cpuprofile", "parse", 20),
        ("late-end.cpuprofile", "notify", 1),
        ("late-end.cpuprofile", "build", 40),
        ("negative-deltas.cpuprofile", "f", 3),
    ] {
        let summary = summary_in_every_format(&file(name), &[]);
        assert_eq!(row(&summary["functions"], function)["selfNs"], self_ms * MS, "{name}");
    }
}

#[test]
fn a_functions_share_goes_by_its_time_and_not_by_its_samples() {
    let summary = summary_in_every_format(&file("uneven-samples.cpuprofile"), &[]);
    let hottest = &summary["functions"][0];
    assert_eq!(hottest["name"], "layout");
    assert_eq!(hottest["selfPercent"], 80.0);
}

/// The events of a profile whose samples are all in one function, with each sample in a chunk of
/// its own. The times are in milliseconds.
fn profile(function: &str, source: Option<&str>, tid: u32, times: &[i64]) -> Vec<Value> {
    let event = |name, ts: usize, data| json!({ "ph": "P", "name": name, "id": function, "pid": 1, "tid": tid, "ts": ts, "args": { "data": data } });
    let mut events = vec![event("Profile", 0, json!({ "startTime": 0, "source": source }))];
    let nodes = json!([{ "id": 1, "callFrame": { "functionName": function } }]);
    let mut previous = 0;
    for (index, &time) in times.iter().enumerate() {
        let deltas = [(time - previous) * 1000];
        let data =
            json!({ "cpuProfile": { "nodes": nodes, "samples": [1] }, "timeDeltas": deltas });
        events.push(event("ProfileChunk", index + 1, data));
        previous = time;
    }
    events
}

#[track_caller]
fn self_ms_by_function(profiles: &[Vec<Value>]) -> Value {
    let summary = summary_of(json!(profiles.concat()).to_string());
    let rows = summary["functions"].as_array().unwrap().iter();
    rows.map(|row| (row["name"].as_str().unwrap(), row["selfNs"].as_u64().unwrap() / MS)).collect()
}

#[test]
fn samples_are_sorted_across_chunks() {
    assert_eq!(self_ms_by_function(&[profile("f", None, 1, &[1, 3, 2, 4])]), json!({ "f": 4 }));
}

#[test]
fn of_the_profiles_that_overlap_on_a_thread_one_counts() {
    let whole = [1, 2, 3, 4, 5, 6];
    let within = [2, 3, 4];
    let page = profile("page", Some("SelfProfiling"), 1, &within);
    let inspector = profile("inspector", Some("Inspector"), 1, &within);
    let trace = profile("trace", Some("Internal"), 1, &whole);
    let other_thread = profile("worker", Some("SelfProfiling"), 2, &within);
    assert_eq!(
        self_ms_by_function(&[trace, page, inspector, other_thread]),
        json!({ "trace": 6, "worker": 3 })
    );

    // Where the preferred one has no samples, the other still has its say.
    let page = profile("page", Some("SelfProfiling"), 1, &[1, 3, 5, 7, 9]);
    let inspector = profile("inspector", Some("Inspector"), 1, &[4, 5, 6]);
    assert_eq!(self_ms_by_function(&[page, inspector]), json!({ "page": 7, "inspector": 3 }));

    let unnamed = [profile("first", None, 1, &whole), profile("second", None, 1, &within)];
    assert_eq!(self_ms_by_function(&unnamed), json!({ "first": 6 }));
}

#[track_caller]
fn assert_call_holds_serve(summary: &Value) {
    for (span, self_ms) in [("GET /cart", 10), ("call", 10), ("serve", 4), ("query", 76)] {
        assert_eq!(row(&summary["spans"], span)["selfNs"], self_ms * MS, "{span}");
    }
}

#[test]
fn a_server_span_that_shares_its_id_is_the_child_of_its_client() {
    assert_call_holds_serve(&summary_in_every_format(&file("shared-span-id.json"), &[]));

    let world = World::new();
    let services = parsed("shared-span-id.json")["resourceSpans"].take();
    let [web, api] = [("web", 0), ("api", 1)].map(|(name, index)| {
        let request = json!({ "resourceSpans": [services[index]] });
        fs::write(world.path(name), request.to_string()).unwrap();
        world.path(name)
    });
    let converted_api = convert(&world, &[&api], &["-o", "api.pftrace"]);
    for inputs in [[&*api, &web], [&web, &converted_api]] {
        let merged = convert(&world, &inputs, &["-o", "both.fxt"]);
        assert_call_holds_serve(&summary(&world, &merged, &[]));
    }
}

#[test]
fn a_recordings_own_summary_knows_a_server_span_that_shares_its_id() {
    if lacks(Need::Program("curl")) {
        return;
    }
    let world = World::new();
    let request = moved_to_now(parsed("shared-span-id.json"));
    fs::write(world.path("spans"), request.to_string()).unwrap();
    let post = r#"curl -s -o /dev/null --json @spans "$CDP_TRACE_URL/v1/traces""#;
    let summary = world.json(&["record", "--summary", "json", "--", "sh", "-c", post]);
    assert_call_holds_serve(&summary);
}

#[test]
fn the_sides_of_a_call_are_known_however_their_kinds_are_spelled() {
    for (client, server) in [
        (json!("SPAN_KIND_CLIENT"), json!("SPAN_KIND_SERVER")),
        (json!("3"), json!("2")),
        (json!(3.0), json!(2.0)),
    ] {
        let mut request = parsed("shared-span-id.json");
        request["resourceSpans"][0]["scopeSpans"][0]["spans"][1]["kind"] = client;
        request["resourceSpans"][1]["scopeSpans"][0]["spans"][0]["kind"] = server;
        assert_call_holds_serve(&summary_of(request.to_string()));
    }
}

#[test]
fn the_children_of_a_shared_id_stay_on_their_own_side() {
    let mut request = parsed("shared-span-id.json");
    let of_web = request["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array_mut().unwrap();
    let mut decode = of_web[1].clone();
    decode["name"] = "decode".into();
    decode["kind"] = 1.into();
    decode["parentSpanId"] = decode["spanId"].take();
    decode["spanId"] = "0000000000000009".into();
    decode["startTimeUnixNano"] = "1750000000091000000".into();
    of_web.push(decode);
    assert_eq!(row(&summary_of(request.to_string())["spans"], "call")["selfNs"], 6 * MS);
}

#[test]
fn a_reply_of_jaeger_or_tempo_is_read_and_says_if_it_is_a_part() {
    let request = parsed("wrapped-otlp.json")["result"].take();
    let jaeger = json!({ "result": request });
    for (reply, is_complete) in [
        (format!("{jaeger:#}"), true),
        (json!({ "trace": request, "metrics": { "inspectedBytes": "9" } }).to_string(), true),
        (json!({ "trace": request, "status": "PARTIAL" }).to_string(), false),
        (format!("{jaeger}\n{}", json!({ "error": { "httpCode": 500 } })), false),
    ] {
        let summary = summary_of(&reply);
        assert_eq!(row(&summary["spans"], "pay")["count"], 1, "{reply}");
        assert_eq!(summary["complete"], is_complete, "{reply}");
    }
}

/// The messages of a file in which each comes after its length.
fn messages(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut messages = Vec::new();
    while let Some((length, rest)) = bytes.split_first_chunk() {
        let (message, rest) = rest.split_at(u32::from_be_bytes(*length) as usize);
        messages.push(message);
        bytes = rest;
    }
    messages
}

fn after_its_length(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_be_bytes(), message].concat()
}

#[test]
fn the_collector_may_begin_with_logs_or_metrics_and_compress_its_protobuf() {
    let field =
        |number: u8, content: &[u8]| [&[number << 3 | 2, content.len() as u8], content].concat();
    let gauge = [field(1, b"queue.depth"), field(5, &field(1, &[]))].concat();
    let metrics = field(1, &field(2, &field(2, &gauge)));
    let original = fs::read(file("collector-with-logs.bin")).unwrap();
    let messages = messages(&original);
    let logs = messages[1];
    for first in [logs, &metrics] {
        for is_compressed in [false, true] {
            let frame = |message: &[u8]| match is_compressed {
                true => after_its_length(&zstd::encode_all(message, 1).unwrap()),
                false => after_its_length(message),
            };
            let all = [first].into_iter().chain(messages.iter().copied());
            let summary = summary_of(all.flat_map(frame).collect::<Vec<_>>());
            assert_eq!(row(&summary["spans"], "pay")["count"], 3);
            assert_eq!(summary["complete"], true);
        }
    }
}

#[test]
fn a_compressed_file_of_the_collector_that_is_cut_is_incomplete() {
    let whole = fs::read(file("collector-zstd.bin")).unwrap();
    let second_offset = 4 + messages(&whole)[0].len();
    for len in [second_offset + 2, second_offset + 4, second_offset + 30, whole.len() - 1] {
        let summary = summary_of(&whole[..len]);
        assert_eq!(summary["complete"], false, "{len}");
        assert_ne!(row(&summary["spans"], "pay")["count"], 0, "{len}");
    }
}
