//! Whose child each of a probe's spans is.

use super::tests::{A, Rig, named, rows};
use crate::{
    event::{clock, record::Kind},
    model::{SpanBody, Trace},
    probe::thread_writer::ThreadWriter,
};

fn enter(thread: &mut ThreadWriter, key: u64, meanwhile: impl FnOnce(&mut ThreadWriter)) {
    let entry = thread.enter(A, key, clock::ordered_ticks).unwrap();
    meanwhile(thread);
    thread.end(entry);
}

/// A `tracing` span that is entered once.
fn run_once(thread: &mut ThreadWriter, name: &str, key: u64, parent: u64) {
    thread.event(Kind::Create, A, [key, parent], &named(name));
    enter(thread, key, |_| {});
    thread.close(Kind::Close, A, key, clock::ordered_ticks);
}

fn span_named(trace: &Trace, name: &str) -> SpanBody {
    let spans =
        trace.events().filter(|event| event.name == name).filter_map(|event| event.span().copied());
    let [span] = spans.filter(|span| !span.is_poll).collect::<Vec<_>>()[..] else {
        panic!("not one {name}")
    };
    span
}

#[test]
fn self_time_leaves_out_the_spans_directly_inside() {
    let rig = Rig::new(1, 256);
    let (session, mut thread) = (rig.record(), rig.thread(1));
    let outer = thread.begin(A, &named("outer")).unwrap();
    for _ in 0..2 {
        let [middle, inner] =
            ["middle", "inner"].map(|name| thread.begin(A, &named(name)).unwrap());
        for span in [inner, middle] {
            thread.end(span);
        }
    }
    thread.end(outer);
    let [outer, middle, inner] = &rows(&session.snapshot())[..] else { panic!() };
    assert_eq!(
        [outer.self_ns, middle.self_ns],
        [outer.total_ns - middle.total_ns, middle.total_ns - inner.total_ns]
    );
    assert_eq!((inner.count, inner.self_ns), (2, inner.total_ns));
}

#[test]
fn a_future_is_timed_apart_from_its_polls_and_is_the_parent_of_what_they_run() {
    let rig = Rig::new(1, 256);
    let (session, mut thread) = (rig.record(), rig.thread(1));
    thread.event(Kind::Create, A, [7, 0], &named("future"));
    for _ in 0..3 {
        enter(&mut thread, 7, |thread| run_once(thread, "step", 8, 7));
    }
    thread.close(Kind::Close, A, 7, clock::ordered_ticks);
    let [future, polls, step] = &rows(&session.snapshot())[..] else { panic!() };
    let counts = [future, polls, step].map(|row| (row.name.as_str(), row.count));
    assert_eq!(counts, [("future", 1), ("future (polls)", 3), ("step", 3)]);
    assert_eq!(future.self_ns, future.total_ns - step.total_ns);
    assert_eq!(polls.self_ns, polls.total_ns - step.total_ns);
}

#[test]
fn futures_that_run_side_by_side_are_both_children() {
    let rig = Rig::new(1, 256);
    let (session, mut thread) = (rig.record(), rig.thread(1));
    for (name, key, parent) in [("both", 1, 0), ("left", 2, 1), ("right", 3, 1)] {
        thread.event(Kind::Create, A, [key, parent], &named(name));
    }
    for _ in 0..2 {
        enter(&mut thread, 1, |thread| {
            for key in [2, 3] {
                enter(thread, key, |_| {});
            }
        });
    }
    for key in [2, 3, 1] {
        thread.close(Kind::Close, A, key, clock::ordered_ticks);
    }
    let trace = session.snapshot();
    let [both, left, right] = ["both", "left", "right"].map(|name| span_named(&trace, name));
    assert!(both.id.is_some());
    assert_eq!([left.parent, right.parent], [both.id; 2]);
}

#[test]
fn a_slice_names_its_parent_only_where_nesting_does_not() {
    let rig = Rig::new(2, 256);
    let (session, mut own, mut other) = (rig.record(), rig.thread(1), rig.thread(2));
    own.event(Kind::Create, A, [1, 0], &named("parent"));
    enter(&mut own, 1, |own| {
        run_once(own, "inside", 2, 1);
        run_once(&mut other, "elsewhere", 3, 1);
    });
    own.close(Kind::Close, A, 1, clock::ordered_ticks);
    let trace = session.snapshot();
    let [parent, inside, elsewhere] =
        ["parent", "inside", "elsewhere"].map(|name| span_named(&trace, name));
    assert!(parent.id.is_some() && elsewhere.parent == parent.id);
    assert_eq!(inside, SpanBody::lasting(inside.duration_ns));
    let row = rows(&trace).swap_remove(0);
    assert_eq!(row.self_ns, parent.duration_ns - inside.duration_ns - elsewhere.duration_ns);
}

#[test]
fn a_future_that_hangs_at_its_first_wait_is_unfinished() {
    let rig = Rig::new(1, 256);
    let (session, mut thread) = (rig.record(), rig.thread(1));
    for (name, key, parent) in [("spawner", 1, 0), ("hung", 2, 1)] {
        thread.event(Kind::Create, A, [key, parent], &named(name));
        enter(&mut thread, key, |_| {});
    }
    let trace = session.snapshot();
    let [spawner, hung] = ["spawner", "hung"].map(|name| span_named(&trace, name));
    assert!(hung.is_unfinished && hung.lane.is_some() && hung.parent == spawner.id);
    assert!(spawner.is_unfinished && spawner.lane.is_none());
}
