//! The stacks of all threads, merged into one tree. They are the samples' if the trace has any, and
//! otherwise the spans'.

use foldhash::HashMap;

use super::select::Selected;
use crate::{
    model::SampleState,
    table::{Kind, Step, Table},
};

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

impl FlameGraph {
    pub fn of(table: &Table, selected: &Selected) -> Self {
        let samples = Frames::of_samples(table, selected);
        let is_of_samples = samples.0.len() > 1;
        let frames = if is_of_samples { samples } else { Frames::of_spans(table, selected) };
        Self { is_of_samples, root: frames.build(ROOT, "all") }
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
    fn of_samples(table: &Table, selected: &Selected) -> Self {
        let (mut frames, mut stack) = (Self::default(), Vec::new());
        for (index, row) in table.rows().iter().enumerate() {
            if row.kind == Kind::SAMPLE
                && selected.has(index)
                && let sample = table.sample(row, &mut stack)
                && sample.state == SampleState::Running
            {
                let leaf =
                    frames.follow(ROOT, sample.frames.iter().rev().map(|it| it.function.as_str()));
                frames.0[leaf].self_ns += u128::from(sample.weight.ns);
            }
        }
        frames
    }

    fn of_spans(table: &Table, selected: &Selected) -> Self {
        let mut frames = Self::default();
        let mut path = Vec::new();
        let is_shown = |index: usize| table.rows()[index].kind == Kind::SPAN && selected.has(index);
        for step in table.roots().flat_map(|root| table.walk(root)) {
            match step {
                Step::Enter(index) if is_shown(index) => {
                    let name = table.name(&table.rows()[index]);
                    let frame = frames.follow(path.last().copied().unwrap_or(ROOT), [name]);
                    frames.0[frame].self_ns += u128::from(table.self_ns(index));
                    path.push(frame);
                }
                Step::Leave(index) if is_shown(index) => _ = path.pop(),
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
        let children_ns: u128 = children.iter().map(|child| child.total_ns).sum();
        FlameFrame { name: name.into(), total_ns: frame.self_ns + children_ns, children }
    }
}
