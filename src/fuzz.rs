//! An entry point for each parser of ours. `fuzz/run` drives them, and a test replays the inputs in
//! `fixtures/fuzz/`: seeds, and all that was ever found.

use std::{
    io::{self, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{Arc, LazyLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::de::IgnoredAny;

use crate::{
    analysis::{
        explain::{Explanation, Query},
        select::Selection,
        summary::{Question, Summary},
    },
    bounded::Quota,
    collector::{Admission, Collector, SessionConfig},
    event::{catalog::Catalog, category_filter::CategoryFilter, site::Site},
    formats::{Encoding, Format, json::Flavor},
    import::{self, Archive, Pids, otlp::Encoded},
    model::Trace,
    os::socket,
    probe::{
        link::wire,
        names::Entry,
        ring::RingWriter,
        segment::{Layout, Segment},
    },
    sources::{
        attach::escape_names,
        json_feed::JsonFeed,
        otlp::Services,
        probe::{NoControl, ProbeSource, remote},
    },
    table::{Table, TableBuilder},
};

/// Panics if it finds a bug.
pub fn run(target: &str, input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    match target {
        "cdp" => crate::server::fuzzing::parse_command(&text),
        "perfetto_config" => {
            let params = format!(r#"{{"perfettoConfig":"{}"}}"#, BASE64_STANDARD.encode(input));
            crate::server::fuzzing::parse_command(&format!(
                r#"{{"id":1,"method":"Tracing.start","params":{params}}}"#
            ));
        }
        "filter" => filter(&text),
        "budget" => crate::cli::parse_values(&text),
        "ring" => ring(input),
        "handshake" => handshake(input),
        "trace_event" => trace_event(input),
        "otlp" => otlp(input, &text),
        "perfetto" | "fxt" | "cpuprofile" => file(input, Archive::default()),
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

/// Whatever a trace holds, every format can be written, JSON is JSON, and each can be read back.
fn write_all(parts: &[Trace]) {
    for format in
        [Format::Json(Flavor::Standard), Format::Json(Flavor::DevTools), Format::Proto, Format::Fxt]
    {
        let encoding = Encoding { format, gzip: false };
        let mut bytes = Vec::new();
        encoding.write(&mut parts.iter().cloned(), &mut bytes).unwrap();
        if encoding.is_text() {
            serde_json::from_str::<IgnoredAny>(str::from_utf8(&bytes).unwrap()).unwrap();
        }
        let tally = import::files::read("output", &bytes[..], &mut Archive::default()).unwrap();
        assert_eq!(tally.cut_offset, None, "{format:?}");
    }
    let mut table = TableBuilder::default();
    for part in parts {
        table.add(part);
    }
    analyse(&table.finish().unwrap());
}

fn analyse(table: &Table) {
    Summary::of(
        table,
        &Question { by: vec!["route".into()], wants_charts: true, ..Question::default() },
    )
    .unwrap();
    Explanation::of(
        table,
        &Query { selector: None, selection: Selection::default(), top: Some(3) },
    )
    .unwrap();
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
    let words: Vec<_> = rest.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
    let (names, records) = words.split_at(words.len().min(name_words.into()));
    segment.append_names(names, 0);
    segment.mark_ring_used(1);
    record(|collector| {
        let source =
            ProbeSource::new(segment.clone(), NoControl, Quota::default(), Default::default());
        let membership = collector.join(Admission::default(), 1, "ring", None, Box::new(source));
        for (index, run) in records.split(|&word| word == u64::MAX).enumerate() {
            // A fuzzer cannot guess the time, so a word whose top byte is 0xfe is given it.
            let time = |word: u64| {
                if word >> 56 == 0xfe { crate::event::clock::ticks() - (word & 0xff) } else { word }
            };
            let mut writer = RingWriter::new(segment.ring(index % 2));
            if writer.has_room(run.len()) {
                writer.write(|cursor| {
                    for &word in run {
                        cursor.put(time(word));
                    }
                });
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
    let greets = first % 2 == 0;
    if greets {
        producer.write_all(&wire::greeting()).unwrap();
    }
    // Nobody reads yet, so an input that is too long for the socket's buffer is cut short.
    producer.set_nonblocking(true).unwrap();
    _ = socket::send(&producer, input, greets.then(|| SEGMENT.memory()));
    producer.shutdown(Shutdown::Write).unwrap();
    daemon.set_nonblocking(true).unwrap();
    SEGMENT.mark_exit(Some(0));
    record(|collector| {
        let serve =
            async { remote::serve(tokio::net::UnixStream::from_std(daemon)?, 0, collector).await };
        crate::server::runtime().unwrap().block_on(serve)
    });
}

/// The format is found by content, so the targets that call this differ only in their seeds.
fn file(input: &[u8], mut archive: Archive) {
    // A compressed input may be of any size.
    let Ok(input) = import::input::decompress(input) else { return };
    let mut bytes = Vec::new();
    _ = io::copy(&mut io::Read::take(input.bytes, 1 << 16), &mut bytes);
    if import::files::read("input", &bytes[..], &mut archive).is_ok() {
        let mut playback = archive.play().unwrap();
        write_all(&std::iter::from_fn(|| playback.next_part().unwrap()).collect::<Vec<_>>());
        let mut archive = Archive::for_table();
        import::files::read("input", &bytes[..], &mut archive).unwrap();
        analyse(&archive.into_table().unwrap());
    }
}

fn trace_event(input: &[u8]) {
    file(input, Archive::default());
    file(input, Archive::for_browser());
    file(escape_names(&String::from_utf8_lossy(input)).as_bytes(), Archive::default());
    record(|collector| {
        let mut feed = JsonFeed::join(collector, &Pids::default(), "json", None).unwrap();
        for message in String::from_utf8_lossy(input).lines() {
            drop(feed.read(Box::new(message.as_bytes())));
        }
        feed
    });
}

fn otlp(input: &[u8], text: &str) {
    file(input, Archive::default());
    record(|collector| {
        let mut services = Services::new(collector.clone(), Pids::default());
        let mut message = input.to_vec();
        _ = crate::server::fuzzing::remove_grpc_prefix(&mut message);
        for request in [Encoded::Json(text), Encoded::Protobuf(&message)] {
            _ = services.export(request, None);
        }
        services
    });
}

#[test]
fn every_kept_input_passes() {
    let folders: Vec<_> = std::fs::read_dir("fixtures/fuzz").unwrap().flatten().collect();
    assert_eq!(folders.len(), 11);
    for folder in folders {
        for input in std::fs::read_dir(folder.path()).unwrap().flatten() {
            println!("{}", input.path().display());
            run(folder.file_name().to_str().unwrap(), &std::fs::read(input.path()).unwrap());
        }
    }
}
