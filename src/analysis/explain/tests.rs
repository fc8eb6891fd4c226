//! Trees that are awkward to explain. `agreement_tests.rs` checks random ones against the definitions.

use std::ops::Range;

use super::{Explanation, Query};
use crate::{
    analysis::{
        plain_spans::{PlainSpan, trace},
        select::Selection,
        summary::{Question, Summary},
    },
    model::Track,
    table::Table,
};

fn explain(table: &Table, name: Option<&str>) -> Explanation {
    let selector = name.map(|name| name.parse().unwrap());
    Explanation::of(table, &Query { selector, selection: Selection::default(), top: Some(3) })
        .unwrap()
}

fn remote(name: &'static str, time: Range<u64>, named_parent: Option<usize>) -> PlainSpan {
    PlainSpan {
        name,
        tid: 1,
        track: Track::Async(None),
        time,
        named_parent,
        ..PlainSpan::default()
    }
}

#[test]
fn a_child_on_a_clock_that_is_behind_is_still_in_the_tree() {
    let spans = [
        remote("call", 10..50, None),
        remote("serve", 4..40, Some(0)),
        remote("auth", 5..8, Some(1)),
    ];
    let explanation = explain(&Table::of(&trace(&spans)).unwrap(), None);
    let [instance] = &explanation.slowest[..] else { panic!("{explanation:?}") };
    let figures = instance
        .groups()
        .map(|group| [group.figures.total_ns, group.figures.self_ns, group.critical_ns]);
    assert_eq!(figures.collect::<Vec<_>>(), [[36, 33, 30], [3, 3, 0]]);
    assert_eq!(instance.self_ns, 10);
}

#[test]
fn recursion_of_any_depth_is_counted_once() {
    const DEPTH: u64 = 100_000;
    let walk = |depth| PlainSpan {
        track: Track::Thread,
        ..remote("walk", depth..2 * DEPTH - depth, None)
    };
    let table = Table::of(&trace(&(0..DEPTH).map(walk).collect::<Vec<_>>())).unwrap();
    let [instance] = &explain(&table, Some("walk")).slowest[..] else { panic!() };
    let inside: u64 = instance.groups().map(|group| group.figures.count + group.deeper_spans).sum();
    assert_eq!(inside, DEPTH - 1);
    let [row] = &Summary::of(&table, &Question::default()).unwrap().spans[..] else { panic!() };
    assert_eq!([row.count, row.total_ns, row.self_ns], [DEPTH, 2 * DEPTH, 2 * DEPTH]);
}
