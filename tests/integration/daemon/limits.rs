//! Each limit refuses with its flag's name, and lets go again.

use serde_json::{Value, json};

use super::{
    ingest::{JSON, post},
    machine::{Need, lacks},
    processes::World,
    recordings::{request, stop},
};
use crate::{client::eventually, http};

#[track_caller]
fn assert_names(flag: &str, refusal: impl ToString) {
    assert!(refusal.to_string().contains(&format!("--{flag}`")), "{}", refusal.to_string());
}

#[test]
fn what_a_client_asks_for_again_is_refused() {
    let as_stream = json!({ "transferMode": "ReturnAsStream" });
    let cases: [(&str, &str, [Value; 2]); 4] = [
        ("max-sessions", "Tracing.start", [json!({}), json!({})]),
        ("max-deliveries", "Tracing.start", [json!({}), json!({})]),
        ("max-streams", "Tracing.start", [as_stream.clone(), as_stream]),
        (
            "max-recordings",
            "Recording.startRecording",
            [
                json!({ "outputFile": "a.json" }),
                json!({ "outputFile": "b.json", "targetQuery": { "stringMatcher": "app" } }),
            ],
        ),
    ];
    for (flag, method, [first, second]) in cases {
        let world = World::new();
        let (daemon, _program) =
            (world.daemon_with(&[&format!("--{flag}=1")]), world.producer("app"));
        let (mut holder, mut client) = (daemon.connect(), daemon.connect());
        holder.call(method, first);
        assert_names(flag, client.error(method, second.clone()));
        _ = holder.try_call("Recording.stopRecording", json!({ "name": "all" }));
        drop(holder);
        eventually(|| client.try_call(method, second.clone()).is_ok());
    }
}

#[test]
fn connections_and_what_one_may_hold() {
    let world = World::new();
    let daemon = world.daemon_with(&[
        "--max-connections=1",
        "--max-attachments=1",
        "--max-iterators=1",
        "--max-message-mb=1",
    ]);
    let get = || http::request(daemon.address(), "GET /json", "Host: localhost");
    let mut client = daemon.connect();
    assert_eq!(get().0, 503);
    assert_names("max-connections", get().1);
    assert!(world.run(&["status"]).status.success());

    for method in ["Target.attachToBrowserTarget", "Target.createTarget"] {
        client.call(method, json!({}));
        assert_names("max-attachments", client.error(method, json!({})));
    }
    let [first, _] = [(); 2].map(|()| client.call("Recording.status", json!({})));
    assert_names("max-iterators", client.error("Recording.getNext", first));
    assert!(client.raw("[".repeat(200)).to_string().contains("128 on nesting"));
    let header_of_2_mib = [0x81, 0xff, 0, 0, 0, 0, 0, 0x20, 0, 0, 0, 0, 0, 0];
    std::io::Write::write_all(client.socket.get_mut(), &header_of_2_mib).unwrap();
    assert_names("max-message-mb", client.receive_text());
    eventually(|| get().0 == 200);
}

#[test]
fn producers_of_every_kind_share_one_limit() {
    let world = World::new();
    let daemon = world.daemon_with(&["--max-producers=1"]);
    let (first, second) = (world.producer("first"), world.producer("second"));
    assert_names("max-producers", second.logged("cannot join"));

    assert_names("max-producers", post(&daemon, "/events?target=a", JSON, "[]").1);
    assert_names("max-producers", post(&daemon, "/v1/traces", JSON, r#"{"resourceSpans":[{}]}"#).1);
    drop(first);
    eventually(|| {
        String::from_utf8_lossy(&world.run(&["list-providers"]).stdout).contains("second")
    });
}

#[test]
fn memory_returns_after_large_messages_though_their_sockets_stay_open() {
    if lacks(Need::LinuxBackEnd) {
        return;
    }
    let world = World::new();
    let daemon = world.daemon();
    let before = daemon.process.resident_megabytes();
    let url = format!("ws://{}/events?target=a", daemon.host());
    let mut clients = [(); 6].map(|()| crate::client::Client::connect(&url));
    for client in &mut clients {
        let message = format!(r#"[{}{{"ph":"X"}}]"#, " ".repeat(24 << 20));
        client.socket.send(message.into()).unwrap();
        // An event without a time is answered with a complaint, which shows that the message has been read.
        client.receive_text();
    }
    eventually(|| daemon.process.resident_megabytes() < before + 20);
}

#[test]
fn the_default_budget_fits_a_small_limit_on_memory() {
    if lacks(Need::LinuxBackEnd) {
        return;
    }
    let world = World::new();
    let _daemon = world.daemon_with_ulimit("-d 524288", &["--lossless"]);
    let mut programs = ["a", "b", "c"].map(|name| {
        let program = world.producer(name);
        world.succeed(&[
            "start",
            "--background",
            "--target",
            name,
            "--wait-for-target",
            "-o",
            &format!("{name}.fxt"),
        ]);
        program
    });
    // Each would fill its buffer of 200 MB.
    for program in &mut programs {
        program.run("large 4000");
    }
    for name in ["a", "b", "c"] {
        let said = world.succeed(&["stop", "-o", &format!("{name}.fxt")]);
        assert!(said.contains("The limit is 128 MB"), "{said}");
    }
}

#[test]
fn open_spans_past_the_limit_are_counted() {
    let world = World::new();
    let daemon = world.daemon_with(&["--max-open-spans=2"]);
    let (mut program, mut client) = (world.producer("app"), daemon.record());
    for _ in 0..3 {
        program.run("open");
    }
    let trace = client.end();
    assert_eq!((trace.all("b", "open task").len(), trace.lost("test")), (2, 1));
    assert_names("max-open-spans", trace.one("I", "data_loss"));
}

#[test]
fn a_summary_that_has_no_room_is_given_up_and_its_file_is_whole() {
    let world = World::new();
    let daemon = world.daemon_with(&["--max-buffer-mb=8", "--lossless"]);
    let (mut program, mut client) = (world.producer("app"), daemon.connect());
    let mut record = |span_count: u64| {
        let config = json!({ "bufferingMode": "streaming", "bufferSizeMegabytesHint": 1 });
        let options = json!({ "summary": true });
        client.call("Recording.startRecording", request("all", "a.fxt", options, config));
        program.run(&format!("spans {span_count}"));
        stop(&mut client, "all")
    };

    let report = record(200_000);
    assert_names("max-buffer-mb", &report["summaryError"]);
    assert_eq!(report["summary"], json!([]));
    let of_file = world.json(&["summary", "traces/a.fxt", "--json"]);
    assert_eq!(of_file["spans"][0]["count"], 200_000);
    assert_eq!(of_file["complete"], true);

    // Each of these takes over half of what a summary may have, so each must have given it back.
    for _ in 0..2 {
        assert_eq!(record(30_000)["summary"][0]["count"], 30_000);
    }
}

#[test]
fn buffers_and_streams_stop_growing() {
    let world = World::new();
    let daemon = world.daemon_with(&["--max-buffer-mb=2", "--max-stream-disk-mb=1", "--lossless"]);
    let mut program = world.producer("app");
    let (mut events, mut stream) =
        (daemon.record(), daemon.record_with(json!({ "transferMode": "ReturnAsStream" })));
    program.run("large 400");
    assert_names("max-buffer-mb", daemon.connect().error("Tracing.start", json!({})));
    let trace = events.end();
    assert_names("max-buffer-mb", trace.notices()[0]);
    assert_ne!(trace.lost("test"), 0);
    assert_eq!(trace.lost("test") + trace.all("I", "large").len() as u64, 400);

    let handle = stream.end_stream();
    assert_names("max-stream-disk-mb", stream.error("IO.read", json!({ "handle": handle })));
    eventually(|| events.try_call("Tracing.start", json!({})).is_ok());
}

#[test]
fn the_manual_has_every_flag_with_its_default() {
    let help = String::from_utf8(World::new().run(&["serve", "--help"]).stdout).unwrap();
    let flags: Vec<_> = help.split("--max-").skip(1).collect();
    assert!(flags.len() > 10);
    for flag in flags {
        let (name, default) = (
            flag.split(' ').next().unwrap(),
            flag.split("default: ").nth(1).unwrap().split(']').next().unwrap(),
        );
        assert!(
            include_str!("../../../docs/reference/reliability.md")
                .contains(&format!("| {default} | `--max-{name}` |")),
            "{name}"
        );
    }
}
