//! Folds the spans of one instance into groups, as they come.

use std::{ops::Range, rc::Rc};

use foldhash::HashMap;

use super::{
    context::{Args, Context},
    critical_path::Path,
    instance::{Figures, Group, Instance, MedianInstance},
    thread_time::ThreadTimeBuilder,
};
use crate::analysis::summary::{Functions, Listing};

/// Deeper spans are only counted. JSON parsers refuse much more than twice this nesting.
const MAX_DEPTH: usize = 48;
const MAX_BARS: usize = 200;
const OTHER_NAMES: &str = "(other names)";
const LISTING: Listing = Listing { hottest: 50, callers: 45, waiters: 5 };

/// Groups are known by their indexes.
pub(super) struct TreeBuilder {
    groups: Vec<GroupBuilder>,
    max_groups: usize,
    pub functions: Functions,
    pub thread_time: ThreadTimeBuilder,
    pub critical_path: Path,
}

struct GroupBuilder {
    name: String,
    depth: usize,
    figures: Figures,
    slowest: Rc<Context>,
    bars: Vec<Range<u64>>,
    deeper_spans: u64,
    children: HashMap<String, usize>,
}

impl GroupBuilder {
    fn new(name: &str, depth: usize, first: &Rc<Context>) -> Self {
        Self {
            name: name.into(),
            depth,
            figures: Figures::default(),
            slowest: first.clone(),
            bars: Vec::new(),
            deeper_spans: 0,
            children: HashMap::default(),
        }
    }

    fn add(&mut self, context: &Rc<Context>) {
        let span = &context.span;
        let figures = &mut self.figures;
        figures.count += 1;
        figures.total_ns = figures.total_ns.saturating_add(span.duration_ns);
        figures.self_ns = figures.self_ns.saturating_add(span.duration_ns);
        figures.unfinished += u64::from(span.is_unfinished);
        if span.duration_ns > self.slowest.span.duration_ns {
            self.slowest = context.clone();
        }
        match self.bars.get_mut(MAX_BARS - 1) {
            Some(last) => last.end = last.end.max(span.position.end_ns),
            None => self.bars.push(span.position.start_ns..span.position.end_ns),
        }
    }
}

impl TreeBuilder {
    /// The group that has only the instance itself.
    pub const ROOT: usize = 0;

    /// Beyond `max_groups`, spans with new names share one group under each parent.
    pub fn new(instance: &Rc<Context>, max_groups: usize) -> Self {
        let mut root = GroupBuilder::new(instance.span.name(), 0, instance);
        root.add(instance);
        Self {
            groups: vec![root],
            max_groups,
            functions: Functions::default(),
            thread_time: ThreadTimeBuilder::default(),
            critical_path: Path::new(),
        }
    }

    /// Returns the span's group, unless it is too deep to have one.
    pub fn add_child(&mut self, parent: usize, context: &Rc<Context>) -> Option<usize> {
        let index = self.child_group(parent, context)?;
        self.groups[index].add(context);
        Some(index)
    }

    fn child_group(&mut self, parent: usize, context: &Rc<Context>) -> Option<usize> {
        let next_index = self.groups.len();
        let is_full = next_index >= self.max_groups;
        let parent = &mut self.groups[parent];
        if let Some(&index) = parent.children.get(context.span.name()) {
            return Some(index);
        }
        if parent.depth == MAX_DEPTH || is_full && parent.name == OTHER_NAMES {
            return None;
        }
        let name = if is_full { OTHER_NAMES } else { context.span.name() };
        let index = *parent.children.entry(name.into()).or_insert(next_index);
        if index == next_index {
            let depth = parent.depth + 1;
            self.groups.push(GroupBuilder::new(name, depth, context));
        }
        Some(index)
    }

    pub fn count_deeper_span(&mut self, group: usize) {
        self.groups[group].deeper_spans += 1;
    }

    pub fn subtract_from_self_time(&mut self, group: usize, ns: u64) {
        let figures = &mut self.groups[group].figures;
        figures.self_ns = figures.self_ns.saturating_sub(ns);
    }

    pub fn build(&self, instance_count: u64, median: Option<&Self>) -> Instance {
        let root = &self.groups[Self::ROOT];
        let span = &root.slowest.span;
        let mut ancestors = root.slowest.lineage();
        ancestors.pop();
        Instance {
            name: root.name.clone(),
            pid: span.pid,
            process: span.process_name(),
            start_ns: span.position.start_ns,
            duration_ns: span.duration_ns,
            self_ns: root.figures.self_ns,
            unfinished: span.is_unfinished,
            args: Args::of(span),
            within: ancestors.iter().enumerate().map(|(depth, outer)| outer.brief(depth)).collect(),
            instance_count,
            median: median.map(Self::as_median),
            children: self
                .build_children(root, median.map(|tree| (tree, Some(&tree.groups[Self::ROOT])))),
            functions: self.functions.clone().into_listed_rows(LISTING),
            thread_time: self.thread_time.build(),
        }
    }

    fn as_median(&self) -> MedianInstance {
        let root = &self.groups[Self::ROOT];
        MedianInstance {
            duration_ns: root.figures.total_ns,
            self_ns: root.figures.self_ns,
            args: Args::of(&root.slowest.span),
        }
    }

    /// `median` is the median instance's tree, and the group there that matches `parent`, if any.
    fn build_children(
        &self,
        parent: &GroupBuilder,
        median: Option<(&Self, Option<&GroupBuilder>)>,
    ) -> Vec<Group> {
        let build = |&index: &usize| {
            let group = &self.groups[index];
            let slowest = &group.slowest.span;
            let median = median.map(|(tree, twin_parent)| {
                let twin_index = twin_parent.and_then(|twin| twin.children.get(&group.name));
                (tree, twin_index.map(|&index| &tree.groups[index]))
            });
            Group {
                name: group.name.clone(),
                figures: group.figures,
                critical_ns: self.critical_path.get(&index).copied().unwrap_or(0),
                max_ns: slowest.duration_ns,
                args: Args::of(slowest),
                process: (slowest.pid != parent.slowest.span.pid).then(|| slowest.process_name()),
                median: median.map(|(_, twin)| twin.map(|twin| twin.figures).unwrap_or_default()),
                deeper_spans: group.deeper_spans,
                children: self.build_children(group, median),
                bars: group.bars.clone(),
            }
        };
        let mut indexes: Vec<_> = parent.children.values().copied().collect();
        indexes.sort_unstable();
        indexes.iter().map(build).collect()
    }
}
