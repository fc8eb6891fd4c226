//! Pins version 1 of the producer protocol, as `protocol/producer.md` describes it.
//!
//! A program and its daemon may come from different releases. The literals here are worked out
//! from the document, so a change that needs another literal needs another protocol version.

use std::{
    fmt::Debug, fs::File, os::unix::fs::FileExt, sync::atomic::Ordering::Relaxed, time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    link::wire::{self, FromDaemon, FromProducer},
    names::Entry,
    segment::{DropCause, Segment},
    thread_label::ThreadName,
};
use crate::event::{
    args::{Arg, Args, Encode, Key},
    catalog::Category,
    category_filter::{CategoryFilter, Lists},
    demand::{Delay, DelayMode, Demand},
    memory_dump::{Allocator, DumpLevel, DumpRequest, MemoryDump, Region, Totals},
    packed,
    record::{self, Kind, RecordError, UntrustedRecord},
    site::{Site, SiteId},
    value::RecordedValue,
};

const NAMES_AT: u64 = 852_064;

/// A word of text, which is in memory order on a machine of either endianness.
fn text(bytes: &[u8; 8]) -> u64 {
    u64::from_ne_bytes(*bytes)
}

fn lists(included: &str, excluded: &str) -> Lists {
    Lists { included: vec![included.into()], excluded: vec![excluded.into()] }
}

/// The first of `parts` is the length prefix, and the others make up the body.
#[track_caller]
fn assert_message<T: Debug + PartialEq + Serialize + DeserializeOwned>(
    message: T,
    parts: &[&[u8]],
) {
    let frame = parts.concat();
    assert_eq!(wire::frame(&message).unwrap(), frame);
    let (&prefix, body) = frame.split_first_chunk().unwrap();
    assert_eq!(wire::body_len(prefix).unwrap(), body.len());
    assert_eq!(wire::parse::<T>(body).unwrap(), message);
}

#[track_caller]
fn assert_entry(entry: Entry, words: &[u64]) {
    let shared = SharedMemory::new();
    assert!(entry.publish(&shared.segment));
    assert_eq!(shared.word(1), words.len() as u64);
    let published: Vec<_> = (NAMES_AT..).take(words.len()).map(|at| shared.word(at)).collect();
    assert_eq!(published, words);

    let mut unread = words;
    assert_eq!(packed::unpack(&mut unread), Some(entry));
    assert!(unread.is_empty());
}

#[track_caller]
fn assert_argument(argument: Arg, words: &[u64]) {
    let mut encoded = Vec::new();
    argument.append_to(&mut encoded);
    assert_eq!(encoded, words);
    assert_eq!(argument.words(), words.len());
    assert_eq!(Args(words).collect::<Vec<_>>(), [argument]);
}

/// A segment and its memfd, through which a test sees the words as another implementation would.
struct SharedMemory {
    segment: Segment,
    file: File,
}

impl SharedMemory {
    fn new() -> Self {
        let segment = Segment::shared().unwrap();
        let file = segment.memory().descriptor().unwrap().try_clone_to_owned().unwrap().into();
        Self { segment, file }
    }

    fn word(&self, at: u64) -> u64 {
        let mut bytes = [0; 8];
        self.file.read_exact_at(&mut bytes, at * 8).unwrap();
        u64::from_ne_bytes(bytes)
    }

    fn set_word(&self, at: u64, word: u64) {
        self.file.write_all_at(&word.to_ne_bytes(), at * 8).unwrap();
    }
}

#[test]
fn the_greeting_is_the_magic_and_version_1() {
    let greeting = *b"\0cdptrc\n\x01\0\0\0";
    assert_eq!(wire::greeting(), greeting);
    assert!(wire::check_greeting(greeting, "the daemon").is_ok());
    assert!(wire::check_greeting(*b"\0cdptrc\n\x02\0\0\0", "the daemon").is_err());
}

#[test]
fn a_message_has_at_most_16_mib() {
    assert_eq!(wire::body_len([0, 0, 0, 1]).unwrap(), 16_777_216);
    assert!(wire::body_len([1, 0, 0, 1]).is_err());
}

#[test]
fn hello_is_the_producers_message_0() {
    let hello = FromProducer::Hello { target: "shop".into() };
    assert_message(hello, &[&[6, 0, 0, 0], &[0], b"\x04shop"]);
}

#[test]
fn configured_is_the_producers_message_1() {
    assert_message(FromProducer::Configured { serial: 300 }, &[&[3, 0, 0, 0], &[1], &[0xac, 2]]);
}

#[test]
fn dumped_is_the_producers_message_2() {
    let dump = MemoryDump {
        request: DumpRequest {
            id: 9,
            level: DumpLevel::Detailed,
            deterministic: true,
            is_periodic: false,
        },
        pid: 4242,
        totals: Some(Totals {
            resident: 10,
            peak_resident: 11,
            anonymous_resident: 12,
            swapped: 13,
        }),
        allocators: vec![
            Allocator { name: "heap".into(), bytes: 20, objects: Some(21) },
            Allocator { name: "pool".into(), bytes: 22, objects: None },
        ],
        regions: vec![Region {
            start: 1 << 35,
            size: 4096,
            protection: 133,
            file: "lib.so".into(),
            proportional: 30,
            private_clean: 31,
            private_dirty: 32,
            shared_clean: 33,
            shared_dirty: 34,
            swapped: 35,
        }],
        problems: vec!["slow".into()],
    };
    assert_message(
        FromProducer::Dumped(dump),
        &[
            &[58, 0, 0, 0],
            &[2],
            &[9, 2, 1, 0],        // request
            &[0x92, 0x21],        // pid
            &[1, 10, 11, 12, 13], // totals
            &[2],                 // allocators
            b"\x04heap\x14\x01\x15",
            b"\x04pool\x16\x00",
            &[1],                               // regions
            &[0x80, 0x80, 0x80, 0x80, 0x80, 1], // start
            &[0x80, 0x20],                      // size
            &[0x85, 1],                         // protection
            b"\x06lib.so",                      // file
            &[30, 31, 32, 33, 34, 35],          // proportional to swapped
            b"\x01\x04slow",                    // problems
        ],
    );
}

#[test]
fn configure_is_the_daemons_message_0() {
    let delay =
        |name: &str, mode| Delay { name: name.into(), duration: Duration::new(1, 500), mode };
    let demand = Demand {
        filters: vec![
            CategoryFilter::with_tags(lists("db", "ui"), lists("io", "slow")),
            CategoryFilter::new(lists("net", "gc")),
        ],
        delays: vec![
            (4, delay("x", DelayMode::Static)),
            (5, delay("y", DelayMode::OneShot)),
            (6, delay("z", DelayMode::Alternating)),
        ],
        lossless: true,
    };
    assert_message(
        FromDaemon::Configure { serial: 7, uses_cycle_counter: false, demand },
        &[
            &[73, 0, 0, 0],
            &[0],
            &[7, 0],                      // serial, uses_cycle_counter
            &[2],                         // filters
            &[1],                         // the first filter's rule sets
            b"\x01\x02db\x01\x02ui",      // categories
            b"\x01\x02io\x01\x04slow",    // tags
            &[1, 0],                      // otherwise, keeps_metadata
            &[1],                         // the second filter's rule sets
            b"\x01\x03net\x01\x02gc",     // categories
            b"\x00\x02\x04slow\x05debug", // tags, of which two are excluded by default
            &[0, 1],                      // otherwise, keeps_metadata
            &[3],                         // delays: session, name, seconds, nanoseconds, mode
            &[4, 1, b'x', 1, 0xf4, 3, 0],
            &[5, 1, b'y', 1, 0xf4, 3, 1],
            &[6, 1, b'z', 1, 0xf4, 3, 2],
            &[1], // lossless
        ],
    );
    assert_message(
        FromDaemon::Configure { serial: 8, uses_cycle_counter: true, demand: Demand::NOTHING },
        &[&[6, 0, 0, 0], &[0], &[8, 1], &[0, 0, 0]],
    );
}

#[test]
fn dump_is_the_daemons_message_1() {
    let levels = [(DumpLevel::Background, 0), (DumpLevel::Light, 1), (DumpLevel::Detailed, 2)];
    for (level, number) in levels {
        let request = DumpRequest { id: 128, level, deterministic: false, is_periodic: true };
        assert_message(FromDaemon::Dump(request), &[&[6, 0, 0, 0], &[1], &[0x80, 1, number, 0, 1]]);
    }
}

#[test]
fn refused_is_the_daemons_message_2() {
    assert_message(FromDaemon::Refused("busy".into()), &[&[6, 0, 0, 0], &[2], b"\x04busy"]);
}

#[test]
fn a_names_entry_is_a_length_and_padded_postcard() {
    let site = Site {
        category: "db".into(),
        name: "get".into(),
        file: "x.rs".into(),
        line: 300,
        keys: vec!["id".into(), "rows".into()],
    };
    assert_entry(
        Entry::Site(site),
        &[24, text(b"\0\x02db\x03get"), text(b"\x04x.rs\xac\x02\x02"), text(b"\x02id\x04rows")],
    );
    assert_entry(Entry::ProcessName("shop".into()), &[6, text(b"\x01\x04shop\0\0")]);
    let category = Category { description: "SQL".into(), tags: vec!["slow".into()] };
    assert_entry(
        Entry::Category("db".into(), category),
        &[14, text(b"\x02\x02db\x03SQL"), text(b"\x01\x04slow\0\0")],
    );
    assert_entry(Entry::AllowedKey("id".into()), &[4, text(b"\x03\x02id\0\0\0\0")]);
    assert_entry(Entry::Full, &[1, text(b"\x04\0\0\0\0\0\0\0")]);
}

#[test]
fn an_end_is_one_word() {
    let ticks = 0x0123_4567_89ab_cdef;
    assert_eq!(record::end(ticks), 0x1234_5678_9abc_def1);
    let end = UntrustedRecord::parse(&[0x1234_5678_9abc_def1]).unwrap();
    assert_eq!((end.kind, end.ticks, end.words), (Kind::End, ticks, 1));
}

#[test]
fn each_kind_of_record_has_its_number_and_operands() {
    // Each header is that of a record of five words from site 7.
    let kinds = [
        (Kind::Begin, 0x7_0000_0502, 0),
        (Kind::EndAt, 0x7_0000_0503, 1),
        (Kind::AmendAt, 0x7_0000_0504, 1),
        (Kind::Instant, 0x7_0000_0505, 0),
        (Kind::Counter, 0x7_0000_0506, 0),
        (Kind::AsyncBegin, 0x7_0000_0507, 2),
        (Kind::Create, 0x7_0000_0508, 2),
        (Kind::Enter, 0x7_0000_0509, 1),
        (Kind::Amend, 0x7_0000_050a, 1),
        (Kind::Close, 0x7_0000_050b, 1),
        (Kind::Thread, 0x7_0000_050c, 1),
        (Kind::ThreadExit, 0x7_0000_050d, 0),
        (Kind::UnwindAt, 0x7_0000_050e, 1),
        (Kind::Unwind, 0x7_0000_050f, 1),
    ];
    let site = SiteId::new(7);
    for (kind, header, operand_count) in kinds {
        assert_eq!(record::header(kind, site, 5), header, "{kind:?}");
        assert_eq!(kind.min_words(), 2 + operand_count, "{kind:?}");

        // Only the low 60 bits of the ticks count.
        let words = [header, 0xf800_0000_0000_0001, 11, 22, 33];
        let expected = UntrustedRecord {
            kind,
            site,
            ticks: 0x0800_0000_0000_0001,
            operands: [[0, 0], [11, 0], [11, 22]][operand_count],
            args: &words[2 + operand_count..],
            words: 5,
        };
        assert_eq!(UntrustedRecord::parse(&words), Ok(expected));
    }
    assert_eq!(UntrustedRecord::parse(&[0x7_0000_0200, 0]), Err(RecordError::Malformed));
}

#[test]
fn a_field_with_an_indexed_key_is_a_header_and_its_value() {
    let field = |value| Arg::Field(Key::Index(0x123), value);
    assert_argument(field(RecordedValue::Bool(false)), &[0x1_2301]);
    assert_argument(field(RecordedValue::Bool(true)), &[0x1_2302]);
    assert_argument(field(RecordedValue::Signed(-2)), &[0x1_2303, 0xffff_ffff_ffff_fffe]);
    assert_argument(field(RecordedValue::Unsigned(1 << 63)), &[0x1_2304, 0x8000_0000_0000_0000]);
    assert_argument(field(RecordedValue::Float(1.5)), &[0x1_2305, 0x3ff8_0000_0000_0000]);
    assert_argument(field(RecordedValue::Str("")), &[0x1_2306]);
    assert_argument(field(RecordedValue::Str("checkout")), &[0x8_0001_2306, text(b"checkout")]);
    assert_argument(
        field(RecordedValue::Str("café")),
        &[0x5_0001_2306, text(b"caf\xc3\xa9\0\0\0")],
    );
}

#[test]
fn an_inline_key_comes_between_the_header_and_the_value() {
    let field = |value| Arg::Field(Key::Inline("rows"), value);
    let key = text(b"rows\0\0\0\0");
    assert_argument(field(RecordedValue::Bool(false)), &[0x411, key]);
    assert_argument(field(RecordedValue::Bool(true)), &[0x412, key]);
    assert_argument(field(RecordedValue::Signed(-2)), &[0x413, key, 0xffff_ffff_ffff_fffe]);
    assert_argument(field(RecordedValue::Unsigned(1 << 63)), &[0x414, key, 0x8000_0000_0000_0000]);
    assert_argument(field(RecordedValue::Float(1.5)), &[0x415, key, 0x3ff8_0000_0000_0000]);
    assert_argument(
        field(RecordedValue::Str("all of them")),
        &[0xb_0000_0416, key, text(b"all of t"), text(b"hem\0\0\0\0\0")],
    );
}

#[test]
fn a_name_and_a_flow_have_no_key() {
    assert_argument(Arg::Name("query"), &[0x5_0000_0007, text(b"query\0\0\0")]);
    assert_argument(Arg::Flow(99), &[8, 99]);
}

#[test]
fn the_segment_has_its_exact_size() {
    let SharedMemory { file, .. } = SharedMemory::new();
    assert_eq!(file.metadata().unwrap().len(), 58_523_744 * 8);
    assert!(Segment::open_untrusted(file.into()).is_ok());
}

#[test]
fn the_segment_begins_with_the_rings_used_and_the_exit_status() {
    let shared = SharedMemory::new();
    shared.segment.mark_ring_used(4);
    shared.segment.mark_exit(Some(2));
    assert_eq!([shared.word(0), shared.word(2)], [5, 3]);
    shared.segment.mark_exit(None);
    assert_eq!(shared.word(2), 257);

    shared.set_word(0, 9);
    shared.set_word(2, 1);
    assert_eq!(shared.segment.rings_used(), 9);
    assert_eq!(shared.segment.exit_status(), Some(0));
}

#[test]
fn the_names_have_4_mi_words() {
    let shared = SharedMemory::new();
    shared.set_word(1, 4_194_303);
    assert!(shared.segment.append_names(&[77], 0));
    assert_eq!(shared.word(5_046_367), 77);
    assert_eq!(shared.segment.names_since(4_194_303), [77]);
    assert!(!shared.segment.append_names(&[78], 0));
}

#[test]
fn each_site_has_three_drop_counts() {
    let shared = SharedMemory::new();
    let counters = [
        (1, DropCause::RingFull, 65_632),
        (1, DropCause::NoRing, 65_633),
        (1, DropCause::PartOfSpan, 65_634),
        (2, DropCause::RingFull, 65_635),
        (262_143, DropCause::PartOfSpan, 852_060),
    ];
    for (site, cause, at) in counters {
        let site = SiteId::new(site).unwrap();
        shared.set_word(at, 40);
        shared.segment.count_drop(site, cause);
        assert_eq!(shared.word(at), 41);
        assert_eq!(shared.segment.drops(site, cause), 41);
    }
    assert_eq!(shared.word(16), 5);
    assert_eq!(shared.segment.total_drops(), 5);
}

#[test]
fn each_ring_has_its_cursors_and_words() {
    let shared = SharedMemory::new();
    let rings = [
        (0, 32, 5_046_368, 524_288),
        (1, 96, 5_570_656, 524_288),
        (31, 2_016, 21_299_296, 524_288),
        (32, 2_080, 21_823_584, 32_768),
        (1_023, 65_504, 54_296_672, 32_768),
        (1_024, 65_568, 54_329_440, 4_194_304),
    ];
    for (index, head_at, words_at, capacity) in rings {
        let ring = shared.segment.ring(index);
        ring.head.store(1, Relaxed);
        ring.tail.store(2, Relaxed);
        ring.words[0].store(3, Relaxed);
        let stored = [head_at, head_at + 16, words_at].map(|at| shared.word(at));
        assert_eq!(stored, [1, 2, 3], "ring {index}");
        assert_eq!(ring.words.len(), capacity, "ring {index}");
    }
    assert_eq!(shared.segment.spare_ring(), 1_024);
}

#[test]
fn a_label_is_32_words_after_its_rings_head() {
    let shared = SharedMemory::new();
    let label = shared.segment.label(1);
    label.write(0x1234, &ThreadName::new("worker"));
    assert_eq!([shared.word(128), shared.word(129)], [0x6_0000_1234, text(b"worker\0\0")]);

    shared.set_word(128, 0x80_0000_0042);
    for at in 129..145 {
        shared.set_word(at, text(b"12345678"));
    }
    let (tid, name) = label.read();
    assert_eq!(tid, 0x42);
    assert_eq!(name.as_str(), "12345678".repeat(16));
}
