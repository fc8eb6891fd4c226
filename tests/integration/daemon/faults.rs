//! Clients and systems that misbehave. Each test checks that a bystander carries on.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::net::UnixStream,
};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;

use super::processes::{ALLOCATOR, Daemon, Process, World};
use crate::client::{Client, eventually};

/// A trace that was running all along, and must be whole at the end.
struct Bystander(Client, Process);

impl Bystander {
    fn new(world: &World, daemon: &Daemon) -> Self {
        let (program, mut client) = (world.producer("bystander"), daemon.connect());
        client.attach("bystander");
        client.call("Tracing.start", json!({}));
        Self(client, program)
    }

    #[track_caller]
    fn check(mut self) {
        self.1.run("span unharmed");
        let trace = self.0.end();
        assert_eq!((trace.names(), trace.data_loss), (vec!["unharmed"], false));
    }
}

fn descriptors(daemon: &Daemon) -> usize {
    fs::read_dir(format!("/proc/{}/fd", daemon.process.pid())).unwrap().count()
}

#[test]
fn a_client_that_vanishes_in_mid_stream_leaves_nothing_behind() {
    let world = World::new();
    let daemon = world.daemon();
    let (bystander, mut program) = (Bystander::new(&world, &daemon), world.producer("app"));
    let before = descriptors(&daemon);
    for mode in ["ReturnAsStream", "ReportEvents"] {
        let mut client = daemon.record_with(json!({ "transferMode": mode }));
        program.run("spans 50000");
        client.call("Tracing.end", json!({}));
        if let Some(handle) = client.next_event()["params"].get("stream") {
            client.call("IO.read", json!({ "handle": handle, "size": 1000 }));
        }
    }
    eventually(|| descriptors(&daemon) == before);
    bystander.check();
}

#[test]
fn a_handshake_that_never_finishes_is_hung_up_on() {
    let world = World::new();
    let daemon = world.daemon();
    let bystander = Bystander::new(&world, &daemon);
    let mut tcp = TcpStream::connect(daemon.host()).unwrap();
    tcp.write_all(b"GET /json HT").unwrap();
    let local = [&b""[..], b"\0cdp", b"GET"].map(|start| {
        let mut socket = UnixStream::connect(world.socket()).unwrap();
        socket.write_all(start).map(|()| socket).unwrap()
    });
    bystander.check();
    tcp.read_to_end(&mut Vec::new()).unwrap();
    for mut socket in &local {
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_full_disk_fails_only_the_stream_that_met_it() {
    let world = World::new();
    let daemon = world.daemon_with_small_disk();
    let (bystander, mut program) = (Bystander::new(&world, &daemon), world.producer("app"));
    let mut client = daemon.record_with(json!({ "transferMode": "ReturnAsStream" }));
    program.run("spans 50000");
    let handle = client.end_stream();
    assert!(
        client.error("IO.read", json!({ "handle": handle }))["message"]
            .to_string()
            .contains("not saved")
    );
    bystander.check();
}

#[test]
fn with_no_descriptors_left_it_refuses_what_needs_one_and_recovers() {
    let world = World::new();
    let daemon = world.daemon();
    let (bystander, mut client) = (Bystander::new(&world, &daemon), daemon.connect());
    let pid = Pid::from_raw(daemon.process.pid().cast_signed());
    let usual = rustix::process::getrlimit(Resource::Nofile);
    prlimit(pid, Resource::Nofile, Rlimit { current: Some(3), ..usual }).unwrap();

    let mut late = world.producer("late");
    for (method, params) in [
        ("Tracing.start", json!({ "transferMode": "ReturnAsStream" })),
        ("Recording.startRecording", json!({ "outputFile": "a.json" })),
    ] {
        assert!(
            client.error(method, params)["message"].to_string().contains("Too many open files")
        );
    }
    bystander.check();

    prlimit(pid, Resource::Nofile, usual).unwrap();
    let mut client = daemon.record();
    eventually(|| late.ask("recording?") == "true");
    late.run("span joined");
    assert!(client.end().names().contains(&"joined"));
}

#[test]
fn an_allocator_may_trace() {
    let world = World::new();
    let daemon = world.daemon_with(&["--lossless"]);
    for arguments in [&[][..], &["127.0.0.1:0"]] {
        let mut program = Process::start(&mut world.command(&*ALLOCATOR, arguments));
        let url =
            Some(program.answer()).filter(|answer| answer != "done").unwrap_or(daemon.url.clone());
        let mut clients = [(); 2].map(|()| Client::connect(&url));
        for client in &mut clients {
            client.call("Tracing.start", json!({}));
        }
        for _ in 0..3 {
            program.run("allocate");
        }
        for mut client in clients {
            assert_eq!(
                client
                    .end()
                    .all("X", "alloc")
                    .iter()
                    .filter(|event| event["args"]["bytes"] == 12_345)
                    .count(),
                3
            );
        }
    }
}

#[test]
fn a_flood_and_a_client_that_has_stopped_reading_take_only_the_buffer() {
    const SPANS: u64 = 40_000_000;
    let world = World::new();
    let daemon = world.daemon();
    let (bystander, mut program) = (Bystander::new(&world, &daemon), world.producer("app"));
    let config = json!({ "recordMode": "recordContinuously", "traceBufferSizeInKb": 32 << 10 });
    let mut stalled =
        daemon.record_with(json!({ "traceConfig": config, "bufferUsageReportingInterval": 10 }));
    assert_eq!(program.ask(&format!("flood {SPANS}")), "done");
    stalled.socket.send(json!({ "id": 0, "method": "Tracing.end" }).to_string().into()).unwrap();
    eventually(|| program.ask("recording?") == "false");
    bystander.check();

    let peak = daemon.process.peak_megabytes();
    assert!((32..94).contains(&peak), "{peak} MB");
}
