//! A probe and a collector of the test's own, with rings as small as it likes.

use std::sync::Arc;

use super::{NoControl, ProbeSource};
use crate::{
    analysis::summary::{Question, Summary, SummaryRow},
    bounded::Quota,
    collector::{
        Admission, Collector, FillPolicy, Membership, SessionConfig, SessionHandle, Target,
    },
    event::{
        args::{Arg, Key},
        category_filter::CategoryFilter,
        clock,
        record::{self, Kind},
        site::{Site, SiteId},
        value::RecordedValue,
    },
    model::{self, Event, LossCause, Trace},
    probe::{
        names::Entry,
        ring::RingWriter,
        ring_pool::RingPool,
        segment::{Layout, Segment},
        thread_label::ThreadName,
        thread_writer::ThreadWriter,
    },
    table::Table,
};

/// Each has one call site, whose keys are `n` and `text`.
pub(super) const CATEGORIES: [&str; 2] = ["a", "b"];
pub(super) const A: SiteId = SiteId::from_index(0);
pub(super) const B: SiteId = SiteId::from_index(1);

pub(super) struct Rig {
    pub pool: RingPool,
    pub collector: Collector,
    _membership: Membership,
}

impl Rig {
    pub fn new(rings: usize, ring_words: usize) -> Self {
        Self::join(Collector::default(), 1, rings, ring_words)
    }

    fn join(collector: Collector, pid: u32, rings: usize, words: usize) -> Self {
        clock::init();
        let layout =
            Layout { rings, large_rings: 0, large_words: 0, small_words: words, spare_words: 4096 };
        let segment = Arc::new(Segment::private(layout).unwrap());
        for category in CATEGORIES {
            let keys = vec!["n".into(), "text".into()];
            let site = Site { category: category.into(), keys, ..Site::default() };
            assert!(Entry::Site(site).publish(&segment));
        }
        let target = Some(Target::program(&pid.to_string()));
        let source =
            ProbeSource::new(segment.clone(), NoControl, Quota::default(), Default::default());
        let _membership =
            collector.join(Admission::default(), pid, "test", target, Box::new(source));
        Self { pool: RingPool::new(segment), collector, _membership }
    }

    pub fn start(
        &self,
        categories: &str,
        buffer_bytes: usize,
        policy: FillPolicy,
    ) -> SessionHandle {
        let filter = CategoryFilter::parse(categories);
        let config = SessionConfig { filter, buffer_bytes, policy, ..SessionConfig::default() };
        self.collector.start(config).unwrap()
    }

    pub fn record(&self) -> SessionHandle {
        self.start("*", 1 << 20, FillPolicy::KeepOldest)
    }

    pub fn thread(&self, tid: u32) -> ThreadWriter<'_> {
        ThreadWriter::lease(&self.pool, 0, tid, &ThreadName::new("thread")).unwrap()
    }
}

pub(super) fn tid(event: &Event) -> u32 {
    event.thread.id.number().unwrap()
}

pub(super) fn named(name: &str) -> Arg<'_> {
    Arg::Name(name)
}

fn instant(writer: &mut ThreadWriter, site: SiteId, name: &str) -> bool {
    writer.event(Kind::Instant, site, [], &named(name))
}

/// The events by start time: `name`, `name@lane` for one in a lane, and `...` if unfinished.
fn outline(trace: &Trace) -> String {
    let mut events: Vec<_> = trace.events().collect();
    events.sort_by_key(|event| event.start_ns);
    let describe = |event: &Event| {
        let lane = event
            .span()
            .and_then(|span| span.lane)
            .map(|lane| format!("@{}", lane.index))
            .unwrap_or_default();
        let is_open = event.span().is_some_and(|span| span.is_unfinished);
        format!("{}{lane}{}", event.name, if is_open { "..." } else { "" })
    };
    events.iter().map(describe).collect::<Vec<_>>().join(" ")
}

pub(super) fn rows(trace: &Trace) -> Vec<SummaryRow> {
    Summary::of(&Table::of(trace).unwrap(), &Question::default()).unwrap().spans
}

fn losses(trace: &Trace) -> Vec<(LossCause, &str, u64)> {
    trace.losses.iter().map(|loss| (loss.cause, loss.category.as_str(), loss.count)).collect()
}

#[test]
fn a_snapshot_shows_open_spans_and_leaves_them_open() {
    let rig = Rig::new(1, 256);
    let (session, mut thread) = (rig.record(), rig.thread(1));
    let outer = thread.begin(A, &named("outer")).unwrap();
    thread.event(Kind::AsyncBegin, A, [7, 0], &named("task"));
    assert_eq!(outline(&session.snapshot()), "outer... task@0...");
    thread.close(Kind::Close, A, 7, clock::ordered_ticks);
    thread.end(outer);
    assert_eq!(outline(&session.snapshot()), "outer task@0");
}

#[test]
fn a_span_that_began_before_the_session_is_not_in_it() {
    let rig = Rig::new(1, 256);
    let (first, mut thread) = (rig.record(), rig.thread(1));
    let early = thread.begin(A, &named("early")).unwrap();
    let second = rig.record();
    instant(&mut thread, A, "late");
    thread.end(early);
    assert_eq!(outline(&first.snapshot()), "early late");
    assert_eq!(outline(&second.snapshot()), "late");
}

#[test]
fn a_span_that_ends_out_of_order_moves_to_a_lane() {
    let rig = Rig::new(1, 256);
    let (session, mut thread) = (rig.record(), rig.thread(1));
    let [root, first, second] =
        ["root", "first", "second"].map(|name| thread.begin(A, &named(name)));
    for span in [first, second, root] {
        thread.end(span.unwrap());
    }
    assert_eq!(outline(&session.snapshot()), "root first@0 second");
}

#[test]
fn a_ring_passes_to_the_next_thread_unread() {
    let rig = Rig::new(1, 256);
    let session = rig.record();
    for tid in 1..=3 {
        let mut thread = rig.thread(tid);
        thread.begin(A, &named("leaked"));
        assert!(ThreadWriter::lease(&rig.pool, 0, 9, &ThreadName::new("")).is_none());
        thread.release();
    }
    let trace = session.snapshot();
    assert_eq!(outline(&trace), "leaked... leaked... leaked...");
    assert_eq!(trace.events().map(|event| tid(&event)).collect::<Vec<_>>(), [1, 2, 3]);
}

#[test]
fn a_drop_is_charged_only_to_the_sessions_that_wanted_it() {
    let rig = Rig::new(1, 64);
    let sessions = ["a", "b"].map(|category| rig.start(category, 1 << 20, FillPolicy::KeepOldest));
    assert!(!instant(&mut rig.thread(1), A, &"x".repeat(1000)));
    let later = rig.record();
    assert_eq!(losses(&sessions[0].snapshot()), [(LossCause::ThreadRingFull, "a", 1)]);
    assert_eq!(losses(&sessions[1].snapshot()), []);
    assert_eq!(losses(&later.snapshot()), []);
}

#[test]
fn a_full_buffer_still_takes_the_spans_around_what_it_kept() {
    let rig = Rig::new(1, 4096);
    let (session, mut thread) = (rig.start("*", 256, FillPolicy::KeepOldest), rig.thread(1));
    let outer = thread.begin(A, &named("outer")).unwrap();
    for _ in 0..100 {
        assert!(instant(&mut thread, B, "i"));
    }
    thread.end(outer);
    thread.begin(A, &named("late"));
    let trace = session.snapshot();
    assert!(outline(&trace).starts_with("outer i i") && outline(&trace).ends_with(" i"));
    let kept = trace.event_count - 1;
    let full = LossCause::BufferFull;
    assert_eq!(losses(&trace), [(full, "a", 1), (full, "b", 100 - kept)]);
}

#[test]
fn wrapping_spares_open_spans_and_quiet_neighbours() {
    let flood = Rig::new(1, 8192);
    let quiet = Rig::join(flood.collector.clone(), 2, 1, 256);
    let session = flood.start("*", 4096, FillPolicy::KeepNewest);
    instant(&mut quiet.thread(2), A, "quiet");
    session.snapshot();
    let mut thread = flood.thread(1);
    thread.begin(A, &named("open"));
    for _ in 0..1000 {
        assert!(instant(&mut thread, B, "i"));
    }
    let trace = session.snapshot();
    assert!(outline(&trace).starts_with("quiet open... i i"));
    assert_eq!(losses(&trace), [(LossCause::BufferWrapped, "b", 1002 - trace.event_count)]);
}

#[test]
fn a_late_argument_replaces_its_namesake_or_is_counted() {
    let rig = Rig::new(1, 64);
    let (session, mut thread) = (rig.record(), rig.thread(1));
    let span = thread.begin(A, &Arg::Field(Key::Index(0), RecordedValue::Signed(1))).unwrap();
    thread.amend(span, &Arg::Field(Key::Inline("n"), RecordedValue::Signed(2)));
    thread.amend(span, &Arg::Field(Key::Inline("huge"), RecordedValue::Str(&"x".repeat(1000))));
    thread.end(span);
    let trace = session.snapshot();
    let fields: Vec<_> = trace.events().flat_map(|event| event.fields()).collect();
    assert_eq!(fields, [("n", model::Value::Signed(2))]);
    assert_eq!(losses(&trace), [(LossCause::PartOfSpan, "a", 1)]);
    assert_eq!(trace.losses[0].events(), 0);
}

#[test]
fn keyed_records_are_applied_in_time_order_whatever_their_ring() {
    let rig = Rig::new(2, 256);
    let (session, mut first, mut second) = (rig.record(), rig.thread(1), rig.thread(2));
    second.event(Kind::Create, A, [7, 0], &named("future"));
    for thread in [&mut second, &mut first] {
        let entry = thread.enter(A, 7, clock::ordered_ticks).unwrap();
        thread.end(entry);
    }
    first.close(Kind::Close, A, 7, clock::ordered_ticks);
    assert_eq!(outline(&session.snapshot()), "future@0 future future");
}

#[test]
fn spans_close_however_many_do_so_at_once() {
    let rig = Rig::new(1, 64);
    let (session, mut thread) = (rig.record(), rig.thread(1));
    for key in 1..=1000 {
        assert!(thread.event(Kind::AsyncBegin, A, [key, 0], &named("task")));
        session.flush();
    }
    for key in 1..=1000 {
        thread.close(Kind::Close, A, key, clock::ordered_ticks);
    }
    let trace = session.snapshot();
    assert_eq!((trace.event_count, losses(&trace)), (1000, vec![]));
    assert!(!outline(&trace).contains("..."));
}

#[test]
fn a_tracing_span_with_nothing_inside_still_hears_from_other_threads() {
    let rig = Rig::new(2, 1 << 10);
    let (session, mut own, mut other) = (rig.record(), rig.thread(1), rig.thread(2));
    let enter = |thread: &mut ThreadWriter, key, meanwhile: &mut dyn FnMut()| {
        let entry = thread.enter(A, key, clock::ordered_ticks).unwrap();
        meanwhile();
        thread.end(entry);
    };
    let outer = own.begin(A, &named("outer")).unwrap();
    rig.collector.hold_still(|| {
        for (key, name) in (1..).zip(["alone", "amended", "entered"]) {
            own.event(Kind::Create, A, [key, 0], &named(name));
            enter(&mut own, key, &mut || match name {
                "amended" => other.complete(
                    Kind::Amend,
                    A,
                    key,
                    &Arg::Field(Key::Index(0), RecordedValue::Bool(true)),
                ),
                "entered" => enter(&mut other, key, &mut || {}),
                _ => {}
            });
            own.close(Kind::Close, A, key, clock::ordered_ticks);
        }
    });
    own.end(outer);
    let trace = session.snapshot();
    assert_eq!(outline(&trace), "outer alone amended entered@0 entered entered");
    let with_fields = trace.events().filter(|event| event.fields().count() > 0);
    assert_eq!(with_fields.map(|event| event.name).collect::<Vec<_>>(), ["amended"]);

    let spans =
        trace.events().filter(|event| tid(event) == 1 && event.track == model::Track::Thread);
    let inside_ns: u64 =
        spans.filter(|event| event.name != "outer").map(|event| event.body.duration_ns()).sum();
    let outer = rows(&trace).into_iter().find(|row| row.name == "outer").unwrap();
    assert_eq!(outer.total_ns - outer.self_ns, inside_ns);
}

#[test]
fn a_tracing_span_hears_from_another_thread_however_much_that_wrote_first() {
    for earlier_records in [0, 31, 32, 33, 200] {
        let rig = Rig::new(2, 1 << 12);
        let (session, mut own, mut other) = (rig.record(), rig.thread(1), rig.thread(2));
        rig.collector.hold_still(|| {
            own.event(Kind::Create, A, [1, 0], &named("amended"));
            let entry = own.enter(A, 1, clock::ordered_ticks).unwrap();
            let field = Arg::Field(Key::Index(0), RecordedValue::Bool(true));
            for unknown_key in (2..).take(earlier_records) {
                other.complete(Kind::Amend, A, unknown_key, &field);
            }
            other.complete(Kind::Amend, A, 1, &field);
            own.end(entry);
            own.close(Kind::Close, A, 1, clock::ordered_ticks);
        });
        let trace = session.snapshot();
        let fields: Vec<_> = trace.events().map(|event| event.fields().count()).collect();
        assert_eq!(fields, [1], "after {earlier_records} records");
    }
}

#[test]
fn a_span_takes_many_flows_but_only_so_many_keys() {
    let rig = Rig::new(1, 1 << 16);
    let (session, mut thread) = (rig.record(), rig.thread(1));
    let span = thread.begin(A, &named("dispatcher")).unwrap();
    for n in 0..1000 {
        thread.amend(span, &Arg::Flow(n));
        thread.amend(span, &Arg::Field(Key::Inline(&n.to_string()), RecordedValue::Bool(true)));
    }
    let trace = session.snapshot();
    let event = trace.events().next().unwrap();
    assert_eq!(
        (event.name, event.flow_ids().count(), event.fields().count()),
        ("dispatcher", 1000, 256 + 1)
    );
    assert_eq!(losses(&trace), [(LossCause::PartOfSpan, "a", 1000 - 256)]);
}

#[test]
fn open_spans_may_hold_only_so_much() {
    let rig = Rig::new(1, 1 << 15);
    let (session, mut thread) = (rig.start("*", 1 << 30, FillPolicy::KeepOldest), rig.thread(1));
    let text = "x".repeat((8 << 10) * 8 - 8);
    for round in 0..2 {
        for key in 1..=1100 {
            assert!(thread.event(Kind::AsyncBegin, A, [key, 0], &named(&text)));
            session.flush();
        }
        for key in 1..=1100 {
            thread.close(Kind::Close, A, key, clock::ordered_ticks);
        }
        assert_eq!(
            losses(&session.snapshot()),
            [(LossCause::PartOfSpan, "a", (1100 - 1024) * (round + 1))]
        );
    }
}

#[test]
fn a_flight_recorder_forgets_the_oldest_of_endless_processes() {
    const PROCESSES: u32 = 600;
    let first = Rig::new(1, 256);
    let session = first.start("*", 1 << 20, FillPolicy::KeepNewest);
    for pid in 2..2 + PROCESSES {
        let rig = Rig::join(first.collector.clone(), pid, 1, 256);
        for _ in 0..250 {
            assert!(Entry::Site(Site::default()).publish(rig.pool.segment()));
        }
        instant(&mut rig.thread(1), A, "event");
    }
    let trace = session.stop();
    let kept: Vec<_> =
        trace.events().filter(|event| event.name == "event").map(|event| event.pid).collect();
    let lost: u64 =
        trace.losses.iter().filter(|loss| loss.category == "a").map(|loss| loss.count).sum();
    assert!(lost > 0 && kept.contains(&(1 + PROCESSES)) && trace.producers.len() == kept.len() + 2);
    assert_eq!(kept.len() as u64 + lost, u64::from(PROCESSES));
}

#[test]
fn garbage_in_one_ring_costs_only_that_ring() {
    let unknown_site = record::header(Kind::Instant, SiteId::new(99), 2);
    let too_long = record::header(Kind::Instant, Some(A), 200);
    for garbage in [0, u64::MAX, unknown_site, too_long] {
        let rig = Rig::new(2, 256);
        let (session, mut thread) = (rig.record(), rig.thread(1));
        let mut scribbler = RingWriter::new(rig.pool.segment().ring(1));
        rig.pool.segment().mark_ring_used(1);
        assert!(scribbler.has_room(2));
        scribbler.write(|cursor| {
            for word in [garbage, 0] {
                cursor.put(word);
            }
        });
        instant(&mut thread, A, "fine");
        let trace = session.snapshot();
        assert_eq!(outline(&trace), "fine");
        assert_eq!(losses(&trace), [(LossCause::CorruptRing, "", 1)]);
    }
}
