//! The stacks of all threads, merged into one tree. They are the samples' if the trace has any, and
//! otherwise the spans'.

use std::{io, rc::Rc};

use foldhash::HashMap;

use super::{
    time_union::TimeUnion,
    tree::{TreeSpan, TreeVisitor, TreeWalk},
};
use crate::model::{Body, SampleState, Trace};

/// Beyond either limit, a frame's time counts as its caller's own.
const MAX_FRAMES: usize = 100_000;
const MAX_DEPTH: usize = 200;
const ROOT: usize = 0;

pub(crate) struct FlameGraph {
    pub is_of_samples: bool,
    pub root: FlameFrame,
}

pub(crate) struct FlameFrame {
    pub name: String,
    /// Its own time and that of all the frames above it. Concurrent time counts once for each span.
    pub total_ns: u128,
    /// In order of their names.
    pub children: Vec<FlameFrame>,
}

pub(crate) struct FlameGraphBuilder {
    spans: TreeWalk<Frames>,
    samples: Frames,
}

impl Default for FlameGraphBuilder {
    fn default() -> Self {
        Self { spans: TreeWalk::new(Frames::default()), samples: Frames::default() }
    }
}

impl FlameGraphBuilder {
    /// The events of all the parts together must be in order of their start.
    pub fn add(&mut self, part: &Trace) {
        self.spans.add(part);
        for event in part.events() {
            if let Body::Sample(sample) = event.body
                && sample.state == SampleState::Running
            {
                let names = sample.frames.iter().rev().map(|frame| &frame.function);
                let leaf = self.samples.follow(ROOT, names.map(String::as_str));
                self.samples.0[leaf].self_ns += u128::from(sample.weight.ns);
            }
        }
    }

    pub fn finish(self) -> io::Result<FlameGraph> {
        let is_of_samples = self.samples.0.len() > 1;
        let frames = if is_of_samples { self.samples } else { self.spans.finish()? };
        Ok(FlameGraph { is_of_samples, root: frames.build(ROOT, "all") })
    }
}

/// Frames are known by their indexes.
struct Frames(Vec<FrameBuilder>);

#[derive(Default)]
struct FrameBuilder {
    depth: usize,
    self_ns: u128,
    children: HashMap<String, usize>,
}

impl Default for Frames {
    fn default() -> Self {
        Self(vec![FrameBuilder::default()])
    }
}

impl Frames {
    /// Goes up from a frame by these names, for as far as the limits allow.
    fn follow<'a>(&mut self, mut index: usize, names: impl IntoIterator<Item = &'a str>) -> usize {
        for name in names {
            let next_index = self.0.len();
            let frame = &mut self.0[index];
            index = match frame.children.get(name) {
                Some(&child) => child,
                None if next_index == MAX_FRAMES || frame.depth == MAX_DEPTH => break,
                None => {
                    frame.children.insert(name.into(), next_index);
                    let depth = frame.depth + 1;
                    self.0.push(FrameBuilder { depth, ..FrameBuilder::default() });
                    next_index
                }
            };
        }
        index
    }

    fn build(&self, index: usize, name: &str) -> FlameFrame {
        let frame = &self.0[index];
        let mut children: Vec<_> =
            frame.children.iter().map(|(name, &child)| self.build(child, name)).collect();
        children.sort_by(|a, b| a.name.cmp(&b.name));
        let children_ns: u128 = children.iter().map(|child| child.total_ns).sum();
        FlameFrame { name: name.into(), total_ns: frame.self_ns + children_ns, children }
    }
}

struct RunningSpan {
    frame: usize,
    end_ns: u64,
    children_time: TimeUnion,
}

impl TreeVisitor for Frames {
    type Node = Rc<RunningSpan>;
    const NEEDS_DETAILS: bool = false;

    fn span(&mut self, span: TreeSpan, parent: Option<&Self::Node>) -> Self::Node {
        let position = span.position;
        if let Some(parent) = parent {
            let new_ns =
                parent.children_time.add(position.start_ns, position.end_ns.min(parent.end_ns));
            self.0[parent.frame].self_ns -= u128::from(new_ns);
        }
        let frame = self.follow(parent.map_or(ROOT, |parent| parent.frame), [span.name()]);
        self.0[frame].self_ns += u128::from(span.duration_ns);
        Rc::new(RunningSpan { frame, end_ns: position.end_ns, children_time: TimeUnion::default() })
    }
}
