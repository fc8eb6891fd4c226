//! Producers that break the rules. The offsets and bytes here are those of `protocol/producer.md`.

use std::{
    fs::File,
    io::{IoSlice, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::AsFd,
        unix::{
            fs::FileExt,
            net::{UnixListener, UnixStream},
        },
    },
};

use rustix::{
    fs::{MemfdFlags, SealFlags},
    net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags},
};
use serde_json::json;

use super::{
    machine::{Need, lacks},
    processes::World,
};

const GREETING: &[u8; 12] = b"\0cdptrc\n\x01\0\0\0";
const NAMES_END: u64 = 1;
const FIRST_HEAD: u64 = 32;
const FIRST_TAIL: u64 = 48;
const DROPS: u64 = 65_632;
const NAMES: u64 = 852_064;
const FIRST_RING: u64 = 5_046_368;
const SEGMENT_WORDS: u64 = 58_523_744;

#[test]
fn scribbled_memory_costs_only_its_owner() {
    let world = World::new();
    let daemon = world.daemon();
    let mut bystander = world.producer("bystander");
    let areas = [
        (0, 32),
        (FIRST_HEAD, 1),
        (FIRST_TAIL, 1),
        (0, DROPS + 1000),
        (NAMES, 500),
        (FIRST_RING, 5000),
    ];
    for (seed, (offset, len)) in (1..).zip(areas.into_iter().cycle().take(18)) {
        let (mut vandal, mut client) = (world.producer("vandal"), daemon.record());
        daemon.process.freeze();
        for command in ["open", "spans 1000", &format!("scribble {offset} {len} {seed}")] {
            vandal.run(command);
        }
        daemon.process.signal(rustix::process::Signal::CONT);
        bystander.run("spans 1000");
        client.call("Tracing.flush", json!({}));
        for command in ["close", "instant recovered"] {
            vandal.run(command);
        }
        let trace = client.end();
        let spans_of =
            |pid: u32| trace.all("X", "span").iter().filter(|span| span["pid"] == pid).count();
        assert_eq!(spans_of(bystander.pid()), 1000);
        assert!(spans_of(vandal.pid()) == 1000 || trace.data_loss, "a silent loss at {offset}");
        assert!(trace.all("I", "data_loss").iter().all(|loss| loss["args"]["pid"] == vandal.pid()));
        if offset == FIRST_TAIL || offset == FIRST_RING {
            assert_eq!(trace.thread_name(trace.one("I", "recovered")), "main");
        }
    }
}

#[test]
fn endless_names_are_cut_off() {
    let world = World::new();
    let (daemon, mut program) = (world.daemon(), world.producer("app"));
    program.run("declare 100000");
    let mut client = daemon.record();
    program.run("instant still here");
    let categories = client.call("Tracing.getCategories", json!({}));
    assert!(categories["categories"].as_array().unwrap().len() < 5000);
    let trace = client.end();
    assert_eq!(trace.names(), ["still here"]);
    assert!(trace.notices()[0].contains("than there is room for"));
}

fn segment(words: u64, seals: SealFlags) -> File {
    let file = File::from(
        rustix::fs::memfd_create("segment", MemfdFlags::ALLOW_SEALING | MemfdFlags::CLOEXEC)
            .unwrap(),
    );
    file.set_len(words * 8).unwrap();
    rustix::fs::fcntl_add_seals(&file, seals).unwrap();
    file
}

/// Goes through the handshake as the target `hand`.
fn join_by_hand(world: &World, segment: &File) -> UnixStream {
    let mut socket = UnixStream::connect(world.socket()).unwrap();
    socket.write_all(GREETING).unwrap();
    let mut greeting = [0; 12];
    socket.read_exact(&mut greeting).unwrap();
    assert_eq!(&greeting, GREETING);
    let (mut space, descriptors) =
        ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [segment.as_fd()]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    let hello = [IoSlice::new(b"\x06\0\0\0\0\x04hand")];
    rustix::net::sendmsg(&socket, &hello, &mut control, SendFlags::empty()).unwrap();
    socket
}

#[test]
fn a_producer_written_from_the_description_is_traced() {
    let world = World::new();
    let daemon = world.daemon();
    let (segment, mut client) = (segment(SEGMENT_WORDS, SealFlags::SHRINK), daemon.record());
    let put =
        |at: u64, words: &[u64]| segment.write_all_at(bytemuck::cast_slice(words), at * 8).unwrap();
    let mut socket = join_by_hand(&world, &segment);
    socket.read_exact(&mut [0; 4]).unwrap();

    put(NAMES, &[8, u64::from_ne_bytes(*b"\0\x01c\x01n\0\0\0")]);
    put(NAMES_END, &[2]);
    // A stamp in the future counts as now.
    let (thread, instant, name, ticks) = (12 | 4 << 8, 5 | 2 << 8 | 1 << 32, 7, u64::MAX);
    put(FIRST_RING, &[thread, ticks, 77, name, instant, ticks]);
    put(FIRST_HEAD, &[6]);
    put(0, &[1]);
    client.call("Tracing.flush", json!({}));
    let trace = client.end();
    let event = trace.one("I", "n");
    assert_eq!(
        [&event["cat"], &event["tid"], &event["pid"]],
        [&json!("c"), &json!(77), &json!(std::process::id())]
    );
}

#[test]
fn a_segment_that_could_shrink_is_refused() {
    if lacks(Need::LinuxBackEnd) {
        return;
    }
    let world = World::new();
    let daemon = world.daemon();
    for segment in [segment(SEGMENT_WORDS, SealFlags::GROW), segment(1, SealFlags::SHRINK)] {
        let socket = join_by_hand(&world, &segment);
        daemon.wait_for_producers(1);
        let params = json!({ "targetQuery": { "stringMatcher": "hand" }, "outputFile": "a.json" });
        assert_eq!(
            daemon.connect().error("Recording.startRecording", params)["data"],
            "TARGET_PROXY_OPEN"
        );
        assert!(daemon.record().end().notices()[0].contains("sealed against shrinking"));
        drop(socket);
        daemon.wait_for_producers(0);
    }
}

#[test]
fn a_bad_message_is_refused() {
    let world = World::new();
    let daemon = world.daemon();
    for (message, complaint) in
        [(&[0xff; 4][..], "over the limit"), (b"\x01\0\0\0\x09", "malformed")]
    {
        let mut socket = join_by_hand(&world, &segment(SEGMENT_WORDS, SealFlags::SHRINK));
        socket.write_all(message).unwrap();
        daemon.process.logged(complaint);
    }
    daemon.wait_for_producers(0);
}

#[test]
fn both_sides_explain_a_version_mismatch() {
    let future = b"\0cdptrc\n\x63\0\0\0";
    let world = World::new();
    let listener = UnixListener::bind(world.socket()).unwrap();
    let mut program = world.producer("app");
    let (mut socket, _) = listener.accept().unwrap();
    socket.write_all(future).unwrap();
    program.logged("the daemon speaks version 99 of the producer protocol and this side version 1");
    program.run("spans 1");
    drop(listener);

    let daemon = world.daemon();
    let mut socket = UnixStream::connect(world.socket()).unwrap();
    socket.write_all(future).unwrap();
    daemon.process.logged("the program speaks version 99");
    daemon.wait_for_producers(1);
}
