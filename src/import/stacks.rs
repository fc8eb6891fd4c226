//! Numbers stacks, as the nodes of one tree, so that a sample takes the same room however deep it is.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Rejection;
use crate::{
    bounded::{Permit, Quota},
    model::{self, Frame},
    secrets::Mask,
};

/// The most stacks that differ, counting those that others pass through.
pub(super) const MAX_STACKS: usize = 1 << 21;
const MAX_FRAMES: usize = 1 << 18;
const MAX_FRAME_TEXT_BYTES: usize = 32 << 20;
/// The frames beyond these, counted from the innermost, are shown as one.
const MAX_DEPTH: usize = 4096;
/// About what each takes, beside its text.
const FRAME_BYTES: usize = 224;
const STACK_BYTES: usize = 48;
const TREE_BYTES: usize = 512;
const TREE_NODE_BYTES: usize = 96;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct StackIndex(u32);

impl StackIndex {
    pub const EMPTY: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct FrameIndex(u32);

/// A [`Frame`] as a parser has read it.
#[derive(Clone, Copy, Default, PartialEq, Hash)]
pub(super) struct RawFrame<'a> {
    pub function: &'a str,
    pub file: &'a str,
    pub line: u32,
    pub column: u32,
    pub binary: &'a str,
    pub current_line: u32,
    pub current_column: u32,
}

impl<'a> RawFrame<'a> {
    pub fn named(function: &'a str) -> Self {
        Self { function, ..Self::default() }
    }
}

/// The tables that a [`StackIndex`] refers to, or what has been added to them.
#[derive(Default)]
pub(super) struct StackTables {
    frames: Vec<Arc<Frame>>,
    /// For each stack, its caller's and its innermost frame.
    nodes: Vec<(StackIndex, FrameIndex)>,
    truncated: Option<Arc<Frame>>,
}

impl StackTables {
    pub fn is_empty(&self) -> bool {
        self.frames.is_empty() && self.nodes.is_empty()
    }

    pub fn extend(&mut self, added: Self) {
        self.frames.extend(added.frames);
        self.nodes.extend(added.nodes);
    }

    /// Puts a stack's frames into `frames`, from the innermost out.
    pub fn expand(&mut self, mut stack: StackIndex, frames: &mut Vec<Arc<Frame>>) {
        frames.clear();
        while stack != StackIndex::EMPTY {
            if frames.len() == MAX_DEPTH {
                let new = || Frame::new(Frame::TRUNCATED.into(), String::new(), 0, String::new());
                return frames.push(self.truncated.get_or_insert_with(new).clone());
            }
            let (caller, frame) = self.nodes[stack.0 as usize - 1];
            frames.push(self.frames[frame.0 as usize].clone());
            stack = caller;
        }
    }
}

#[derive(Default)]
pub(super) struct ImportedStacks {
    /// By a hash of all their text.
    frames: HashMap<u64, FrameIndex>,
    by_index: Vec<Arc<Frame>>,
    text_bytes: usize,
    nodes: HashMap<(StackIndex, FrameIndex), StackIndex>,
    pub added: StackTables,
    pub is_full: bool,
    /// A frame's file may be a page's URL.
    pub mask: Option<Mask>,
    memory: Arc<Permit>,
    /// Trees of calls come and go, so each is charged to this by itself.
    table_bytes: Quota,
}

impl ImportedStacks {
    pub fn new(table_bytes: &Quota, memory: Arc<Permit>) -> Self {
        Self { memory, table_bytes: table_bytes.clone(), ..Self::default() }
    }

    fn no_room(&mut self, reason: impl ToString) -> Rejection {
        self.is_full = true;
        reason.to_string().into()
    }

    pub fn frame(&mut self, frame: RawFrame) -> FrameIndex {
        let key = model::hash(frame);
        if let Some(&index) = self.frames.get(&key) {
            return index;
        }
        // Half of the room is kept for functions, which matter more than their current lines.
        let (share, substitute) = match frame.current_line {
            0 => (1, RawFrame::named(Frame::OTHER_FUNCTIONS)),
            _ => (2, RawFrame { current_line: 0, current_column: 0, ..frame }),
        };
        let RawFrame { function, file, line, column, binary, current_line, current_column } = frame;
        let text_bytes = function.len() + file.len() + binary.len();
        let has_room = self.frames.len() < MAX_FRAMES / share
            && self.text_bytes < MAX_FRAME_TEXT_BYTES / share
            && self.memory.grow(FRAME_BYTES + text_bytes).is_ok();
        if !has_room && frame != substitute {
            return self.frame(substitute);
        }
        let index = FrameIndex(self.frames.len() as u32);
        self.frames.insert(key, index);
        self.text_bytes += text_bytes;
        let file = self.mask.as_ref().map_or(file.into(), |mask| mask.text(file));
        let frame = Frame::new(function.into(), file.into(), line, binary.into());
        let frame = frame.at_column(column).at_position(current_line, current_column);
        self.by_index.push(frame.clone());
        self.added.frames.push(frame);
        index
    }

    /// The frame of the same function, as it runs at this line and column.
    fn frame_at(
        &mut self,
        index: FrameIndex,
        [current_line, current_column]: [u32; 2],
    ) -> FrameIndex {
        let frame = self.by_index[index.0 as usize].clone();
        let Frame { ref function, ref file, line, column, ref binary, .. } = *frame;
        self.frame(RawFrame { function, file, line, column, binary, current_line, current_column })
    }

    /// The stack in which `caller` has called `frame`.
    pub fn call(&mut self, caller: StackIndex, frame: FrameIndex) -> Result<StackIndex, Rejection> {
        if let Some(&stack) = self.nodes.get(&(caller, frame)) {
            return Ok(stack);
        }
        if self.nodes.len() >= MAX_STACKS {
            return Err(self
                .no_room(format!("there are more than {MAX_STACKS} stacks, which is the limit")));
        }
        self.memory.grow(STACK_BYTES).map_err(|exceeded| self.no_room(exceeded))?;
        let stack = StackIndex(self.nodes.len() as u32 + 1);
        self.nodes.insert((caller, frame), stack);
        self.added.nodes.push((caller, frame));
        Ok(stack)
    }

    #[cfg(feature = "cli")]
    pub fn of_frames(
        &mut self,
        outermost_first: impl IntoIterator<Item = FrameIndex>,
    ) -> Result<StackIndex, Rejection> {
        outermost_first
            .into_iter()
            .try_fold(StackIndex::EMPTY, |caller, frame| self.call(caller, frame))
    }
}

/// A tree of calls as an input gives it: by ids of its own, and in any order.
#[derive(Default)]
pub(super) struct CallTree {
    nodes: HashMap<u64, CallNode>,
    /// With how many nodes it is for.
    memory: Option<(Permit, usize)>,
}

#[derive(Clone, Copy, Default)]
struct CallNode {
    parent: Option<u64>,
    is_defined: bool,
    /// A node such as V8's root is no function.
    frame: Option<FrameIndex>,
    stack: Option<StackIndex>,
}

impl CallTree {
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Call it before adding up to `count` nodes.
    pub fn make_room(
        &mut self,
        count: usize,
        stacks: &mut ImportedStacks,
    ) -> Result<(), Rejection> {
        let (memory, charged_count) = match &mut self.memory {
            Some(charged) => charged,
            None => {
                let memory = stacks
                    .table_bytes
                    .take(TREE_BYTES)
                    .map_err(|exceeded| stacks.no_room(exceeded))?;
                self.memory.insert((memory, 0))
            }
        };
        let more = (self.nodes.len() + count).saturating_sub(*charged_count);
        memory.grow(more * TREE_NODE_BYTES).map_err(|exceeded| stacks.no_room(exceeded))?;
        *charged_count += more;
        Ok(())
    }

    pub fn define(&mut self, id: u64, frame: Option<FrameIndex>) {
        let node = self.nodes.entry(id).or_default();
        *node = CallNode { parent: node.parent, is_defined: true, frame, stack: None };
    }

    pub fn set_parent(&mut self, id: u64, parent: u64) {
        self.nodes.entry(id).or_default().parent = Some(parent);
    }

    /// A node's stack, with its innermost function at this line and column.
    pub fn stack_at(
        &mut self,
        id: u64,
        position: [u32; 2],
        stacks: &mut ImportedStacks,
    ) -> Result<StackIndex, Rejection> {
        let stack = self.stack(id, stacks)?;
        match self.nodes[&id] {
            CallNode { parent: Some(parent), frame: Some(frame), .. } if position[0] > 0 => {
                let (caller, frame) =
                    (self.stack(parent, stacks)?, stacks.frame_at(frame, position));
                stacks.call(caller, frame)
            }
            _ => Ok(stack),
        }
    }

    /// Each node is followed to its root only once.
    pub fn stack(&mut self, id: u64, stacks: &mut ImportedStacks) -> Result<StackIndex, Rejection> {
        let mut unresolved = Vec::new();
        let mut stack = StackIndex::EMPTY;
        let mut next = Some(id);
        while let Some(id) = next {
            // A node counts as undefined while it is on the way, so that a cycle ends the search.
            let node = self.nodes.get_mut(&id).filter(|node| node.is_defined);
            let node =
                node.ok_or("a sample's stack has a frame that is missing, or that calls itself")?;
            if let Some(known) = node.stack {
                stack = known;
                break;
            }
            node.is_defined = false;
            unresolved.push((id, *node));
            next = node.parent;
        }
        for (id, node) in unresolved.into_iter().rev() {
            if let Some(frame) = node.frame {
                stack = stacks.call(stack, frame)?;
            }
            self.nodes.insert(id, CallNode { is_defined: true, stack: Some(stack), ..node });
        }
        Ok(stack)
    }
}
