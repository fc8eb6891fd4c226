//! Emitted = delivered + lost, in order and intact, whatever the threads, rings and buffers.

use std::{collections::BTreeMap, thread};

use proptest::{prelude::*, test_runner::RngSeed};

use super::tests::{A, B, CATEGORIES, Rig, tid};
use crate::{
    collector::FillPolicy,
    event::{clock, record::Kind, site::SiteId, value::RecordedValue},
    model::{self, Body, LossCause, SpanBody, Trace},
    probe::call_site::MacroArguments,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Begin,
    Instant,
    Counter,
    AsyncBegin,
    /// Ends the open span that is this far from the innermost.
    End(usize),
    AsyncEnd,
    /// Hands the ring back, as a thread does when it exits, and takes another.
    Respawn,
    Drain,
}

#[derive(Clone, Copy, Debug)]
struct Op {
    step: Step,
    site: SiteId,
    text_len: usize,
}

impl Op {
    fn is_event(&self) -> bool {
        matches!(self.step, Step::Begin | Step::Instant | Step::Counter | Step::AsyncBegin)
    }
}

#[derive(Clone, Debug)]
struct Recording {
    categories: &'static str,
    buffer_bytes: usize,
    policy: FillPolicy,
}

fn op() -> impl Strategy<Value = Op> {
    let step = prop_oneof![
        20 => Just(Step::Begin),
        18 => Just(Step::End(0)),
        2 => (1..4usize).prop_map(Step::End),
        10 => Just(Step::Instant),
        5 => Just(Step::Counter),
        5 => Just(Step::AsyncBegin),
        5 => Just(Step::AsyncEnd),
        1 => Just(Step::Respawn),
        2 => Just(Step::Drain),
    ];
    let text_len = prop_oneof![20 => 0..40usize, 1 => 0..3000usize];
    (step, prop_oneof![Just(A), Just(B)], text_len).prop_map(|(step, site, text_len)| Op {
        step,
        site,
        text_len,
    })
}

fn recording() -> impl Strategy<Value = Recording> {
    let categories = prop_oneof![Just("*"), Just("a"), Just("-a")];
    let policy = prop_oneof![Just(FillPolicy::KeepOldest), Just(FillPolicy::KeepNewest)];
    (categories, 10..21u32, policy).prop_map(|(categories, bits, policy)| Recording {
        categories,
        buffer_bytes: 1 << bits,
        policy,
    })
}

fn text(n: u64, len: usize) -> String {
    (0..len as u64).map(|at| char::from(b'a' + ((n + at) % 26) as u8)).collect()
}

/// Each event carries its place in the script, and a text that follows from that.
fn play(rig: &Rig, tid: u32, script: &[Op]) {
    let mut writer = rig.thread(tid);
    let (mut open, mut tasks) = (Vec::new(), Vec::new());
    for (n, op) in (0..).zip(script) {
        let text = text(n, op.text_len);
        let fields = MacroArguments(None, [RecordedValue::Unsigned(n), RecordedValue::Str(&text)]);
        match op.step {
            Step::Begin => open.push(writer.begin(op.site, &fields)),
            Step::Instant => _ = writer.event(Kind::Instant, op.site, [], &fields),
            Step::Counter => _ = writer.event(Kind::Counter, op.site, [], &fields),
            Step::AsyncBegin => {
                let (key, parent) =
                    (u64::from(tid) << 32 | n, tasks.last().map_or(0, |&(it, _)| it));
                if writer.event(Kind::AsyncBegin, op.site, [key, parent], &fields) {
                    tasks.push((key, op.site));
                }
            }
            Step::End(depth) => {
                let span = open.len().checked_sub(depth + 1).and_then(|at| open.remove(at));
                if let Some(span) = span {
                    writer.end(span);
                }
            }
            Step::AsyncEnd => {
                if let Some((key, site)) = tasks.pop() {
                    writer.close(Kind::Close, site, key, clock::ordered_ticks);
                }
            }
            Step::Respawn => {
                writer.release();
                open.clear();
                rig.collector.drain_all();
                writer = rig.thread(tid);
            }
            Step::Drain => rig.collector.drain_all(),
        }
    }
}

fn check(trace: &Trace, recording: &Recording, scripts: &[Vec<Op>]) {
    let mut accounted = BTreeMap::<&str, u64>::new();
    let mut starts = BTreeMap::new();
    for event in trace.events() {
        let fields: Vec<_> = event.fields().map(|field| field.1).collect();
        let [model::Value::Unsigned(n), model::Value::Str(found), ..] = fields[..] else {
            panic!("{fields:?}")
        };
        let op = scripts[tid(&event) as usize - 1][n as usize];
        assert_eq!(found, text(n, op.text_len));
        assert_eq!(event.site.category, CATEGORIES[op.site.index()]);
        assert!(matches!(
            (op.step, event.body),
            (Step::Begin, Body::Span(_))
                | (Step::AsyncBegin, Body::Span(SpanBody { lane: Some(_), .. }))
                | (Step::Instant, Body::Instant { .. })
                | (Step::Counter, Body::Counter)
        ));
        assert_eq!(starts.insert((tid(&event), n), event.start_ns), None, "delivered twice");
        *accounted.entry(&event.site.category).or_default() += 1;
    }
    assert_eq!(starts.len() as u64, trace.event_count);
    let starts: Vec<_> = starts.into_iter().map(|((tid, _), start_ns)| (tid, start_ns)).collect();
    assert!(starts.is_sorted(), "a thread's events are out of order");

    for loss in trace.losses.iter().filter(|loss| loss.events() > 0) {
        assert_ne!(loss.cause, LossCause::CorruptRing);
        *accounted.entry(&loss.category).or_default() += loss.count;
    }
    let mut emitted = BTreeMap::<&str, u64>::new();
    for op in scripts.iter().flatten().filter(|op| op.is_event()) {
        *emitted.entry(CATEGORIES[op.site.index()]).or_default() += 1;
    }
    emitted.retain(|&category, _| match recording.categories {
        "a" => category == "a",
        "-a" => category != "a",
        _ => true,
    });
    assert_eq!(accounted, emitted);
}

fn check_nesting(trace: &Trace) {
    let mut tracks = BTreeMap::<_, Vec<_>>::new();
    for event in trace.events() {
        if let Body::Span(SpanBody { duration_ns, lane, .. }) = event.body {
            let track = lane.map_or(Ok(tid(&event)), |lane| Err(lane.index));
            tracks.entry(track).or_default().push((event.start_ns, event.start_ns + duration_ns));
        }
    }
    for mut spans in tracks.into_values() {
        spans.sort_unstable();
        let mut ends = Vec::new();
        for (start, end) in spans {
            ends.retain(|&outer_end| outer_end >= start);
            assert!(ends.iter().all(|&outer_end| end < outer_end), "two spans overlap in part");
            ends.push(end);
        }
    }
}

/// Rings and buffers this large are drained in batches, which stop short of a buffer's end.
#[test]
fn a_flood_is_accounted_for_too() {
    let ops = [
        Step::Begin,
        Step::Begin,
        Step::End(0),
        Step::Begin,
        Step::End(0),
        Step::Instant,
        Step::End(0),
    ];
    let op = |(n, step)| Op { step, site: if n % 5000 == 0 { B } else { A }, text_len: n % 20 };
    let scripts =
        vec![ops.into_iter().cycle().enumerate().map(op).take(70_000).collect::<Vec<_>>(); 2];
    let rig = Rig::new(2, 1 << 19);
    let recordings = [
        ("*", 1 << 26, FillPolicy::KeepOldest),
        ("a", 3 << 20, FillPolicy::KeepOldest),
        ("*", 2 << 20, FillPolicy::KeepNewest),
    ];
    let recordings = recordings.map(|(categories, buffer_bytes, policy)| Recording {
        categories,
        buffer_bytes,
        policy,
    });
    let sessions = recordings
        .each_ref()
        .map(|recording| rig.start(recording.categories, recording.buffer_bytes, recording.policy));
    rig.collector.hold_still(|| {
        for (tid, script) in (1..).zip(&scripts) {
            play(&rig, tid, script);
        }
    });
    for (session, recording) in sessions.iter().zip(&recordings) {
        check(&session.snapshot(), recording, &scripts);
        assert!(session.usage().bytes as usize <= recording.buffer_bytes + 1024);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0x7ace), ..Default::default() })]

    #[test]
    fn every_event_is_delivered_or_counted(
        scripts in prop::collection::vec(prop::collection::vec(op(), 0..400), 1..5),
        recordings in prop::collection::vec(recording(), 1..4),
        ring_bits in 6..14u32,
    ) {
        // Twice the rings, so that a thread always finds one while another holds it to look.
        let rig = Rig::new(scripts.len() * 2, 1 << ring_bits);
        let start = |it: &Recording| rig.start(it.categories, it.buffer_bytes, it.policy);
        let sessions: Vec<_> = recordings.iter().map(start).collect();
        thread::scope(|scope| {
            for (tid, script) in (1..).zip(&scripts) {
                let rig = &rig;
                scope.spawn(move || play(rig, tid, script));
            }
        });
        for (session, recording) in sessions.iter().zip(&recordings) {
            let trace = session.snapshot();
            check(&trace, recording, &scripts);
            check_nesting(&trace);
        }
    }
}
