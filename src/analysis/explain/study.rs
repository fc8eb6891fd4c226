//! The second pass, which hands each span to the instance and the crashes that it belongs to.

use std::rc::Rc;

use foldhash::HashMap;

use super::{
    Explanation,
    choice::{Choice, SlowSpan},
    context::Context,
    critical_path::{ChildrenPath, CriticalPaths},
    errors::LoggedErrors,
    open_spans::OpenSpans,
    tree_builder::TreeBuilder,
};
use crate::{
    analysis::{
        crashes::Crashes,
        time_union::TimeUnion,
        tree::{TreeSpan, TreeVisitor},
    },
    model::{Sample, page},
};

/// The trees share this many groups equally.
const MAX_GROUPS: usize = 40_000;

pub(super) struct StudyVisitor {
    choice: Choice,
    /// By the number of its instance. It is `None` until that has begun.
    trees: HashMap<u64, Option<Tree>>,
    critical_paths: CriticalPaths,
    open_spans: OpenSpans,
    unlisted_crashes: u64,
    errors: LoggedErrors,
}

struct Tree {
    builder: TreeBuilder,
    path: Rc<ChildrenPath>,
}

#[derive(Clone)]
pub(super) struct Node {
    context: Rc<Context>,
    member: Option<Rc<Member>>,
}

/// A span of a chosen instance's tree.
struct Member {
    instance_number: u64,
    group: usize,
    /// It has no group of its own, and `group` is that of an ancestor.
    is_too_deep: bool,
    children_time: TimeUnion,
    /// It is `None` if the span can be on no critical path.
    path: Option<Rc<ChildrenPath>>,
}

impl TreeVisitor for StudyVisitor {
    type Node = Node;
    const NEEDS_DETAILS: bool = true;

    fn span(&mut self, span: TreeSpan, parent: Option<&Node>) -> Node {
        // Which of a page's milestones lies inside which differs from load to load. With them in
        // the trees, one load's requests could not be compared with another's.
        let is_milestone = page::is_milestone(&span.site.category, span.name());
        if let Some(parent) = parent.filter(|parent| is_milestone && parent.member.is_some()) {
            return parent.clone();
        }
        let context = Context::new(span, parent.map(|parent| &parent.context));
        if context.span.is_unfinished {
            self.open_spans.add_unfinished(&context);
        }
        let member = match parent {
            Some(Node { context: parent, member: Some(member) }) => {
                self.add_child(&context, parent, member)
            }
            _ => self.begin_tree(&context),
        };
        Node { context, member: member.map(Rc::new) }
    }

    fn sample(&mut self, sample: &Sample, innermost: &Node) {
        let tree = innermost
            .member
            .as_ref()
            .and_then(|member| self.trees.get_mut(&member.instance_number));
        if let Some(Some(tree)) = tree {
            tree.builder.functions.add(sample);
            tree.builder.thread_time.add(sample);
        }
    }

    fn panic(&mut self, pid: u32, at_ns: u64, innermost: &Node) {
        self.open_spans.add_panic(pid, at_ns, &innermost.context);
    }

    fn error(&mut self, error: TreeSpan, innermost: Option<&Node>) {
        self.errors.add(&error, innermost.map(|node| &*node.context));
    }
}

impl StudyVisitor {
    pub fn new(choice: Choice, crashes: Crashes) -> Self {
        let numbers = choice.slowest.iter().flat_map(|slow| [slow.number, slow.median_number]);
        Self {
            trees: numbers.map(|number| (number, None)).collect(),
            choice,
            critical_paths: CriticalPaths::default(),
            open_spans: OpenSpans::new(crashes.listed),
            unlisted_crashes: crashes.unlisted_count,
            errors: LoggedErrors::default(),
        }
    }

    /// It does nothing unless the span was chosen.
    fn begin_tree(&mut self, context: &Rc<Context>) -> Option<Member> {
        let max_groups = MAX_GROUPS / self.trees.len().max(1);
        let tree = self.trees.get_mut(&context.span.number)?;
        let path = ChildrenPath::new(context.span.position.end_ns);
        *tree = Some(Tree { builder: TreeBuilder::new(context, max_groups), path: path.clone() });
        Some(Member {
            instance_number: context.span.number,
            group: TreeBuilder::ROOT,
            is_too_deep: false,
            children_time: TimeUnion::default(),
            path: Some(path),
        })
    }

    fn add_child(
        &mut self,
        child: &Rc<Context>,
        parent: &Context,
        parent_member: &Member,
    ) -> Option<Member> {
        let Member { instance_number, group: parent_group, .. } = *parent_member;
        let builder = &mut self.trees.get_mut(&instance_number)?.as_mut()?.builder;
        let position = &child.span.position;
        let mut group = None;
        if !parent_member.is_too_deep {
            let end_ns = position.end_ns.min(parent.span.position.end_ns);
            let new_ns = parent_member.children_time.add(position.start_ns, end_ns);
            builder.subtract_from_self_time(parent_group, new_ns);
            group = builder.add_child(parent_group, child);
        }
        if group.is_none() {
            builder.count_deeper_span(parent_group);
        }
        let path = parent_member.path.as_ref().zip(group).and_then(|(parent_path, group)| {
            self.critical_paths.begin_child(parent_path, group, position)
        });
        Some(Member {
            instance_number,
            group: group.unwrap_or(parent_group),
            is_too_deep: group.is_none(),
            children_time: TimeUnion::default(),
            path,
        })
    }

    pub fn finish(mut self) -> Explanation {
        self.critical_paths.end_children(u64::MAX);
        for tree in self.trees.values_mut().flatten() {
            tree.builder.critical_path = tree.path.take();
        }
        let builder = |number| Some(&self.trees.get(&number)?.as_ref()?.builder);
        let build = |slow: &SlowSpan| {
            let is_median = slow.median_number == slow.number;
            let median = if is_median { None } else { builder(slow.median_number) };
            Some(builder(slow.number)?.build(slow.namesake_count, median))
        };
        Explanation {
            crashes: self.open_spans.finish(),
            unlisted_crashes: self.unlisted_crashes,
            errors: self.errors,
            instance_count: self.choice.instance_count,
            slowest: self.choice.slowest.iter().filter_map(build).collect(),
        }
    }
}
