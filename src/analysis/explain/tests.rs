//! Checks the instances against their definitions, worked out in the slowest and plainest way.

use std::{cmp::Reverse, collections::BTreeMap, iter, ops::Range};

use proptest::prelude::*;

use super::{Explanation, Group, Query, Survey};
use crate::{
    analysis::plain_spans::{PlainSpan, parent, spans, trace},
    model::{EventOrder, Track, example::seeded},
};

/// By the names from the instance down: the count, the total, the self time and the critical time.
type Figures = BTreeMap<Vec<String>, [u64; 4]>;

fn explain(spans: &[PlainSpan], span: Option<&str>) -> Explanation {
    let trace = trace(spans, EventOrder::ByStart);
    let mut survey = Survey::new(Query { span: span.map(String::from), top: 3 });
    survey.add(&trace);
    let mut study = survey.finish().unwrap();
    study.add(&trace);
    study.finish().unwrap()
}

fn found_figures(groups: &[Group], above: &[String], figures: &mut Figures) {
    for group in groups {
        let path = [above, std::slice::from_ref(&group.name)].concat();
        found_figures(&group.children, &path, figures);
        let own = group.figures;
        figures.insert(path, [own.count, own.total_ns, own.self_ns, group.critical_ns]);
    }
}

fn children(spans: &[PlainSpan], at: usize) -> Vec<usize> {
    (0..spans.len()).filter(|&other| parent(spans, other) == Some(at)).collect()
}

fn self_time(spans: &[PlainSpan], at: usize) -> u64 {
    let children = children(spans, at);
    let is_own = |ns: &u64| children.iter().all(|&child| !spans[child].time.contains(ns));
    spans[at].time.clone().filter(is_own).count() as u64
}

/// Walks back from the end. Gives each child on the path with its end, clipped to `end_ns`.
fn critical_children(spans: &[PlainSpan], at: usize, end_ns: u64) -> BTreeMap<usize, u64> {
    let is_awaited = |child: &PlainSpan| {
        let held = end_ns.min(child.time.end).saturating_sub(child.time.start);
        held > 0 && 10 * held >= 9 * child.duration()
    };
    let awaited = children(spans, at).into_iter().filter(|&child| is_awaited(&spans[child]));
    let ends: Vec<_> = awaited.map(|child| (child, spans[child].time.end.min(end_ns))).collect();
    let last_before = |ns: u64| {
        let began =
            |child: usize| (spans[child].time.start, Reverse(spans[child].duration()), child);
        ends.iter()
            .copied()
            .filter(|&(_, end)| end <= ns)
            .max_by_key(|&(child, end)| (end, Reverse(began(child))))
    };
    iter::successors(last_before(end_ns), |&(child, _)| last_before(spans[child].time.start))
        .collect()
}

/// `path_end_ns` is set if the span is on the critical path.
fn expected_figures(
    spans: &[PlainSpan],
    at: usize,
    path_end_ns: Option<u64>,
    above: &[String],
    figures: &mut Figures,
) {
    let critical =
        path_end_ns.map(|end_ns| critical_children(spans, at, end_ns)).unwrap_or_default();
    for child in children(spans, at) {
        let span = &spans[child];
        let path = [above, &[span.name.into()]].concat();
        let end_ns = critical.get(&child).copied();
        expected_figures(spans, child, end_ns, &path, figures);
        let own = [
            1,
            span.duration(),
            self_time(spans, child),
            end_ns.map_or(0, |end| end - span.time.start),
        ];
        for (sum, figure) in iter::zip(figures.entry(path).or_default(), own) {
            *sum += figure;
        }
    }
}

/// The slowest comes first.
fn instances(spans: &[PlainSpan], name: Option<&str>) -> Vec<usize> {
    let matches = |at: usize| name.is_none_or(|name| spans[at].name == name);
    let ancestors = |at: usize| iter::successors(parent(spans, at), |&outer| parent(spans, outer));
    let mut instances: Vec<_> =
        (0..spans.len()).filter(|&at| matches(at) && !ancestors(at).any(matches)).collect();
    instances.sort_by_key(|&at| (Reverse(spans[at].duration()), spans[at].time.start, at));
    instances
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn instances_follow_their_definitions(mut spans in spans(), name in prop::option::of(Just("a"))) {
        for at in 0..spans.len() {
            let is_earlier = |&outer: &usize| spans[outer].time.start < spans[at].time.start;
            spans[at].named_parent = spans[at].named_parent.filter(is_earlier);
        }
        let explanation = explain(&spans, name);
        let instances = instances(&spans, name);
        prop_assert_eq!(explanation.instance_count, instances.len() as u64);
        prop_assert_eq!(explanation.slowest.len(), instances.len().min(3));

        for (instance, &at) in explanation.slowest.iter().zip(&instances) {
            prop_assert_eq!(&instance.args.0[0].1, at);
            prop_assert_eq!([instance.duration_ns, instance.self_ns], [spans[at].duration(), self_time(&spans, at)]);
            let mut found = Figures::new();
            let mut expected = Figures::new();
            found_figures(&instance.children, &[], &mut found);
            expected_figures(&spans, at, Some(spans[at].time.end), &[], &mut expected);
            prop_assert_eq!(found, expected);

            let namesakes: Vec<_> = instances.iter().filter(|&&other| spans[other].name == spans[at].name).collect();
            let median_ns = instance.median.as_ref().map_or(instance.duration_ns, |median| median.duration_ns);
            prop_assert_eq!(median_ns, spans[*namesakes[namesakes.len() / 2]].duration());
        }
    }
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
    let explanation = explain(&spans, None);
    let [instance] = &explanation.slowest[..] else { panic!("{explanation:?}") };
    let mut figures = Figures::new();
    found_figures(&instance.children, &[], &mut figures);
    assert_eq!(figures.into_values().collect::<Vec<_>>(), [[1, 36, 36, 30], [1, 3, 3, 0]]);
    assert_eq!(instance.self_ns, 10);
}

#[test]
fn spans_that_name_one_another_as_parents_are_not_lost() {
    let spans =
        [remote("a", 0..9, Some(1)), remote("b", 1..8, Some(0)), remote("c", 2..3, Some(2))];
    let explanation = explain(&spans, None);
    let grouped: usize = explanation.slowest.iter().map(|instance| instance.groups().count()).sum();
    assert_eq!(explanation.slowest.len() + grouped, spans.len());
}

#[test]
fn recursion_of_any_depth_is_counted() {
    const DEPTH: u64 = 100_000;
    let walk = |depth| PlainSpan {
        track: Track::Thread,
        ..remote("walk", depth..2 * DEPTH - depth, None)
    };
    let explanation = explain(&(0..DEPTH).map(walk).collect::<Vec<_>>(), Some("walk"));
    let [instance] = &explanation.slowest[..] else { panic!() };
    let inside: u64 = instance.groups().map(|group| group.figures.count + group.deeper_spans).sum();
    assert_eq!(inside, DEPTH - 1);
}
