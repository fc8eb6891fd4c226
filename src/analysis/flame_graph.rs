//! The stacks of all threads, merged into one tree. They are the samples' if the trace has any, and
//! otherwise the spans'. Allocations have graphs of their own.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{
    allocations::{self, HeapBytes},
    select::Selected,
};
use crate::{
    model::SampleState,
    table::{Table, WalkStep},
};

/// Beyond either limit, a frame's time counts as its caller's own.
const MAX_FRAMES: usize = 100_000;
const MAX_DEPTH: usize = 200;
/// A frame that is this many times narrower than the whole is less than a pixel wide, and is left out.
const NARROWEST_FRAME_RATIO: u128 = 2000;
const ROOT: usize = 0;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FlameGraph {
    pub subject: FlameSubject,
    pub root: FlameFrame,
}

/// The first two are in nanoseconds, and the rest in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FlameSubject {
    Samples,
    Spans,
    Allocated,
    AtPeak,
    Live,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FlameFrame {
    pub name: String,
    /// Its own time or bytes, and that of all the frames above it. Concurrent time counts once for each span.
    pub total: u128,
    /// In order of their names.
    pub children: Vec<FlameFrame>,
}

impl FlameGraph {
    pub fn of(table: &Table, selected: &Selected) -> Self {
        let samples = FlameFrames::of_samples(table, selected);
        match samples.0.len() {
            ..=1 => Self::new(FlameSubject::Spans, &FlameFrames::of_spans(table, selected)),
            _ => Self::new(FlameSubject::Samples, &samples),
        }
    }

    /// Of what was live at the peak, of what was live at the end, and of all that was allocated.
    pub fn of_heaps(table: &Table, selected: &Selected) -> [Self; 3] {
        let allocations = table.allocations().filter(|&index| selected.has(index));
        let stacks = allocations::by_stack(table, allocations.map(|index| (index, ())));
        let graph = |subject, bytes_of: fn(&HeapBytes) -> u64| {
            let mut frames = FlameFrames::default();
            for stack in stacks.iter().filter(|stack| bytes_of(&stack.bytes) > 0) {
                let leaf =
                    frames.follow(ROOT, stack.frames.iter().rev().map(|it| it.function.as_str()));
                frames.0[leaf].own += u128::from(bytes_of(&stack.bytes));
            }
            Self::new(subject, &frames)
        };
        [
            graph(FlameSubject::AtPeak, |bytes| bytes.at_peak),
            graph(FlameSubject::Live, |bytes| bytes.live.bytes),
            graph(FlameSubject::Allocated, |bytes| bytes.allocated.bytes),
        ]
    }

    fn new(subject: FlameSubject, frames: &FlameFrames) -> Self {
        let mut root = frames.build(ROOT, "all");
        root.prune(root.total / NARROWEST_FRAME_RATIO);
        Self { subject, root }
    }
}

impl FlameFrame {
    fn prune(&mut self, least: u128) {
        self.children.retain(|child| child.total >= least);
        self.children.shrink_to_fit();
        for child in &mut self.children {
            child.prune(least);
        }
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        let place = self.children.binary_search_by(|child| child.name.as_str().cmp(name)).ok()?;
        Some(&self.children[place])
    }

    /// One tree of several, in which each frame has the mean of its times in `run_count` runs.
    pub fn mean(frames: &[&Self], run_count: usize) -> Self {
        let mut by_name = BTreeMap::<&str, Vec<&Self>>::new();
        for child in frames.iter().flat_map(|frame| &frame.children) {
            by_name.entry(&child.name).or_default().push(child);
        }
        Self {
            name: frames.first().map(|frame| frame.name.clone()).unwrap_or_default(),
            total: frames.iter().map(|frame| frame.total).sum::<u128>() / run_count as u128,
            children: by_name.values().map(|namesakes| Self::mean(namesakes, run_count)).collect(),
        }
    }
}

/// Frames are known by their indexes.
struct FlameFrames(Vec<FrameBuilder>);

#[derive(Default)]
struct FrameBuilder {
    depth: usize,
    own: u128,
    children: HashMap<String, usize>,
}

impl Default for FlameFrames {
    fn default() -> Self {
        Self(vec![FrameBuilder::default()])
    }
}

impl FlameFrames {
    fn of_samples(table: &Table, selected: &Selected) -> Self {
        let (mut frames, mut stack) = (Self::default(), Vec::new());
        for index in table.samples().filter(|&index| selected.has(index)) {
            let sample = table.sample(&table.rows()[index], &mut stack);
            if sample.state == SampleState::Running {
                let leaf =
                    frames.follow(ROOT, sample.frames.iter().rev().map(|it| it.function.as_str()));
                frames.0[leaf].own += u128::from(sample.weight.ns);
            }
        }
        frames
    }

    fn of_spans(table: &Table, selected: &Selected) -> Self {
        let mut frames = Self::default();
        let mut path = Vec::new();
        let is_shown = |index: usize| table.rows()[index].is_span() && selected.has(index);
        for step in table.roots().flat_map(|root| table.walk(root)) {
            match step {
                WalkStep::Enter(index) if is_shown(index) => {
                    let name = table.name(&table.rows()[index]);
                    let frame = frames.follow(path.last().copied().unwrap_or(ROOT), [name]);
                    frames.0[frame].own += u128::from(table.self_ns(index));
                    path.push(frame);
                }
                WalkStep::Leave(index) if is_shown(index) => _ = path.pop(),
                _ => {}
            }
        }
        frames
    }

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
        let of_children: u128 = children.iter().map(|child| child.total).sum();
        FlameFrame { name: name.into(), total: frame.own + of_children, children }
    }
}
