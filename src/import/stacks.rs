//! Numbers stacks, as the nodes of one tree, so that a sample takes the same room however deep it is.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Rejection;
use crate::model::{self, Frame};

/// The most stacks that differ, counting those that others pass through.
pub(super) const MAX_STACKS: usize = 1 << 21;
const MAX_FRAMES: usize = 1 << 18;
const MAX_FRAME_TEXT_BYTES: usize = 32 << 20;
/// The frames beyond these, counted from the innermost, are shown as one.
const MAX_DEPTH: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Stack(u32);

impl Stack {
    pub const EMPTY: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct FrameIndex(u32);

/// The tables that a [`Stack`] refers to, or what has been added to them.
#[derive(Default)]
pub(super) struct StackTables {
    frames: Vec<Arc<Frame>>,
    /// For each stack, its caller's and its innermost frame.
    nodes: Vec<(Stack, FrameIndex)>,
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
    pub fn expand(&mut self, mut stack: Stack, frames: &mut Vec<Arc<Frame>>) {
        frames.clear();
        while stack != Stack::EMPTY {
            if frames.len() == MAX_DEPTH {
                let new = || Frame::new("(truncated)".into(), String::new(), 0, String::new());
                return frames.push(self.truncated.get_or_insert_with(new).clone());
            }
            let (caller, frame) = self.nodes[stack.0 as usize - 1];
            frames.push(self.frames[frame.0 as usize].clone());
            stack = caller;
        }
    }
}

#[derive(Default)]
pub(super) struct Stacks {
    /// By a hash of all their text.
    frames: HashMap<u64, FrameIndex>,
    text_bytes: usize,
    nodes: HashMap<(Stack, FrameIndex), Stack>,
    pub added: StackTables,
}

impl Stacks {
    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    pub fn frame(&mut self, function: &str, file: &str, line: u32, binary: &str) -> FrameIndex {
        let key = model::hash((function, file, line, binary));
        if let Some(&index) = self.frames.get(&key) {
            return index;
        }
        let is_full = self.frames.len() >= MAX_FRAMES || self.text_bytes >= MAX_FRAME_TEXT_BYTES;
        let other = (Frame::OTHER_FUNCTIONS, "", 0, "");
        if is_full && (function, file, line, binary) != other {
            return self.frame(other.0, other.1, other.2, other.3);
        }
        let index = FrameIndex(self.frames.len() as u32);
        self.frames.insert(key, index);
        self.text_bytes += function.len() + file.len() + binary.len();
        self.added.frames.push(Frame::new(function.into(), file.into(), line, binary.into()));
        index
    }

    /// The stack in which `caller` has called `frame`.
    pub fn call(&mut self, caller: Stack, frame: FrameIndex) -> Result<Stack, Rejection> {
        if let Some(&stack) = self.nodes.get(&(caller, frame)) {
            return Ok(stack);
        }
        if self.nodes.len() >= MAX_STACKS {
            return Err(
                format!("there are more than {MAX_STACKS} stacks, which is the limit").into()
            );
        }
        let stack = Stack(self.nodes.len() as u32 + 1);
        self.nodes.insert((caller, frame), stack);
        self.added.nodes.push((caller, frame));
        Ok(stack)
    }

    pub fn of_frames(
        &mut self,
        outermost_first: impl IntoIterator<Item = FrameIndex>,
    ) -> Result<Stack, Rejection> {
        outermost_first.into_iter().try_fold(Stack::EMPTY, |caller, frame| self.call(caller, frame))
    }
}

/// A tree of calls as an input gives it: by ids of its own, and in any order.
#[derive(Default)]
pub(super) struct CallTree(HashMap<u64, CallNode>);

#[derive(Clone, Copy, Default)]
struct CallNode {
    parent: Option<u64>,
    is_defined: bool,
    /// A node such as V8's root is no function.
    frame: Option<FrameIndex>,
    stack: Option<Stack>,
}

impl CallTree {
    pub fn node_count(&self) -> usize {
        self.0.len()
    }

    pub fn define(&mut self, id: u64, frame: Option<FrameIndex>) {
        let node = self.0.entry(id).or_default();
        *node = CallNode { parent: node.parent, is_defined: true, frame, stack: None };
    }

    pub fn set_parent(&mut self, id: u64, parent: u64) {
        self.0.entry(id).or_default().parent = Some(parent);
    }

    /// Each node is followed to its root only once.
    pub fn stack(&mut self, id: u64, stacks: &mut Stacks) -> Result<Stack, Rejection> {
        let mut unresolved = Vec::new();
        let mut stack = Stack::EMPTY;
        let mut next = Some(id);
        while let Some(id) = next {
            // A node counts as undefined while it is on the way, so that a cycle ends the search.
            let node = self.0.get_mut(&id).filter(|node| node.is_defined);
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
            self.0.insert(id, CallNode { is_defined: true, stack: Some(stack), ..node });
        }
        Ok(stack)
    }
}
