//! The path that decided a span's duration: the child that ended last, the child that ended last
//! before that one began, and so on back to the start, and the same again inside each of them.
//!
//! That is defined backwards, and spans come forwards. So each child notes, when it begins, the
//! path through the siblings that have ended. When it ends, it adds itself to that path, and the
//! result is its parent's until another child ends.

use std::{cell::RefCell, cmp::Reverse, collections::BTreeMap, rc::Rc};

use crate::analysis::nesting::Position;

/// How much of each group's time is on a path. Paths that fork share their memory.
pub(super) type Path = rpds::RedBlackTreeMap<usize, u64>;

/// The path through those of a span's children that have ended.
pub(super) struct ChildrenPath {
    /// The span's end, or its parent's if that is earlier.
    end_ns: u64,
    path: RefCell<Path>,
}

impl ChildrenPath {
    pub fn new(end_ns: u64) -> Rc<Self> {
        Rc::new(Self { end_ns, path: RefCell::default() })
    }

    pub fn take(&self) -> Path {
        self.path.take()
    }
}

struct RunningChild {
    group: usize,
    duration_ns: u64,
    earlier_siblings: Path,
    own_children: Rc<ChildrenPath>,
    parent: Rc<ChildrenPath>,
}

#[derive(Default)]
pub(super) struct CriticalPaths {
    /// By their end. Of those that end together, the one that began last comes first, so a child
    /// ends before its parent and the longest sibling has the last word.
    running: BTreeMap<(u64, Reverse<u64>), RunningChild>,
    begun_count: u64,
}

impl CriticalPaths {
    /// Children must come in order of their start. One that outlives its parent was not waited
    /// for, and is on no path.
    pub fn begin_child(
        &mut self,
        parent: &Rc<ChildrenPath>,
        group: usize,
        position: &Position,
    ) -> Option<Rc<ChildrenPath>> {
        self.end_children(position.start_ns);
        if parent.end_ns < position.least_enclosing_end_ns() {
            return None;
        }
        let end_ns = position.end_ns.min(parent.end_ns);
        let own_children = ChildrenPath::new(end_ns);
        let child = RunningChild {
            group,
            duration_ns: end_ns - position.start_ns,
            earlier_siblings: parent.path.borrow().clone(),
            own_children: own_children.clone(),
            parent: parent.clone(),
        };
        self.begun_count += 1;
        self.running.insert((end_ns, Reverse(self.begun_count)), child);
        Some(own_children)
    }

    pub fn end_children(&mut self, now_ns: u64) {
        while let Some(first) = self.running.first_entry().filter(|first| first.key().0 <= now_ns) {
            let child = first.remove();
            let mut path = child.parent.path.borrow_mut();
            // Usually this drops the only other owner of that path, so that nothing is copied.
            *path = child.earlier_siblings;
            add(&mut path, child.group, child.duration_ns);
            for (&group, &ns) in &child.own_children.take() {
                add(&mut path, group, ns);
            }
        }
    }
}

fn add(path: &mut Path, group: usize, ns: u64) {
    match path.get_mut(&group) {
        Some(total_ns) => *total_ns += ns,
        None => path.insert_mut(group, ns),
    }
}
