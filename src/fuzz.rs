//! An entry point for each parser of ours. `fuzz/run` drives them, and a test replays the inputs in
//! `fixtures/fuzz/`: seeds, and all that was ever found.

use std::{
    io::{self, IoSlice, Write},
    mem::MaybeUninit,
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{Arc, LazyLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use prost::Message;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use serde::de::IgnoredAny;

use crate::{
    collector::{Collector, SessionConfig, Trace},
    event::{
        catalog::Catalog,
        category_filter::CategoryFilter,
        demand::Demand,
        memory_dump::{DumpReply, DumpRequest},
        site::Site,
    },
    formats::{Encoding, Format, Output, json::Flavor, summary::Summary},
    probe::{
        link::wire,
        names::Entry,
        ring::RingWriter,
        segment::{Layout, Segment},
    },
    schema::json,
    sources::{
        feed::Pids,
        otlp::{ExportRequest, Services},
        probe::{ProbeControl, ProbeSource, remote},
        trace_event::{self, Archive, JsonFeed, Origin},
    },
};

/// Panics if it finds a bug.
pub fn run(target: &str, input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    match target {
        "cdp" => crate::server::parse_command(&text),
        "perfetto_config" => {
            let params = format!(r#"{{"perfettoConfig":"{}"}}"#, BASE64_STANDARD.encode(input));
            crate::server::parse_command(&format!(
                r#"{{"id":1,"method":"Tracing.start","params":{params}}}"#
            ));
        }
        "filter" => filter(&text),
        "budget" => crate::cli::parse_values(&text),
        "ring" => ring(input),
        "handshake" => handshake(input),
        "trace_event" => trace_event(input),
        "otlp" => otlp(input, &text),
        _ => panic!("there is no target {target:?}"),
    }
}

fn filter(text: &str) {
    let (list, category) = text.split_once('\n').unwrap_or((text, "a"));
    let filter = CategoryFilter::parse(list);
    let twice = CategoryFilter::union([filter.clone(), filter.clone()]);
    assert_eq!(filter.allows(category, &Catalog::new()), twice.allows(category, &Catalog::new()));
    assert_eq!(filter.to_lists(), twice.to_lists());
}

/// Whatever `feed` does, every format can be written, and JSON is JSON.
fn record<T>(feed: impl FnOnce(&Collector) -> T) {
    static COLLECTOR: LazyLock<Collector> = LazyLock::new(Collector::default);
    let config = SessionConfig {
        filter: CategoryFilter::parse(""),
        buffer_bytes: 1 << 20,
        ..SessionConfig::default()
    };
    let session = COLLECTOR.start(config).unwrap();
    let _producer = feed(&COLLECTOR);
    write_all(&[session.stop()]);
}

fn write_all(parts: &[Trace]) {
    for format in
        [Format::Json(Flavor::Standard), Format::Json(Flavor::DevTools), Format::Proto, Format::Fxt]
    {
        let (encoding, mut bytes) = (Encoding { format, gzip: false }, Vec::new());
        encoding.write(&mut parts.iter().cloned(), &mut bytes).unwrap();
        if encoding.is_text() {
            serde_json::from_str::<IgnoredAny>(str::from_utf8(&bytes).unwrap()).unwrap();
        }
    }
    let mut summary = Summary::default();
    parts.iter().for_each(|part| summary.add(part));
    summary.into_tables();
}

impl Output for Vec<u8> {
    fn append(&mut self, bytes: &[u8], _: &[u8]) -> io::Result<()> {
        self.write_all(bytes)
    }
}

struct Unheeded;

impl ProbeControl for Unheeded {
    fn configure(&mut self, _: &Demand) {}
    fn dump_memory(&mut self, _: DumpRequest, _: DumpReply) {}
}

/// The first byte says how many words are names. The rest go to two rings in turn, in runs that
/// end at a word of all ones.
fn ring(input: &[u8]) {
    let layout =
        Layout { rings: 2, large_rings: 0, large_words: 0, small_words: 1024, spare_words: 64 };
    let segment = Arc::new(Segment::private(layout).unwrap());
    for name in ["named", ""] {
        let keys = vec!["key".into()];
        Entry::Site(Site { category: "a".into(), name: name.into(), keys, ..Site::default() })
            .publish(&segment);
    }
    let Some((&name_words, rest)) = input.split_first() else { return };
    let words = Vec::from_iter(rest.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
    let (names, records) = words.split_at(words.len().min(name_words.into()));
    segment.append_names(names, 0);
    segment.mark_ring_used(1);
    record(|collector| {
        let membership =
            collector.join(1, "ring", None, ProbeSource::new(segment.clone(), Unheeded));
        for (index, run) in records.split(|&word| word == u64::MAX).enumerate() {
            // A fuzzer cannot guess the time, so a word whose top byte is 0xfe is given it.
            let time = |word: u64| {
                if word >> 56 == 0xfe { crate::event::clock::ticks() - (word & 0xff) } else { word }
            };
            let mut writer = RingWriter::new(segment.ring(index % 2));
            if writer.has_room(run.len()) {
                writer.write(|cursor| run.iter().for_each(|&word| cursor.put(time(word))));
            }
            membership.drain();
        }
        membership
    });
}

/// With an even first byte, a good greeting and a good segment come first.
fn handshake(input: &[u8]) {
    static SEGMENT: LazyLock<Segment> = LazyLock::new(|| Segment::shared().unwrap());
    let (Some((first, input)), (mut producer, daemon)) =
        (input.split_first(), UnixStream::pair().unwrap())
    else {
        return;
    };
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut control, descriptor) = (SendAncillaryBuffer::new(&mut space), SEGMENT.descriptor());
    if first % 2 == 0 {
        producer.write_all(&wire::greeting()).unwrap();
        control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    }
    rustix::net::sendmsg(&producer, &[IoSlice::new(input)], &mut control, SendFlags::DONTWAIT)
        .unwrap();
    producer.shutdown(Shutdown::Write).unwrap();
    daemon.set_nonblocking(true).unwrap();
    SEGMENT.set_exit_status(0);
    record(|collector| {
        let serve =
            async { remote::serve(tokio::net::UnixStream::from_std(daemon)?, 0, collector).await };
        crate::daemon::runtime().unwrap().block_on(serve)
    });
}

fn trace_event(input: &[u8]) {
    // A compressed input may be of any size.
    let Ok(mut text) = trace_event::open(input) else { return };
    let mut input = Vec::new();
    _ = io::copy(&mut io::Read::take(&mut text, 1 << 16), &mut input);
    for origin in [Origin::File, Origin::Browser] {
        let mut archive = Archive::new(origin);
        if archive.read(&input[..]).is_ok_and(|tally| tally.accepted > 0) {
            trace_event::replay(archive.sort().unwrap(), drop, |parts| {
                write_all(&Vec::from_iter(parts))
            })
            .unwrap();
        }
    }
    record(|collector| {
        let mut feed = JsonFeed::join(collector, &Pids::default(), "json", None).unwrap();
        input.split(|&byte| byte == b'\n').for_each(|message| drop(feed.read(message)));
        feed
    });
}

fn otlp(input: &[u8], text: &str) {
    if let Some(request) = json::parse(text).ok().or_else(|| ExportRequest::decode(input).ok()) {
        record(|collector| {
            let mut services = Services::new(collector.clone(), Pids::default());
            services.export(&request);
            services
        });
    }
}

#[test]
fn every_kept_input_passes() {
    let folders = Vec::from_iter(std::fs::read_dir("fixtures/fuzz").unwrap().flatten());
    assert_eq!(folders.len(), 8);
    for folder in folders {
        for input in std::fs::read_dir(folder.path()).unwrap().flatten() {
            println!("{}", input.path().display());
            run(folder.file_name().to_str().unwrap(), &std::fs::read(input.path()).unwrap());
        }
    }
}
