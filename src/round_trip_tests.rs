//! A trace that is read back from any format is the trace that was written.

use std::sync::Arc;

use proptest::{prelude::*, sample::select};

use crate::{
    analysis::summary::{Question, Summary},
    event::category_filter::METADATA,
    formats::{
        Encoding, Format,
        json::{
            Flavor,
            panel::{self, SourceLink},
        },
    },
    import::{self, Archive},
    model::{
        Body, Clock, EventOrder, Fields, Frame, Loss, LossCause, Process, Sample, SampleState,
        SpanBody, SpanId, Thread, ThreadId, Trace, Track, Value, Weight, WorkId,
        example::{TraceBuilder, seeded},
    },
    schema::json,
    table::TableBuilder,
};

const FORMATS: [Format; 4] =
    [Format::Json(Flavor::Standard), Format::Json(Flavor::DevTools), Format::Proto, Format::Fxt];
/// It is too long for a site, and so can have no location.
const LONG_NAME: &str = include_str!("../LICENSE-MIT");
/// One is reserved by the Performance panel.
const NAMES: [&str; 5] = ["a", "b", "Layout", "\"é🦀\\", LONG_NAME];
const LAST_NS: u64 = 10_000;

#[derive(Clone, Debug)]
struct Example {
    thread: usize,
    category: &'static str,
    name: &'static str,
    location: (&'static str, u32),
    start_ns: u64,
    kind: Kind,
    arguments: Vec<Value<'static>>,
}

#[derive(Clone, Debug)]
enum Kind {
    Span(Track, SpanBody),
    Instant(Track, Option<SpanId>),
    Sample(Vec<usize>, Weight, SampleState),
}

fn value() -> impl Strategy<Value = Value<'static>> {
    let long_text: &str = "long ".repeat(7000).leak();
    prop_oneof![
        any::<bool>().prop_map(Value::Bool),
        any::<i64>().prop_map(Value::Signed),
        any::<u64>().prop_map(Value::Unsigned),
        any::<f64>().prop_map(Value::Float),
        select(vec!["", "text", "\n\"\\", "🦀", "null", long_text]).prop_map(Value::Str),
        select(vec!["null", "[]", "{}", r#"{"a":[1,null,"b"]}"#]).prop_map(Value::Json),
    ]
}

fn kind() -> impl Strategy<Value = Kind> {
    let id = || prop::option::of((1..12u64).prop_map(SpanId::from_bits));
    let work = |id| Track::Async(Some(WorkId::from_bits(id)));
    let span_track =
        select(vec![Track::Thread, Track::Thread, Track::Async(None), work(1), work(2)]);
    let flags = (prop::bool::weighted(0.2), prop::bool::weighted(0.1));
    let span = (span_track, time_ns(), id(), id(), flags).prop_map(
        |(track, duration_ns, id, parent, (is_poll, is_unfinished))| {
            Kind::Span(
                track,
                SpanBody { duration_ns, id, parent, is_poll, is_unfinished, lane: None },
            )
        },
    );
    let instant_track =
        select(vec![Track::Thread, Track::Process, Track::Global, Track::Async(None), work(1)]);
    let instant = (instant_track, id()).prop_map(|(track, parent)| Kind::Instant(track, parent));
    let weight = (select(vec![1, 1_003_009]), 1..3u32).prop_map(|(ns, count)| Weight { ns, count });
    let state = select(vec![SampleState::Running, SampleState::Waiting, SampleState::Preempted]);
    let sample = (prop::collection::vec(0..5usize, 1..6), weight, state)
        .prop_map(|(frames, weight, state)| Kind::Sample(frames, weight, state));
    prop_oneof![4 => span, 1 => instant, 1 => sample]
}

/// Half of the times are round, so that spans often touch and tie.
fn time_ns() -> impl Strategy<Value = u64> {
    prop_oneof![(0..5u64).prop_map(|us| us * 1000), 0..LAST_NS / 2]
}

fn example() -> impl Strategy<Value = Example> {
    let arguments = prop_oneof![8 => prop::collection::vec(value(), 0..3), 1 => prop::collection::vec(value(), 14..18)];
    let location = select(vec![("", 0), ("src/a b.rs", 1), ("src/a b.rs", 2), ("/lib.rs", 2)]);
    let site = (select(vec!["", "x", "y"]), select(&NAMES[..]), location);
    (0..5usize, site, time_ns(), kind(), arguments).prop_map(
        |(thread, (category, name, location), start_ns, kind, arguments)| Example {
            thread,
            category,
            name,
            location,
            start_ns,
            kind,
            arguments,
        },
    )
}

fn loss() -> impl Strategy<Value = Loss> {
    let cause =
        select(vec![LossCause::BufferFull, LossCause::BufferWrapped, LossCause::PartOfSpan]);
    (1..3u32, cause, select(vec!["", "x"]), 1..1000u64, 0..LAST_NS).prop_map(
        |(pid, cause, category, count, at_ns)| Loss {
            pid,
            cause,
            category: category.into(),
            count,
            at_ns,
        },
    )
}

fn trace_of(mut examples: Vec<Example>, order: EventOrder) -> Trace {
    let [first, second] = [Process::new(1, "first"), Process::new(2, "second")];
    // Some have ids that a writer cannot keep, or would use for a made-up thread.
    let threads = [
        Thread::of(&first, ThreadId::Number(1), "main"),
        Thread::of(&first, ThreadId::Number(0), "zero"),
        Thread::of(&first, ThreadId::Number(10_000_000), "high"),
        Thread::of(&first, ThreadId::unnumbered(), "unnumbered"),
        Thread::of(&second, ThreadId::Number(2), "other"),
    ];
    let frame = |function: &str, file: &str, line, binary: &str| {
        Frame::new(function.into(), file.into(), line, binary.into())
    };
    let frames = [
        frame("main", "/src/main.c", 3, "/bin/app"),
        frame("read", "", 0, "/lib/libc.so"),
        frame("main", "app.js", 9, "").at_column(120),
        frame("time", "", 0, "[vdso]"),
        frame("main", "/src/main.c", 3, "/bin/app").at_line(5),
    ];
    if order == EventOrder::ByStart {
        examples.sort_by_key(|example| match example.kind {
            Kind::Span(_, span) => (example.start_ns, !span.duration_ns),
            _ => (example.start_ns, u64::MAX),
        });
    }

    let mut builder = TraceBuilder::default();
    for Example { thread, category, name, location, start_ns, kind, arguments } in examples {
        let mut fields = Fields::default();
        for (index, &value) in arguments.iter().enumerate() {
            fields.push(&format!("key {index}"), value);
        }
        let (site, thread) = ((category, name), &threads[thread]);
        match kind {
            Kind::Span(track, span) => {
                builder.add(site, thread, track, start_ns, Body::Span(span), &fields);
                if name != LONG_NAME {
                    builder.locate_last(location);
                }
            }
            Kind::Instant(track, parent) => {
                builder.add(site, thread, track, start_ns, Body::Instant { parent }, &fields)
            }
            Kind::Sample(indexes, weight, state) => {
                let frames: Vec<Arc<Frame>> =
                    indexes.iter().map(|&index| frames[index].clone()).collect();
                let body = Body::Sample(Sample { weight, state, frames: &frames });
                builder.add(
                    (Sample::CATEGORY, "sample"),
                    thread,
                    Track::Stacks,
                    start_ns,
                    body,
                    &Fields::default(),
                );
            }
        }
    }
    Trace { ended_ns: LAST_NS, ..builder.build(order) }
}

fn written(parts: &[Trace], format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    Encoding { format, gzip: false }.write(&mut parts.iter().cloned(), &mut bytes).unwrap();
    bytes
}

/// As the Performance panel saves what it was shown: without a manifest.
fn saved_from_panel(trace: &Trace) -> Vec<u8> {
    let link = SourceLink { script_id: 1, url: "http://sources.invalid/a".into() };
    let links = ["/lib.rs", "/src/main.c"].map(|name| (name.to_owned(), link.clone()));
    let arrangement = crate::panel::arrange(trace, Arc::new(links.into_iter().collect())).unwrap();
    let mut batches = Vec::new();
    let deliver = |batch: &[u8]| {
        batches.push(batch.to_vec());
        Ok(())
    };
    panel::write_batches(trace, &arrangement, deliver).unwrap();
    [&b"["[..], &batches.join(&b','), b"]"].concat()
}

fn read(bytes: &[u8]) -> Result<Vec<Trace>, import::ReadError> {
    let mut archive = Archive::default();
    import::files::read("file", bytes, &mut archive)?;
    let mut playback = archive.play().unwrap();
    Ok(std::iter::from_fn(|| playback.next_part().unwrap()).collect())
}

/// All that is to be the same, with each event as a line of text.
fn contents(parts: &[Trace]) -> (Vec<String>, Summary, String) {
    let mut table = TableBuilder::default();
    for part in parts {
        table.add(part);
    }
    let events =
        parts.iter().flat_map(Trace::events).filter(|event| event.site.category != METADATA);
    let mut lines: Vec<_> = events
        .map(|event| {
            let body = match event.body {
                Body::Sample(Sample { weight, state, frames }) => {
                    let frames = frames.iter().map(|frame| {
                        let place = (frame.line, frame.column, frame.current_line);
                        (&frame.function, &frame.file, place, &frame.binary)
                    });
                    format!("{weight:?} {state:?} {:?}", frames.collect::<Vec<_>>())
                }
                Body::Span(span) => format!("{span:?} {}:{}", event.site.file, event.site.line),
                body => format!("{body:?}"),
            };
            let place = (event.start_ns, event.pid, event.thread.label.name(), event.track);
            // As JSON, since it does not tell a signed number from an unsigned one.
            let arguments = json::arguments(event.fields());
            format!("{place:?} {:?} {:?} {body} {arguments}", event.site.category, event.name)
        })
        .collect();
    lines.sort();
    let Trace { clock, command, losses, is_finished, started_ns, ended_ns, .. } =
        parts.last().unwrap();
    (
        lines,
        Summary::of(&table.finish().unwrap(), &Question::default()).unwrap(),
        format!("{clock:?} {command:?} {losses:?} {is_finished} {started_ns} {ended_ns}"),
    )
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn every_format_gives_back_what_was_written(
        examples in prop::collection::vec(example(), 0..30),
        order in select(vec![EventOrder::ByStart, EventOrder::Any]),
        losses in prop::collection::vec(loss(), 0..3),
        is_finished: bool,
        next_format in select(&FORMATS[..]),
    ) {
        let original = [Trace {
            clock: Clock { domain: Some("CLOCK".into()), unix_offset_ns: Some(1_790_000_000_123_456_789), boot_offset_ns: Some(5) },
            command: vec!["./app".into(), "a b".into()],
            losses,
            is_finished,
            ..trace_of(examples, order)
        }];
        for format in FORMATS {
            let once = read(&written(&original, format)).unwrap();
            prop_assert_eq!(contents(&once), contents(&original), "{:?}", format);
            let twice = read(&written(&once, next_format)).unwrap();
            prop_assert_eq!(contents(&twice), contents(&original), "{:?} as {:?}", format, next_format);
        }
        let (events, summary, _) = contents(&read(&saved_from_panel(&original[0])).unwrap());
        // The panel saves no manifest. A cut file stays incomplete through its loss, which is an event.
        let (original_events, original_tables, _) = contents(&original.map(|trace| Trace { is_finished: true, ..trace }));
        prop_assert_eq!((events, summary), (original_events, original_tables));
    }
}

#[test]
fn protobuf_keeps_more_threads_than_it_has_sequences_for() {
    let process = Process::new(1, "busy");
    let threads =
        (1..100).map(|tid| Thread::of(&process, ThreadId::Number(tid), &format!("{tid}")));
    let threads: Vec<_> = threads.collect();
    let mut builder = TraceBuilder::default();
    let mut fields = Fields::default();
    fields.push("key", Value::Bool(true));
    for (name, start_ns, duration_ns) in [("outer", 10, 90), ("inner", 20, 5), ("inner", 30, 5)] {
        for thread in &threads {
            let span = Body::Span(SpanBody::lasting(duration_ns));
            builder.add(("x", name), thread, Track::Thread, start_ns, span, &fields);
        }
    }
    let original = [Trace { ended_ns: LAST_NS, ..builder.build(EventOrder::ByStart) }];
    let read_back = read(&written(&original, Format::Proto)).unwrap();
    assert_eq!(contents(&read_back).0, contents(&original).0);
}

#[test]
fn protobuf_takes_at_most_36_bytes_for_a_span_with_an_integer() {
    const SPANS: u64 = 10_000;
    let thread = Thread::of(&Process::new(1, "busy"), ThreadId::Number(1), "main");
    let mut builder = TraceBuilder::default();
    for number in 0..SPANS {
        let mut fields = Fields::default();
        fields.push("n", Value::Unsigned(number));
        let span = Body::Span(SpanBody::lasting(30));
        builder.add(("x", "span"), &thread, Track::Thread, number * 80, span, &fields);
    }
    let trace = [Trace { ended_ns: SPANS * 80, ..builder.build(EventOrder::ByStart) }];
    // The builder gives each span a call site of its own. Once read back, they share one.
    let trace = read(&written(&trace, Format::Fxt)).unwrap();
    assert_eq!(trace.last().unwrap().event_count, SPANS);
    let bytes = written(&trace, Format::Proto).len() as u64;
    assert!(bytes <= 36 * SPANS, "{bytes} bytes");
}

#[test]
fn a_file_that_is_cut_anywhere_is_never_complete() {
    let example = |start_ns, kind| Example {
        thread: 0,
        category: "x",
        name: "a",
        location: ("a.rs", 1),
        start_ns,
        kind,
        arguments: vec![Value::Signed(1)],
    };
    let examples = vec![
        example(0, Kind::Span(Track::Thread, SpanBody::lasting(5000))),
        example(10, Kind::Span(Track::Async(None), SpanBody::lasting(500))),
        example(20, Kind::Sample(vec![0, 1], Weight::of_one(9), SampleState::Running)),
    ];
    let original = [trace_of(examples, EventOrder::ByStart)];
    for format in FORMATS {
        let bytes = written(&original, format);
        assert!(read(&bytes).unwrap().last().unwrap().is_complete());
        for len in 0..bytes.trim_ascii_end().len() {
            let Ok(parts) = read(&bytes[..len]) else { continue };
            let last = parts.last().unwrap();
            // FXT's first records come before the promise of a manifest, and hold no event.
            assert!(!last.is_complete() || last.event_count == 0, "{format:?}, cut at {len}");
        }
    }
}

#[test]
fn spans_that_the_panel_has_no_lanes_for_are_saved_too() {
    let example = |duration_ns| Example {
        thread: 0,
        category: "x",
        name: "a",
        location: ("/lib.rs", 1),
        start_ns: 5,
        kind: Kind::Span(Track::Async(None), SpanBody::lasting(duration_ns)),
        arguments: vec![Value::Unsigned(duration_ns)],
    };
    let original = [trace_of((1..1200).map(example).collect(), EventOrder::Any)];
    assert_eq!(contents(&read(&saved_from_panel(&original[0])).unwrap()).0, contents(&original).0);
}
